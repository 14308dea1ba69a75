"""A card's measured utilisation, and the work too new to show in it. Nothing here is stored."""

import math
from dataclasses import dataclass, field

FRESH_SECONDS = 30
RECENT_SECONDS = 60
"""How long a frame may take to load its scene, during which its claim stands in for its load."""

_MEMORY_SECONDS = 120
_WEIGHT_OF_LATEST = 2 / 3


@dataclass(slots=True)
class Load:
    """A card's recent utilisation, in percent. Times are on the farm's clock."""

    source: str = ""
    measured_at: float = -math.inf
    latest: float = 0
    mean: float = 0
    variance: float = 0
    placed: dict[str, tuple[float, int]] = field(default_factory=dict)
    """By attempt id: when it started, and its `gpu_milli`."""

    def measure(self, percent: float, source: str, now: float) -> None:
        if not self.is_fresh(now):
            self.mean, self.variance = percent, 0
        else:
            weight = 1 - math.exp((self.measured_at - now) / _MEMORY_SECONDS)
            difference = percent - self.mean
            self.mean += weight * difference
            self.variance = (1 - weight) * (self.variance + weight * difference**2)
        self.source, self.measured_at, self.latest = source, now, percent

    def is_fresh(self, now: float) -> bool:
        return now - self.measured_at <= FRESH_SECONDS

    def expected(self, now: float) -> float:
        """Returns the load to plan with, which can exceed 100 just after frames were placed."""
        recent = sum([milli for at, milli in self.placed.values() if now - at < RECENT_SECONDS])
        return _WEIGHT_OF_LATEST * self.latest + (1 - _WEIGHT_OF_LATEST) * self.mean + recent / 10


@dataclass(slots=True)
class TenantTime:
    """Adds up the card-seconds that one tenant has had, were a card's time split evenly."""

    seconds: float = 0
    _at: float = 0

    def until(self, now: float, tenants: int) -> float:
        """Counts the time since the last call, in which it had so many tenants, and returns all."""
        self.seconds += (now - self._at) / tenants if tenants else 0
        self._at = now
        return self.seconds
