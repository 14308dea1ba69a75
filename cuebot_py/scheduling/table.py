"""Keeps the hosts and their cards as arrays, so that one question is put to all of them at once.

It is a copy. `refresh` must be called for each host that changes.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cuebot_py.core.hosts import Booking, Card, Host, HostState
from cuebot_py.core.load import FRESH_SECONDS
from cuefarm.model.records.settings import PoolInfo
from cuefarm.values.units import MILLI

Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Load = tuple[float, float]
"""A card's utilisation in percent, and its standard deviation."""

_V = TypeVar("_V", bound=Hashable)
_Q = TypeVar("_Q", bound=Hashable)
_MAX_QUESTIONS = 4096
_SIZE_STEP = 1.15
_TOUCHES_KEPT = 200
_UUID = operator.attrgetter("uuid")
_PLACE = operator.attrgetter("index", "uuid")


class HostColumns(NamedTuple):
    """The hosts' figures, as arrays that are each shaped (hosts,)."""

    pool: Numbers
    tags: Numbers
    system: Numbers
    capabilities: Numbers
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


class CardColumns(NamedTuple):
    """The cards' figures, as arrays that are each shaped (cards, hosts).

    They are 0 where a host has fewer cards than another.
    """

    present: Numbers
    model: Numbers
    mig: Numbers
    shareable: Numbers
    healthy: Numbers
    tenants: Numbers
    milli_free: Numbers
    memory_mib: Numbers
    """The memory that the pool lets frames book of the card."""
    memory_booked: Numbers
    memory_unbooked: Numbers
    memory_reserved: Numbers
    """The part of `memory_mib` that the driver keeps."""


class Catalogue(Generic[_V]):
    """Numbers the distinct values of a column, so that each is tested only once."""

    def __init__(self) -> None:
        self._numbers: dict[_V, int] = {}
        self._answers: dict[Hashable, NDArray[Any]] = {}

    def number(self, value: _V) -> int:
        if value not in self._numbers:
            self._numbers[value] = len(self._numbers)
            self._answers.clear()
        return self._numbers[value]

    def answers(self, test: Callable[[_Q, _V], int], questions: tuple[_Q, ...]) -> NDArray[Any]:
        """Returns the test's result for each question and value, as (questions, numbers)."""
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
    """The columns of some of the table's hosts, among which a host may be repeated."""

    def __init__(self, table: "Table", hosts: Numbers, cards: Numbers) -> None:
        self.table = table
        self.hosts = HostColumns(*hosts)
        self.cards = CardColumns(*cards)
        self._arrays = hosts, cards

    def __len__(self) -> int:
        return len(self.hosts.row)

    def take(self, positions: Numbers) -> "View":
        """Returns a copy of the hosts at these positions, which the caller may change."""
        hosts, cards = (array.take(positions, axis=-1) for array in self._arrays)
        return View(self.table, hosts, cards)

    def emptied(self) -> "View":
        """Returns a copy in which every frame has ended."""
        view = self.take(np.arange(len(self)))
        hosts, cards = view.hosts, view.cards
        hosts.millicores_free[:], hosts.memory_free[:] = hosts.millicores, hosts.memory_mib
        cards.tenants[:], cards.memory_booked[:], cards.milli_free[:] = 0, 0, cards.present * MILLI
        return view

    def plentiful(self) -> "View":
        """Returns a copy with more cores and memory than any frame asks for."""
        view = self.take(np.arange(len(self)))
        for name, amount in _PLENTY._asdict().items():
            getattr(view.hosts, name)[:] = amount
        return view

    def in_pool(self, name: str) -> Mask:
        inside: Mask = self.hosts.pool == self.table.pool_names.number(name)
        return inside


Traits = tuple[int, ...]
"""A host's values for the columns of `HostColumns` that come before its amounts."""
CardState = tuple[int, ...]
"""One card's values for the columns of `CardColumns`."""


class Amounts(NamedTuple):
    """A host's cores and memory: in all, free, and booked by its GPU frames."""

    millicores: int
    millicores_free: int
    memory_mib: int
    memory_free: int
    gpu_frames_millicores: int
    gpu_frames_memory_mib: int


class HostRow(NamedTuple):
    """One host's row, before it is copied into the arrays."""

    traits: Traits
    amounts: Amounts
    cards: list[CardState]
    layout: int
    """A hash that is equal for hosts with the same traits and cards, in whichever order."""
    fingerprint: int
    """A hash of the layout and the amounts."""


_PLENTY = Amounts._make([*[1 << 40] * 4, 0, 0])
_NO_ROW = -2


def _host_row(host: Host, traits: Traits, cards: list[CardState]) -> HostRow:
    cores, memory, of_gpus = host.millicores, host.memory_mib, host.gpu_frames
    amounts = Amounts(
        cores.offered,
        cores.free,
        memory.offered,
        memory.free,
        of_gpus.millicores,
        of_gpus.memory_mib,
    )
    layout = hash((traits, *sorted(cards)))
    return HostRow(traits, amounts, cards, layout, hash((layout, amounts)))


class Table:
    """The scheduler's copy of the hosts. Each has a row, which it keeps even once removed."""

    def __init__(self) -> None:
        self.hosts: list[Host] = []
        self.pools: list[PoolInfo] = []
        self.cards: list[list[Card]] = []
        self.host_rows: list[HostRow] = []
        """Each host's figures. Like the three lists above, it is indexed by row."""
        self.rows: dict[str, int] = {}
        self.pool_names = Catalogue[str]()
        self.tag_sets = Catalogue[frozenset[str]]()
        self.systems = Catalogue[str]()
        self.capability_sets = Catalogue[frozenset[str]]()
        self.models = Catalogue[str]()
        self.size_classes: dict[int, int] = {}
        """A class, from 0 up, for each amount of memory that a card has.

        Cards that are sold as one size differ a little, and share a class.
        """
        self.supply = Counter[tuple[str, int]]()
        """The number of cards of each model and memory."""
        self.version = 0
        """A counter that rises whenever a row is touched, for `changed_since`."""
        self._supplies: dict[int, list[tuple[str, int]]] = {}
        self._clock = 0.0
        self._hosts = np.zeros((len(HostColumns._fields), 0), np.int64)
        self._cards = np.zeros((len(CardColumns._fields), 1, 0), np.int64)
        self._uncopied: set[int] = set()
        self._versions = np.zeros(0, np.int64)
        self._touched: list[int] = []
        """The row that each of the latest versions touched."""
        self._loads: dict[int, list[Load]] = {}
        self._least_loads: dict[int, dict[tuple[CardState, ...], float]] = {}
        self._loads_expire_at = np.zeros(0)

    def refresh(self, host: Host, pool: PoolInfo) -> bool:
        """Copies a host into its row. Returns whether what fits the host may have changed."""
        cards = sorted((c for c in host.cards.values() if not c.missing), key=_PLACE)
        reclaims = host.reclaims
        owners = {uuid for each in reclaims for uuid in each.cards}
        traits = (
            self.pool_names.number(host.pool),
            self.tag_sets.number(frozenset(host.tags)),
            self.systems.number(host.os),
            self.capability_sets.number(frozenset(host.capabilities)),
            pool.slices or 0,
            pool.max_tenants,
            host.state is HostState.UP,
            host.locked,
            bool(host.fault),
            any(not each.cards for each in reclaims),
            bool(host.strays),
        )
        states = [self._state_of(card, pool, card.uuid in owners) for card in cards]
        host_row = _host_row(host, traits, states)
        row = self._make_room(host, pool, len(cards))
        if (kinds := [(c.model, c.memory_mib.offered) for c in cards]) != self._supplies.get(row):
            self.supply.subtract(self._supplies.get(row, ()))
            self.supply.update(kinds)
            self._supplies[row] = kinds
        earlier, self.host_rows[row] = self.host_rows[row], host_row
        self.pools[row], self.cards[row] = pool, cards
        self._forget_loads(row)
        if host_row != earlier:
            self._uncopied.add(row)
        return host_row.fingerprint != earlier.fingerprint

    def note_booking(self, row: int, booking: Booking) -> None:
        """Refreshes a row after a start, looking only at the booking's cards."""
        host_row, loads = self.host_rows[row], self._loads.get(row)
        states = host_row.cards[:]
        for claim in booking.claims:
            position = [*map(_UUID, self.cards[row])].index(claim.card_uuid)
            card = self.cards[row][position]
            states[position] = self._state_of(card, self.pools[row], False)
            if loads:
                loads[position] = self._load_of(card, row)
        self.host_rows[row] = _host_row(self.hosts[row], host_row.traits, states)
        self._touch(row)
        self._uncopied.add(row)

    def note_loads(self, host: Host) -> None:
        """Refreshes a host after readings that differ from the last only in the cards' loads."""
        row = self.rows.get(host.name, _NO_ROW)
        earlier = self._loads.pop(row, None)
        if earlier is not None and earlier != self.loads(row):  # with none, nothing was ranked
            self._touch(row)

    def set_clock(self, clock: float) -> bool:
        """Sets the time and forgets loads that have gone stale. Returns whether time moved on."""
        moved, self._clock = clock > self._clock, clock
        for row in np.flatnonzero(self._loads_expire_at < clock).tolist() if moved else ():
            self._forget_loads(row)
        return moved

    def changed_since(self, version: int) -> list[int]:
        if self.version - version <= len(self._touched):  # without a look at every host
            return self._touched[len(self._touched) - (self.version - version) :]
        return list(np.flatnonzero(self._versions > version).tolist())

    def view(self, rows: Sequence[int] | Numbers | None = None) -> View:
        """Returns the columns of these rows, or of all. A view of all must not be changed."""
        while self._uncopied:
            self._copy(self._uncopied.pop())
        if rows is None:
            count = len(self.hosts)
            return View(self, self._hosts[:, :count], self._cards[:, :, :count])
        taken = np.asarray(rows, np.int64)
        return View(self, self._hosts.take(taken, axis=-1), self._cards.take(taken, axis=-1))

    def imagine(self, traits: Traits, cards: Sequence[CardState]) -> View:
        """Returns a made-up host with these cards, and more cores and memory than is ever asked."""
        of_cards = np.array(cards, np.int64).reshape(-1, len(CardColumns._fields)).T
        return View(self, np.array([[*traits, *_PLENTY, _NO_ROW]]).T, of_cards[:, :, None])

    def loads(self, row: int) -> list[Load]:
        if (loads := self._loads.get(row)) is None:
            self._loads_expire_at[row] = math.inf
            loads = self._loads[row] = [self._load_of(card, row) for card in self.cards[row]]
        return loads

    def least_load(self, row: int, states: tuple[CardState, ...]) -> float:
        """Returns the summed load of the host's least busy cards that are in these states."""
        if not states:
            return 0
        known = self._least_loads.setdefault(row, {})
        if (least := known.get(states)) is None:
            cards, least = [*zip(self.host_rows[row].cards, self.loads(row), strict=True)], 0
            for state in set(states):
                loads = sorted([load[0] for its_state, load in cards if its_state == state])
                least += sum(loads[: states.count(state)])
            known[states] = least
        return least

    def _load_of(self, card: Card, row: int) -> Load:
        """Returns a card's measured load, or its booked share if no reading is fresh."""
        if not (load := card.load).is_fresh(self._clock):
            return 100 - card.gpu_milli.free / 10, 0
        if (expiry := load.measured_at + FRESH_SECONDS) < self._loads_expire_at[row]:
            self._loads_expire_at[row] = expiry
        return load.expected(self._clock), math.sqrt(load.variance)

    def _forget_loads(self, row: int) -> None:
        self._loads.pop(row, None)
        self._loads_expire_at[row] = math.inf
        self._touch(row)

    def _touch(self, row: int) -> None:
        self.version += 1
        self._versions[row] = self.version
        self._least_loads.pop(row, None)
        self._touched.append(row)
        if len(self._touched) > 2 * _TOUCHES_KEPT:
            del self._touched[:-_TOUCHES_KEPT]

    def _copy(self, row: int) -> None:
        traits, amounts, cards, *_ = self.host_rows[row]
        self._hosts[:, row] = (*traits, *amounts, row)
        self._cards[:, len(cards) :, row] = 0
        if cards:
            self._cards[:, : len(cards), row].T[:] = cards

    def _state_of(self, card: Card, pool: PoolInfo, reclaimed: bool) -> CardState:
        if (memory_mib := card.allocatable_mib(pool)) not in self.size_classes:
            self._add_size(memory_mib)
        return (
            True,
            self.models.number(card.model),
            card.mig,
            card.shareable,
            not (card.locked or card.fault or reclaimed),
            card.tenants,
            card.gpu_milli.free,
            memory_mib,
            card.memory_mib.booked,
            card.unbooked_mib and card.unbooked_in(pool),
            card.reserved_mib and card.reserved_in(pool),
        )

    def _add_size(self, new: int) -> None:
        number, smallest = -1, -math.inf
        for size in sorted([*self.size_classes, new]):
            if size + 1 >= smallest * _SIZE_STEP:
                number, smallest = number + 1, size + 1
            self.size_classes[size] = number
        self.version += 1
        self._versions[: len(self.hosts)], self._touched = self.version, []

    def _make_room(self, host: Host, pool: PoolInfo, cards: int) -> int:
        """Returns the host's row, adding one and enlarging the arrays if need be."""
        row = self.rows.setdefault(host.name, len(self.hosts))
        if row == len(self.hosts):
            self.hosts.append(host)
            self.pools.append(pool)
            self.cards.append([])
            self.host_rows.append(HostRow((), _PLENTY, [], 0, 0))
        _, width, length = self._cards.shape
        if cards > width or row >= length:
            more = (0, 0), (0, max(cards - width, 0)), (0, length + 16 if row >= length else 0)
            self._hosts, self._cards = np.pad(self._hosts, more[::2]), np.pad(self._cards, more)
            self._versions = np.pad(self._versions, more[2])
            self._loads_expire_at = np.pad(self._loads_expire_at, more[2], constant_values=math.inf)
        return row
