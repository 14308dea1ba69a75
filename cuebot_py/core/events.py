"""Everything that can happen to the farm. Commands are imperative, and the rest is past tense."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from cuebot_py.core.providers import Provider
from cuefarm.model.agent_messages import CardReading, Hello, Inventory, MoveMade, Result
from cuefarm.model.forecast import Forecast
from cuefarm.model.records.jobs import Wait
from cuefarm.model.records.settings import TokenInfo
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
    """The answer to a submission, with a warning for each layer that can never fit."""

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
    """A request to change the farm. A repeat has the same `request_id`, and changes nothing."""

    request_id: str
    user: str = field(default="", kw_only=True)
    note: str = field(default="", kw_only=True)
    """A sentence to add to its entry in the history."""


@dataclass(frozen=True, slots=True)
class Repeat(Command):
    """Asks for the receipt of a command that has been carried out, without the command."""


@dataclass(frozen=True, slots=True)
class SubmitJob(Command):
    """Enters a job that has been checked. `frames` has each layer's parsed range."""

    new_id: str
    spec: JobSpec
    frames: tuple[FrameRange, ...]


@dataclass(frozen=True, slots=True)
class JobCommand(Command):
    """A command about one job, which is loaded first if it has left memory."""

    job_id: str


@dataclass(frozen=True, slots=True)
class ResubmitJob(JobCommand):
    """Enters a copy of a job as it now stands, but for its pauses."""

    new_id: str
    paused: bool = False
    changed: tuple[JobSpec, tuple[FrameRange, ...]] | None = None
    """The copy as the house rules have left it, with each layer's frames."""


@dataclass(frozen=True, slots=True)
class PauseJob(JobCommand):
    """Pauses or resumes a job, or one of its layers."""

    layer: str | None
    paused: bool


@dataclass(frozen=True, slots=True)
class EditJob(JobCommand):
    """Changes fields of a job or of its layers. The values are as they were typed."""

    layer: str | None
    edits: dict[str, str]


@dataclass(frozen=True, slots=True)
class AddOutput(JobCommand):
    """Adds a path to a layer's outputs, unless it is among them."""

    layer: str
    path: str


@dataclass(frozen=True, slots=True)
class AddDependencies(JobCommand):
    """Adds dependencies to a job that is already on the farm."""

    dependencies: tuple[DependencySpec, ...]


@dataclass(frozen=True, slots=True)
class ReleaseDependency(JobCommand):
    """Satisfies or drops one of a job's dependencies, or all of them."""

    number: int | None
    drop: bool


@dataclass(frozen=True, slots=True)
class FramesCommand(JobCommand):
    """A command about the named frames or, if none is named, those that it usually concerns."""

    layer: str | None = None
    frames: FrameRange | None = None
    dependants: bool = False
    only_of: str | None = None
    """The one owner whose jobs the dependants may be in."""


class KillFrames(FramesCommand):
    """Stops frames, and makes them dead."""

    __slots__ = ()


class RetryFrames(FramesCommand):
    """Makes frames wait again, with all their retries."""

    __slots__ = ()


class EatFrames(FramesCommand):
    """Gives frames up, so that what depends on them can run."""

    __slots__ = ()


class MarkFramesDone(FramesCommand):
    """Makes frames count as succeeded without running them."""

    __slots__ = ()


class ParkFrames(FramesCommand):
    """Parks running frames until they are unparked. If none is named, its layers start no more."""

    __slots__ = ()


class UnparkFrames(FramesCommand):
    """Lets parked frames go on once there is room. If none is named, its layers start others."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Comment(Command):
    """Adds a note about a job or a host to the history."""

    job_id: str | None
    host: str | None
    text: str


@dataclass(frozen=True, slots=True)
class LockHost(Command):
    """Locks or unlocks a host. With `recall`, its frames are moved elsewhere."""

    host: str
    locked: bool
    recall: bool = False


@dataclass(frozen=True, slots=True)
class QuarantineHost(Command):
    """Sets a host aside for repair."""

    host: str


@dataclass(frozen=True, slots=True)
class ClearHost(Command):
    """Ends a host's quarantine."""

    host: str


@dataclass(frozen=True, slots=True)
class RemoveHost(Command):
    """Takes a host that is not connected off the farm."""

    host: str


@dataclass(frozen=True, slots=True)
class ReclaimHost(Command):
    """Gives a workstation or some of its cards back to its owner, or lends it again."""

    host: str
    reclaimed: bool
    gpus: tuple[int, ...] = ()
    seconds: int | None = None


@dataclass(frozen=True, slots=True)
class LockGpu(Command):
    """Locks or unlocks one card."""

    uuid: str
    locked: bool


@dataclass(frozen=True, slots=True)
class ClearGpu(Command):
    """Ends one card's quarantine."""

    uuid: str


@dataclass(frozen=True, slots=True)
class ChangeSettings(Command):
    """Makes or changes a pool, service, show or limit, or changes a host or the farm."""

    kind: str
    name: str
    settings: dict[str, str]


@dataclass(frozen=True, slots=True)
class DeleteSettings(Command):
    """Deletes a pool, service, show or limit."""

    kind: str
    name: str


@dataclass(frozen=True, slots=True)
class StoreTokens(Command):
    """Makes or revokes tokens. They pass through to the database, and the farm keeps none."""

    tokens: dict[str, TokenInfo]
    """By digest."""


@dataclass(frozen=True, slots=True)
class ExplainJob:
    """Asks why a job's frames wait. It changes nothing."""

    job_id: str


@dataclass(frozen=True, slots=True)
class ReadJob:
    """Asks for a job's spec as it stands or, with `as_copy`, as a resubmission would have it."""

    job_id: str
    as_copy: bool = False


@dataclass(frozen=True, slots=True)
class CheckJob:
    """Asks whether a job would be accepted, and why it would wait. It changes nothing."""

    spec: JobSpec
    frames: tuple[FrameRange, ...]


@dataclass(frozen=True, slots=True)
class HostJoined:
    """An agent has opened a stream, and said hello."""

    stream_id: int
    """Numbers the connection, so that what an old one still delivers can be told apart."""
    hello: Hello
    readings: dict[str, CardReading] = field(default_factory=dict)
    token_pool: str | None = None
    """The pool that its token is bound to."""
    ended: tuple[str, ...] = ()
    """The attempts whose results came with the hello. A later step may take those in."""


@dataclass(frozen=True, slots=True)
class HostReported:
    """An agent has sent results, moves, readings or a new inventory."""

    stream_id: int
    results: tuple[Result, ...] = ()
    inventory: Inventory | None = None
    readings: dict[str, CardReading] = field(default_factory=dict)
    leaving: bool = False
    moves: tuple[MoveMade, ...] = ()


@dataclass(frozen=True, slots=True)
class HostLeft:
    """An agent's stream has ended."""

    stream_id: int


@dataclass(frozen=True, slots=True)
class LoadMeasured:
    """A Prometheus server has given the cards' utilisation."""

    prometheus: str
    by_uuid: dict[str, float]
    by_place: dict[tuple[str, int], float]
    """By host name, without its domain, and index."""


@dataclass(frozen=True, slots=True)
class SeatsRead:
    """A limit's command has said how many seats its licence server has free, or has failed to."""

    limit: str
    free: int | None
    holders: tuple[str, ...] = ()
    """The host of each seat in use, as far as the command lists them."""
    trouble: str | None = None
    """What the command did instead, such as "took over 10 s"."""


@dataclass(frozen=True, slots=True)
class ProvidersRead:
    """The server has these providers, for as long as it leads."""

    providers: tuple[Provider, ...]


@dataclass(frozen=True, slots=True)
class ProviderAnswered:
    """A command to start or to stop a borrowed host has ended."""

    verb: str
    host: str
    token: str
    """That of the loan, since a later loan may have the same host name."""
    trouble: str | None = None


@dataclass(frozen=True, slots=True)
class HostsChecked:
    """A provider has said what it knows of some loans. Both dictionaries go by their tokens."""

    pool: str
    present: dict[str, str | None]
    """Those that it has, each with why it is still queued, if it is."""
    gone: dict[str, str]
    """The others, each with what became of it."""


@dataclass(frozen=True, slots=True)
class ForecastMade:
    """The queue has been played forward, with these results for some of the jobs."""

    forecasts: tuple[Forecast, ...]


@dataclass(frozen=True, slots=True)
class SampleDue:
    """It is time for another sample of the whole farm."""


@dataclass(frozen=True, slots=True)
class TimePassed:
    """The farm's clock has ticked."""

    seconds: float
    """Counts only time in which the dispatcher was listening."""


HostEvent = HostJoined | HostReported | HostLeft
Request = Command | ExplainJob | CheckJob | ReadJob
"""An event whose sender waits for an answer."""


@dataclass(frozen=True, slots=True)
class AlertRaised:
    """Something outside the rules, such as a courier, has found what wranglers should know."""

    text: str


Event = (
    Request
    | HostEvent
    | LoadMeasured
    | SeatsRead
    | ProvidersRead
    | ProviderAnswered
    | HostsChecked
    | AlertRaised
    | ForecastMade
    | SampleDue
    | TimePassed
)


def jobs_named_by(event: Event) -> list[str]:
    """Returns the ids of the jobs that must be in memory for the event."""
    named = [event.job_id] if isinstance(event, JobCommand | ExplainJob | ReadJob) else []
    if isinstance(event, SubmitJob | CheckJob):
        named += filter(None, (each.on_job for each in event.spec.dependencies))
    elif isinstance(event, ResubmitJob) and event.changed:
        named += filter(None, (each.on_job for each in event.changed[0].dependencies))
    elif isinstance(event, AddDependencies):
        named += filter(None, (each.on_job for each in event.dependencies))
    return named
