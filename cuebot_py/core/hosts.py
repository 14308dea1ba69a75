"""Hosts and their cards: what each offers, and how much of it is booked."""

import fnmatch
import operator
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from cuebot_py.core.load import Load, TenantTime
from cuefarm.model.agent_messages import (
    CUDA_VARIABLE,
    DEFAULT_POOL,
    CardOffer,
    Mps,
    OwnerTime,
    Reclaim,
)
from cuefarm.model.records.settings import PoolInfo
from cuefarm.model.spec import LINUX
from cuefarm.values.units import MILLI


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

    def release(self, amount: int) -> None:
        self.booked -= amount
        if self.total != self.offered:
            self.total = max(self.offered, min(self.total, self.booked))


@dataclass(slots=True)
class Card:
    """One GPU or MIG instance of a host: what it is, its health, and how much of it is booked."""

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

    # From its agent's reports, and not stored.
    reserved_mib: int = field(default=0, compare=False)
    load: Load = field(default_factory=Load, compare=False)
    unbooked_mib: int = field(default=0, compare=False)
    used_mib: int | None = field(default=None, compare=False)
    tenant_time: TenantTime = field(default_factory=TenantTime, compare=False)

    @property
    def place(self) -> tuple[int, str]:
        return self.index, self.uuid

    def offer(self, offer: CardOffer) -> None:
        self.index, self.model, self.declared = offer.index, offer.model, offer.declared
        self.mig, self.shareable = offer.mig, offer.shareable
        self.distances, self.nics = offer.distances, offer.nics
        self.missing, self.reserved_mib = False, offer.reserved_mib
        self.gpu_milli.offer(MILLI)
        self.memory_mib.offer(offer.memory_mib)

    def allocatable_mib(self, pool: PoolInfo) -> int:
        return min(self.memory_mib.offered, pool.card_memory_mib or self.memory_mib.offered)

    @property
    def usable_mib(self) -> int:
        """All that programs can allocate of it."""
        return self.memory_mib.offered - self.reserved_mib

    def reserved_in(self, pool: PoolInfo) -> int:
        """Returns the driver's reserve, less what the pool keeps back from frames anyway."""
        return max(self.allocatable_mib(pool) - self.usable_mib, 0)

    def unbooked_in(self, pool: PoolInfo) -> int:
        """Returns the memory in outside use, less what the pool still keeps back after that."""
        return max(self.unbooked_mib - max(self.usable_mib - self.allocatable_mib(pool), 0), 0)


@dataclass(frozen=True, slots=True)
class Claim:
    """What one attempt has booked of one card."""

    card_uuid: str
    card_index: int
    gpu_milli: int
    memory_mib: int
    weight_milli: int
    """What it counts as in shares, caps and reports. With no compute, its part of the memory."""

    @property
    def exclusive(self) -> bool:
        return self.gpu_milli == MILLI


_SHARE = operator.attrgetter("gpu_milli")


@dataclass(frozen=True, slots=True)
class Booking:
    """Everything that one attempt has booked on its host."""

    millicores: int
    memory_mib: int
    claims: tuple[Claim, ...] = ()
    capped: bool = False
    """Whether the driver or CUDA MPS holds it to its claims."""
    gpu_milli: int = field(init=False)
    """The sum of its claims' weights, which is kept since each total that it enters needs it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "gpu_milli", sum([claim.weight_milli for claim in self.claims]))

    @property
    def cards(self) -> set[str]:
        return {claim.card_uuid for claim in self.claims}

    @property
    def least_claim(self) -> Claim:
        """The smallest share of one that has cards. Measured shares can differ by the card."""
        return min(self.claims, key=_SHARE) if self.claims[1:] else self.claims[0]


@dataclass(slots=True)
class Amount:
    """A sum of bookings."""

    millicores: int = 0
    memory_mib: int = 0
    gpu_milli: int = 0

    def add(self, booking: Booking, sign: int) -> None:
        self.millicores += sign * booking.millicores
        self.memory_mib += sign * booking.memory_mib
        self.gpu_milli += sign * booking.gpu_milli

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(
            self.millicores + other.millicores,
            self.memory_mib + other.memory_mib,
            self.gpu_milli + other.gpu_milli,
        )

    def of(self, on_cards: bool) -> int:
        return self.gpu_milli if on_cards else self.millicores

    def has_room(
        self, millicores: int, gpu_milli: int, most_cores: int | None, most_gpus: int | None
    ) -> bool:
        """Returns whether this much more would stay within these caps."""
        return (most_cores is None or self.millicores + millicores <= most_cores) and (
            most_gpus is None or not gpu_milli or self.gpu_milli + gpu_milli <= most_gpus
        )


class HostState(StrEnum):
    """Whether a host is connected, has lately fallen silent, has been given up, or is removed."""

    UP = "up"
    SILENT = "silent"
    DOWN = "down"
    REMOVED = "removed"
    """Its row stays, for the sake of its attempts' history."""


@dataclass(slots=True, eq=False)
class Host:
    """A machine with an agent: what it offers, what is booked, and whether it may take frames."""

    name: str
    identity: str
    boot: str = ""
    os: str = LINUX
    capabilities: tuple[str, ...] = ()
    state: HostState = HostState.SILENT
    locked: bool = False
    pool: str = DEFAULT_POOL
    tags: tuple[str, ...] = ()
    agent_pool: str = DEFAULT_POOL
    token_pool: str | None = None
    """The pool that its agent's token is bound to. It is not stored, but known from each hello."""
    agent_tags: tuple[str, ...] = ()
    """The two above are these, with a wrangler's settings on top."""
    fault: str | None = None
    """It is quarantined until a wrangler clears this."""
    reclaim: Reclaim | None = None
    reclaimed_until: datetime | None = None
    agent_reclaim: Reclaim | None = None
    """By the owner's hours or activity, where the other is by command."""
    drained_for: str | None = None
    """What it is being drained for. The scheduler notes it, for the next dispatcher."""
    log_root: str = ""
    millicores: Stock = field(default_factory=Stock)
    memory_mib: Stock = field(default_factory=Stock)
    cards: dict[str, Card] = field(default_factory=dict)
    attempt_ids: set[str] = field(default_factory=set)
    gpu_frames: Amount = field(default_factory=Amount)

    # The rest is not stored: it starts afresh with each connection.
    stream_id: int | None = None
    hello_made_at: float = 0
    silent_seconds: float = 0
    gpu_variable: str = CUDA_VARIABLE
    mps: Mps | None = None
    cap_method: str | None = None
    owner_times: tuple[OwnerTime, ...] = ()
    strays: set[str] = field(default_factory=set)
    """Attempts that the farm gave up while the host was away. They still hold its resources."""
    contested: list[CardOffer] = field(default_factory=list)
    """Cards that it offers and another host has."""

    @property
    def reclaims(self) -> list[Reclaim]:
        return [each for each in (self.reclaim, self.agent_reclaim) if each]

    def book(self, booking: Booking) -> None:
        self.millicores.booked += booking.millicores
        self.memory_mib.booked += booking.memory_mib
        if booking.claims:
            self.gpu_frames.add(booking, 1)
        for claim in booking.claims:
            card = self.cards[claim.card_uuid]
            card.gpu_milli.booked += claim.gpu_milli
            card.memory_mib.booked += claim.memory_mib
            card.tenants += 1
            card.capped_tenants += booking.capped

    def release(self, booking: Booking) -> None:
        self.millicores.release(booking.millicores)
        self.memory_mib.release(booking.memory_mib)
        if booking.claims:
            self.gpu_frames.add(booking, -1)
        for claim in booking.claims:
            card = self.cards[claim.card_uuid]
            card.gpu_milli.release(claim.gpu_milli)
            card.memory_mib.release(claim.memory_mib)
            card.tenants -= 1
            card.capped_tenants -= booking.capped


def has_tags(wanted: tuple[str, ...], tags: Collection[str]) -> bool:
    return all(any(tag in tags for tag in either.split("|")) for either in wanted)


def is_model(patterns: tuple[str, ...], model: str) -> bool:
    return not patterns or any(fnmatch.fnmatchcase(model.lower(), p.lower()) for p in patterns)
