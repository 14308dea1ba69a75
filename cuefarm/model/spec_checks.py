"""The rules that make a job valid.

The client applies them for an early error, and the dispatcher again because it trusts nobody.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cuefarm.errors import Error, InvalidInput
from cuefarm.model.log_patterns import check_patterns
from cuefarm.model.needs import check_needs
from cuefarm.model.pictures import CHECKS
from cuefarm.model.spec import (
    LINUX,
    MAX_CHECKED_FILES,
    MAX_CHUNK,
    MAX_COMMAND_BYTES,
    MAX_DEPENDENCIES,
    MAX_JOB_FRAMES,
    MAX_LAYERS,
    MAX_NAMES,
    MAX_OWNED_FOLDERS,
    MAX_OWNED_PATH_BYTES,
    MAX_PARAMETER_BYTES,
    MAX_PRIORITY,
    MAX_RETRIES,
    MAX_STEP_BYTES,
    MAX_TURN,
    MAX_UNITS,
    ONS,
    ORDERS,
    SHELL,
    SYSTEMS,
    WHENS,
    DependencySpec,
    JobSpec,
    LayerSpec,
    is_line,
)
from cuefarm.model.targets import check_notify
from cuefarm.model.tasks import check_tasks
from cuefarm.values.checks import (
    check_env,
    check_flag,
    check_metadata,
    check_name,
    check_text,
    check_whole,
)
from cuefarm.values.faults import invalid, naming_field
from cuefarm.values.parameters import check_parameter_name
from cuefarm.values.ranges import MAX_FRAME_NUMBER, MAX_FRAMES, FrameRange
from cuefarm.values.templates import longest_bytes, mentions_frame, tokens_in
from cuefarm.values.times import check_time
from cuefarm.values.units import MAX_CAP, MAX_SECONDS, MILLI


def check_job(job: JobSpec) -> tuple[FrameRange, ...]:
    """Returns each layer's frames, since checking had to read them."""
    check_job_fields(job)
    if not job.layers:
        raise InvalidInput(f"job {job.name!r} has no layer. Add one with add_layer().")
    if len(job.layers) > MAX_LAYERS:
        raise InvalidInput(f"job {job.name!r} has over {MAX_LAYERS:,} layers. Split it.")
    groups = {layer.group for layer in job.layers if layer.group}
    name, uses = Counter([*(layer.name for layer in job.layers), *groups]).most_common(1)[0]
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
    with naming_field("name"):
        check_name(job.name, "job name")
    check_name(job.show, "show")
    check_name(job.user, "user")
    if job.shot is not None:
        check_name(job.shot, "shot")
    check_whole(job.priority, "priority", -MAX_PRIORITY, MAX_PRIORITY)
    check_env(job.env)
    check_metadata(job.metadata)
    check_notify(job.notify)
    if job.start_at:
        check_time(job.start_at, "start_at")
    if job.due:
        check_time(job.due, "due")
    check_text(job.cwd, "cwd")
    for cap in (job.max_millicores, job.max_gpu_milli, job.min_millicores, job.min_gpu_milli):
        check_whole(cap or 0, "a cap in thousandths", 0, MAX_CAP * MILLI)
    for flag in ("paused", "rush", "auto_eat"):
        check_flag(getattr(job, flag), flag)
    with naming_field("after"):
        check_dependencies(job.dependencies)
    _check_owned_folders(job.owned_folders)


def _check_owned_folders(paths: Collection[str]) -> None:
    if len(paths) > MAX_OWNED_FOLDERS:
        raise InvalidInput(f"it owns over {MAX_OWNED_FOLDERS:,} folders. Split it.")
    for path in paths:
        if len(check_text(path, "a folder of the job").encode()) > MAX_OWNED_PATH_BYTES:
            raise InvalidInput(
                f"the path {path[:60]!r}... is over {MAX_OWNED_PATH_BYTES:,} bytes. Shorten it."
            )


def check_dependencies(specs: Collection[DependencySpec]) -> None:
    if len(specs) > MAX_DEPENDENCIES:
        raise InvalidInput(f"it has over {MAX_DEPENDENCIES:,} dependencies. Use each_frame().")
    named = 0
    for spec in specs:
        _check_dependency(spec)
        ranges = (text for text in (spec.frames, spec.on_frames) if text is not None)
        if (named := named + sum(map(len, map(FrameRange.parse, ranges)))) > MAX_FRAMES:
            raise InvalidInput(f"its dependencies name over {MAX_FRAMES:,} frames. Name layers.")


def _check_dependency(spec: DependencySpec) -> None:
    for name in (spec.layer, spec.on_job, spec.on_layer):
        check_text(name or "", "a dependency's job or layer")
    check_whole(spec.offset, "offset", -MAX_FRAME_NUMBER, MAX_FRAME_NUMBER)
    if spec.when not in WHENS:
        raise invalid("when", f"{spec.when!r} is none of all, each_frame and any_frame.")
    if spec.on not in ONS:
        raise invalid("on", f"{spec.on!r} is neither 'success' nor 'any'.")
    if spec.on_layer is None and (not spec.on_job or spec.on_frames or spec.when != "all"):
        raise InvalidInput(
            "a dependency on frames, or within a job, needs a layer. Name one.",
            field="frame" if spec.on_frames else "layer",
        )
    if spec.offset and spec.when != "each_frame":
        raise invalid("offset", "goes with each_frame. Drop it, or set when to that.")


def check_layer(layer: LayerSpec) -> FrameRange:
    check_name(layer.name, "name")
    _check_group(layer)
    _check_step(layer)
    _check_command(layer)
    for key, words in (("setup", layer.setup), ("teardown", layer.teardown)):
        if words:
            _check_slot_command(key, words)
    _check_system(layer)
    _check_resources(layer)
    check_whole(layer.retries, "retries", 0, MAX_RETRIES)
    check_env(layer.env)
    _check_conduct(layer)
    frames = FrameRange.parse(layer.frames)
    check_whole(layer.chunk, "chunk", 1, MAX_FRAMES)
    longest_chunk = min(layer.chunk, len(frames))
    if longest_chunk > MAX_CHUNK:
        raise invalid("chunk", f"{layer.chunk} is too long. Use {MAX_CHUNK:,} or less.")
    if layer.skip_existing and len(frames) > layer.chunk and not mentions_frame(layer.outputs):
        raise invalid(
            "skip_existing", "would skip every frame once one has run. Put {frame} in outputs."
        )
    if layer.sends_outputs and longest_chunk * len(layer.outputs) > MAX_CHECKED_FILES:
        raise InvalidInput(
            f"a chunk has over {MAX_CHECKED_FILES:,} outputs to check. Shorten it.", field="chunk"
        )
    if longest_chunk > 1:
        _check_covers_chunk(layer, frames)
    _check_growth(layer, frames, longest_chunk)
    return frames


@contextmanager
def naming_layer(name: object) -> Iterator[None]:
    """Makes errors inside be about this layer, and says so in those about a wrong value."""
    try:
        yield
    except Error as error:
        error.layer = str(name)
        if isinstance(error, InvalidInput):
            error.args = (f"layer {error.layer[:60]!r}: {error}",)
        raise


def _check_step(layer: LayerSpec) -> None:
    if layer.tasks:
        check_tasks(layer.tasks)
    if layer.openjd is None:
        return
    if len(layer.openjd.encode(errors="replace")) > MAX_STEP_BYTES:
        raise InvalidInput(
            f"with its environments it is over {MAX_STEP_BYTES:,} bytes. Move embedded files to "
            "storage that the hosts see."
        )
    check_text(layer.openjd, "its step", MAX_STEP_BYTES)
    if layer.setup or layer.teardown or layer.chunk > 1:
        raise InvalidInput("a step's template decides its setup, teardown and chunk. Drop them.")


@naming_field("sweep")
def _check_group(layer: LayerSpec) -> None:
    if layer.group is not None:
        check_name(layer.group, "name")
    if len(layer.parameters) > MAX_NAMES:
        raise invalid("sweep", f"has over {MAX_NAMES} names. Leave some out.")
    for name, value in layer.parameters.items():
        if len(check_text(value, check_parameter_name(name)).encode()) > MAX_PARAMETER_BYTES:
            raise invalid(
                "sweep", f"has a value over {MAX_PARAMETER_BYTES:,} bytes. Put it in a file."
            )


@naming_field("command")
def _check_command(layer: LayerSpec) -> None:
    size = sum(len(check_text(word, "command").encode()) + 1 for word in layer.command)
    if not layer.command or not layer.command[0].strip():
        raise InvalidInput("the command is empty. Give a list of arguments, or a shell line.")
    if layer.shell and len(layer.command) > 1:
        raise InvalidInput("a shell command is a single string. Join its parts.")
    if size > MAX_COMMAND_BYTES:
        raise InvalidInput(f"the command is over {MAX_COMMAND_BYTES:,} bytes. Use a script.")


def _check_slot_command(key: str, words: tuple[str, ...]) -> None:
    with naming_field(key):
        for word in words:
            check_text(word, key)
    if not words[0].strip():
        raise invalid(key, "names no program. Give a list of arguments, or a shell line.")
    if longest_bytes(words, 1) + len(words) > MAX_COMMAND_BYTES:
        raise invalid(key, f"is over {MAX_COMMAND_BYTES:,} bytes. Use a script.")
    if tokens_in(words) - {"gpus"}:
        raise invalid(
            key, "has a token for a frame, but it runs once for many. Put that in the command."
        )


def _check_system(layer: LayerSpec) -> None:
    if layer.os not in (None, *SYSTEMS):
        raise invalid("os", f"{layer.os!r} is none of {', '.join(SYSTEMS)}.")
    command = (*SHELL, *layer.command) if layer.shell else layer.command
    for key, words in (("command", command), ("setup", layer.setup), ("teardown", layer.teardown)):
        if layer.os not in (None, LINUX) and is_line(words) and "\n" in words[-1].strip():
            raise invalid(
                key,
                "has several lines, of which Windows' cmd.exe would run only the first. "
                "Join them with &&, or put them in a script.",
            )


def _check_growth(layer: LayerSpec, frames: FrameRange, longest_chunk: int) -> None:
    """Refuses tokens that stand for too much text, which the dispatcher would have to send."""
    runs = min(longest_chunk, len(frames.runs)) if longest_chunk > 1 else 1
    paths = longest_bytes(layer.outputs, runs) * (longest_chunk if layer.sends_outputs else 1)
    for what, size in (("command", longest_bytes(layer.command, runs)), ("outputs", paths)):
        if size > MAX_COMMAND_BYTES:
            raise InvalidInput(
                f"with its tokens filled in, its {what} could be over {MAX_COMMAND_BYTES:,} bytes. "
                "Use a script, or a shorter chunk.",
                field=what,
            )


def _check_covers_chunk(layer: LayerSpec, frames: FrameRange) -> None:
    tokens = tokens_in(layer.command) - {"gpus", "step"}
    spans = {"start", "end"} <= tokens or (tokens == {"frame", "end"} and frames.ascends)
    if tokens and tokens <= {"frame", "start", "end"} and not spans:
        used = " and ".join(f"{{{token}}}" for token in sorted(tokens, reverse=True))
        raise InvalidInput(
            f"with chunk {layer.chunk}, a command that uses only {used} would skip frames. "
            "Use {start} and {end}, or {frames}.",
            field="chunk",
        )


def _check_conduct(layer: LayerSpec) -> None:
    for seconds in (layer.timeout_seconds, layer.log_timeout_seconds):
        check_whole(1 if seconds is None else seconds, "a timeout in seconds", 1, MAX_SECONDS)
    for key, names in (
        ("limits", layer.limits),
        ("tags", layer.tags),
        ("gpu_model", layer.gpu_models),
    ):
        if len(names) > MAX_NAMES:
            raise InvalidInput(
                f"it has over {MAX_NAMES} {key.removesuffix('s')}s. Name fewer.", field=key
            )
    with naming_field("limits"):
        for name in layer.limits:
            check_name(name, "limit")
    for pattern in layer.outputs:
        check_text(pattern, "outputs")
    check_flag(layer.sequential, "sequential")
    check_flag(layer.follow_retries, "follow_retries")
    check_flag(layer.never_park, "parkable")
    for flag in ("check_outputs", "fresh_outputs", "skip_existing"):
        if check_flag(getattr(layer, flag), flag) and not layer.outputs:
            raise invalid(flag, "has nothing to check. List the files in outputs.")
    if layer.check_pictures not in (None, *CHECKS):
        raise invalid("check_pictures", f"{layer.check_pictures!r} is neither 'warn' nor 'fail'.")
    if layer.check_pictures and not layer.outputs:
        raise invalid("check_pictures", "has nothing to check. List the pictures in outputs.")
    check_patterns(layer.progress_pattern, layer.fail_pattern)
    check_whole(1 if layer.turn is None else layer.turn, "turn", 1, MAX_TURN)
    if layer.first is not None:
        with naming_field("first"):
            FrameRange.parse(layer.first)
    if layer.order not in ORDERS:
        raise invalid("order", f"{layer.order!r} is none of {', '.join(ORDERS)}.")


def _check_resources(layer: LayerSpec) -> None:
    check_needs(layer, complete=layer.service is None)
    for name in ("service", "pool"):
        if (value := getattr(layer, name)) is not None:
            check_name(value, name)
    if check_whole(layer.units, "units", 1, MAX_UNITS) > 1 and layer.service is None:
        raise invalid("units", "counts a service, and none is named. Name one.")
