"""Sorts the hosts into kinds, and asks the dispatcher's rules of fit what each kind can run."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host, HostState
from cuebot_py.forecast.run_times import RunTimes, memory_class
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.table import Table
from cuebot_py.scheduling.uses import Use, uses_on
from cuefarm.values.units import MILLI

Room = tuple[float, float, float]
"""Millicores, memory, and thousandths of cards. A host's cards count as one amount."""


class Closure(NamedTuple):
    """A time in which a workstation's owner has some of it, in seconds from now."""

    start: float
    end: float
    room: Room


@dataclass(eq=False, slots=True)
class Kind:
    """Hosts that run the same frames at the same times, and as fast."""

    hosts: list[Host]
    pool: str
    size: Room
    card_mib: int
    hardware: tuple[int, int]
    """For frames without cards, and for those with."""
    uses: dict[int, Use]
    """For each shape that fits it, by the shape's index."""
    closures: tuple[Closure, ...]


def kinds_of(farm: Farm, shapes: Sequence[Shape], times: RunTimes) -> list[Kind]:
    """Returns the kinds of the hosts that are up.

    It takes the owners' claims off the farm's hosts, since the kinds' closures stand for them.
    """
    table, alike = Table(), defaultdict[Hashable, list[int]](list)
    refusing = {name for shape in shapes for name in shape.refused_by}
    for host in (each for each in farm.hosts.values() if each.state is HostState.UP):
        closures = _closures(host, farm.now)
        host.reclaim = host.agent_reclaim = None
        table.refresh(host, farm.pools[host.pool])
        row = table.rows[host.name]
        cards = tuple(
            (x.model, x.memory_mib.offered, x.mig, x.shareable, x.locked, x.fault, x.distances)
            for x in table.cards[row]
        )
        traits, refuses = table.host_rows[row].traits, host.name in refusing and host.name
        alike[closures, traits, cards, _size(host), refuses].append(row)

    kinds: dict[Hashable, Kind] = {}
    all_uses = uses_on(shapes, table.view([rows[0] for rows in alike.values()]).emptied())
    for (key, rows), uses in zip(alike.items(), all_uses, strict=True):
        host, closures = table.hosts[rows[0]], key[0]  # type: ignore[index]
        of_cores, of_cards = (times.hardware[times.hosts[host.name, x]] for x in (False, True))
        speeds = of_cores, of_cards
        card_mib = max((card.memory_mib.offered for card in host.cards.values()), default=0)
        kind = Kind([], host.pool, _size(host), card_mib, speeds, uses, closures)
        seats = tuple((shape, use.seats) for shape, use in uses.items())
        same = host.pool, speeds, memory_class(host), kind.size[2], seats, closures
        kinds.setdefault(same, kind).hosts += [table.hosts[row] for row in rows]
    return [*kinds.values()]


def _size(host: Host) -> Room:
    cards = sum(not (x.missing or x.locked or x.fault) for x in host.cards.values())
    return host.millicores.offered, host.memory_mib.offered, cards * MILLI


def _closures(host: Host, now: datetime) -> tuple[Closure, ...]:
    """Returns when its owner has it. One who is at it outside their hours is taken to stay."""
    spans = [(x.start, x.end, x.cards) for x in host.owner_times if x.end > now]
    claims = [(host.reclaim, host.reclaimed_until)]
    if not any(start <= now for start, _, _ in spans) or (
        host.agent_reclaim and host.agent_reclaim.for_good
    ):
        claims.append((host.agent_reclaim, None))
    return tuple(
        Closure(
            (start - now).total_seconds(),
            (end - now).total_seconds() if end else math.inf,
            (0, 0, len(cards) * MILLI) if cards else _size(host),
        )
        for start, end, cards in [*spans, *((now, end, x.cards) for x, end in claims if x)]
    )
