"""Records of frames, their attempts, and what those leave behind."""

from dataclasses import dataclass, field
from datetime import datetime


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
class Failure:
    """The dead frames of one layer that died of one cause."""

    id: str
    """The same in every layer that has this cause."""
    layer: str
    count: int
    frames: str
    cause: str
    exit_code: int | None
