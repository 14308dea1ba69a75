"""Turns a dependency that names a group of layers into one for each of its layers."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from cuebot_py.core.jobs import Job
from cuefarm.errors import InvalidInput
from cuefarm.model.spec import MAX_DEPENDENCIES, DependencySpec
from cuefarm.values.ranges import FrameRange


def across_groups(
    specs: Iterable[DependencySpec], job: Job, others: Mapping[str, Job]
) -> list[DependencySpec]:
    """Returns a job's new rules, in which each name is one layer's. It is for off the loop."""
    room = MAX_DEPENDENCIES - len(job.rules)
    every = (each for spec in specs for each in _for_each_layer(spec, job, others))
    if len(rules := list(itertools.islice(every, room + 1))) > room:
        raise InvalidInput(
            f"A job can have {MAX_DEPENDENCIES:,} dependencies, and a sweep has one for each "
            "combination. Use each_frame, or put a layer without a sweep between two sweeps.",
            field="after",
        )
    return rules


def _for_each_layer(
    spec: DependencySpec, job: Job, others: Mapping[str, Job]
) -> Iterator[DependencySpec]:
    waiting = _names(job, spec.layer, spec.frames)
    awaited = _names(others[spec.on_job] if spec.on_job else job, spec.on_layer, spec.on_frames)
    for layer, on_layer in itertools.product(waiting, awaited):
        yield replace(spec, layer=layer, on_layer=on_layer)


def _names(job: Job, name: str | None, frames: str | None) -> list[str | None]:
    """Returns the layers that a name stands for, less those that have none of the frames."""
    if name is None or (layers := job.layers_named(name))[0].spec.name == name:
        return [name]
    if frames is not None:
        layers = list(job.positions(name, FrameRange.parse(frames)))
    return [layer.spec.name for layer in layers]
