"""Records of the past: history, usage, waste and samples."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class HistoryEntry:
    """One command, comment or event in the farm's history."""

    number: int
    at: datetime
    kind: str
    """`command`, `comment`, `job_finished`, `first_failure`, `late`, `quarantine`, `alert`,
    `parking` or `loan`."""
    user: str | None
    """None for what the farm did by itself."""
    job_id: str | None
    host: str | None
    text: str


@dataclass(frozen=True, slots=True)
class UsageInfo:
    """The hours that one group of attempts booked and used. What it is not grouped by is None."""

    show: str | None
    user: str | None
    day: str | None
    core_hours_booked: float
    core_hours_used: float | None
    gpu_hours_booked: float
    gpu_hours_used: float | None
    shot: str | None = None
    job_id: str | None = None
    job: str | None = None
    """These three are also None for the hours of jobs that have been pruned."""
    provider: str | None = None
    """The pool whose provider lent the hosts. It is also None for the farm's own."""
    core_hours_borrowed: float = 0
    gpu_hours_borrowed: float = 0
    """The parts of the booked hours that were on borrowed hosts."""
    host_hours_borrowed: float | None = None
    """How long those hosts were in the farm, idle or not. It is known by provider and day alone."""


@dataclass(frozen=True, slots=True)
class WasteInfo:
    """The GPU-hours that one group of attempts booked and left unused.

    What is not the same for the whole group is None.
    """

    show: str | None
    user: str | None
    job_id: str | None
    job: str | None
    layer: str | None
    gpu_hours_booked: float
    gpu_hours_used: float
    gpu_hours_wasted: float
    gpu_hours_saved: float
    """By `gpu_share="auto"`, against whole cards."""
    advice: str | None
    """What would mend the group's most wasteful layer that can be mended."""


@dataclass(frozen=True, slots=True)
class FarmSample:
    """The whole farm at one moment. Only hosts that are up count."""

    at: datetime
    cores: float
    cores_booked: float
    gpus: int
    gpus_booked: float
    gpus_used: float | None
    """The sum of the measured cards' utilisation, in cards."""
    frames_running: int
    frames_waiting: int
    """Those that wait only for a host."""
