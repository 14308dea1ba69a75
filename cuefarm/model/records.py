"""What the farm tells about itself. The fields are also the keys of the CLI's --json.

What is not known is None, never 0.
"""

from dataclasses import dataclass, field
from datetime import datetime

from cuefarm.model.tasks import Tasks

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


def frames_done(job: JobInfo) -> int:
    return job.frames["succeeded"] + job.frames["eaten"]


def frames_at_work(job: JobInfo) -> int:
    """Returns how many frames are running and not parked."""
    return max(job.frames["running"] - job.frames_parked, 0)


def frame_counts(job: JobInfo) -> str:
    counts = job.frames | {"running": frames_at_work(job), "parked": job.frames_parked}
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
class FrameInfo:
    """A frame, with the figures of its latest attempt."""

    layer: str
    frame: int
    chunk: str
    """Every frame that it renders, as a range."""
    state: str
    attempts: int = 0
    host: str | None = None
    gpus: tuple[str, ...] = ()
    gpu_indices: tuple[int, ...] = ()
    exit_code: int | None = None
    """Minus the signal's number, if a signal ended it. Windows' codes for crashes are below 0."""
    reason: str | None = None
    """Why it did not succeed, where the exit code does not say."""
    started_at: datetime | None = None
    run_seconds: float | None = None
    cpu_seconds: float | None = None
    max_memory_mib: int | None = None
    max_gpu_memory_mib: int | None = None
    flags: tuple[str, ...] = ()
    """`unbooked_gpu`: it used a card that it did not book. `unused_gpu`: the other way round."""
    log_path: str | None = None
    """As its host sees it."""
    gpu_duty: float | None = None
    """The part of its run, from 0 to 1, in which each of its cards worked for it, on average."""
    gpu_joules: float | None = None
    """Its part of the energy that its cards drew."""
    gpu_time_source: str | None = None
    """`process` if the driver said whose work was whose, and `card` if it was divided evenly."""
    parked: bool = False
    """It is frozen, and its cores and cards are free. Its state is still `running`."""
    parked_seconds: float | None = None
    """How long it has been parked in all, if ever. `run_seconds` leaves that out."""
    progress: float | None = None
    """From 0 to 1, once its layer's `progress_pattern` has matched."""
    status: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    """For a task of Open Job Description: its last status line, and its parameters."""


@dataclass(frozen=True, slots=True)
class AttemptInfo:
    """One run of a frame: what it booked, and then the figures that `FrameInfo` has."""

    job_id: str
    job: str
    layer: str
    frame: int
    number: int
    host: str
    cores: float
    memory_mib: int
    gpus: tuple[str, ...]
    gpu_indices: tuple[int, ...]
    started_at: datetime
    ended_at: datetime | None
    outcome: str | None
    """None while it runs."""
    exit_code: int | None
    reason: str | None
    run_seconds: float | None
    cpu_seconds: float | None
    max_memory_mib: int | None
    max_gpu_memory_mib: int | None
    flags: tuple[str, ...]
    log_path: str
    gpu_duty: float | None = None
    gpu_joules: float | None = None
    gpu_time_source: str | None = None
    parked: bool = False
    parked_seconds: float | None = None
    progress: float | None = None
    status: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Output:
    """A file that a frame should write, as its host sees it."""

    layer: str
    frame: int
    path: str


@dataclass(frozen=True, slots=True)
class LogText:
    """A piece of an attempt's log."""

    data: bytes
    size: int
    """Of the whole log so far."""
    ended: bool
    """The log will not grow."""
    unavailable: str | None
    """Why the file cannot be read. `data` then has the stored last lines, if there are any."""


@dataclass(frozen=True, slots=True)
class HostInfo:
    """A host, with what it offers and how much of that is booked."""

    name: str
    pool: str
    state: str
    locked: bool
    draining: bool
    """Locked, with frames still on it, even if they are parked."""
    fault: str | None
    """Why it is quarantined."""
    reclaimed: str | None
    """Why its owner has it, or some of its cards."""
    cores: float
    cores_booked: float
    memory_mib: int
    memory_booked_mib: int
    gpus: int
    gpus_booked: float
    tags: tuple[str, ...]
    frames: int = 0
    """How many run or are parked on it."""
    agent_tags: tuple[str, ...] = ()
    """Those of `tags` that its agent gives, which no setting removes."""
    loan: str | None = None
    """For a borrowed host: `starting`, `joined` or `stopping`. In the first and the last its state
    is `down`, and while it is starting its figures are those that its provider states."""
    loan_trouble: str | None = None
    """Why it could not be stopped, so that it may still be running."""
    os: str | None = None
    """`linux` or `windows`. An older server does not say."""


def shown_state(host: HostInfo) -> str:
    """Returns a host's state for people, to whom one that is on its way is not down."""
    return host.loan if host.loan and host.state == "down" else host.state


def loan_note(host: HostInfo) -> str | None:
    if host.loan_trouble:
        return f"it may still be running, since {host.loan_trouble}"
    notes = {"starting": "on its way from its pool's provider", "stopping": "being given back"}
    return host.loan and notes.get(host.loan, "borrowed")


@dataclass(frozen=True, slots=True)
class GpuFrame:
    """A running frame, and what it has booked of one card."""

    job_id: str
    job: str
    layer: str
    frame: int
    share: float
    memory_mib: int
    started_at: datetime
    parameters: dict[str, str] = field(default_factory=dict)
    capped: bool = False
    """Whether it is held to that memory."""


@dataclass(frozen=True, slots=True)
class GpuReading:
    """One card's figures at one moment."""

    uuid: str
    at: datetime
    utilization: int | None
    memory_used_mib: int | None
    temperature_c: int | None
    power_w: int | None
    memory_unbooked_mib: int | None


@dataclass(frozen=True, slots=True)
class GpuInfo:
    """A card, with its bookings, its latest reading and the frames on it."""

    host: str
    index: int
    uuid: str
    model: str
    state: str
    declared: bool
    """Stated with `cuefarm agent --gpus`, and so not measured."""
    mig: bool
    locked: bool
    fault: str | None
    """Why it is quarantined."""
    nics: tuple[str, ...]
    tenants: int
    sharing: str | None
    """`exclusive`; `enforced`, if every tenant is capped; `booked`, if not; None while idle."""
    share_booked: float
    memory_mib: int | None
    memory_booked_mib: int
    memory_used_mib: int | None
    utilization: int | None
    temperature_c: int | None
    power_w: int | None
    memory_unbooked_mib: int | None
    """In use outside any booking, as by an artist's viewport, and so not bookable."""
    load: int | None
    """The utilisation that placement assumes, in percent. Work that was just placed counts."""
    load_source: str | None
    """`nvml`, `prometheus` or `bookings`."""
    frames: tuple[GpuFrame, ...] = ()
    """Its tenants."""
    intruders: tuple[GpuFrame, ...] = ()
    """Frames that are using it without having booked it."""
    cap_method: str | None = None
    """What caps shares on its host: `cgroup`, `private-mps` or `site-mps`."""


@dataclass(frozen=True, slots=True)
class PoolInfo:
    """A set of hosts, and how frames are placed on them."""

    name: str
    policy: str = "pack"
    card_policy: str = "pack"
    compute: str = "fixed-share"
    max_tenants: int = 16
    slices: int | None = None
    card_memory_mib: int | None = None
    target_load: int = 40
    risk_margin: float = 1.0
    prometheus: str | None = None
    preempt: bool = False
    preempt_by: str | None = None
    """`stop` or `park`, if it preempts."""


@dataclass(frozen=True, slots=True)
class ServiceInfo:
    """A named set of resources that layers can ask for."""

    name: str
    cores: float | None
    memory_mib: int | None
    gpus: int
    gpu_share: float | None
    """0 where it shares by memory alone."""
    gpu_memory_mib: int | None
    gpu_models: tuple[str, ...]
    gpu_link: str | None
    tags: tuple[str, ...]
    gpu_share_auto: bool = False
    wrapper: tuple[str, ...] = ()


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


@dataclass(frozen=True, slots=True)
class ShowInfo:
    """A show in one pool: what it is guaranteed there, its ceiling, and what it has booked."""

    name: str
    pool: str
    cores: float
    gpus: float
    max_cores: float | None
    max_gpus: float | None
    cores_booked: float
    gpus_booked: float


@dataclass(frozen=True, slots=True)
class LimitInfo:
    """A number of seats, such as licences, that frames or hosts take."""

    name: str
    seats: int
    per: str = "frame"
    seats_used: int = 0
    seats_free: int | None = None
    """What the server's `--free-seats` command last said, if the limit has one."""
    seats_usable: int | None = None
    """With such a command, how many of `seats` the farm may have now."""
    trouble: str | None = None
    """Why the command has given no number, so that no new seat is taken."""


@dataclass(frozen=True, slots=True)
class FarmSettings:
    """The settings of the whole farm."""

    new_shows: bool = True
    reserve_after_seconds: int = 600
    webhook: str | None = None
    """Clients get only its server's name."""
    lost_after_seconds: int = 300
    mass_silence: int = 33
    """Requeueing pauses while more than this percentage of the hosts are silent with frames."""
    retention_seconds: int | None = None
    artist_priority: int | None = None
    """The highest that an artist may give. While it is set, rush and minimums are refused too."""


@dataclass(frozen=True, slots=True)
class TokenInfo:
    """A token's name, role and bounds. The token itself is never stored."""

    name: str
    role: str
    user: str | None
    """The login that it acts as. None for an admin's, which acts as whoever holds it."""
    host: str | None
    """A pattern: the hosts that an agent may join as, or that an artist may take back."""
    created_at: datetime
    revoked_at: datetime | None = None
    pool: str | None = None
    """The pool that an agent's hosts are in, whatever they ask for."""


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
class Failure:
    """The dead frames of one layer that died of one cause."""

    id: str
    """The same in every layer that has this cause."""
    layer: str
    count: int
    frames: str
    cause: str
    exit_code: int | None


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


@dataclass(frozen=True, slots=True)
class Changes:
    """The present state of whatever has changed on the farm since the watch last yielded."""

    snapshot: bool
    """It has every unfinished job, host and card, and replaces all that came before."""
    jobs: tuple[JobInfo, ...]
    hosts: tuple[HostInfo, ...]
    gpus: tuple[GpuInfo, ...]
    history: tuple[HistoryEntry, ...]
    last_entry: int
    """The number of the newest history entry so far."""
    readings: tuple[GpuReading, ...] = ()


@dataclass(frozen=True, slots=True)
class FramesInState:
    """The frames of one layer that are in one state."""

    layer: str
    state: str
    frames: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class JobChanges:
    """The present state of whatever changed in one job."""

    snapshot: bool
    """It has every layer and every frame's state, and replaces all that came before."""
    job: JobInfo
    layers: tuple[LayerInfo, ...]
    states: tuple[FramesInState, ...]
    frames: tuple[FrameInfo, ...]
    """The figures of frames that have run. After a snapshot they come a few at a time."""
    tasks: dict[str, Tasks] = field(default_factory=dict)
    """In a snapshot, the parameters of each layer whose frames have any. Its numbers ascend."""
