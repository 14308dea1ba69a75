"""Records of jobs and their layers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

FRAME_STATES = ("waiting", "depend", "running", "held", "succeeded", "dead", "eaten")
FINISHED_JOB_STATES = ("succeeded", "failed", "killed")
JOB_STATES = ("queued", "running", "paused", *FINISHED_JOB_STATES)
SHORT_ID = 8
"""How many leading characters of a job's id stand for it."""


@dataclass(frozen=True, slots=True)
class JobInfo:
    """A submitted job, with its state and the counts of its frames."""

    id: str
    name: str
    show: str
    shot: str | None
    user: str
    state: str
    priority: int
    frames: dict[str, int]
    """How many frames are in each state. A chunk counts as one."""
    submitted_at: datetime
    finished_at: datetime | None
    expected_at: datetime | None
    """The median of its latest forecast, or None while that is not known."""
    cores_booked: float
    gpus_booked: float
    max_cores: float | None
    max_gpus: float | None
    rush: bool
    auto_eat: bool = False
    min_cores: float = 0
    min_gpus: float = 0
    parked: bool = False
    """A wrangler has parked all its layers, so it starts nothing. Its state does not show this."""
    frames_parked: int = 0
    """How many of its running frames are parked, for whatever reason."""
    metadata: dict[str, str] = field(default_factory=dict)
    start_at: datetime | None = None
    """It starts nothing before this. Its state does not show that."""
    notify: tuple[str, ...] = ()
    bad_pictures: int = 0
    """How many of its pictures have a problem. It lags a little behind `pictures()`."""
    due: datetime | None = None
    late: bool = False
    """It is likely to miss `due` or, once it has finished, it did."""
    chunked: bool = False
    """A layer has chunks, so it renders more frames than `frames` counts."""
    stuck: bool = False
    """By its latest forecast it cannot finish unless something changes, as when it is paused."""

    @property
    def finished(self) -> bool:
        return self.state in FINISHED_JOB_STATES


def frames_done(counts: Mapping[str, int]) -> int:
    return counts["succeeded"] + counts["eaten"]


def parked_apart(counts: Mapping[str, int], parked: int) -> dict[str, int]:
    """Returns the farm's counts of frames, with the parked ones taken out of the running."""
    parked = min(parked, counts["running"])
    return {**counts, "running": counts["running"] - parked, "parked": parked}


def job_counts(job: JobInfo) -> dict[str, int]:
    return parked_apart(job.frames, job.frames_parked)


def frames_at_work(job: JobInfo) -> int:
    """Returns how many frames are running and not parked."""
    return job_counts(job)["running"]


def frame_counts(job: JobInfo) -> str:
    counts = job_counts(job)
    return ", ".join(f"{counts[s]:,} {s}" for s in (*FRAME_STATES, "parked") if counts[s])


@dataclass(frozen=True, slots=True)
class LayerInfo:
    """A layer of a job. Its resources are for each frame, with its service's filled in."""

    name: str
    command: tuple[str, ...]
    range: str
    chunk: int
    frames: dict[str, int]
    """How many frames are in each state."""
    paused: bool
    cores: float | None
    whole_host: bool
    memory_mib: int | None
    gpus: int
    gpu_share: float | None
    """0 where it shares by memory alone."""
    gpu_memory_mib: int | None
    gpu_models: tuple[str, ...]
    gpu_link: str | None
    tags: tuple[str, ...]
    pool: str | None
    service: str | None
    limits: tuple[str, ...]
    retries: int
    timeout_seconds: int | None
    log_timeout_seconds: int | None
    order: str
    sequential: bool
    outputs: tuple[str, ...]
    mean_seconds: float | None
    """Of the attempts that succeeded."""
    learned_memory_mib: int | None
    """The least that its frames now book, from what earlier ones used."""
    on_lost: str = "requeue"
    first: str | None = None
    turn: int | None = None
    gpu_share_auto: bool = False
    """The farm measures its share. `gpu_share` is then the least that it books now, or None."""
    gpu_lessons: str | None = None
    """For people: what such a layer has learned, from what, and what that gains."""
    parkable: bool = True
    parked: bool = False
    """A wrangler has parked it, so it starts nothing."""
    progress_pattern: str | None = None
    group: str | None = None
    """The name that stands for it and for the other layers of its sweep."""
    parameters: dict[str, str] = field(default_factory=dict)
    """Its combination of that sweep."""
    wrapper: tuple[str, ...] = ()
    check_pictures: str | None = None
    os: str | None = None
    """`linux`, `windows` or `any`. An older server, whose layers run on Linux, does not say."""


@dataclass(frozen=True, slots=True)
class LayerDetails:
    """What a layer was submitted with, beyond what `LayerInfo` has."""

    name: str
    env: dict[str, str]
    setup: tuple[str, ...]
    teardown: tuple[str, ...]
    fail_pattern: str | None
    check_outputs: bool
    fresh_outputs: bool
    skip_existing: bool
    follow_retries: bool


@dataclass(frozen=True, slots=True)
class JobDetails:
    """What a job was submitted with, beyond what `JobInfo` has, as edits have left it."""

    cwd: str
    env: dict[str, str]
    env_hidden: bool
    """Every variable's value is empty here, since only the job's owner and admins may see them."""
    layers: tuple[LayerDetails, ...]


@dataclass(frozen=True, slots=True)
class DependencyInfo:
    """One of a job's dependencies."""

    number: int
    layer: str | None
    frames: str | None
    on_job: str
    on_job_id: str
    on_layer: str | None
    on_frames: str | None
    when: str
    offset: int
    on: str
    satisfied: bool
    """By a wrangler, so that it holds nothing back."""


@dataclass(frozen=True, slots=True)
class Wait:
    """Why the waiting frames of one layer have not started."""

    layer: str
    frames: int
    reason: str
    never_fits: bool = False
    """No host of the farm could run them, even if it were idle."""
    summary: str | None = None
    """Where `reason` goes host by host: what keeps it off most of those that could run it."""
    kind: str | None = None
    """The chief cause as one word for programs, such as `paused` or `gpus_busy`."""
    stuck: bool = False
    """It will not end by itself: the frames never fit, are held, or wait for dead ones."""
