"""The hosts and their cards as arrays, so that one question is put to all of them at once.

It is a copy. `refresh` must be called for each host that changes.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cuebot_py.core.hosts import Card, Host, HostState
from cuebot_py.core.load import FRESH_SECONDS
from cuefarm.records import PoolInfo
from cuefarm.units import MILLI

Numbers = NDArray[np.int64]
Reals = NDArray[np.float64]
Mask = NDArray[np.bool_]

_V = TypeVar("_V", bound=Hashable)
_Q = TypeVar("_Q", bound=Hashable)
_MAX_QUESTIONS = 4096


class HostColumns(NamedTuple):
    """Each is shaped (hosts,)."""

    pool: Numbers
    tags: Numbers
    slices: Numbers
    max_tenants: Numbers
    up: Numbers
    locked: Numbers
    quarantined: Numbers
    reclaimed: Numbers
    strays: Numbers
    millicores: Numbers
    millicores_free: Numbers
    memory_mib: Numbers
    memory_free: Numbers
    gpu_frames_millicores: Numbers
    gpu_frames_memory_mib: Numbers
    row: Numbers
    fingerprint: Numbers
    """Equal for hosts that are in the same state."""


class CardColumns(NamedTuple):
    """Each is shaped (cards, hosts), and is 0 where a host has fewer cards than another."""

    present: Numbers
    model: Numbers
    mig: Numbers
    shareable: Numbers
    healthy: Numbers
    tenants: Numbers
    milli_free: Numbers
    memory_mib: Numbers
    """What the pool lets frames book of it."""
    memory_booked: Numbers
    memory_unbooked: Numbers
    fingerprint: Numbers
    """Of its own state and its host's."""


class Catalogue(Generic[_V]):
    """Numbers the distinct values of a column, so that each is tested only once."""

    def __init__(self) -> None:
        self._numbers: dict[_V, int] = {}
        self._answers: dict[Hashable, Mask] = {}

    def number(self, value: _V) -> int:
        if value not in self._numbers:
            self._numbers[value] = len(self._numbers)
            self._answers.clear()
        return self._numbers[value]

    def answers(self, test: Callable[[_Q, _V], bool], questions: tuple[_Q, ...]) -> Mask:
        """Shaped (questions, numbers)."""
        if len(self._answers) > _MAX_QUESTIONS:
            self._answers.clear()
        if (answers := self._answers.get(questions)) is None:
            if len(questions) == 1:
                answers = np.array([[test(questions[0], v) for v in self._numbers] or [False]])
            else:
                answers = np.concatenate([self.answers(test, (each,)) for each in questions])
            self._answers[questions] = answers
        return answers


class View:
    """Some of the table's hosts, in which a host may be repeated."""

    def __init__(self, table: "Table", hosts: Numbers, cards: Numbers) -> None:
        self.table = table
        self.hosts = HostColumns(*hosts)
        self.cards = CardColumns(*cards)
        self._arrays = hosts, cards

    def __len__(self) -> int:
        return len(self.hosts.row)

    def take(self, positions: Numbers) -> "View":
        """A copy, which the caller may change."""
        hosts, cards = (array.take(positions, axis=-1) for array in self._arrays)
        return View(self.table, hosts, cards)

    def emptied(self) -> "View":
        """As it would be if every frame had ended."""
        view = self.take(np.arange(len(self)))
        hosts, cards = view.hosts, view.cards
        hosts.millicores_free[:], hosts.memory_free[:] = hosts.millicores, hosts.memory_mib
        cards.tenants[:], cards.memory_booked[:], cards.milli_free[:] = 0, 0, cards.present * MILLI
        return view

    def in_pool(self, name: str) -> Mask:
        inside: Mask = self.hosts.pool == self.table.pool_names.number(name)
        return inside


class Table:
    def __init__(self) -> None:
        self.hosts: list[Host] = []
        self.pools: list[PoolInfo] = []
        self.cards: list[list[Card]] = []
        """Like the other two, by row."""
        self.rows: dict[str, int] = {}
        self.pool_names = Catalogue[str]()
        self.tag_sets = Catalogue[frozenset[str]]()
        self.models = Catalogue[str]()
        self.clock = 0.0
        self._hosts = np.zeros((len(HostColumns._fields), 0), np.int64)
        self._cards = np.zeros((len(CardColumns._fields), 1, 0), np.int64)
        self._loads = np.zeros((3, 1, 0))

    def refresh(self, host: Host, pool: PoolInfo) -> bool:
        """True if what fits the host may have changed."""
        cards = sorted((c for c in host.cards.values() if not c.missing), key=lambda c: c.place)
        row = self._make_room(host, pool, len(cards))
        self.pools[row], self.cards[row] = pool, cards
        reclaims = host.reclaims
        owners = {uuid for each in reclaims for uuid in each.cards}
        of_host = (
            self.pool_names.number(host.pool),
            self.tag_sets.number(frozenset(host.tags)),
            pool.slices or 0,
            pool.max_tenants,
            host.state is HostState.UP,
            host.locked,
            bool(host.fault),
            any(not each.cards for each in reclaims),
            bool(host.strays),
            host.millicores.offered,
            host.millicores.free,
            host.memory_mib.offered,
            host.memory_mib.free,
            host.gpu_frames.millicores,
            host.gpu_frames.memory_mib,
        )
        of_cards = [self._columns_of(card, pool, card.uuid in owners) for card in cards]
        fingerprint, before = hash((of_host, *sorted(of_cards))), self._hosts[-1, row]
        self._hosts[:, row] = (*of_host, row, fingerprint)
        self._cards[:, len(cards) :, row] = 0
        if cards:
            self._cards[:, : len(cards), row].T[:] = [
                (*c, hash((c, fingerprint))) for c in of_cards
            ]
            self._loads[:, : len(cards), row].T[:] = [self._load_of(card) for card in cards]
        return bool(fingerprint != before)

    def view(self, rows: Sequence[int] | Numbers | None = None) -> View:
        count = len(self.hosts)
        whole = View(self, self._hosts[:, :count], self._cards[:, :, :count])
        return whole if rows is None else whole.take(np.asarray(rows, np.int64))

    def loads(self, view: View) -> tuple[Reals, Reals]:
        """Each card's load and its standard deviation, in percent: measured, or else booked."""
        expected, deviation, fresh_until = self._loads[:, :, view.hosts.row]
        fresh = fresh_until >= self.clock
        booked = 100 - view.cards.milli_free / 10
        present = view.cards.present
        return np.where(fresh, expected, booked) * present, deviation * fresh * present

    def _columns_of(self, card: Card, pool: PoolInfo, reclaimed: bool) -> tuple[int, ...]:
        return (
            True,
            self.models.number(card.model),
            card.mig,
            card.shareable,
            not (card.locked or card.fault or reclaimed),
            card.tenants,
            card.gpu_milli.free,
            card.allocatable_mib(pool),
            card.memory_mib.booked,
            card.unbooked_in(pool),
        )

    def _load_of(self, card: Card) -> tuple[float, float, float]:
        load = card.load
        return load.expected(self.clock), math.sqrt(load.variance), load.measured_at + FRESH_SECONDS

    def _make_room(self, host: Host, pool: PoolInfo, cards: int) -> int:
        row = self.rows.setdefault(host.name, len(self.hosts))
        if row == len(self.hosts):
            self.hosts.append(host)
            self.pools.append(pool)
            self.cards.append([])
        _, width, length = self._cards.shape
        if cards > width or row >= length:
            more = (0, 0), (0, max(cards - width, 0)), (0, length + 16 if row >= length else 0)
            self._hosts = np.pad(self._hosts, more[::2])
            self._cards, self._loads = np.pad(self._cards, more), np.pad(self._loads, more)
        return row
