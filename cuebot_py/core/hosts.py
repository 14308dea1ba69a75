"""Hosts and their cards: what each offers, and how much of it is booked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from cuefarm.errors import NotFound, suggestion
from cuefarm.link import CardOffer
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
    missing: bool = False
    gpu_milli: Stock = field(default_factory=Stock)
    memory_mib: Stock = field(default_factory=Stock)

    def offer(self, offer: CardOffer) -> None:
        self.index, self.model, self.declared = offer.index, offer.model, offer.declared
        self.missing = False
        self.gpu_milli.offer(MILLI)
        self.memory_mib.offer(offer.memory_mib)


@dataclass(frozen=True, slots=True)
class Claim:
    """One attempt's part of one card."""

    card_uuid: str
    card_index: int
    gpu_milli: int
    memory_mib: int


@dataclass(frozen=True, slots=True)
class Booking:
    """Everything that one attempt holds on its host."""

    millicores: int
    memory_mib: int
    claims: tuple[Claim, ...] = ()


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
    tags: tuple[str, ...] = ()
    log_root: str = ""
    millicores: Stock = field(default_factory=Stock)
    memory_mib: Stock = field(default_factory=Stock)
    cards: dict[str, Card] = field(default_factory=dict)
    attempt_ids: set[str] = field(default_factory=set)

    # The rest is not stored: it starts afresh with each connection.
    link: int | None = None
    silent_seconds: float = 0
    strays: set[str] = field(default_factory=set)
    """Attempts that the farm gave up while the host was away. They still hold its resources."""
    contested: list[CardOffer] = field(default_factory=list)
    """Cards that it offers and another host has."""

    def book(self, booking: Booking) -> None:
        for stock, amount in self._amounts(booking):
            stock.book(amount)

    def release(self, booking: Booking) -> None:
        for stock, amount in self._amounts(booking):
            stock.release(amount)

    def _amounts(self, booking: Booking) -> list[tuple[Stock, int]]:
        amounts = [(self.millicores, booking.millicores), (self.memory_mib, booking.memory_mib)]
        for claim in booking.claims:
            card = self.cards[claim.card_uuid]
            amounts += [(card.gpu_milli, claim.gpu_milli), (card.memory_mib, claim.memory_mib)]
        return amounts


def no_such_host(name: str, known: Iterable[str]) -> NotFound:
    remedy = suggestion(name, known, "`cuefarm hosts` lists them.")
    return NotFound(f"There is no host {name!r}. {remedy}")
