"""Keeps the hosts that fit one shape in the order that their pools' policies prefer.

Only hosts that have changed are looked at again, so a placement costs the same on any size of farm.
"""

import heapq
import itertools
from collections.abc import Iterable, KeysView
from typing import NamedTuple

from cuebot_py.core.hosts import Booking, Claim
from cuebot_py.scheduling.host_costs import CostCache, HostCost
from cuebot_py.scheduling.policies import Costs, costs
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.table import CardState, Load, Mask, Table
from cuebot_py.scheduling.topology import best_connected
from cuefarm.values.units import MILLI


class _Entry(NamedTuple):
    """A host's place in a ranking.

    Entries sort by the closeness of the cards, the costs and then the name, so the order in which
    hosts joined never matters.
    """

    distance: int
    costs: Costs
    name: str
    serial: int
    row: int
    host_cost: HostCost


class Ranking:
    """The hosts that one shape fits, best first. Hosts are named by their rows in the table."""

    def __init__(self, shape: Shape, table: Table, may_fit: Mask | None = None) -> None:
        """Starts with every host to look at, or with those that `may_fit`."""
        self._shape, self._table = shape, table
        rows = range(len(table.hosts)) if may_fit is None else may_fit.nonzero()[0].tolist()
        self._unseen = set(rows)
        self._entries: dict[int, _Entry] = {}
        self._heaps: dict[str, list[_Entry]] = {}
        """A heap for each pool. An entry that was replaced stays until it comes to the top."""
        self._serials = itertools.count()
        self._version = table.version
        self._cost_cache: CostCache | None = None
        self.is_hopeful = bool(self._unseen)
        """Whether some host fits, or has yet to be looked at."""

    @property
    def rows(self) -> list[int]:
        return list(self._entries)

    def consider(self, rows: Iterable[int]) -> None:
        """Marks hosts for the next `catch_up`. One that did not fit returns in no other way."""
        self._unseen.update(rows)
        self.is_hopeful = bool(self._unseen or self._entries)

    def forget(self, rows: set[int]) -> None:
        """Drops hosts that are known not to fit."""
        self._unseen -= rows
        for row in rows if self._entries else ():
            self._entries.pop(row, None)
        self.is_hopeful = bool(self._unseen or self._entries)

    def withhold(self, rows: KeysView[int]) -> None:
        """Drops hosts until they are considered again, so no shape sees one before the others."""
        if self.is_hopeful:
            self.forget(rows & self._unseen | rows & self._entries.keys())

    def catch_up(self, cost_cache: CostCache) -> int:
        """Ranks the hosts that are new or have changed, and returns how many it looked at.

        It must be called before the methods below.
        """
        table, entries, due = self._table, self._entries, self._unseen
        if cost_cache is not self._cost_cache:
            due.update(entries)
        elif entries and table.version > self._version:
            due.update(filter(entries.__contains__, table.changed_since(self._version)))
        self._unseen, self._version, self._cost_cache = set(), table.version, cost_cache
        rows = sorted(due)
        for row, host_cost in zip(rows, cost_cache.costs_on(self._shape, rows), strict=True):
            if host_cost:
                entries[row] = entry = self._entry(row, host_cost, table.pools[row].policy)
                heapq.heappush(self._heaps.setdefault(table.pools[row].name, []), entry)
            else:
                entries.pop(row, None)
        if sum(map(len, self._heaps.values())) > 2 * len(entries) + 100:
            self._heaps = {pool: sorted(listed) for pool, listed in self._by_pool(entries).items()}
        self.is_hopeful = bool(entries)
        return len(rows)

    def best(self, pool: str | None = None) -> int | None:
        """Returns the row of the best host, in one pool or in any, or None if none fits."""
        tops = []
        for name, heap in self._heaps.items():
            while heap and self._entries.get(heap[0].row) is not heap[0]:
                heapq.heappop(heap)
            if heap and pool in (None, name):
                tops.append(heap[0])
        return self._between_pools(tops)

    def best_of(self, rows: Iterable[int]) -> int | None:
        return self._between_pools([min(each) for each in self._by_pool(rows).values()])

    def fits(self, row: int) -> bool:
        return row in self._entries

    def fits_cards(self, row: int, positions: list[int]) -> bool:
        """Returns whether a frame could book exactly these cards of a host that it fits."""
        offers, states = self._entries[row].host_cost.offers, self._table.host_rows[row].cards
        return len(positions) == self._shape.gpus and all(states[p] in offers for p in positions)

    def booking(self, row: int, positions: list[int] | None = None) -> Booking:
        """Returns what a frame would book on this host: on these cards, or else on the best."""
        shape, table, host_cost = self._shape, self._table, self._entries[row].host_cost
        host, claims = table.hosts[row], []
        for position in (positions or self._best_cards(row, host_cost)) if shape.gpus else ():
            card = table.cards[row][position]
            offer = host_cost.offers[table.host_rows[row].cards[position]]
            # All of the memory, whatever the pool allows, so that the database refuses a neighbour.
            memory_mib = card.memory_mib.offered if offer.milli == MILLI else offer.booked_mib
            weight = offer.milli or -(-memory_mib * MILLI // offer.memory_mib)
            claims.append(Claim(card.uuid, card.index, offer.milli, memory_mib, weight))
        if shape.whole_host:
            # Parked frames may have some of the memory.
            return Booking(host.millicores.offered, host.memory_mib.free, tuple(claims))
        return Booking(shape.millicores, shape.memory_mib, tuple(claims))

    def _by_pool(self, rows: Iterable[int]) -> dict[str, list[_Entry]]:
        pools: dict[str, list[_Entry]] = {}
        for row in rows:
            pools.setdefault(self._table.pools[row].name, []).append(self._entries[row])
        return pools

    def _between_pools(self, bests: list[_Entry]) -> int | None:
        """Returns the row of the host that packs best, given each pool's own best."""
        if len(bests) > 1:
            bests = [self._entry(each.row, each.host_cost, "pack") for each in bests]
        return min(bests).row if bests else None

    def _entry(self, row: int, host_cost: HostCost, policy: str) -> _Entry:
        table, pool = self._table, self._table.pools[row]
        loads = table.loads(row) if self._shape.gpus else ()
        least = min(
            [
                costs(policy, pool, option, table.least_load(row, option.cards.states), loads)
                for option in host_cost.options
            ]
        )
        return _Entry(
            host_cost.distance, least, table.hosts[row].name, next(self._serials), row, host_cost
        )

    def _best_cards(self, row: int, host_cost: HostCost) -> list[int]:
        """Chooses the frame's cards on a host, and returns their positions."""
        table, gpus = self._table, self._shape.gpus
        pool, cards, loads = table.pools[row], table.cards[row], table.loads(row)
        alone = dict(zip(host_cost.offers, host_cost.singles, strict=True))
        alike: dict[tuple[CardState, Load], list[int]] = {}
        for position, kind in enumerate(zip(table.host_rows[row].cards, loads, strict=True)):
            alike.setdefault(kind, []).append(position)
        by_cost: dict[Costs, list[int]] = {}
        for (state, load), positions in alike.items():
            if option := alone.get(state):
                cost = costs(pool.card_policy, pool, option, load[0], [load])
                by_cost[cost] = sorted(by_cost[cost] + positions) if cost in by_cost else positions
        if gpus == 1:  # links then only break ties
            fitting = by_cost[min(by_cost)]
        else:
            fitting = [position for cost in sorted(by_cost) for position in by_cost[cost]]
        if len(fitting) > gpus:
            fitting = [fitting[n] for n in best_connected([cards[p] for p in fitting], gpus)]
        return sorted(fitting)
