"""A job as the farm receives it, in whole units, with its limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from cuefarm.model.needs import Needs
from cuefarm.model.tasks import Tasks

MAX_LAYERS = 2000
MAX_JOB_FRAMES = 10_000_000
MAX_CHUNK = 10_000
MAX_COMMAND_BYTES = 1_000_000
MAX_STEP_BYTES = 500_000
MAX_UNITS = 1000
MAX_NAMES = 100
MAX_PARAMETER_BYTES = 4000
MAX_PRIORITY = 1_000_000
MAX_RETRIES = 100
MAX_TURN = 100_000
MAX_CHECKED_FILES = 2000
MAX_DEPENDENCIES = 10_000
MAX_OWNED_FOLDERS = 10_000
MAX_OWNED_PATH_BYTES = 2000
OWNED_MARKER = ".cuefarm-owned"
"""The file without which no folder is removed. It holds the path by which the job names it."""
ORDERS = ("forward", "reverse", "preview")
ON_LOST = ("requeue", "hold")
WHENS = ("all", "each_frame", "any_frame")
ONS = ("success", "any")
LINUX, WINDOWS, ANY_OS = SYSTEMS = ("linux", "windows", "any")
"""What a layer's `os` may be. An agent that names no system is on Linux."""
SHELL = ("/bin/sh", "-c")
"""What runs a command that is given as one string. For Windows, see `systems.py`."""


@dataclass(frozen=True, slots=True)
class LayerSpec(Needs):
    """A layer as it is submitted and stored: its command, frames, needs and policies."""

    name: str
    command: tuple[str, ...]
    shell: bool = False
    frames: str = "1"
    chunk: int = 1
    service: str | None = None
    units: int = 1
    pool: str | None = None
    limits: tuple[str, ...] = ()
    retries: int = 2
    timeout_seconds: int | None = None
    log_timeout_seconds: int | None = None
    outputs: tuple[str, ...] = ()
    check_outputs: bool = False
    sequential: bool = False
    order: str = "forward"
    hold_if_lost: bool = False
    env: dict[str, str] = field(default_factory=dict)
    first: str | None = None
    """Frames that start before the others, in the order written."""
    turn: int | None = None
    """Its place among the job's layers, from 1, if not the one in which it was added."""
    fresh_outputs: bool = False
    never_park: bool = False
    """The opposite of the field `parkable`, since a released client leaves it out."""
    progress_pattern: str | None = None
    fail_pattern: str | None = None
    skip_existing: bool = False
    setup: tuple[str, ...] = ()
    teardown: tuple[str, ...] = ()
    """Both are lists of arguments. A shell line is stored as the call of its shell."""
    follow_retries: bool = False
    group: str | None = None
    """A name that stands for this layer and for others, such as all those of one sweep."""
    parameters: dict[str, str] = field(default_factory=dict)
    """Its combination of a sweep. Their tokens are already filled in."""
    openjd: str | None = None
    """The step of Open Job Description that it runs, as JSON that only a host reads.

    `command` is then only shown.
    """
    tasks: Tasks | None = None
    check_pictures: str | None = None
    os: str | None = None
    """None stands for Linux, so that an older dispatcher takes such a layer."""

    @property
    def runs_in_slots(self) -> bool:
        return bool(self.setup or self.teardown or self.openjd)

    @property
    def needs_outputs(self) -> bool:
        """Whether a frame fails without its outputs, which `fresh_outputs` implies."""
        return self.check_outputs or self.fresh_outputs

    @property
    def sends_outputs(self) -> bool:
        """Whether a frame's host is told its outputs, to look at them before or after it."""
        return self.needs_outputs or self.skip_existing or self.check_pictures is not None


@dataclass(frozen=True, slots=True)
class DependencySpec:
    """A rule by which some frames wait for others.

    None means the whole job or the whole layer, and for `on_job` the same job.
    """

    layer: str | None = None
    frames: str | None = None
    on_job: str | None = None
    on_layer: str | None = None
    on_frames: str | None = None
    when: str = "all"
    offset: int = 0
    on: str = "success"


@dataclass(frozen=True, slots=True)
class JobSpec:
    """A job as it is submitted and stored, with its layers and dependencies."""

    name: str
    user: str
    layers: tuple[LayerSpec, ...]
    show: str = "default"
    shot: str | None = None
    priority: int = 50
    paused: bool = False
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    cwd_stated: bool = False
    max_millicores: int | None = None
    max_gpu_milli: int | None = None
    rush: bool = False
    auto_eat: bool = False
    dependencies: tuple[DependencySpec, ...] = ()
    opencue: bool = False
    """It has OpenCue's variables and log paths, and no unfinished namesake."""
    min_millicores: int = 0
    min_gpu_milli: int = 0
    """While it has booked less, it goes before the higher priorities of its show."""
    owned_folders: tuple[str, ...] = ()
    """They are removed once no job that owns them is left on the farm."""
    metadata: dict[str, str] = field(default_factory=dict)
    start_at: datetime | None = None
    notify: tuple[str, ...] = ()
    due: datetime | None = None


def is_line(command: Sequence[str]) -> bool:
    """Returns whether a command is how a single string is stored: as the call of its shell."""
    return tuple(command[:-1]) == SHELL
