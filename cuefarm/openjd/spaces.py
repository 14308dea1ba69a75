"""Turns a step's parameter space into the farm's tasks, and numbers their frames."""

import re
from dataclasses import replace
from typing import Any

from openjd.model import IntRangeExpr, StepParameterSpaceIterator

from cuefarm.errors import InvalidInput
from cuefarm.model.tasks import TaskParameter, Tasks, count_of, ranges_of
from cuefarm.values.ranges import MAX_FRAMES, FrameRange, range_text


def tasks_of(space: Any) -> tuple[Tasks, str]:
    """Returns the tasks of a space, in the format's own order, and their range."""
    definitions = space.taskParameterDefinitions
    found = {name: _parameter(space, name) for name in definitions}
    # Read from the right, a product multiplies the stride, and a comma starts its group anew.
    stride, groups = 1, []
    for word in reversed(re.findall(r"\w+|[(),]", space.combination or " ".join(definitions))):
        if word == ")":
            groups.append(stride)
        elif word == ",":
            stride = groups[-1]
        elif word == "(":
            groups.pop()
        else:
            found[word] = replace(found[word], stride=stride)
            stride *= count_of(found[word])
    if stride > MAX_FRAMES:
        raise _too_many(stride)
    tasks = Tasks(tuple(found.values()))
    return tasks, _own_numbers(tasks, definitions) or f"1-{stride}"


def _parameter(space: Any, name: str) -> TaskParameter:
    definition = space.taskParameterDefinitions[name]
    if definition.chunks:
        if len(definition.range) > MAX_FRAMES:
            raise _too_many(len(definition.range))
        alone = {"taskParameterDefinitions": {name: definition}, "combination": None}
        chunks = StepParameterSpaceIterator(
            space=space.model_copy(update=alone),
            chunks_task_count_override=int(definition.chunks.defaultTaskCount),
        )
        return TaskParameter(name, 1, tuple(each[name].value for each in chunks))
    if not isinstance(definition.range, IntRangeExpr):
        return TaskParameter(name, 1, tuple(map(str, definition.range)))
    runs = map(_as_range, definition.range.ranges)
    return TaskParameter(name, 1, runs=tuple(n for x in runs for n in (x.start, x.stop, x.step)))


def _as_range(run: Any) -> range:
    step = run[1] - run[0] if len(run) > 1 else 1
    return range(run[0], run[0] + len(run) * step, step)


def _own_numbers(tasks: Tasks, definitions: Any) -> str | None:
    """Returns the values of the one parameter that varies, if they can serve as frames' numbers.

    A chunk goes by its first value.
    """
    varying = [each for each in tasks.parameters if count_of(each) > 1] or [*tasks.parameters[:1]]
    if len(varying) > 1 or "INT" not in definitions[varying[0].name].type:
        return None
    [parameter] = varying
    firsts = [int(re.split(r"(?<=\d)\D", value)[0]) for value in parameter.values]
    try:
        text = range_text(firsts) if firsts else ",".join(map(range_text, ranges_of(parameter)))
        frames = FrameRange.parse(text)
    except (InvalidInput, OverflowError):
        return None
    return text if len(frames) == count_of(parameter) and frames.ascends else None


def _too_many(count: int) -> InvalidInput:
    return InvalidInput(f"it has {count:,} tasks, and a step can have {MAX_FRAMES:,}. Split it.")
