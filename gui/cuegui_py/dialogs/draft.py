"""Lists the submit dialog's fields, and makes the job that their text describes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cuefarm
from cuefarm.values.checks import split_words
from cuegui_py.verbs.fields import JOB, LAYER, arguments_from, form_fields
from cuegui_py.widgets.forms import Field

PARAMETERS = Field(
    "parameters", "Parameters", hint="for a template, such as Frames=1-100 Camera=left"
)

_AFTER = ("nothing", "the layer before", "the layer before, frame by frame")
_WIDE = ("cwd", "command", "outputs")
_CHIEF = ("name", "show", "priority", "due", "frames", "cores", "memory", "gpus", "gpu_memory")


class Parts(NamedTuple):
    """The fields of a job or a layer, as the dialog lays them out. The pairs are columns."""

    wide: list[Field]
    chief: tuple[list[Field], list[Field]]
    more: tuple[list[Field], list[Field]]
    """Those that few jobs need, which are shown on request."""


def job_fields() -> Parts:
    return _parts([field for field in form_fields(JOB) if not JOB[field.key].is_rare])


def layer_fields(number: int) -> Parts:
    fields = {field.key: field for field in form_fields(LAYER) if not LAYER[field.key].is_rare}
    is_first = number == 1
    fields["name"] = replace(fields["name"], initial="main" if is_first else f"layer{number}")
    fields["after"] = replace(
        fields["after"], initial=_AFTER[0], choices=_AFTER[:1] if is_first else _AFTER
    )
    return _parts(list(fields.values()), *(["after"] * (not is_first)))


def _parts(fields: list[Field], *also_chief: str) -> Parts:
    def columns(some: list[Field]) -> tuple[list[Field], list[Field]]:
        return some[: (len(some) + 1) // 2], some[(len(some) + 1) // 2 :]

    wide = [field for field in fields if field.key in _WIDE]
    chief = [field for field in fields if field.key in (*_CHIEF, *also_chief)]
    return Parts(wide, columns(chief), columns([f for f in fields if f not in (*wide, *chief)]))


def job_from(fields: Mapping[str, str], layers: Sequence[Mapping[str, str]]) -> cuefarm.Job:
    job = cuefarm.Job(**arguments_from(JOB, fields))
    for layer in layers:
        arguments = arguments_from(LAYER, layer)
        del arguments["after"]
        if job.layers and (how := _AFTER.index(layer["after"])):
            arguments["after"] = job.layers[-1].each_frame() if how > 1 else job.layers[-1]
        job.add_layer(**arguments)
    return job


def job_from_file(path: str, parameters: str) -> cuefarm.Job:
    """Reads a job file or a template. A chooser of files opens a bundle by its template."""
    file = Path(path)
    is_bundled = file.stem == "template" and any(file.parent.glob("parameter_values.*"))
    try:
        values = dict(word.split("=", 1) for word in split_words(parameters))
    except ValueError:
        raise cuefarm.InvalidInput(
            "Write the parameters like Frames=1-100 Title='Two words'.", field="parameters"
        ) from None
    return cuefarm.read_job_file(file.parent if is_bundled else file, parameters=values)
