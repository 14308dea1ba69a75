"""Everything that can happen to the farm. Commands are imperative, and the rest is past tense."""

from dataclasses import dataclass
from datetime import datetime

from cuefarm.link import Hello, Inventory, Result
from cuefarm.ranges import FrameRange
from cuefarm.spec import JobSpec


@dataclass(frozen=True, slots=True)
class Receipt:
    """The answer to a command, kept so that a repeat of the command gets the same one."""

    request_id: str
    issued_at: datetime
    job_id: str | None = None
    frames: int = 0


@dataclass(frozen=True, slots=True)
class SubmitJob:
    request_id: str
    new_id: str
    spec: JobSpec
    frames: tuple[FrameRange, ...]


@dataclass(frozen=True, slots=True)
class PauseJob:
    request_id: str
    job_id: str
    layer: str | None
    paused: bool


@dataclass(frozen=True, slots=True)
class FramesCommand:
    request_id: str
    job_id: str
    layer: str | None = None
    frames: FrameRange | None = None


class KillFrames(FramesCommand):
    __slots__ = ()


class RetryFrames(FramesCommand):
    __slots__ = ()


class EatFrames(FramesCommand):
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class LockHost:
    request_id: str
    host: str
    locked: bool


@dataclass(frozen=True, slots=True)
class ExplainJob:
    job_id: str


@dataclass(frozen=True, slots=True)
class HostJoined:
    link: int
    """Numbers the connection, so that what an old one still delivers can be told apart."""
    hello: Hello


@dataclass(frozen=True, slots=True)
class HostReported:
    link: int
    results: tuple[Result, ...] = ()
    inventory: Inventory | None = None


@dataclass(frozen=True, slots=True)
class HostLeft:
    link: int


@dataclass(frozen=True, slots=True)
class TimePassed:
    seconds: float
    """Counts only time in which the dispatcher was listening."""


Command = SubmitJob | PauseJob | FramesCommand | LockHost
HostEvent = HostJoined | HostReported | HostLeft
Event = Command | ExplainJob | HostEvent | TimePassed
AboutJob = PauseJob | FramesCommand | ExplainJob
"""The events whose job must be in memory."""
