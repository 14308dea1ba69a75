"""The parameters of each frame of a layer that runs a step of Open Job Description.

They are worked out from the frame's position, so a million tasks take no more room than their
ranges do. The farm decides them, since the format's libraries promise no order between versions.
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from cuefarm.errors import InvalidInput
from cuefarm.values.checks import check_name, check_text, check_whole

MAX_VALUES = 200_000
MAX_RUNS = 2000
_MAX_PARAMETERS = 100
_MAX_TASK_BYTES = 50_000
_MOST = 2**62


@dataclass(frozen=True, slots=True)
class TaskParameter:
    """One parameter, which goes round its values."""

    name: str
    stride: int
    """How many tasks in a row have the same value."""
    values: tuple[str, ...] = ()
    runs: tuple[int, ...] = ()
    """In place of `values`: the start, the stop and the step of each of some Python ranges."""


@dataclass(frozen=True, slots=True)
class Tasks:
    """The parameters of a layer's frames."""

    parameters: tuple[TaskParameter, ...]

    def at(self, position: int) -> dict[str, str]:
        """Returns those of the frame at this place in the layer, counted from 0."""
        return {each.name: _value(each, position // each.stride) for each in self.parameters}


def ranges_of(parameter: TaskParameter) -> list[range]:
    runs = parameter.runs
    return [range(*runs[at : at + 3]) for at in range(0, len(runs), 3)]


def count_of(parameter: TaskParameter) -> int:
    return len(parameter.values) or sum(map(len, ranges_of(parameter)))


def parameters_text(parameters: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in parameters.items())


def check_tasks(tasks: Tasks) -> None:
    parameters = tasks.parameters
    if (
        len(parameters) > _MAX_PARAMETERS
        or sum(len(each.values) for each in parameters) > MAX_VALUES
        or sum(len(each.runs) for each in parameters) > 3 * MAX_RUNS
    ):
        raise InvalidInput(
            f"its parameters have over {MAX_VALUES:,} listed values or chunks, or over "
            f"{MAX_RUNS:,} ranges. Use larger chunks, or split the step."
        )
    size = 0
    for each in parameters:
        check_name(each.name, "a parameter's name")
        check_whole(each.stride, "a parameter's stride", 1, _MOST)
        for number in each.runs:
            check_whole(number, f"a value of {each.name}", -_MOST // 2, _MOST // 2)
        if len(each.runs) % 3 or 0 in each.runs[2::3] or not count_of(each):
            raise InvalidInput(f"parameter {each.name} has no values. Give it some.")
        size += max((len(check_text(x, each.name).encode()) for x in each.values), default=0)
    if size > _MAX_TASK_BYTES:
        raise InvalidInput(f"a task's parameters are over {_MAX_TASK_BYTES:,} bytes. Shorten them.")


def _value(parameter: TaskParameter, index: int) -> str:
    index %= count_of(parameter)
    for run in () if parameter.values else ranges_of(parameter):
        if index < len(run):
            return str(run[index])
        index -= len(run)
    return parameter.values[index]
