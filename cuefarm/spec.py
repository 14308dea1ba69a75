"""A job as the farm receives it, in whole units, and the rules that make one valid.

The client applies the rules for an early error, and the dispatcher again because it trusts nobody.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cuefarm.checks import check_env, check_name, check_text, check_whole
from cuefarm.errors import InvalidInput
from cuefarm.needs import Needs, check_needs
from cuefarm.ranges import MAX_FRAMES, FrameRange
from cuefarm.templates import tokens_in

MAX_LAYERS = 2000
MAX_JOB_FRAMES = 10_000_000
MAX_CHUNK = 10_000
MAX_COMMAND_BYTES = 1_000_000
MAX_UNITS = 1000
MAX_PRIORITY = 1_000_000
MAX_RETRIES = 100


@dataclass(frozen=True, slots=True)
class LayerSpec(Needs):
    name: str
    command: tuple[str, ...]
    shell: bool = False
    frames: str = "1"
    chunk: int = 1
    service: str | None = None
    units: int = 1
    pool: str | None = None
    retries: int = 2
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class JobSpec:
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


def check_job(job: JobSpec) -> tuple[FrameRange, ...]:
    """Returns each layer's frames, since checking had to read them."""
    check_job_fields(job)
    if not job.layers:
        raise InvalidInput(f"job {job.name!r} has no layer. Add one with add_layer().")
    if len(job.layers) > MAX_LAYERS:
        raise InvalidInput(f"job {job.name!r} has over {MAX_LAYERS:,} layers. Split it.")
    name, uses = Counter(layer.name for layer in job.layers).most_common(1)[0]
    if uses > 1:
        raise InvalidInput(f"job {job.name!r} has two layers named {name!r}. Rename one.")
    ranges = []
    total = 0
    for layer in job.layers:
        with naming_layer(layer.name):
            ranges.append(check_layer(layer))
        total += len(ranges[-1])
        if total > MAX_JOB_FRAMES:
            raise InvalidInput(f"job {job.name!r} has over {MAX_JOB_FRAMES:,} frames. Split it.")
    return tuple(ranges)


def check_job_fields(job: JobSpec) -> None:
    check_name(job.name, "job name")
    check_name(job.show, "show")
    check_name(job.user, "user")
    if job.shot is not None:
        check_name(job.shot, "shot")
    check_whole(job.priority, "priority", -MAX_PRIORITY, MAX_PRIORITY)
    check_env(job.env)
    check_text(job.cwd, "cwd")


def check_layer(layer: LayerSpec) -> FrameRange:
    check_name(layer.name, "name")
    _check_command(layer)
    _check_resources(layer)
    check_whole(layer.retries, "retries", 0, MAX_RETRIES)
    check_env(layer.env)
    frames = FrameRange.parse(layer.frames)
    check_whole(layer.chunk, "chunk", 1, MAX_FRAMES)
    longest_chunk = min(layer.chunk, len(frames))
    if longest_chunk > MAX_CHUNK:
        raise InvalidInput(f"chunk {layer.chunk} is too long. Use {MAX_CHUNK:,} or less.")
    if longest_chunk > 1:
        _check_covers_chunk(layer, frames)
    return frames


@contextmanager
def naming_layer(name: object) -> Iterator[None]:
    """Says which layer an error is about."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"layer {str(name)[:60]!r}: {error}") from None


def _check_command(layer: LayerSpec) -> None:
    size = sum(len(check_text(word, "command").encode()) + 1 for word in layer.command)
    if not layer.command or not layer.command[0].strip():
        raise InvalidInput("the command is empty. Give a list of arguments, or a shell line.")
    if layer.shell and len(layer.command) > 1:
        raise InvalidInput("a shell command is a single string. Join its parts.")
    if size > MAX_COMMAND_BYTES:
        raise InvalidInput(f"the command is over {MAX_COMMAND_BYTES:,} bytes. Use a script.")


def _check_covers_chunk(layer: LayerSpec, frames: FrameRange) -> None:
    tokens = tokens_in(layer.command) - {"gpus", "step"}
    spans = {"start", "end"} <= tokens or (tokens == {"frame", "end"} and frames.ascends)
    if tokens and tokens <= {"frame", "start", "end"} and not spans:
        used = " and ".join(f"{{{token}}}" for token in sorted(tokens, reverse=True))
        raise InvalidInput(
            f"with chunk {layer.chunk}, a command that uses only {used} would skip frames. "
            "Use {start} and {end}, or {frames}."
        )


def _check_resources(layer: LayerSpec) -> None:
    check_needs(layer, complete=layer.service is None)
    for name in ("service", "pool"):
        if (value := getattr(layer, name)) is not None:
            check_name(value, name)
    if check_whole(layer.units, "units", 1, MAX_UNITS) > 1 and layer.service is None:
        raise InvalidInput("units counts a service, and none is named. Name one.")
