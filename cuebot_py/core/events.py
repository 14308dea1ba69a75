"""Everything that can happen to the farm. Commands are imperative, and the rest is past tense."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from cuefarm.model.agent_messages import CardReading, Hello, Inventory, Result
from cuefarm.model.records import TokenInfo, Wait
from cuefarm.model.spec import DependencySpec, JobSpec
from cuefarm.values.ranges import FrameRange


@dataclass(frozen=True, slots=True)
class Receipt:
    """The answer to a command, kept so that a repeat of the command gets the same one."""

    request_id: str
    issued_at: datetime
    job_id: str | None = None
    frames: int = 0


class Submitted(NamedTuple):
    receipt: Receipt
    warnings: list[Wait]


class Done(NamedTuple):
    """What a command did, for its receipt and the history."""

    text: str
    job_id: str | None = None
    host: str | None = None
    frames: int = 0


@dataclass(frozen=True, slots=True)
class Command:
    request_id: str
    user: str = field(default="", kw_only=True)


@dataclass(frozen=True, slots=True)
class SubmitJob(Command):
    new_id: str
    spec: JobSpec
    frames: tuple[FrameRange, ...]


@dataclass(frozen=True, slots=True)
class JobCommand(Command):
    job_id: str


@dataclass(frozen=True, slots=True)
class ResubmitJob(JobCommand):
    new_id: str


@dataclass(frozen=True, slots=True)
class PauseJob(JobCommand):
    layer: str | None
    paused: bool


@dataclass(frozen=True, slots=True)
class EditJob(JobCommand):
    layer: str | None
    edits: dict[str, str]


@dataclass(frozen=True, slots=True)
class AddDependencies(JobCommand):
    dependencies: tuple[DependencySpec, ...]


@dataclass(frozen=True, slots=True)
class ReleaseDependency(JobCommand):
    number: int | None
    drop: bool


@dataclass(frozen=True, slots=True)
class FramesCommand(JobCommand):
    layer: str | None = None
    frames: FrameRange | None = None
    dependants: bool = False
    only_of: str | None = None
    """The one owner whose jobs the dependants may be in."""


class KillFrames(FramesCommand):
    __slots__ = ()


class RetryFrames(FramesCommand):
    __slots__ = ()


class EatFrames(FramesCommand):
    __slots__ = ()


class MarkFramesDone(FramesCommand):
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Comment(Command):
    job_id: str | None
    host: str | None
    text: str


@dataclass(frozen=True, slots=True)
class LockHost(Command):
    host: str
    locked: bool
    recall: bool = False


@dataclass(frozen=True, slots=True)
class QuarantineHost(Command):
    host: str


@dataclass(frozen=True, slots=True)
class ClearHost(Command):
    host: str


@dataclass(frozen=True, slots=True)
class RemoveHost(Command):
    host: str


@dataclass(frozen=True, slots=True)
class ReclaimHost(Command):
    host: str
    reclaimed: bool
    gpus: tuple[int, ...] = ()
    seconds: int | None = None


@dataclass(frozen=True, slots=True)
class LockGpu(Command):
    uuid: str
    locked: bool


@dataclass(frozen=True, slots=True)
class ClearGpu(Command):
    uuid: str


@dataclass(frozen=True, slots=True)
class ChangeSettings(Command):
    kind: str
    name: str
    settings: dict[str, str]


@dataclass(frozen=True, slots=True)
class DeleteSettings(Command):
    kind: str
    name: str


@dataclass(frozen=True, slots=True)
class StoreTokens(Command):
    """Makes or revokes them. The farm itself keeps none."""

    tokens: dict[str, TokenInfo]
    """By digest."""


@dataclass(frozen=True, slots=True)
class ExplainJob:
    job_id: str


@dataclass(frozen=True, slots=True)
class CheckJob:
    spec: JobSpec
    frames: tuple[FrameRange, ...]


@dataclass(frozen=True, slots=True)
class HostJoined:
    stream_id: int
    """Numbers the connection, so that what an old one still delivers can be told apart."""
    hello: Hello
    readings: dict[str, CardReading] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class HostReported:
    stream_id: int
    results: tuple[Result, ...] = ()
    inventory: Inventory | None = None
    readings: dict[str, CardReading] = field(default_factory=dict)
    leaving: bool = False


@dataclass(frozen=True, slots=True)
class HostLeft:
    stream_id: int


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


HostEvent = HostJoined | HostReported | HostLeft
Event = Command | ExplainJob | CheckJob | HostEvent | LoadMeasured | TimePassed


def jobs_named_by(event: Event) -> list[str]:
    """Those that must be in memory for it."""
    named = [event.job_id] if isinstance(event, JobCommand | ExplainJob) else []
    if isinstance(event, SubmitJob | CheckJob):
        named += filter(None, (each.on_job for each in event.spec.dependencies))
    elif isinstance(event, AddDependencies):
        named += filter(None, (each.on_job for each in event.dependencies))
    return named
