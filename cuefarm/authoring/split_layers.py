"""Dependencies of a render that is several layers, but is named as one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product

from cuefarm.model.spec import DependencySpec
from cuefarm.values.ranges import FrameRange

Split = Mapping[str, str]
"""The frames of each layer of one render, by the layers' names."""


def across_splits(
    specs: Iterable[DependencySpec], splits: Mapping[str, Split]
) -> Iterator[DependencySpec]:
    """Yields the rules, with those that name a split render repeated for each of its layers."""
    for spec in specs:
        waiting = _sides(spec.layer, spec.frames, splits)
        awaited = _sides(spec.on_layer, spec.on_frames, {} if spec.on_job else splits)
        if spec.when == "any_frame":  # a rule for each would wait for a frame of each
            del awaited[1:]
        for (layer, frames), (on_layer, on_frames) in product(waiting, awaited):
            yield replace(spec, layer=layer, frames=frames, on_layer=on_layer, on_frames=on_frames)


def _sides(
    name: str | None, frames: str | None, splits: Mapping[str, Split]
) -> list[tuple[str | None, str | None]]:
    """Returns the layers that a name stands for, each with its share of the frames."""
    if name is None or name not in splits:
        return [(name, frames)]
    if frames is None:
        return [(layer, None) for layer in splits[name]]
    named, sides = set(FrameRange.parse(frames)), []
    for layer, its_frames in splits[name].items():
        if shared := sorted(named.intersection(FrameRange.parse(its_frames))):
            sides.append((layer, str(FrameRange.of(shared))))
    return [*sides] or [(name, frames)]  # which the farm refuses, in its own words
