"""Starts waiting frames, highest priority first, and oldest first within a priority.

After each pass every shape that still has a queue fits nowhere. So the next pass need only try
those shapes on the hosts that have changed, and new shapes on all hosts.
"""

import bisect
import functools
import heapq
from collections import Counter

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import FrameState, Layer
from cuebot_py.scheduling.fit import fitting_cards, fitting_hosts
from cuebot_py.scheduling.headroom import leaves_headroom
from cuebot_py.scheduling.packing import Mix
from cuebot_py.scheduling.placement import place
from cuebot_py.scheduling.shape import Shape, Shapes
from cuebot_py.scheduling.table import Table

_Rank = tuple[int, int, int]


class Scheduler:
    def __init__(self) -> None:
        self.table = Table()
        self.waiting_for_gpus = Counter[Shape]()
        """Frames."""
        self._queues: dict[Shape, list[Layer]] = {}
        self._queued: dict[Layer, tuple[Shape, int]] = {}
        """Each layer's shape, and how many of its frames were waiting."""
        self._held_back: set[int] = set()
        """The rows of hosts that turned a CPU frame away for the sake of GPU work."""
        self._gpu_queue_shrank = False
        self._mix = Mix({})
        self._mix_sizes: dict[Shape, int] = {}

    def place(self, farm: Farm) -> None:
        self.table.clock = farm.clock
        changed = set()
        for host in farm.changes.hosts | farm.changes.measured:
            differs = self.table.refresh(host, farm.pools[host.pool])
            if differs or host in farm.changes.hosts:
                changed.add(self.table.rows[host.name])
        parked = set(self._queues)
        for layer in farm.changes.layers:
            self._requeue(layer)
        self._pass(farm, parked, changed)
        while self._gpu_queue_shrank and self._held_back:
            changed, self._held_back, self._gpu_queue_shrank = self._held_back, set(), False
            self._pass(farm, set(self._queues), changed)
        self._gpu_queue_shrank = False

    def _pass(self, farm: Farm, parked: set[Shape], changed: set[int]) -> None:
        rows: dict[Shape, list[int] | None] = {s: None for s in self._queues if s not in parked}
        rows |= self._wakened([shape for shape in self._queues if shape in parked], sorted(changed))
        if not rows or not self.table.hosts:
            return
        self._renew_mix()
        heads = [(_rank(self._queues[shape][0]), shape) for shape in rows]
        heapq.heapify(heads)
        while heads:
            _, shape = heapq.heappop(heads)
            if self._start(farm, shape, rows[shape]) and shape in self._queues:
                heapq.heappush(heads, (_rank(self._queues[shape][0]), shape))

    def _wakened(self, parked: list[Shape], changed: list[int]) -> dict[Shape, list[int]]:
        """The shapes that fit any of the changed hosts, with the rows of those."""
        if not (parked and changed):
            return {}
        shapes, view = _side_by_side(*parked), self.table.view(changed)
        fits = fitting_hosts(shapes, view, fitting_cards(shapes, view))[:, 0]
        return {
            parked[n]: view.hosts.row[fits[n]].tolist() for n in np.flatnonzero(fits.any(axis=1))
        }

    def _start(self, farm: Farm, shape: Shape, rows: list[int] | None) -> bool:
        view = self.table.view(rows)
        allowed = leaves_headroom(shape, view, self.waiting_for_gpus)
        self._held_back.update(view.hosts.row[~allowed].tolist())
        if not (found := place(_side_by_side(shape), view, self._mix, allowed)):
            return False
        (host, booking), layer = found, self._queues[shape][0]
        farm.start_attempt(layer, host, booking)
        self.table.refresh(host, farm.pools[host.pool])
        self._requeue(layer)
        if shape.gpus and self.table.rows[host.name] in self._held_back:
            self._gpu_queue_shrank = True
        return True

    def _renew_mix(self) -> None:
        """Counts go in powers of two, so that what the mix has worked out lasts a while."""
        sizes = {shape: 1 << count.bit_length() for shape, count in self.waiting_for_gpus.items()}
        if sizes != self._mix_sizes:
            self._mix, self._mix_sizes = Mix(sizes), sizes

    def _requeue(self, layer: Layer) -> None:
        old, had = self._queued.pop(layer, (None, 0))
        new, has = Shape.of(layer) if layer.wants_hosts else None, layer.counts[FrameState.WAITING]
        if old and old.gpus:
            self._gpu_queue_shrank |= old != new or has < had
            self.waiting_for_gpus[old] -= had
        if new:
            self._queued[layer] = new, has
            if new.gpus:
                self.waiting_for_gpus[new] += has
        if old and old != new:
            queue = self._queues[old]
            del queue[bisect.bisect_left(queue, _rank(layer), key=_rank)]
            if not queue:
                del self._queues[old], self.waiting_for_gpus[old]
        if new and old != new:
            bisect.insort(self._queues.setdefault(new, []), layer, key=_rank)


@functools.lru_cache(maxsize=1024)
def _side_by_side(*shapes: Shape) -> Shapes:
    return Shapes(shapes)


def _rank(layer: Layer) -> _Rank:
    return -layer.job.spec.priority, layer.job.sequence, layer.index
