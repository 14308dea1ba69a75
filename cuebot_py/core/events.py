"""Everything that can happen to the farm. Commands are imperative, and the rest is past tense."""

from dataclasses import dataclass, field
from datetime import datetime

from cuefarm.link import CardReading, Hello, Inventory, Result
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
class LockGpu:
    request_id: str
    uuid: str
    locked: bool


@dataclass(frozen=True, slots=True)
class ClearGpu:
    request_id: str
    uuid: str


@dataclass(frozen=True, slots=True)
class ChangeSettings:
    request_id: str
    kind: str
    name: str
    settings: dict[str, str]


@dataclass(frozen=True, slots=True)
class DeleteSettings:
    request_id: str
    kind: str
    name: str


@dataclass(frozen=True, slots=True)
class ExplainJob:
    job_id: str


@dataclass(frozen=True, slots=True)
class HostJoined:
    link: int
    """Numbers the connection, so that what an old one still delivers can be told apart."""
    hello: Hello
    readings: dict[str, CardReading] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class HostReported:
    link: int
    results: tuple[Result, ...] = ()
    inventory: Inventory | None = None
    readings: dict[str, CardReading] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class HostLeft:
    link: int


@dataclass(frozen=True, slots=True)
class LoadMeasured:
    """Cards' utilisation, as one Prometheus server has it."""

    prometheus: str
    by_uuid: dict[str, float]
    by_place: dict[tuple[str, int], float]
    """By host name, without its domain, and index."""


@dataclass(frozen=True, slots=True)
class TimePassed:
    seconds: float
    """Counts only time in which the dispatcher was listening."""


Command = (
    SubmitJob
    | PauseJob
    | FramesCommand
    | LockHost
    | LockGpu
    | ClearGpu
    | ChangeSettings
    | DeleteSettings
)
HostEvent = HostJoined | HostReported | HostLeft
Event = Command | ExplainJob | HostEvent | LoadMeasured | TimePassed
AboutJob = PauseJob | FramesCommand | ExplainJob
"""The events whose job must be in memory."""
