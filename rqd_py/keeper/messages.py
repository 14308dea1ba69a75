"""What the agent and its keeper say to each other, as lines of JSON.

After an upgrade the old keeper serves the new agent until its frames end. So a field is only ever
added, with a default, and readers pass over fields that they do not know.
"""

import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

_T = TypeVar("_T")

VERSION = 4
"""The keeper's version, which rises when a task gains a field that a keeper must act on."""
CAPS_VERSION = 2
"""The version of the first keeper that caps GPU memory."""
PARKING_VERSION = 3
"""The version of the first keeper that parks frames."""
PATTERNS_VERSION = 3
"""The version of the first keeper that searches logs, and skips frames whose outputs exist."""
SLOTS_VERSION = 4
"""The version of the first keeper that keeps slots."""
KEEPER_FOLDER = "agent"
"""The name of the keeper's folder, in the data folder."""
SOCKET_NAME = "keeper.sock"
PULSE_SECONDS = 3.0
"""How often the keeper sends news even if there is none, to show that it is not stuck."""


@dataclass(frozen=True, slots=True)
class SlotTask:
    """The slot that a task runs in. It takes over one of the same key that its request frees."""

    key: str
    setup: list[str]
    teardown: list[str] = field(default_factory=list)
    frame_variables: list[str] = field(default_factory=list)
    """The task's variables that those two commands do not get."""
    teardown_seconds: float | None = None
    """How long the teardown may take, if not the usual time."""


@dataclass(frozen=True, slots=True)
class Task:
    """An attempt, with everything decided that depends on this host."""

    attempt_id: str
    command: list[str]
    env: dict[str, str]
    cwd: str
    cwd_stated: bool
    log_path: str
    log_heading: str
    log_limit_mib: int
    kill_grace_seconds: float
    use_cgroup: bool
    pinned_cores: int = 0
    cpus: list[int] = field(default_factory=list)
    """The CPUs that it may be pinned to, best first and with neighbours together."""
    uid: int | None = None
    gids: list[int] = field(default_factory=list)
    """The groups that it runs in, the primary one first."""
    claims: dict[str, int] = field(default_factory=dict)
    memory_mib: int = 0
    timeout_seconds: int | None = None
    log_timeout_seconds: int | None = None
    required_files: list[str] = field(default_factory=list)
    denied_devices: list[list[int]] = field(default_factory=list)
    """The major and minor numbers of the device files that it must not open."""
    refusal: str | None = None
    """Why this host does not run it."""
    log_root: str = ""
    """The part of `log_path` that the admin chose. No symbolic link below it is followed."""
    log_link: str = ""
    """The name of a symbolic link to the log that is to be made in its folder, if any."""
    fresh_files: bool = False
    """Whether it fails if it leaves one of `required_files` as it was."""
    umask: int | None = None
    tmp_root: str = ""
    """The folder in which it gets a TMPDIR of its own, if it is to have one."""
    mps_folder: str = ""
    """The pipe folder of the site's MPS daemon, if that caps it."""
    limit_cgroup: bool = False
    """Whether the driver is to hold its cgroup to its claims."""
    private_mps: bool = False
    """Whether it gets an MPS daemon of its own, with the caps that its environment states."""
    sysroot: str = "/"
    """Where the host's figures for memory are read from, before it is parked."""
    progress_pattern: str = ""
    fail_pattern: str = ""
    skipping_files: list[str] = field(default_factory=list)
    """If it has any, and all are there, it succeeds without running."""
    slot: SlotTask | None = None
    status_pattern: str = ""
    """Its one group is what the frame says that it is doing."""

    @property
    def has_patterns(self) -> bool:
        return bool(self.progress_pattern or self.fail_pattern or self.status_pattern)

    @property
    def least_version(self) -> int:
        """The version of the first keeper that would carry it out in full."""
        if self.slot:
            return SLOTS_VERSION
        if self.fail_pattern or self.skipping_files:
            return PATTERNS_VERSION
        if self.limit_cgroup or self.private_mps:
            return CAPS_VERSION
        return 1 if self.fresh_files or self.umask is not None or self.tmp_root else 0


@dataclass(slots=True)
class Meter:
    """What an attempt has booked and has used, as the keeper measures it."""

    run_seconds: float | None = None
    cpu_seconds: float | None = None
    max_memory_mib: int | None = None
    max_gpu_memory_mib: int | None = None
    claims: dict[str, int] = field(default_factory=dict)
    """The memory that it booked, by card UUID. The keeper remembers it for the next agent."""
    on_cards: dict[str, int] = field(default_factory=dict)
    """The memory that it used at the last sample, by card UUID."""
    cards_used: list[str] = field(default_factory=list)
    samples: dict[str, int] = field(default_factory=dict)
    """For each of its own cards, how often a use of it would have been seen."""
    ending: bool = False
    memory_mib: int = 0
    booked_memory_mib: int = 0
    gpu_seconds: float | None = None
    capped: bool = False
    """Whether the site's MPS daemon caps it."""
    gpu_joules: float | None = None
    gpu_time_source: str | None = None
    ended_near_cap: bool = False
    """Whether it was capped, and had nearly all that it may of a card shortly before its end."""
    paused: bool = False
    """Whether it is parked, or on its way there or back. Its time stands still meanwhile."""
    parked: bool = False
    """Whether it is frozen, and off its cards."""
    moves_made: int = 0
    """The number of the last move that it has completed. The odd ones park it."""
    memory_before_mib: int = 0
    """What it had of the host's memory before it was last parked."""
    moved_gpu_memory_mib: int = 0
    """What then went from its cards to the host's memory."""
    progress: float | None = None
    status: str | None = None


@dataclass(frozen=True, slots=True)
class CardSample:
    """The processes on one card at one poll, for the keeper to match to its runs."""

    uuid: str
    processes: list[list[int]]
    """The processes on the card, as pairs of process id and MiB."""
    legible: bool
    """Whether all of those ids name processes here, which in a container they may not."""
    busy: float | None = None
    """The part of the time that the card worked for each frame that uses it.

    A keeper goes by it only until an agent sends it `CardWork`, which an older agent does not.
    """
    sole_tenant_mib: int = 0
    """What the card has gained since it was booked, if one frame has it and no process is told."""


@dataclass(frozen=True, slots=True)
class CardWork:
    """How hard one card was working at one moment, and for whom."""

    uuid: str
    at: float
    """When it was read, on the monotonic clock."""
    processes: list[list[int]]
    legible: bool
    """Both are as in `CardSample`."""
    busy: float | None
    """The part of the time in which a kernel ran."""
    weights: list[list[int]] | None
    """Pairs of process id and weight, or None if the driver does not say whose work it was."""
    watts: float | None

    @property
    def pids(self) -> set[int]:
        return {pid for pid, _ in (*self.processes, *(self.weights or ()))}


@dataclass(frozen=True, slots=True)
class Eviction:
    """Why an attempt is stopped for a shortage of memory, on a card or on the host."""

    attempt_id: str
    reason: str
    used_mib: int
    on_card: bool = True


@dataclass(frozen=True, slots=True)
class Ending:
    """How an attempt ended. The agent makes its result from this."""

    attempt_id: str
    outcome: str
    exit_code: int | None = None
    reason: str | None = None
    log_tail: str | None = None
    meter: Meter = field(default_factory=Meter)
    eviction: Eviction | None = None
    unparkable: bool = False
    """Whether it was recalled for a cause that would keep it from being parked on any host."""
    skipped: bool = False
    slot_open: bool = False
    """Whether its slot is idle. Unless it is forgotten first, it ends again when that is over."""


@dataclass(slots=True)
class Request:
    """What the agent asks of the keeper."""

    start: list[Task] = field(default_factory=list)
    stop: list[str] = field(default_factory=list)
    forget: list[str] = field(default_factory=list)
    evict: list[Eviction] = field(default_factory=list)
    samples: list[CardSample] | None = None
    work: list[CardWork] = field(default_factory=list)
    moves: dict[str, int] = field(default_factory=dict)
    """The number of the move that each of these attempts is to make."""


@dataclass(slots=True)
class News:
    """What the keeper tells the agent. The first after connecting has everything that it knows."""

    running: dict[str, Meter] = field(default_factory=dict)
    ended: list[Ending] = field(default_factory=list)
    sampled: bool = False
    """Whether it answers a request's samples, in which case `running` is complete."""
    version: int = 0
    """The keeper's `VERSION`, in its first news. The first release's keeper tells none."""
    slots: dict[str, Meter] = field(default_factory=dict)
    """What idle and closing slots still use, by the last attempt of each."""


def to_line(message: object) -> bytes:
    return _ENCODER.encode(message).encode() + b"\n"


def request_from(line: bytes) -> Request:
    values = json.loads(line)
    for task in values.get("start", ()):
        task["slot"] = task.get("slot") and known_fields(SlotTask, task["slot"])
    lists = {"start": Task, "evict": Eviction, "samples": CardSample, "work": CardWork}
    for key, cls in lists.items():
        if values.get(key):
            values[key] = [known_fields(cls, item) for item in values[key]]
    return known_fields(Request, values)


def news_from(line: bytes) -> News:
    values = json.loads(line)
    for key in values.keys() & {"running", "slots"}:
        values[key] = {id: known_fields(Meter, meter) for id, meter in values[key].items()}
    return known_fields(News, values | {"ended": [*map(ending_from, values["ended"])]})


def ending_from(values: dict[str, Any]) -> Ending:
    parts: dict[str, type[Any]] = {"meter": Meter, "eviction": Eviction}
    read = {key: known_fields(cls, values[key]) for key, cls in parts.items() if values.get(key)}
    return known_fields(Ending, values | read)


def known_fields(cls: type[_T], values: dict[str, Any]) -> _T:
    """Builds a message from those of the values that are its fields, passing over the rest."""
    names = cls.__slots__  # type: ignore[attr-defined]
    return cls(**{name: values[name] for name in names if name in values})


def _as_dict(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__slots__}


_ENCODER = json.JSONEncoder(default=_as_dict, check_circular=False)
