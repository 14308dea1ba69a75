"""Measures how much a placement lowers the farm's worth to the queued work.

A host's worth to one shape is the free capacity of the cards that fit the shape, if the host can
run it at all: the measure of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023). That looks
one frame ahead, so part of the worth counts only what the host's cores and memory could feed. And a
shape that only a few of the farm's cards suit weighs more, so that others leave it those.
"""

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cuebot_py.core.hosts import is_model
from cuebot_py.scheduling.fit import fitting_cards, left_over, open_hosts
from cuebot_py.scheduling.shape import Shape, Shapes
from cuebot_py.scheduling.table import Amounts, CardState, Numbers, Table, Traits, View
from cuefarm.model.needs import DEFAULT_MEMORY_MIB
from cuefarm.model.spec import ANY_OS
from cuefarm.values.units import MILLI

_FED_WEIGHT = 0.4
_MOST_SHAPES = 96
_MOST_KEPT = 10_000
_WHOLE_CARD = Shape(MILLI, DEFAULT_MEMORY_MIB, gpus=1, os=ANY_OS)


class Mix:
    """The queued GPU shapes, with weights, that the farm should stay usable for."""

    def __init__(self, frames: Mapping[Shape, int], table: Table) -> None:
        demand = {s: n * _scarcity(s, table.supply) for s, n in frames.items() if s.gpus}
        common = heapq.nlargest(_MOST_SHAPES, demand, key=demand.__getitem__)
        weights = [demand[shape] for shape in common]
        # The next job may want a whole card, however small the shares that are queued now.
        weights.append(sum(weights) // len(weights) if weights else 1)
        self._table = table
        self._shapes = shapes = Shapes([*common, _WHOLE_CARD])
        self._weights = np.array(weights) / sum(weights)
        self._sizes = shapes.millicores.clip(1), shapes.memory_mib.clip(1)
        self._gpu_milli = shapes.gpus * shapes.gpu_milli
        self._no_cards: Numbers = np.zeros((2, len(weights), 1, 1), np.int64)
        self._cards: dict[tuple[Traits, CardState], tuple[Numbers, int]] = {}

    def usable(self, traits: Traits, cards: Sequence[CardState]) -> Numbers:
        """Returns the thousandths of these cards that each shape could use.

        Links and refusals are ignored.
        """
        count, milli = sum((self._card(traits, state)[0] for state in cards), self._no_cards)
        usable: Numbers = milli * (count >= self._shapes.gpus)
        return usable

    def room(self, traits: Traits, cards: Sequence[CardState]) -> int:
        return sum(self._card(traits, state)[1] for state in cards)

    def worths(self, hosts: Sequence[tuple[Numbers, int, int, int]]) -> list[float]:
        """Returns each host's worth to the mix, in thousandths of a card.

        A host is given as what is usable of it, its millicores, and its free millicores and memory.
        """
        usable, *figures = zip(*hosts, strict=True)
        millicores, free, memory_free = np.array(figures)[:, :, None, None, None]
        amounts = Amounts(millicores, free, 0, memory_free, 0, 0)
        runs = np.minimum(*left_over(self._shapes, amounts)) >= 0
        of_use = np.array(usable) * runs
        frames = np.minimum(free / self._sizes[0], memory_free / self._sizes[1])
        fed = np.minimum(of_use, frames * self._gpu_milli)
        worths = ((1 - _FED_WEIGHT) * of_use + _FED_WEIGHT * fed)[:, :, 0, 0] @ self._weights
        return list(worths.tolist())

    def _card(self, traits: Traits, state: CardState) -> tuple[Numbers, int]:
        """Returns whether each shape fits a card and how much it could use, and the card's room."""
        if (known := self._cards.get((traits, state))) is None:
            if len(self._cards) > _MOST_KEPT:
                self._cards.clear()
            host = self._table.imagine(traits, [state])
            fits = fitting_cards(self._shapes, host) & open_hosts(self._shapes, host)
            milli = room(host).item()
            known = self._cards[traits, state] = np.array([fits, fits * milli]), milli
        return known


def _scarcity(shape: Shape, supply: Counter[tuple[str, int]]) -> float:
    """Returns a weight that is higher the fewer of the farm's cards suit the shape.

    It is the root of their ratio, since the full ratio packs the other shapes worse once the farm
    is overfull.
    """
    suited = sum(
        count
        for (model, memory_mib), count in supply.items()
        if memory_mib >= shape.gpu_memory_mib and is_model(shape.gpu_models, model)
    )
    return math.sqrt(supply.total() / suited) if suited else 1


def room(view: View) -> Numbers:
    """Returns the thousandths left of each card: of its compute, or its memory if that is less."""
    cards = view.cards
    known = cards.memory_mib > 0
    if not known.any():
        return cards.milli_free * cards.healthy
    by_memory = (cards.memory_mib - cards.memory_booked) * MILLI // np.maximum(cards.memory_mib, 1)
    return (
        np.where(known, np.clip(by_memory, 0, cards.milli_free), cards.milli_free) * cards.healthy
    )
