"""What is stored of an attempt's parking."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Parking:
    """How far an attempt has come on its way to being parked, or back."""

    moves: int = 0
    """How many moves its host has been told to make. The odd ones park it."""
    is_moving: bool = False
    """Whether its host has yet to confirm the last of them."""
    reason: str = ""
    """Why it was last parked."""
    by_hand: bool = False
    """Whether it stays parked until a wrangler unparks it."""
    memory_mib: int = 0
    """All that it books of the host's memory from the order to park until it runs again."""
    gpu_memory_mib: int = 0
    """The part of that which has come from its cards."""
    parked_at: datetime | None = None
    earlier_seconds: float = 0
    """How long it was parked before `parked_at`."""

    @property
    def is_wanted(self) -> bool:
        """Whether the last order was to park."""
        return self.moves % 2 == 1

    @property
    def is_parked(self) -> bool:
        return self.parked_at is not None

    def seconds_until(self, now: datetime) -> float:
        """Returns how long the attempt has been parked in all."""
        lately = (now - self.parked_at).total_seconds() if self.parked_at else 0
        return self.earlier_seconds + max(lately, 0)


NEVER_PARKED = Parking()
