"""The submit dialog's fields, and the job that their text describes."""

from collections.abc import Mapping, Sequence
from typing import Any

import cuefarm
from cuegui_py.verbs.fields import resource_fields, whole_number
from cuegui_py.verbs.jobs import ORDERS
from cuegui_py.widgets.forms import YES_NO, Field

_AFTER = ("nothing", "the layer before", "the layer before, frame by frame")
_WHOLE = ("priority", "chunk", "retries")

JOB_FIELDS = (
    [Field("name", "Job name"), Field("show", "Show", hint="default"), Field("shot", "Shot")],
    [
        Field("cwd", "Folder", hint="where the GUI was started"),
        Field("priority", "Priority", hint="50; higher goes first"),
        Field("paused", "Start paused", YES_NO[0], choices=YES_NO),
    ],
)


def layer_fields(number: int) -> tuple[list[Field], list[Field], list[Field]]:
    """The wide ones, and then two columns."""
    return (
        [
            Field("command", "Command", hint="blender -b shot.blend -f {frame}"),
            Field("outputs", "Output", hint="for previews: beauty.{frame:04}.exr"),
        ],
        [
            Field("name", "Layer name", "main" if number == 1 else f"layer{number}"),
            Field("frames", "Frames", hint="1; or 1001-1100, 1-99x2"),
            Field("chunk", "Chunk", hint="1 frame at a time"),
            Field("after", "Waits for", _AFTER[0], choices=_AFTER if number > 1 else _AFTER[:1]),
            Field("order", "Order", ORDERS[0], choices=ORDERS),
            Field("service", "Service", hint="no preset"),
            Field("limits", "Limits", hint="none; or nuke"),
            Field("timeout", "Time limit", hint="none; or 2h"),
        ],
        [field for field in resource_fields(None) if field.key != "gpu_link"]
        + [Field("pool", "Pool", hint="anywhere")],
    )


def job_from(fields: Mapping[str, str], layers: Sequence[Mapping[str, str]]) -> cuefarm.Job:
    job = cuefarm.Job(fields["name"], **_arguments(fields, "name"))
    for layer in layers:
        arguments = _arguments(layer, "name", "command", "after")
        if job.layers and (how := _AFTER.index(layer["after"])):
            arguments["after"] = job.layers[-1].each_frame() if how > 1 else job.layers[-1]
        job.add_layer(layer["name"], layer["command"], **arguments)
    return job


def _arguments(fields: Mapping[str, str], *without: str) -> dict[str, Any]:
    def read(key: str, text: str) -> object:
        if key == "paused":
            return text == YES_NO[True]
        return whole_number(text, key) if key in _WHOLE else text

    return {key: read(key, text) for key, text in fields.items() if text and key not in without}
