"""What can be done to jobs, their layers, their failures and their dependencies."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import cuefarm
from cuegui_py import words
from cuegui_py.verbs import edits, relative
from cuegui_py.verbs.fields import (
    CLEARING,
    COMMENT,
    JOB_EDITS,
    form_fields,
    whole_number,
)
from cuegui_py.verbs.verb import Kind, Verb
from cuegui_py.widgets.forms import Field

_P = TypeVar("_P")

GIVEN_UP = "will be given up. What waits for them will run without them."
MAY_BE_REQUEUED = (
    "Running frames are frozen, and keep their work. Any that cannot be parked loses it and is "
    "requeued, without spending a retry. The job's history then says why."
)
UNFINISHED = ("running", "held", "waiting", "depend")

_WHEN = ("all frames", "each frame", "any frame")
_OUTCOMES = ("success", "any")


class Part(NamedTuple, Generic[_P]):
    """A layer, a dependency or another part of a job, with the job's id."""

    job_id: str
    info: _P


_Layer = Part[cuefarm.LayerInfo]
_Whole = cuefarm.JobInfo | _Layer


def _counts(target: _Whole) -> dict[str, int]:
    return target.frames if isinstance(target, cuefarm.JobInfo) else target.info.frames


def _dead(targets: Sequence[_Whole]) -> str:
    return _dead_by_then(sum(map(_has_dead, targets)))


def _dead_by_then(count: int) -> str:
    return f"{words.counted(count, 'dead frame')}, and any more that die before you agree,"


def _call(method: str) -> Callable[..., object]:
    def run(farm: cuefarm.Farm, target: _Whole, **values: str) -> object:
        if isinstance(target, cuefarm.JobInfo):
            return getattr(farm.job(target.id), method)(**values)
        return getattr(farm.job(target.job_id), method)(layer=target.info.name, **values)

    return run


def _has_dead(target: _Whole) -> int:
    return _counts(target)["dead"]


def _is_unfinished(target: _Whole) -> bool:
    return any(_counts(target)[state] for state in UNFINISHED)


def _kill_warning(targets: Sequence[_Whole]) -> str:
    counts = {state: sum(_counts(each)[state] for each in targets) for state in UNFINISHED}
    loss = " Those that are running lose their work." if counts["running"] else ""
    return (
        f"These frames will be dead until someone retries them: {words.frame_counts(counts)}.{loss}"
    )


def _park_warning(targets: Sequence[_Whole]) -> str:
    is_running = any(_counts(each)["running"] for each in targets)
    return f"Nothing more starts until it is unparked. {MAY_BE_REQUEUED}" if is_running else ""


def _may_park(target: _Whole) -> bool:
    info = target if isinstance(target, cuefarm.JobInfo) else target.info
    return _is_unfinished(target) and not info.parked


def _may_unpark(target: _Whole) -> bool:
    if isinstance(target, cuefarm.JobInfo):
        return target.parked or target.frames_parked > 0
    return target.info.parked


def _depend(farm: cuefarm.Farm, target: _Whole, **values: str) -> None:
    own, layer = (
        (target.id, None)
        if isinstance(target, cuefarm.JobInfo)
        else (target.job_id, target.info.name)
    )
    other = farm.job(values.get("on_job") or own)
    awaited: cuefarm.SubmittedJob | cuefarm.SubmittedLayer | cuefarm.Dependency = other
    when, offset = values.get("when"), whole_number(values.get("offset") or "0", "offset")
    if offset and when != "each frame":
        raise cuefarm.InvalidInput(
            "offset goes with each frame. Choose that, or empty it.", field="offset"
        )
    if values.get("on_frames") and when:
        raise cuefarm.InvalidInput(
            "on_frames goes with all frames. Choose that, or empty it.", field="on_frames"
        )
    if name := values.get("on_layer"):
        awaited = theirs = other.layer(name)
        if when:
            awaited = theirs.each_frame(offset) if when == "each frame" else theirs.any_frame()
        elif frames := values.get("on_frames"):
            awaited = theirs.frame(frames)
    elif when or values.get("on_frames") or other.id == own:
        raise cuefarm.InvalidInput(
            "on_layer is empty. Name a layer, or another whole job.", field="on_layer"
        )
    rule = cuefarm.after(awaited, on=values.get("on", "success"), frames=values.get("frames"))
    farm.job(own).depend(rule, layer=layer)


_SHARED: list[Verb[Any]] = [
    Verb("Park", "Parking", _call("park"), "Z", _may_park, _park_warning),
    Verb("Unpark", "Unparking", _call("unpark"), "Shift+Z", _may_unpark),
    Verb("Retry dead", "Retrying", _call("retry"), "R", _has_dead, is_main=True),
    Verb(
        "Eat dead",
        "Ate",
        _call("eat"),
        "E",
        _has_dead,
        lambda targets: f"{_dead(targets)} {GIVEN_UP}",
        is_harmful=True,
    ),
    Verb(
        "Mark dead as done",
        "Marked as done",
        _call("mark_done"),
        applies=_has_dead,
        warning=lambda targets: f"{_dead(targets)} will count as succeeded.",
    ),
    Verb(
        "Kill",
        "Killed",
        _call("kill"),
        "K",
        _is_unfinished,
        _kill_warning,
        is_main=True,
        is_harmful=True,
    ),
    Verb(
        "Add a dependency",
        "Added a dependency to",
        _depend,
        "D",
        fields=lambda _: [
            Field("on_job", "Wait for job", hint="this one; or a name or an id"),
            Field("on_layer", "Its layer", hint="all of them"),
            Field("on_frames", "Its frames", hint="all of them"),
            Field("when", "Released by", _WHEN[0], choices=_WHEN),
            Field("offset", "Offset", hint="0: frame N waits for N + this"),
            Field("on", "On outcome", _OUTCOMES[0], choices=_OUTCOMES),
            Field("frames", "Frames that wait", hint="all of them"),
        ],
    ),
]


_EDITING = f"{CLEARING} {relative.ADVICE}"

EDIT_LAYER: Verb[_Layer] = Verb(
    "Resources",
    "Changed",
    lambda farm, x, **values: edits.edit_layer(farm, x.job_id, x.info.name, values),
    "F2",
    fields=lambda layer: edits.layer_fields(layer.info),
    advice=f"For frames that start from now on. {_EDITING}",
    is_edit=True,
    is_main=True,
    check=lambda farm, layers, values: edits.check_layers(
        farm, [(x.job_id, x.info.name) for x in layers], values
    ),
)
JOBS: Kind[cuefarm.JobInfo] = Kind(
    "job",
    lambda job: job.name,
    [
        Verb(
            "Pause",
            "Paused",
            _call("pause"),
            "P",
            lambda j: j.state in ("queued", "running"),
            is_main=True,
            undone_by="Resume",
        ),
        Verb(
            "Resume",
            "Resumed",
            _call("resume"),
            "Shift+P",
            lambda j: j.state == "paused",
            is_main=True,
            undone_by="Pause",
        ),
        *_SHARED,
        Verb(
            "Priority and caps",
            "Changed",
            edits.edit_job,
            "F2",
            fields=lambda job: form_fields(JOB_EDITS, job),
            advice=f"{_EDITING} A negative priority is written =-5.",
            is_edit=True,
            check=edits.check_jobs,
        ),
        Verb(
            "Resources of layers",
            "Changed layers of",
            edits.edit_across_jobs,
            "Shift+F2",
            fields=lambda _: edits.fields_across_jobs(),
            advice=f"{relative.ADVICE} With none, a field goes back to its default.",
            is_edit=True,
            check=edits.check_across_jobs,
        ),
        Verb(
            "Comment",
            "Commented on",
            lambda farm, job, text="": farm.job(job.id).comment(text),
            "C",
            fields=lambda _: COMMENT,
        ),
        Verb(
            "Submit a copy",
            "Submitted a copy of",
            _call("resubmit"),
            warning=lambda jobs: (
                "A copy renders every frame again, over the same outputs. No pause is copied."
            ),
        ),
    ],
)
LAYERS: Kind[_Layer] = Kind(
    "layer",
    lambda layer: f"layer {layer.info.name}",
    [
        EDIT_LAYER,
        Verb(
            "Pause",
            "Paused",
            _call("pause"),
            "P",
            lambda layer: not layer.info.paused,
            undone_by="Resume",
        ),
        Verb(
            "Resume",
            "Resumed",
            _call("resume"),
            "Shift+P",
            lambda layer: layer.info.paused,
            undone_by="Pause",
        ),
        *_SHARED,
    ],
)

_Failure = Part[cuefarm.Failure]


def _on_failure(method: str) -> Callable[[cuefarm.Farm, _Failure], int]:
    """Makes the action on a failure's frames.

    It finds them by the cause as it stands now, so that a frame that has since succeeded is left
    alone.
    """

    def run(farm: cuefarm.Farm, target: _Failure) -> int:
        job, wanted = farm.job(target.job_id), (target.info.id, target.info.layer)
        groups = (each for each in job.failures() if (each.id, each.layer) == wanted)
        return sum(getattr(job, method)(layer=each.layer, frames=each.frames) for each in groups)

    return run


FAILURES: Kind[_Failure] = Kind(
    "cause",
    lambda failure: f"{failure.info.layer}, “{failure.info.cause[:80]}”",
    [
        Verb("Retry", "Retrying", _on_failure("retry"), "R", is_main=True),
        Verb(
            "Eat",
            "Ate",
            _on_failure("eat"),
            "E",
            warning=lambda causes: f"{_dead_by_then(sum(c.info.count for c in causes))} {GIVEN_UP}",
            is_main=True,
            is_harmful=True,
        ),
    ],
)
DEPENDENCIES: Kind[Part[cuefarm.DependencyInfo]] = Kind(
    "rule",
    lambda rule: f"dependency {rule.info.number}",
    [
        Verb(
            label,
            done,
            lambda farm, rule, method=method: getattr(farm.job(rule.job_id), method)(
                rule.info.number
            ),
            key,
            applies,
            lambda rules: "The frames that wait will start without what they were waiting for.",
            is_main=True,
        )
        for label, done, method, key, applies in (
            ("Satisfy", "Satisfied", "satisfy", "S", lambda rule: not rule.info.satisfied),
            ("Drop", "Dropped", "drop", "Del", lambda rule: True),
        )
    ],
)
