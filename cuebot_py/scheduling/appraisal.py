"""What one frame would book and cost on a host. Hosts in one state share one appraisal.

The arrays are asked only about states that are new, and about all of those at once. That is what
makes a placement cheap, since a call to NumPy costs as much for one host as for a hundred.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cuebot_py.scheduling.fit import fitting_cards, fitting_hosts
from cuebot_py.scheduling.options import Options
from cuebot_py.scheduling.packing import Mix, room
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.table import Mask, Numbers, Table, View
from cuebot_py.scheduling.topology import tightest_distance

_MOST_KEPT = 20_000
_CROWDED = 4
"""One part in this."""


class Offer(NamedTuple):
    """Of one card."""

    loss: float
    """If the frame took this card alone."""
    booked_mib: int
    memory_mib: int
    room: int
    crowded: bool
    """A program outside the farm has a good part of it, and may want more."""


class Appraisal(NamedTuple):
    offers: dict[int, Offer]
    """By state, for the cards that fit."""
    fullest: tuple[int, ...]
    """For a frame that takes several cards: the states of those that the host is ranked by."""
    loss: float
    """With those, or with no card."""
    distance: int
    milli: int
    host_room: int


class Appraiser:
    def __init__(self, table: Table, mix: Mix) -> None:
        self._table, self._mix = table, mix
        self._known: dict[Shape, dict[Hashable, Appraisal | None]] = {}
        self._count = 0

    def appraise(self, shape: Shape, rows: Sequence[int]) -> list[Appraisal | None]:
        """None where it does not fit."""
        if self._count > _MOST_KEPT:
            self._known, self._count = {}, 0
        known = self._known.setdefault(shape, {})
        keys = [self._key(shape, row) for row in rows]
        if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in known}:
            known.update(zip(new, self._work_out(shape, list(new.values())), strict=True))
            self._count += len(new)
        return [known[key] for key in keys]

    def _key(self, shape: Shape, row: int) -> Hashable:
        table, standing = self._table, self._table.standings[row]
        if shape.refused_by and table.hosts[row].name in shape.refused_by:
            return None
        if shape.gpus > 1 and any(card.distances for card in table.cards[row]):
            links = tuple((card.index, card.distances) for card in table.cards[row])
            return standing.fingerprint, hash((*standing.card_states, links))
        return standing.fingerprint

    def _work_out(self, shape: Shape, rows: list[int]) -> Iterator[Appraisal | None]:
        shapes, view = side_by_side(shape), self._table.view(rows)
        cards = fitting_cards(shapes, view)
        fits = fitting_hosts(shapes, view, cards)[0, 0]
        found: dict[int, Appraisal] = {}
        if (hosts := np.flatnonzero(fits)).size:
            fitting = cards[0][:, hosts] & (shape.gpus > 0)
            found = dict(
                zip(hosts.tolist(), self._fitting(shape, view.take(hosts), fitting), strict=True)
            )
        return map(found.get, range(len(rows)))

    def _fitting(self, shape: Shape, view: View, cards: Mask) -> Iterator[Appraisal]:
        table, rows, rooms = self._table, view.hosts.row.tolist(), room(view)
        fullness = np.where(cards, (rooms << 32) + view.cards.memory_mib, np.inf)
        fullest = np.argsort(fullness, axis=0, kind="stable")[: shape.gpus]
        together = Options(side_by_side(shape), view, np.arange(len(view)), fullest)
        losses = [0.0] * len(rows) if shape.gpus == 1 else self._mix.loss(together).tolist()
        figures = losses, fullest.T.tolist(), together.milli().tolist(), rooms.sum(axis=0).tolist()
        offers = self._offers(shape, view, cards, rooms)
        for host, (loss, positions, milli, host_room) in enumerate(zip(*figures, strict=True)):
            row, distance = rows[host], 0
            if shape.gpus > 1:
                distance = tightest_distance(table.cards[row], cards[:, host], shape.gpus)
            states = tuple(table.standings[row].card_states[each] for each in positions)
            yield Appraisal(offers[host], states, loss, distance, milli, host_room)

    def _offers(
        self, shape: Shape, view: View, cards: Mask, rooms: Numbers
    ) -> list[dict[int, Offer]]:
        """By host."""
        offers: list[dict[int, Offer]] = [{} for _ in range(len(view))]
        states = [self._table.standings[row].card_states for row in view.hosts.row.tolist()]
        distinct = {(host, states[host][card]): card for card, host in np.argwhere(cards).tolist()}
        if distinct:
            hosts, positions = (
                np.array([host for host, _ in distinct]),
                np.array([*distinct.values()]),
            )
            options = Options(side_by_side(shape), view, hosts, positions[None])
            memory = view.cards.memory_mib[positions, hosts]
            crowded = view.cards.memory_unbooked[positions, hosts] * _CROWDED > memory
            columns = (
                self._mix.loss(options),
                options.memory_mib()[0],
                memory,
                rooms[positions, hosts],
                crowded,
            )
            made = map(Offer._make, zip(*(column.tolist() for column in columns), strict=True))
            for (host, state), offer in zip(distinct, made, strict=True):
                offers[host][state] = offer
        return offers
