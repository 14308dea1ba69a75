"""How much of the farm's use to the queued work a placement destroys.

A host's worth to one shape is the free capacity of the cards that fit the shape, if the host can
run it at all: the measure of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023). That looks
one frame ahead, so part of the worth counts only what the host's cores and memory could feed.
And a shape that only a few of the farm's cards suit weighs more, so that others leave it those.
"""

import heapq
import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from cuebot_py.core.hosts import is_model
from cuebot_py.scheduling.fit import fitting_cards, fitting_hosts
from cuebot_py.scheduling.options import Options
from cuebot_py.scheduling.shape import DEFAULT_MEMORY_MIB, Shape, Shapes
from cuebot_py.scheduling.table import Numbers, Reals, View
from cuefarm.units import MILLI

_FED_WEIGHT = 0.4
_MOST_SHAPES = 96
_WHOLE_CARD = Shape(MILLI, DEFAULT_MEMORY_MIB, gpus=1)


class Mix:
    """The GPU work that the farm should stay usable for."""

    def __init__(self, frames: Mapping[Shape, int], supply: Counter[tuple[str, int]]) -> None:
        """`supply` counts the farm's cards, by model and memory."""
        demand = {shape: n * _scarcity(shape, supply) for shape, n in frames.items() if shape.gpus}
        common = heapq.nlargest(_MOST_SHAPES, demand, key=demand.__getitem__)
        weights = [demand[shape] for shape in common]
        # The next job may want a whole card, however small the shares that are queued now.
        weights.append(sum(weights) // len(weights) if weights else 1)
        self._shapes = Shapes([*common, _WHOLE_CARD])
        self._weights = np.array(weights) / sum(weights)

    def loss(self, options: Options) -> Reals:
        """In thousandths of a card."""
        losses: Reals = self._worth(options.view)[options.hosts] - self._worth(options.outcomes())
        return losses.round(6)

    def _worth(self, view: View) -> Reals:
        shapes, hosts = self._shapes, view.hosts
        cards = fitting_cards(shapes, view)
        usable = (cards * room(view).astype(np.int16)).sum(axis=1, keepdims=True, dtype=np.int32)
        usable = usable * fitting_hosts(shapes, view, cards)
        frames = np.minimum(
            hosts.millicores_free / shapes.millicores.clip(1),
            hosts.memory_free / shapes.memory_mib.clip(1),
        )
        fed = np.minimum(usable, frames * shapes.gpus * shapes.gpu_milli)
        worth: Reals = self._weights @ ((1 - _FED_WEIGHT) * usable + _FED_WEIGHT * fed)[:, 0]
        return worth


def _scarcity(shape: Shape, supply: Counter[tuple[str, int]]) -> float:
    """The root, since the full ratio packs the other shapes worse once the farm is overfull."""
    suited = sum(
        count
        for (model, memory_mib), count in supply.items()
        if memory_mib >= shape.gpu_memory_mib and is_model(shape.gpu_models, model)
    )
    return math.sqrt(supply.total() / suited) if suited else 1


def room(view: View) -> Numbers:
    """The thousandths that are left of each card: of its compute or its memory, if that is less."""
    cards = view.cards
    known = cards.memory_mib > 0
    if not known.any():
        return cards.milli_free * cards.healthy
    by_memory = (cards.memory_mib - cards.memory_booked) * MILLI // np.maximum(cards.memory_mib, 1)
    return (
        np.where(known, np.clip(by_memory, 0, cards.milli_free), cards.milli_free) * cards.healthy
    )
