"""Turns a template's steps into layers, and its bundle's settings into the job's fields."""

import json
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from cuefarm.errors import MistakeWarning
from cuefarm.model.spec_checks import naming_layer
from cuefarm.model.tasks import Tasks
from cuefarm.openjd.requirements import fields_for
from cuefarm.openjd.spaces import tasks_of
from cuefarm.openjd.template import Template
from cuefarm.values.checks import MAX_NAME_BYTES, parse_whole
from cuefarm.values.templates import as_literal

_PROGRESS = r"^openjd_progress: (\d+(?:\.\d*)?)"
_USED = ("deadline:priority", "deadline:targetTaskRunStatus", "deadline:maxRetriesPerTask")
# The format's defaults, for a task that is told to stop and for an environment's exit.
_NOTICE_SECONDS, _EXIT_SECONDS = 120, 300
_SPARE_SECONDS = 60


class Step(NamedTuple):
    """One layer, as the arguments of `Job.add_layer` and what that has no argument for."""

    fields: dict[str, Any]
    after: list[str]
    frames: str
    tasks: Tasks | None
    definition: str


def job_fields(template: Template) -> dict[str, Any]:
    others = template.others
    if ignored := [name for name, value in others.items() if value != "" and name not in _USED]:
        warnings.warn(
            f"The bundle's {', '.join(ignored)} mean nothing here, and are passed over.",
            MistakeWarning,
            stacklevel=4,
        )
    return {
        "name": _name(template.job.name),
        "paused": others.get("deadline:targetTaskRunStatus") == "SUSPENDED",
        **_whole(template, "priority", "deadline:priority"),
    }


def steps_of(template: Template) -> Iterator[Step]:
    for step, written in zip(template.job.steps, template.document["steps"], strict=True):
        action, space = step.script.actions.onRun, step.parameterSpace
        with naming_layer(step.name):
            tasks, frames = tasks_of(space) if space else (None, "1")
            fields = fields_for(step.hostRequirements) if step.hostRequirements else {}
        fields |= _whole(template, "retries", "deadline:maxRetriesPerTask")
        fields |= {
            "name": _name(step.name),
            "command": [as_literal(str(word)) for word in (action.command, *(action.args or ()))],
            "progress_pattern": _PROGRESS,
        }
        alone = {key: value for key, value in written.items() if key != "dependencies"}
        definition = {
            "template": template.document | {"steps": [alone]},
            "parameters": template.values,
            "closing_seconds": _closing_seconds(template.job, step),
        }
        after = [_name(each.dependsOn) for each in step.dependencies or ()]
        text = json.dumps(definition, default=str, ensure_ascii=False)
        yield Step(fields, after, frames, tasks, text)


def _name(text: str) -> str:
    """Returns a job's or a step's name as the farm can take it, for a part of its logs' paths."""
    cut = re.sub(r"[/\s]", lambda x: "-" if x[0] == "/" else " ", text).encode()[:MAX_NAME_BYTES]
    return cut.decode(errors="ignore").strip()


def _whole(template: Template, field: str, saved: str) -> dict[str, int]:
    given = template.others.get(saved)
    return {} if given is None else {field: parse_whole(str(given), saved)}


def _closing_seconds(job: Any, step: Any) -> int:
    """Returns how long a session may take to stop a task and to exit its environments."""

    def seconds(value: object, default: int) -> int:
        return int(str(value)) if str(value).isdigit() else default  # else a host works it out

    cancelation = step.script.actions.onRun.cancelation
    total = seconds(getattr(cancelation, "notifyPeriodInSeconds", None), _NOTICE_SECONDS)
    for each in (*(job.jobEnvironments or ()), *(step.stepEnvironments or ())):
        if each.script and each.script.actions.onExit:
            total += seconds(each.script.actions.onExit.timeout, _EXIT_SECONDS)
    return total + _SPARE_SECONDS
