"""Hosts and their cards: what each offers, and how much of it is booked."""

from dataclasses import dataclass, field
from enum import StrEnum

from cuebot_py.core.load import Load
from cuefarm.link import CUDA_VARIABLE, DEFAULT_POOL, CardOffer, Mps
from cuefarm.records import PoolInfo
from cuefarm.units import MILLI


@dataclass(slots=True)
class Stock:
    """An amount that can be booked.

    `total` is the bound that the database holds `booked` to. It exceeds what is offered only on
    a host that came back smaller, and then falls as the frames that were already there end.
    """

    offered: int = 0
    total: int = 0
    booked: int = 0

    @property
    def free(self) -> int:
        return self.offered - self.booked

    def offer(self, amount: int) -> None:
        self.offered = amount
        self.total = max(amount, self.booked)

    def book(self, amount: int) -> None:
        self.booked += amount

    def release(self, amount: int) -> None:
        self.booked -= amount
        self.total = max(self.offered, min(self.total, self.booked))


@dataclass(slots=True)
class Card:
    uuid: str
    index: int = 0
    model: str = ""
    declared: bool = False
    mig: bool = False
    shareable: bool = True
    distances: tuple[int, ...] = ()
    nics: tuple[str, ...] = ()
    missing: bool = False
    locked: bool = False
    fault: str | None = None
    """It is quarantined until a wrangler clears this."""
    reported_fault: str | None = None
    """What its agent last said, which may be a fault that was cleared."""
    gpu_milli: Stock = field(default_factory=Stock)
    memory_mib: Stock = field(default_factory=Stock)
    tenants: int = 0
    capped_tenants: int = 0

    # From readings, and not stored.
    load: Load = field(default_factory=Load, compare=False)
    unbooked_mib: int = field(default=0, compare=False)

    @property
    def place(self) -> tuple[int, str]:
        return self.index, self.uuid

    def offer(self, offer: CardOffer) -> None:
        self.index, self.model, self.declared = offer.index, offer.model, offer.declared
        self.mig, self.shareable = offer.mig, offer.shareable
        self.distances, self.nics = offer.distances, offer.nics
        self.missing = False
        self.gpu_milli.offer(MILLI)
        self.memory_mib.offer(offer.memory_mib)

    def allocatable_mib(self, pool: PoolInfo) -> int:
        return min(self.memory_mib.offered, pool.card_memory_mib or self.memory_mib.offered)

    def unbooked_in(self, pool: PoolInfo) -> int:
        """Outside use comes first out of the memory that the pool holds back."""
        return max(self.unbooked_mib - self.memory_mib.offered + self.allocatable_mib(pool), 0)


@dataclass(frozen=True, slots=True)
class Claim:
    """One attempt's part of one card."""

    card_uuid: str
    card_index: int
    gpu_milli: int
    memory_mib: int

    @property
    def exclusive(self) -> bool:
        return self.gpu_milli == MILLI


@dataclass(frozen=True, slots=True)
class Booking:
    """Everything that one attempt holds on its host."""

    millicores: int
    memory_mib: int
    claims: tuple[Claim, ...] = ()
    capped: bool = False
    """Whether CUDA MPS holds it to its claims."""


class HostState(StrEnum):
    UP = "up"
    SILENT = "silent"
    DOWN = "down"


@dataclass(slots=True, eq=False)
class Host:
    name: str
    identity: str
    state: HostState = HostState.SILENT
    locked: bool = False
    pool: str = DEFAULT_POOL
    tags: tuple[str, ...] = ()
    log_root: str = ""
    millicores: Stock = field(default_factory=Stock)
    memory_mib: Stock = field(default_factory=Stock)
    cards: dict[str, Card] = field(default_factory=dict)
    attempt_ids: set[str] = field(default_factory=set)

    # The rest is not stored: it starts afresh with each connection.
    link: int | None = None
    silent_seconds: float = 0
    gpu_variable: str = CUDA_VARIABLE
    mps: Mps | None = None
    strays: set[str] = field(default_factory=set)
    """Attempts that the farm gave up while the host was away. They still hold its resources."""
    contested: list[CardOffer] = field(default_factory=list)
    """Cards that it offers and another host has."""

    def book(self, booking: Booking) -> None:
        for stock, amount in self._amounts(booking):
            stock.book(amount)
        self._count_tenant(booking, 1)

    def release(self, booking: Booking) -> None:
        for stock, amount in self._amounts(booking):
            stock.release(amount)
        self._count_tenant(booking, -1)

    def _count_tenant(self, booking: Booking, change: int) -> None:
        for claim in booking.claims:
            card = self.cards[claim.card_uuid]
            card.tenants += change
            card.capped_tenants += change * booking.capped

    def _amounts(self, booking: Booking) -> list[tuple[Stock, int]]:
        amounts = [(self.millicores, booking.millicores), (self.memory_mib, booking.memory_mib)]
        for claim in booking.claims:
            card = self.cards[claim.card_uuid]
            amounts += [(card.gpu_milli, claim.gpu_milli), (card.memory_mib, claim.memory_mib)]
        return amounts
