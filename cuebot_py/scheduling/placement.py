"""The hosts that fit one shape, kept in the order in which their pools' policies want them.

Only hosts that have changed are looked at again, so a placement costs the same on any size of farm.
"""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cuebot_py.core.hosts import Booking, Card, Claim
from cuebot_py.scheduling.appraisal import Appraisal, Appraiser
from cuebot_py.scheduling.policies import Costs, Option, costs
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.table import Table
from cuebot_py.scheduling.topology import best_connected
from cuefarm.units import MILLI


class _Entry(NamedTuple):
    """They sort by the closeness of the cards, the costs and then the name, never by joining."""

    distance: int
    costs: Costs
    name: str
    serial: int
    row: int
    appraisal: Appraisal


class Ranking:
    def __init__(self, shape: Shape, table: Table) -> None:
        self._shape, self._table = shape, table
        self._unseen = set(range(len(table.hosts)))
        self._entries: dict[int, _Entry] = {}
        self._heaps: dict[str, list[_Entry]] = {}
        """By pool. An entry that has been replaced stays until it comes to the top."""
        self._serials = itertools.count()
        self._version = table.version
        self._appraiser: Appraiser | None = None

    @property
    def is_hopeful(self) -> bool:
        return bool(self._unseen or self._entries)

    @property
    def rows(self) -> list[int]:
        return list(self._entries)

    def consider(self, rows: Iterable[int]) -> None:
        """A host that did not fit is not looked at again unless it is named here."""
        self._unseen.update(rows)

    def forget(self, rows: Iterable[int]) -> None:
        """They are known not to fit."""
        for row in rows:
            self._unseen.discard(row)
            self._entries.pop(row, None)

    def catch_up(self, appraiser: Appraiser) -> int:
        """Before the methods below. Returns how many hosts it looked at."""
        table, entries, due = self._table, self._entries, self._unseen
        if appraiser is not self._appraiser:
            due.update(entries)
        elif entries and table.version > self._version:
            due.update(filter(entries.__contains__, table.changed_since(self._version)))
        self._unseen, self._version, self._appraiser = set(), table.version, appraiser
        rows = sorted(due)
        for row, appraisal in zip(rows, appraiser.appraise(self._shape, rows), strict=True):
            if appraisal:
                entries[row] = entry = self._entry(row, appraisal, table.pools[row].policy)
                heapq.heappush(self._heaps.setdefault(table.pools[row].name, []), entry)
            else:
                entries.pop(row, None)
        if sum(map(len, self._heaps.values())) > 2 * len(entries) + 100:
            self._heaps = {pool: sorted(listed) for pool, listed in self._by_pool(entries).items()}
        return len(rows)

    def best(self, pool: str | None = None) -> int | None:
        """Its row."""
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

    def booking(self, row: int) -> Booking:
        shape, table, appraisal = self._shape, self._table, self._entries[row].appraisal
        host, pool, milli = table.hosts[row], table.pools[row], appraisal.milli
        states = table.standings[row].card_states

        def claim(card: Card, memory_mib: int) -> Claim:
            # All of the memory, whatever the pool allows, so that the database refuses a neighbour.
            memory_mib = card.memory_mib.offered if milli == MILLI else memory_mib
            weight = milli or -(-memory_mib * MILLI // card.allocatable_mib(pool))
            return Claim(card.uuid, card.index, milli, memory_mib, weight)

        claims = tuple(
            claim(table.cards[row][position], appraisal.offers[states[position]].booked_mib)
            for position in self._best_cards(row, appraisal)
        )
        if shape.whole_host:
            return Booking(host.millicores.offered, host.memory_mib.offered, claims)
        return Booking(shape.millicores, shape.memory_mib, claims)

    def _by_pool(self, rows: Iterable[int]) -> dict[str, list[_Entry]]:
        pools: dict[str, list[_Entry]] = {}
        for row in rows:
            pools.setdefault(self._table.pools[row].name, []).append(self._entries[row])
        return pools

    def _between_pools(self, bests: list[_Entry]) -> int | None:
        """Each pool puts forward its own best, and the one that packs best wins."""
        if len(bests) > 1:
            bests = [self._entry(each.row, each.appraisal, "pack") for each in bests]
        return min(bests).row if bests else None

    def _entry(self, row: int, appraisal: Appraisal, policy: str) -> _Entry:
        table = self._table
        options = (
            self._option(row, appraisal, cards, True) for cards in self._sets(row, appraisal)
        )
        least = min(costs(policy, table.pools[row], option) for option in options)
        return _Entry(
            appraisal.distance, least, table.hosts[row].name, next(self._serials), row, appraisal
        )

    def _sets(self, row: int, appraisal: Appraisal) -> Iterator[list[int]]:
        """The positions of the cards that a host is ranked by. Of alike cards, the least busy."""
        if not self._shape.gpus:
            yield []
            return
        states, loads = self._table.standings[row].card_states, self._table.loads(row)
        alike: dict[int, list[int]] = {state: [] for state in appraisal.offers}
        for position in sorted(range(len(states)), key=loads.__getitem__, reverse=True):
            if states[position] in alike:
                alike[states[position]].append(position)
        if self._shape.gpus == 1:
            yield from (positions[-1:] for positions in alike.values())
        else:
            yield [alike[state].pop() for state in appraisal.fullest]

    def _best_cards(self, row: int, appraisal: Appraisal) -> list[int]:
        table, gpus = self._table, self._shape.gpus
        states, pool, cards = table.standings[row].card_states, table.pools[row], table.cards[row]
        fitting = [position for position, state in enumerate(states) if state in appraisal.offers]
        if len(fitting) == gpus:
            return fitting
        alone = {p: self._option(row, appraisal, [p], False) for p in fitting}
        cost = {position: costs(pool.card_policy, pool, alone[position]) for position in fitting}
        fitting.sort(key=cost.__getitem__)
        if gpus == 1:  # links only break its ties
            fitting = [position for position in fitting if cost[position] == cost[fitting[0]]]
        chosen = {card.uuid for card in best_connected([cards[p] for p in fitting], gpus)}
        return sorted(position for position in fitting if cards[position].uuid in chosen)

    def _option(self, row: int, appraisal: Appraisal, cards: list[int], by_host: bool) -> Option:
        table, host = self._table, self._table.hosts[row]
        states, loads = table.standings[row].card_states, table.loads(row) if cards else []
        crowded = size_class = card_room = 0
        loss, load = appraisal.loss, 0.0
        for position in cards:
            offer = appraisal.offers[states[position]]
            crowded, card_room = crowded + offer.crowded, card_room + offer.room
            size_class += table.size_classes[offer.memory_mib]
            loss, load = offer.loss if len(cards) == 1 else loss, load + loads[position][0]
        return Option(
            crowded,
            loss,
            size_class,
            card_room,
            load,
            appraisal.milli / 10 * len(cards),
            loads if by_host else [loads[position] for position in cards],
            appraisal.host_room,
            len(states),
            host.millicores.free,
            host.millicores.offered,
        )
