"""How much of the farm's use to the queued work a placement destroys.

A host's worth to one shape is the free capacity of the cards that fit the shape, if the host can
run it at all: the measure of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023). That looks
one frame ahead, so part of the worth counts only what the host's cores and memory could feed.
"""

import heapq
from collections.abc import Mapping

import numpy as np

from cuebot_py.scheduling.fit import fitting_cards, fitting_hosts, memory_free
from cuebot_py.scheduling.options import Options
from cuebot_py.scheduling.shape import DEFAULT_MEMORY_MIB, Shape, Shapes
from cuebot_py.scheduling.table import Numbers, Reals, View
from cuefarm.units import MILLI

_FED_WEIGHT = 0.4
_MOST_SHAPES = 96
_MOST_REMEMBERED = 500_000
_WHOLE_CARD = Shape(MILLI, DEFAULT_MEMORY_MIB, gpus=1)


class Mix:
    """The GPU work that the farm should stay usable for."""

    def __init__(self, frames: Mapping[Shape, int]) -> None:
        on_cards = [shape for shape in frames if shape.gpus]
        common = heapq.nlargest(_MOST_SHAPES, on_cards, key=frames.__getitem__)
        weights = [frames[shape] for shape in common]
        # The next job may want a whole card, however small the shares that are queued now.
        weights.append(sum(weights) // len(weights) if weights else 1)
        self._shapes = Shapes([*common, _WHOLE_CARD])
        self._weights = np.array(weights) / sum(weights)
        self._losses: dict[Shape, dict[int, float]] = {}
        self._remembered = 0

    def loss(self, options: Options) -> Reals:
        """In thousandths of a card. Hosts in one state lose alike, and few change at a time."""
        if self._remembered > _MOST_REMEMBERED:
            self._losses, self._remembered = {}, 0
        known = self._losses.setdefault(options.shape, {})
        unique, first, inverse = np.unique(_fingerprints(options), True, True)
        keys = unique.tolist()
        if new := [position for position, key in enumerate(keys) if key not in known]:
            unknown = options.take(first[new])
            losses = self._worth(options.view.take(unknown.hosts)) - self._worth(unknown.outcomes())
            known.update(zip(unique[new].tolist(), losses.round(6).tolist(), strict=True))
            self._remembered += len(new)
        return np.array([known[key] for key in keys])[inverse]

    def _worth(self, view: View) -> Reals:
        shapes, hosts = self._shapes, view.hosts
        cards = fitting_cards(shapes, view)
        usable = np.einsum("sch,ch->sh", cards, room(view))[:, None]
        usable *= fitting_hosts(shapes, view, cards)
        frames = np.minimum(
            hosts.millicores_free / shapes.millicores.clip(1),
            hosts.memory_free / shapes.memory_mib.clip(1),
        )
        fed = np.minimum(usable, frames * shapes.gpus * shapes.gpu_milli)
        worth: Reals = self._weights @ ((1 - _FED_WEIGHT) * usable + _FED_WEIGHT * fed)[:, 0]
        return worth


def room(view: View) -> Numbers:
    """The thousandths that are left of each card: of its compute or its memory, if that is less."""
    cards = view.cards
    known = cards.memory_mib > 0
    by_memory = (cards.memory_mib - cards.memory_booked) * MILLI // np.maximum(cards.memory_mib, 1)
    return (
        np.where(known, np.clip(by_memory, 0, cards.milli_free), cards.milli_free) * cards.healthy
    )


def _fingerprints(options: Options) -> Numbers:
    cards, chosen = options.view.cards, (options.cards, options.hosts)
    of_cards = np.zeros_like(options.cards)
    for column in (cards.model, cards.tenants, cards.milli_free, memory_free(options.view)):
        of_cards = (of_cards + column[chosen] + 1) * 0x2545F4914F6CDD1D  # may wrap, as hashes do
        of_cards ^= of_cards >> 29
    result: Numbers = options.view.hosts.fingerprint[options.hosts] + of_cards.sum(axis=0)
    return result
