"""Starts waiting frames, highest priority first, and oldest first within a priority.

After each pass every shape that still has a queue fits nowhere. So the next pass need only try
those shapes on the hosts that have changed, and new shapes on all hosts.
"""

import bisect
import heapq

from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Layer
from cuebot_py.scheduling.fit import Shape
from cuebot_py.scheduling.placement import best_host, booking_on

_Rank = tuple[int, int, int]


class Scheduler:
    def __init__(self) -> None:
        self._queues: dict[Shape, list[Layer]] = {}
        self._shapes: dict[Layer, Shape] = {}
        """Of the layers that are queued."""

    def place(self, farm: Farm) -> None:
        parked = set(self._queues)
        for layer in farm.changes.layers:
            self._requeue(layer)
        changed_hosts = list(farm.changes.hosts)
        heads = [
            (_rank(queue[0]), shape)
            for shape, queue in self._queues.items()
            if changed_hosts or shape not in parked
        ]
        heapq.heapify(heads)
        while heads:
            _, shape = heapq.heappop(heads)
            host = best_host(shape, changed_hosts if shape in parked else farm.hosts.values())
            if host:
                layer = self._queues[shape][0]
                farm.start_attempt(layer, host, booking_on(shape, host))
                self._requeue(layer)
                if shape in self._queues:
                    heapq.heappush(heads, (_rank(self._queues[shape][0]), shape))

    def _requeue(self, layer: Layer) -> None:
        old, new = self._shapes.get(layer), Shape.of(layer) if layer.wants_hosts else None
        if old == new:
            return
        if old:
            queue = self._queues[old]
            del self._shapes[layer], queue[bisect.bisect_left(queue, _rank(layer), key=_rank)]
            if not queue:
                del self._queues[old]
        if new:
            self._shapes[layer] = new
            bisect.insort(self._queues.setdefault(new, []), layer, key=_rank)


def _rank(layer: Layer) -> _Rank:
    return -layer.job.spec.priority, layer.job.sequence, layer.index
