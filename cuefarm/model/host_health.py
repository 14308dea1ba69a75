"""How a host has lately done, beside other hosts on the same layers."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class HostHealth:
    """A host's last 100 attempts that succeeded or failed in the last day."""

    host: str
    attempts: int
    failure_rate: float
    """From 0 to 1."""
    others_failure_rate: float | None
    """That of other hosts on the same layers, or None if none ran them."""
    speed: float | None
    """Its frames an hour over those of other hosts on the same layers. So 0.5 is half as fast."""
