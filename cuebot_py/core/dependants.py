"""Finds the frames that depend on others, for a retry that redoes them too."""

from collections.abc import Mapping, Set

import numpy as np

from cuebot_py.core.chunks import Positions
from cuebot_py.core.decisions import Mask
from cuebot_py.core.dependencies import Dependencies
from cuebot_py.core.gates import Gate, Side, layers_of
from cuebot_py.core.jobs import Layer


def dependants(
    index: Dependencies, frames: Mapping[Layer, Mask], within: Set[Layer] | None = None
) -> dict[Layer, Mask]:
    """Returns the frames that depend on these, however indirectly. It can run off the loop.

    With `within`, it enters only those layers, and so finds nothing by way of another.
    """
    found: dict[Layer, Mask] = {}
    fresh = {layer: mask for layer, mask in frames.items() if mask.any()}
    wholly_awaited: set[Side] = set()
    wholly_found: set[Side] = set()

    def reach(layer: Layer, which: Positions | slice) -> None:
        if within is not None and layer not in within:
            return
        new = np.zeros(len(layer.chunks), bool)
        new[which] = True
        if layer in found:
            new &= ~found[layer]
        if new.any():
            found[layer] = found.get(layer, new) | new
            fresh[layer] = fresh.get(layer, new) | new

    def follow(gate: Gate, mask: Mask) -> None:
        hit = mask if gate.on is None else mask[gate.on]
        if isinstance(gate.behind, Layer) and gate.gated is not None:
            if hit.any():
                reach(gate.behind, gate.gated[hit] if gate.paired else gate.gated)
        elif gate.behind not in wholly_found and hit.any():
            wholly_found.add(gate.behind)
            for layer in layers_of(gate.behind):
                reach(layer, slice(None))

    while fresh:
        layer = next(iter(fresh))
        mask = fresh.pop(layer)
        if layer.spec.sequential:
            reach(layer, slice(int(mask.argmax()) + 1, None))
        of_job = [] if layer.job in wholly_awaited else index.watching(layer.job)
        wholly_awaited.add(layer.job)
        for gate in [*index.watching(layer), *of_job]:
            follow(gate, mask)
    return found
