"""Cuts the unfinished frames into bundles, and works out which bundles wait for which.

A bundle is one frame, unless the queue is too long to play frame by frame.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.gates import PENDING, Gate, layers_of
from cuebot_py.core.hosts import HostState
from cuebot_py.core.jobs import Attempt, FrameState, Job, Layer
from cuebot_py.core.ordering import around_loops
from cuebot_py.forecast.sampler import Indices

NEVER = 0
"""The node that never ends, for which all that cannot start waits."""


class Bundle(NamedTuple):
    """Some frames of one layer, which are played as one. Bundles sort in their starting order."""

    turn: int
    level: int
    """For layers that go frame by frame with the rest of their group."""
    layer_index: int
    node: int
    layer: Layer
    attempts: Sequence[Attempt] = ()
    """Those of its frames, if they are running."""


def is_at_work(attempt: Attempt) -> bool:
    """Returns whether an attempt runs on. The frame of any other is played as one that waits."""
    return attempt.host.state is HostState.UP and not attempt.parking.is_parked


def positions_to_start(layer: Layer) -> Indices:
    """Returns the positions of the frames that have yet to start, in the order that they would."""
    codes = layer.codes
    waits = (codes == FrameState.WAITING) | (codes == FrameState.DEPEND)
    for position, attempt in layer.running.items():
        waits[position] = codes[position] == FrameState.RUNNING and not is_at_work(attempt)
    if layer.spec.sequential or (layer.spec.order == "forward" and not layer.first.size):
        return np.flatnonzero(waits)
    order = np.array(layer.starting_order(), np.int64)
    return order.compress(waits[order])


def mark_loops(farm: Farm, jobs: Sequence[Job]) -> None:
    """Sets `is_in_loop` for layers that take turns across jobs, as the dispatcher does in one."""
    gates_of, graph = farm.dependencies.gates_of, dict[Hashable, list[Hashable]]()
    for job in (each for each in jobs if each.awaited_ids):  # no other can be in such a loop
        start = job, "start"
        graph[job], graph[start] = [*job.layers], [gate.awaited for gate in gates_of(job)]
        graph |= {x: [start, *(gate.awaited for gate in gates_of(x))] for x in job.layers}
    for node in around_loops(graph)[1]:
        if isinstance(node, Layer):
            node.is_in_loop = True


def bundle_sizes(counts: Mapping[Layer, int], width: int, most: int) -> dict[Layer, int]:
    """Returns the frames in each layer's bundles, so that there are about `most` bundles in all.

    A size is a multiple of `width`. The largest layers give way first.
    """
    wanted = np.sort([math.ceil(count / width) for count in counts.values()])
    within = np.cumsum(wanted) + wanted * np.arange(len(wanted))[::-1] <= most
    each = max((most - wanted[within].sum()) // max(np.count_nonzero(~within), 1), 1)
    return {
        # Bundles of layers that wait for each other in turns would wait for ever.
        layer: 1 if layer.is_in_loop else width * max(math.ceil(count / width / each), 1)
        for layer, count in counts.items()
    }


class Backlog:
    """The bundles as a graph. Its other nodes stand for gates, and end as soon as they are free."""

    def __init__(self, farm: Farm, jobs: Sequence[Job]) -> None:
        self.bundles: dict[int, Bundle] = {}
        self.followers: list[list[int]] = [[]]
        """By node, the nodes that wait for it."""
        self.blockers = [1]
        """By node, how many others must end before it is free."""
        self.starts = {job: self._add_node(1) for job in jobs if job.is_early}
        """The node for each job's `start_at`."""
        self._farm = farm
        self._nodes: dict[Layer, Indices] = {}
        """The node of each frame, which is `NEVER` for one that will not run."""
        self._unstarted: dict[Layer, range] = {}
        self._gates: dict[Hashable, int] = {}

    def add_unstarted(self, layer: Layer, positions: Indices, size: int) -> range:
        """Adds bundles of this size for a layer's frames, and returns their nodes."""
        first, count = len(self.blockers), math.ceil(len(positions) / size)
        for number in range(count):
            self._add_bundle(layer, number if layer.alternates else 0)
        self._nodes[layer] = np.full(len(layer.states), NEVER)
        self._nodes[layer][positions] = first + np.arange(len(positions)) // size
        self._unstarted[layer] = range(first, first + count)
        return self._unstarted[layer]

    def add_running(self, attempts: Sequence[Attempt]) -> int:
        """Adds one bundle for some attempts of a layer, after `add_unstarted`."""
        node = self._add_bundle(attempts[0].layer, -1, attempts)
        for attempt in attempts:
            self._nodes[attempt.layer][attempt.position] = node
        return node

    def link(self) -> None:
        """Makes each bundle wait for whatever one of its frames waits for."""
        gates_of, of_jobs = self._farm.dependencies.gates_of, defaultdict[Job, list[int]](list)
        for layer, own in self._unstarted.items():
            if not own:
                continue
            of_jobs[layer.job] += own
            if layer.paused or layer.parked:
                self._wait([NEVER], own)
            if layer.spec.sequential:
                nodes, codes = self._nodes[layer], layer.codes[:-1]
                is_done = (codes == FrameState.SUCCEEDED) | (codes == FrameState.EATEN)
                self._pair(layer, nodes[1:][~is_done], nodes[:-1][~is_done])
            for gate in gates_of(layer):
                self._follow(gate, own)
        for job, nodes_of_job in of_jobs.items():
            if job.paused or job.is_early:
                self._wait([NEVER if job.paused else self.starts[job]], nodes_of_job)
            for gate in gates_of(job):
                self._follow(gate, nodes_of_job)

    def _follow(self, gate: Gate, unstarted: Sequence[int]) -> None:
        if gate.level() != PENDING:
            return
        if gate.gated is None:
            self._wait([self._node_for(gate)], unstarted)
            return
        assert isinstance(gate.behind, Layer)
        behind = self._nodes[gate.behind][gate.gated]
        if gate.paired:
            assert isinstance(gate.awaited, Layer)
            pending = gate.pending_in(gate.awaited)[gate.on]
            self._pair(gate.behind, behind[pending], self._nodes_of(gate.awaited)[gate.on][pending])
        else:
            self._pair(gate.behind, behind, np.full(len(behind), self._node_for(gate)))

    def _node_for(self, gate: Gate) -> int:
        """Returns the node that ends when a gate opens. Gates that open together share one."""
        spec, on = gate.rule.spec, slice(None) if gate.on is None else gate.on
        key = gate.awaited, spec.on_frames, spec.when, spec.on, spec.on_job
        if key not in self._gates:
            awaited = {
                node
                for layer in layers_of(gate.awaited)
                for node in self._nodes_of(layer)[on][gate.pending_in(layer)[on]].tolist()
            }
            node = self._gates[key] = self._add_node(0)
            self._wait(sorted(awaited), [node])
            if spec.when == "any_frame":
                self.blockers[node] = 1
        return self._gates[key]

    def _nodes_of(self, layer: Layer) -> Indices:
        return self._nodes[layer] if layer in self._nodes else np.full(len(layer.states), NEVER)

    def _pair(self, layer: Layer, behind: Indices, awaited: Indices) -> None:
        """Has each of a layer's nodes wait for the one beside it, unless it has started."""
        own, count = self._unstarted[layer], len(self.blockers)
        waits = (behind >= own.start) & (behind < own.stop) & (behind != awaited)
        for pair in np.unique(awaited[waits] * count + behind[waits]).tolist():
            self._wait([pair // count], [pair % count])

    def _wait(self, awaited: Iterable[int], behind: Sequence[int]) -> None:
        for first, then in itertools.product(awaited, behind):
            self.followers[first].append(then)
            self.blockers[then] += 1

    def _add_bundle(self, layer: Layer, level: int, attempts: Sequence[Attempt] = ()) -> int:
        node = self._add_node(0)
        turn = layer.place_in_line[0]
        self.bundles[node] = Bundle(turn, level, layer.index, node, layer, attempts)
        return node

    def _add_node(self, blockers: int) -> int:
        self.followers.append([])
        self.blockers.append(blockers)
        return len(self.blockers) - 1
