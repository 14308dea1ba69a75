"""What an agent and the dispatcher say to each other: agent.proto, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from cuefarm.errors import InvalidInput
from cuefarm.model.needs import FAR
from cuefarm.model.pictures import Inspections, PictureCheck
from cuefarm.values.checks import check_env, check_name, check_tag, check_text, check_whole
from cuefarm.values.units import MAX_CORES, MAX_MIB, MILLI

DEFAULT_POOL = "default"
CUDA_VARIABLE = "CUDA_VISIBLE_DEVICES"
MPS_MEMORY_VARIABLE = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"
MPS_THREADS_VARIABLE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
FRAME_VARIABLES = ("CUE_IFRAME", "CUE_ATTEMPT")
"""The variables that differ between the frames of a slot, and so are kept from its own commands."""
LOG_PART_BYTES = 512 * 1024
SILENCE_SECONDS = 30
"""The dispatcher hangs up on an agent that has not reported for this long."""
MAX_CARDS = 256
MAX_OWNER_TIMES = 64
GPU_TIME_SOURCES = ("process", "card")
"""A card's time is divided by the driver's samples of each process, or else evenly."""


@dataclass(frozen=True, slots=True)
class CardOffer:
    """One GPU or MIG instance that a host offers."""

    uuid: str
    index: int
    model: str
    memory_mib: int
    """0 where the driver does not say, as with unified memory."""
    declared: bool = False
    mig: bool = False
    """An instance has the index of the card that it is a part of."""
    shareable: bool = True
    """False where the driver allows the card only one process."""
    distances: tuple[int, ...] = ()
    """To the host's cards, by their index. See `GPU_LINKS`."""
    nics: tuple[str, ...] = ()
    reserved_mib: int = 0
    """The part of its memory that the driver keeps, and no program can allocate."""


@dataclass(frozen=True, slots=True)
class Mps:
    """A CUDA MPS daemon that the site runs."""

    pipe_folder: str
    user: str | None
    """The only owner whose frames it can serve, if there is such a one."""
    one_user: bool
    """The agent runs all frames as itself, so the daemon serves every owner's at once."""
    unserved: tuple[str, ...] = ()
    """The UUIDs of the cards that it was not started with, which its clients cannot reach."""


@dataclass(frozen=True, slots=True)
class Reclaim:
    """A workstation's owner wants it back."""

    reason: str
    cards: tuple[str, ...] = ()
    """Only these, by UUID. With none, the whole host."""
    for_good: bool = False
    """The host is leaving the farm, so nothing may be left parked on it."""

    def covers(self, cards: set[str]) -> bool:
        """Returns whether a frame with these cards is in the owner's way."""
        return not self.cards or not cards.isdisjoint(self.cards)


@dataclass(frozen=True, slots=True)
class OwnerTime:
    """A span of a workstation's owner's hours. Only the forecast looks at it."""

    start: datetime
    end: datetime
    cards: tuple[str, ...] = ()
    """As in `Reclaim`."""


@dataclass(frozen=True, slots=True)
class Inventory:
    """What a host offers to the farm."""

    millicores: int
    memory_mib: int
    tags: tuple[str, ...] = ()
    cards: tuple[CardOffer, ...] = ()
    log_root: str = ""
    pool: str = DEFAULT_POOL
    gpu_variable: str = CUDA_VARIABLE
    mps: Mps | None = None
    faults: dict[str, str] = field(default_factory=dict)
    """By card UUID, for as long as the agent knows of them. A new fault has a new text."""
    reclaim: Reclaim | None = None
    cap_method: str | None = None
    """How the agent itself caps frames that share a card, if it does: `cgroup` or `private-mps`."""
    owner_times: tuple[OwnerTime, ...] = ()
    """The next few that have yet to end."""


def check_inventory(inventory: Inventory) -> None:
    check_whole(inventory.millicores, "millicores", 1, MAX_CORES * MILLI)
    check_whole(inventory.memory_mib, "memory_mib", 1, MAX_MIB)
    check_text(inventory.log_root, "log root")
    check_name(inventory.pool, "pool")
    if inventory.cap_method is not None:
        check_name(inventory.cap_method, "cap method")
    check_env({inventory.gpu_variable: inventory.mps.pipe_folder if inventory.mps else ""})
    for text in (*inventory.faults.values(), *(n for card in inventory.cards for n in card.nics)):
        check_text(text, "a card's fault or NIC")
    for text in (inventory.reclaim.reason, *inventory.reclaim.cards) if inventory.reclaim else ():
        check_text(text, "an owner's claim")
    for tag in inventory.tags:
        check_tag(tag)
    check_whole(len(inventory.owner_times), "the number of owner's times", 0, MAX_OWNER_TIMES)
    if len(inventory.cards) > MAX_CARDS:
        raise InvalidInput(f"A host can offer {MAX_CARDS} cards. Declare fewer with --gpus.")
    for card in inventory.cards:
        check_name(card.uuid.replace("/", "-"), "a card's UUID")
        check_whole(card.index, "a card's index", 0, MAX_CARDS - 1)
        for distance in card.distances:
            check_whole(distance, "the distance between two cards", 0, FAR)
        check_name(card.model.replace("/", " "), "a card's model")
        check_whole(card.memory_mib, "a card's memory_mib", 0, MAX_MIB)
        check_whole(card.reserved_mib, "a card's reserved_mib", 0, card.memory_mib)
    if len({card.uuid for card in inventory.cards}) < len(inventory.cards):
        raise InvalidInput("Two cards have the same UUID. Declare them with --gpus.")


@dataclass(frozen=True, slots=True)
class Hello:
    """How an agent opens a stream: who it is, what it offers, and the attempts that it knows."""

    name: str
    identity: str
    """Lives with the spool, so the same identity means the same memory of what was launched."""
    inventory: Inventory
    attempt_ids: tuple[str, ...] = ()
    """Every attempt that is running, or has a result that is not yet acknowledged."""
    boot: str = ""
    """After a reboot, the spool may lack an attempt that did start."""
    os: str | None = None
    """Its operating system, where None means Linux."""
    capabilities: tuple[str, ...] = ()
    """What it can do beyond what every agent can. See `capabilities.py`."""
    made_at: float = 0
    """When it was made, on a clock that never goes back within one boot. 0 means not known."""


@dataclass(frozen=True, slots=True)
class Usage:
    """An attempt's use so far, over its whole process tree."""

    run_seconds: float | None = None
    cpu_seconds: float | None = None
    max_memory_mib: int | None = None
    max_gpu_memory_mib: int | None = None
    flags: tuple[str, ...] = ()
    gpu_seconds: float | None = None
    """How long its cards worked for it, summed over them."""
    gpu_joules: float | None = None
    gpu_time_source: str | None = None
    """One of `GPU_TIME_SOURCES`. An older agent tells none, and goes by the card."""
    progress: float | None = None
    """From 0 to 1, as its layer's `progress_pattern` last found."""
    status: str | None = None
    """What a task of Open Job Description last said that it was doing."""

    def gpu_duty(self, cards: int) -> float | None:
        """Returns the part of its run in which each of its cards worked for it, on average."""
        if self.gpu_seconds is None or not (cards and self.run_seconds):
            return None
        return min(self.gpu_seconds / (self.run_seconds * cards), 1.0)


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    """Ended on the dispatcher's order."""
    LOST = "lost"
    """How it ended cannot be known, through no fault of the frame."""
    REFUSED = "refused"
    """This host cannot run it, and another may."""
    EVICTED = "evicted"
    """Memory ran short, on a shared card or on the host, and it used more than it had booked."""
    RECALLED = "recalled"
    """The farm took its resources back. An agent reports this only where parking failed."""


@dataclass(frozen=True, slots=True)
class Shortage:
    """The figures of an eviction."""

    used_mib: int
    on_card: bool = True


@dataclass(frozen=True, slots=True)
class Result:
    """The end of an attempt.

    It is sent once all its own processes are gone, and again until it is acknowledged.
    """

    attempt_id: str
    outcome: Outcome
    exit_code: int | None = None
    reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    log_tail: str | None = None
    shortage: Shortage | None = None
    never_started: bool = False
    """It was lost, and is known not to have run, so it is safe to repeat."""
    out_of_gpu_memory: bool = False
    """It failed, and its log or its last readings show that it ran out of GPU memory."""
    unparkable: bool = False
    """It was recalled since parking failed, and the cause lies in the frame and not in the host."""
    skipped: bool = False
    """It succeeded without running, since its outputs were there."""
    slot_open: bool = False
    """It succeeded, and its slot waits for the dispatcher's answer, of which there are three.

    An acknowledgement that comes with a launch of the slot's key continues the slot. One that comes
    alone closes it. A stop closes it too, and the result is then sent again without this.
    """
    pictures: Inspections | None = None


@dataclass(frozen=True, slots=True)
class Move:
    """The order to park an attempt, or to let it go on.

    Its moves are numbered from 1, and the odd ones park. An agent works towards the highest number
    that it has been given, so an order may be repeated, and may overtake the one before it.
    """

    attempt_id: str
    number: int


@dataclass(frozen=True, slots=True)
class MoveMade:
    """The last move that an attempt has completed. It is sent again with each hello."""

    attempt_id: str
    number: int
    memory_mib: int = 0
    """For a move that parks: what the attempt had of the host's memory before."""
    gpu_memory_mib: int = 0
    """For a move that parks: what went from its cards to the host's memory."""


@dataclass(frozen=True, slots=True)
class CardReading:
    """One reading of a card. What the driver does not give is None."""

    utilization: int | None = None
    memory_used_mib: int | None = None
    temperature_c: int | None = None
    power_w: int | None = None
    memory_unbooked_mib: int | None = None
    intruders: tuple[str, ...] = ()
    """The attempts that have a process on it, and no claim."""


@dataclass(frozen=True, slots=True)
class Readings:
    """A host's latest figures, by card UUID and by attempt id. Each replaces the last."""

    cards: dict[str, CardReading] = field(default_factory=dict)
    attempts: Mapping[str, Usage] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class LogPart:
    """The answer to a `LogRead`."""

    read_id: int
    data: bytes = b""
    error: str | None = None
    size: int = 0
    """Of the whole log."""


@dataclass(slots=True)
class Report:
    """One message from an agent to the dispatcher. Any report is also a sign of life."""

    hello: Hello | None = None
    inventory: Inventory | None = None
    results: list[Result] = field(default_factory=list)
    readings: Readings | None = None
    log_parts: list[LogPart] = field(default_factory=list)
    leaving: bool = False
    """For good. It holds no attempt, and will start none."""
    moves: list[MoveMade] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ExpiredFolder:
    """A folder that a pruned job owned, and the job's owner, with whose rights it is removed."""

    user: str
    path: str


@dataclass(frozen=True, slots=True)
class SlotPlan:
    """The slot that an attempt runs in, which its host makes unless it has such a one idle."""

    key: str
    """Attempts with the same key can follow each other in one slot."""
    setup: tuple[str, ...] = ()
    teardown: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class StepTask:
    """A task of Open Job Description, for which the host makes the slot's commands itself.

    The slot's `setup` then has only the layer's wrapper.
    """

    definition: str
    """The layer's `openjd`."""
    parameters: dict[str, str]


@dataclass(frozen=True, slots=True)
class Launch:
    """The order to run an attempt, with all that its host needs to know."""

    attempt_id: str
    command: tuple[str, ...]
    env: dict[str, str]
    user: str
    cwd: str
    cwd_stated: bool
    pinned_cores: int
    """How many CPUs to confine it to; 0 leaves it unpinned."""
    log_name: str
    """A path below the agent's log root."""
    claims: dict[str, int]
    """The memory booked on each of its cards, by UUID."""
    memory_mib: int
    timeout_seconds: int | None
    log_timeout_seconds: int | None
    required_files: tuple[str, ...]
    """It has failed if it exits with 0 and one of these is missing or empty."""
    log_link: str = ""
    """A second name for the log, in its folder, which the next attempt's takes over."""
    fresh_files: bool = False
    """It has failed too if it leaves one of `required_files` as it was."""
    cap_gpu_memory: bool = False
    """The agent must hold it to its claims. Only an agent that has a `cap_method` is told so."""
    progress_pattern: str = ""
    fail_pattern: str = ""
    skipping_files: tuple[str, ...] = ()
    """If it has any, and all are there and not empty, it succeeds without running."""
    slot: SlotPlan | None = None
    step: StepTask | None = None
    pictures: PictureCheck | None = None


@dataclass(frozen=True, slots=True)
class LogRead:
    """A request for a part of an attempt's log."""

    read_id: int
    log_name: str
    offset: int
    length: int | None = None
    user: str = ""
    """The job's owner."""


@dataclass(slots=True)
class Orders:
    """One message from the dispatcher to an agent. Launches are carried out first."""

    launches: list[Launch] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)
    acknowledged: list[str] = field(default_factory=list)
    log_reads: list[LogRead] = field(default_factory=list)
    expired_logs: list[str] = field(default_factory=list)
    """Jobs' folders below the log root."""
    warnings: list[str] = field(default_factory=list)
    """Sentences for the agent's own log."""
    moves: list[Move] = field(default_factory=list)
    expired_folders: list[ExpiredFolder] = field(default_factory=list)
