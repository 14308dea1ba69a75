"""Prepares all that the plays of one forecast share: the hosts, the bundles, and their times."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host
from cuebot_py.core.jobs import Attempt, FrameState, Layer
from cuebot_py.forecast.backlog import (
    Backlog,
    bundle_sizes,
    is_at_work,
    mark_loops,
    positions_to_start,
)
from cuebot_py.forecast.capacity import Kind, kinds_of
from cuebot_py.forecast.run_times import RunTimes, parts_of
from cuebot_py.forecast.sampler import Floats, Indices
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.uses import Use
from cuebot_py.store.run_queries import Runs

_MOST_SINGLE_FRAMES = 7000
_BUNDLES = 4000
"""With more frames than the first, they are put in about so many bundles."""
_MOST_GROUPS = 128
_FEWEST_GROUPS = 16
_MOST_DRAWN = 32
"""The most frames of a bundle whose times are drawn. They stand for the rest."""


class Draw(NamedTuple):
    """The run times of one play. Those of bundles that are running allow for their hardware."""

    work: list[float]
    """By node, the seconds of all its frames."""
    longest: list[float]
    """By node, the seconds that it takes however many hosts it has."""
    of_groups: list[list[float]]
    """How long each group of hosts takes, without cards and with."""
    of_hardware: list[float]


class Seated(NamedTuple):
    """A bundle that is running, and the index of the group of hosts that it is on."""

    node: int
    group: int
    use: Use


class Scenario:
    """A farm, as it is played. It needs a farm of its own, which it changes.

    Hosts of one kind are played in groups of `width`, as one host on which a bundle runs that many
    frames at once. So a large farm packs as its single hosts do, in fewer moves.
    """

    def __init__(
        self,
        farm: Farm,
        runs: Mapping[Layer, Runs],
        progress: Mapping[str, float],
        most_bundles: int | None = None,
    ) -> None:
        self.farm = farm
        self.jobs = sorted(
            (j for j in farm.jobs.values() if not j.finished), key=lambda j: j.sequence
        )
        for job in self.jobs:
            job.is_early = job.is_early_at(farm.now)
        layers = unfinished_layers(farm)
        running = [x for layer in layers for x in layer.running.values() if is_at_work(x)]
        self.times = RunTimes(farm, layers, runs, running, progress)
        shapes: dict[Shape, int] = {}
        self.shape_of = {x: shapes.setdefault(Shape.of(x), len(shapes)) for x in layers}
        self.shapes = list(shapes)
        self.kinds = kinds_of(farm, self.shapes, self.times)

        unstarted = {layer: positions_to_start(layer) for layer in layers}
        counts = {layer: len(positions) for layer, positions in unstarted.items()}
        hosts = sum(len(kind.hosts) for kind in self.kinds)
        frames = sum(counts.values()) + len(running)
        most_bundles = most_bundles or (
            _MOST_SINGLE_FRAMES if frames <= _MOST_SINGLE_FRAMES else _BUNDLES
        )
        wanted = math.ceil(frames / most_bundles)
        self.width = max(min(wanted, hosts // _FEWEST_GROUPS), math.ceil(hosts / _MOST_GROUPS), 1)
        self.groups = [
            (kind, kind.hosts[first : first + self.width])
            for kind in self.kinds
            for first in range(0, len(kind.hosts), self.width)
        ]
        hosts_in_order = (host for _, hosts in self.groups for host in hosts)
        indices = [[self.times.hosts[x.name, y] for y in (False, True)] for x in hosts_in_order]
        self._host_indices = np.array(indices, np.int64).reshape(-1, 2)

        self.backlog = Backlog(farm, self.jobs)
        mark_loops(farm, self.jobs)
        sizes = bundle_sizes(counts, self.width, most_bundles)
        self.is_coarse = max(sizes.values(), default=1) > 1
        columns = [self._add(layer, unstarted[layer], sizes[layer]) for layer in layers]
        none = [np.zeros(0, np.int64)] * 5
        self._unstarted = [np.concatenate(each) for each in zip(none, *columns, strict=True)]
        self.seated: list[Seated] = []
        self._running = self._seat(running)
        self.backlog.link()
        self._in_a_row = [n for n, x in self.backlog.bundles.items() if x.layer.spec.sequential]

    def split(self, hosts: int) -> list[int]:
        """Returns the sizes of the groups for so many hosts that are added."""
        width = max(self.width, math.ceil(hosts / _MOST_GROUPS))
        return [min(width, hosts - first) for first in range(0, hosts, width)]

    def draw(self) -> Draw:
        of_hosts, of_hardware = self.times.advance()
        sizes = np.array([len(hosts) for _, hosts in self.groups], np.int64)
        speeds = np.add.reduceat(1 / of_hosts[self._host_indices], sizes.cumsum() - sizes)
        of_groups = (sizes[:, None] / speeds).tolist()
        nodes, layers, parts, frames, repeats = self._unstarted
        seconds = self.times.of_unstarted(layers, parts) * frames
        left, count = self.times.of_running(), len(self.backlog.blockers)
        work = np.bincount(nodes, seconds * repeats, count) + np.bincount(
            self._running, left, count
        )
        longest = np.zeros(count)
        np.maximum.at(longest, np.append(nodes, self._running), np.append(seconds, left))
        longest[self._in_a_row] = work[self._in_a_row]
        return Draw(work.tolist(), longest.tolist(), of_groups, of_hardware.tolist())

    def _add(self, layer: Layer, positions: Indices, size: int) -> list[Indices | Floats]:
        """Bundles a layer's unstarted frames, and describes those whose times are to be drawn.

        That is the node of each, its layer, its part of the range, the frames in its chunk, and
        how many chunks it stands for.
        """
        step = math.ceil(size / _MOST_DRAWN)
        size = size // step * step
        first = self.backlog.add_unstarted(layer, positions, size).start
        drawn, frames = np.arange(0, len(positions), step), layer.chunks.sizes().astype(float)
        for position, attempt in layer.running.items():
            if attempt.parking.is_parked and (lessons := layer.lessons).success_seconds:
                ran = attempt.seconds_run(self.farm.now) * lessons.successes
                frames[position] *= max(1 - ran / lessons.success_seconds, 0.1)
        return [
            first + drawn // size,
            np.full(len(drawn), self.times.indices[layer]),
            parts_of(layer, positions[drawn]),
            frames[positions[drawn]],
            np.minimum(len(positions) - drawn, step),
        ]

    def _seat(self, running: list[Attempt]) -> Indices:
        """Bundles the running attempts, puts the bundles on groups, and returns their nodes."""
        kind_of = {host: kind for kind in self.kinds for host in kind.hosts}
        # Where groups are single hosts, they are in the order of these.
        own_group = {host: index for index, host in enumerate(kind_of)}
        loads = defaultdict[Kind, list[tuple[float, int]]](list)
        for index, (kind, _) in enumerate(self.groups):
            loads[kind].append((0, index))
        alike = defaultdict[tuple[Layer, Kind | Host], list[Attempt]](list)
        for x in running:
            alike[x.layer, x.host if self.width == 1 else kind_of[x.host]].append(x)
        nodes: dict[Attempt, int] = {}
        for (layer, _), attempts in sorted(alike.items(), key=lambda x: self.shape_of[x[0][0]]):
            width = 1 if layer.is_in_loop else self.width
            for some in (attempts[n : n + width] for n in range(0, len(attempts), width)):
                kind, group = kind_of[some[0].host], own_group[some[0].host]
                use = self._use_of(some[0], kind)
                if self.width > 1:
                    load, group = loads[kind][0]
                    load += len(some) / use.seats / len(self.groups[group][1])
                    heapq.heapreplace(loads[kind], (load, group))
                self.seated.append(Seated(node := self.backlog.add_running(some), group, use))
                nodes |= dict.fromkeys(some, node)
        return np.array([nodes[attempt] for attempt in running], np.int64)

    def _use_of(self, attempt: Attempt, kind: Kind) -> Use:
        """Returns what an attempt has booked, which its layer may no longer ask for."""
        booking, now = attempt.booking, kind.uses.get(self.shape_of[attempt.layer])
        cards = now.cards if now and now.gpu_milli == booking.gpu_milli else booking.gpu_milli
        seats = now.seats if now else 1
        return Use(booking.millicores, booking.memory_mib, cards, booking.gpu_milli, seats)


def unfinished_layers(farm: Farm) -> list[Layer]:
    states = FrameState.WAITING, FrameState.DEPEND, FrameState.RUNNING
    jobs = sorted(farm.jobs.values(), key=lambda job: job.sequence)
    return [x for job in jobs for x in job.layers if any(x.counts[state] for state in states)]
