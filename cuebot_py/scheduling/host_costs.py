"""Works out what one frame would book and cost on a host.

Little of it is ever worked out twice. Hosts in one state share a host cost. Hosts with one layout
share the choices of cards, and so do shapes that differ only in cores and memory.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from cuebot_py.scheduling.fit import left_over
from cuebot_py.scheduling.offers import Offer, Offers
from cuebot_py.scheduling.packing import Mix
from cuebot_py.scheduling.policies import Choice, Option
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.table import CardState, HostRow, Numbers, Table
from cuebot_py.scheduling.topology import tightest_distance

_MOST_KEPT = 20_000


class HostCost(NamedTuple):
    """The ways in which one frame could be placed on a host, for a policy to compare."""

    offers: dict[CardState, Offer]
    options: list[Option]
    """The options that the host is ranked by."""
    singles: list[Option]
    """An option for each of the offers, as if the frame took such a card alone."""
    distance: int
    """How far apart the best set of its fitting cards is, or 0 for fewer than two."""


class _Layout(NamedTuple):
    """The part of a host cost that does not depend on the host's cores and memory."""

    offers: dict[CardState, Offer]
    usable: Numbers
    choices: list[tuple[Choice, Numbers]]
    """The choices of cards, each with what it leaves usable.

    There is one for each offer, and then one more if the shape does not take exactly one card.
    """


class CostCache:
    """Works out host costs under one mix of queued work, and remembers them."""

    def __init__(self, table: Table, mix: Mix, offers: Offers | None = None) -> None:
        self._table, self._mix, self._offers = table, mix, offers or Offers(table)
        self._forget()

    def costs_on(self, shape: Shape, rows: Sequence[int]) -> list[HostCost | None]:
        """Returns the shape's cost on each of these hosts, or None where it does not fit."""
        if self._count > _MOST_KEPT or self._sizes != len(self._table.size_classes):
            self._forget()
        known, host_rows = self._known.setdefault(shape, {}), self._table.host_rows
        keys: list[Hashable] = [host_rows[row].fingerprint for row in rows]
        if shape.refused_by or shape.gpus > 1:
            keys = [self._key(shape, row) for row in rows]
        if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in known}:
            known |= dict.fromkeys(new) | self._work_out(shape, new)
            self._count += len(new)
        return [known[key] for key in keys]

    def _forget(self) -> None:
        self._known: dict[Shape, dict[Hashable, HostCost | None]] = {}
        self._layouts: dict[Shape, dict[int, _Layout | None]] = {}
        self._count, self._sizes = 0, len(self._table.size_classes)

    def _key(self, shape: Shape, row: int) -> Hashable:
        """Returns a host's cache key where links or refusals may matter, or None if it refused."""
        table, host_row = self._table, self._table.host_rows[row]
        if table.hosts[row].name in shape.refused_by:
            return None
        if shape.gpus > 1 and any(card.distances for card in table.cards[row]):
            links = tuple((card.index, card.distances) for card in table.cards[row])
            return host_row.fingerprint, hash((*host_row.cards, links))
        return host_row.fingerprint

    def _work_out(self, shape: Shape, rows: dict[Hashable, int]) -> dict[Hashable, HostCost]:
        """Returns the costs on those hosts that fit, asking the mix about them all at once."""
        table, plain = self._table, shape.for_layouts()
        layouts, fitting, hosts = self._layouts.setdefault(plain, {}), [], []
        for key, row in rows.items():
            host_row = table.host_rows[row]
            left = left_over(shape, amounts := host_row.amounts)
            if key is None or min(left) < 0:
                continue
            if host_row.layout not in layouts:
                layouts[host_row.layout] = self._layout(plain, host_row)
                self._count += 1
            if not (layout := layouts[host_row.layout]):
                continue
            if (distance := self._distance(shape, row, layout)) <= shape.distance:
                fitting.append((key, layout, amounts, distance))
                size = amounts.millicores
                hosts.append((layout.usable, size, amounts.millicores_free, amounts.memory_free))
                hosts += [(usable, size, *left) for _, usable in layout.choices]
        found, worths = {}, iter(self._mix.worths(hosts) if hosts else ())
        for key, (offers, _, choices), amounts, distance in fitting:
            before = next(worths)
            options = [
                Option(each, round(before - next(worths), 6), amounts) for each, _ in choices
            ]
            singles, others = options[: len(offers)], options[len(offers) :]
            found[key] = HostCost(offers, others or singles, singles, distance)
        return found

    def _distance(self, shape: Shape, row: int, layout: _Layout) -> int:
        if shape.gpus <= 1:
            return 0
        fits = map(layout.offers.__contains__, self._table.host_rows[row].cards)
        return tightest_distance(self._table.cards[row], fits, shape.gpus)

    def _layout(self, shape: Shape, host: HostRow) -> _Layout | None:
        if (offers := self._offers.on(shape, host)) is None:
            return None
        mix, traits, size_classes = self._mix, host.traits, self._table.size_classes
        host_room = mix.room(traits, host.cards)

        def choose(states: Sequence[CardState]) -> tuple[Choice, Numbers]:
            taken, after = [offers[state] for state in states], host.cards[:]
            for state in states:
                after.remove(state)
            choice = Choice(
                states=tuple(sorted(states)),
                crowded=sum(offer.crowded for offer in taken),
                size_class=sum(size_classes[offer.memory_mib] for offer in taken),
                card_room=sum(offer.room for offer in taken),
                added_load=sum(offer.milli for offer in taken) / 10,
                host_room=host_room,
                host_cards=len(host.cards),
            )
            return choice, mix.usable(traits, after + [offer.after for offer in taken])

        choices = [choose([state]) for state in offers]
        if shape.gpus != 1:
            fitting = [state for state in host.cards if state in offers]
            fitting.sort(key=lambda state: (offers[state].room, offers[state].memory_mib))
            choices.append(choose(fitting[: shape.gpus]))
        return _Layout(offers, mix.usable(traits, host.cards), choices)
