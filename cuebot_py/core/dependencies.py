"""The gates of all the jobs in memory, and keeping the frames behind them in the right state.

No frame's dependency is stored. When a layer changes, the gates that look at it are asked again.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from cuebot_py.core.decisions import Mask
from cuebot_py.core.gates import (
    FAILED,
    LEVELS,
    OPEN,
    PENDING,
    STATE_BEHIND,
    Gate,
    Side,
    layers_of,
    states_behind,
    states_behind_each,
)
from cuebot_py.core.jobs import UNSTARTED, Job, Layer, Rule


@dataclass(slots=True)
class _Gates:
    """The gates that one side is behind. The dictionaries serve as ordered sets."""

    whole: dict[Gate, None] = field(default_factory=dict)
    """Those that hold all of its frames alike."""
    partial: dict[Gate, None] = field(default_factory=dict)
    at_level: list[int] = field(default_factory=lambda: [0] * len(LEVELS))
    """How many of `whole` stand at each level."""

    @property
    def level(self) -> int:
        return PENDING if self.at_level[PENDING] else FAILED if self.at_level[FAILED] else OPEN


_NO_GATES = _Gates()


class _Due:
    """The layers whose frames may have to move. Each comes after those that it waits for."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        self._heap: list[tuple[int, int, int, Layer]] = []
        self._layers: set[Layer] = set()
        self.add(layers)

    def __bool__(self) -> bool:
        return bool(self._heap)

    def add(self, layers: Iterable[Layer]) -> None:
        for layer in layers:
            if layer not in self._layers:
                self._layers.add(layer)
                heapq.heappush(self._heap, (layer.job.sequence, layer.rank, layer.index, layer))

    def pop(self) -> Layer:
        self._layers.remove(layer := heapq.heappop(self._heap)[-1])
        return layer


class Dependencies:
    """An index of the gates, by the side behind each and by the side that it awaits.

    Work that is off the loop may call `gates_of`, `watching` and `is_awaited`.
    """

    def __init__(self) -> None:
        self._gates: dict[Side, _Gates] = defaultdict(_Gates)
        self._watching: dict[Side, dict[Gate, None]] = defaultdict(dict)
        self._levels: dict[Gate, int] = {}
        """How each gate stood when it was last asked. A paired one has a level for each pair."""
        self._unasked: dict[Gate, None] = {}

    def gates_of(self, side: Side) -> list[Gate]:
        """Returns the gates that this very side is behind. A layer is behind its job's too."""
        gates = self._gates.get(side, _NO_GATES)
        return [*gates.whole, *gates.partial]

    def watching(self, side: Side) -> list[Gate]:
        return list(self._watching.get(side, ()))

    def is_awaited(self, job: Job) -> bool:
        """Returns whether another job in memory depends on this one."""
        gates = (gate for side in _sides(job) for gate in self.watching(side))
        return any(gate.rule.job is not job for gate in gates)

    def holding(self, layer: Layer, frames: Mask) -> list[Gate]:
        """Returns the gates that are closed to any of these frames of a layer."""
        closed = []
        for gate in [*self.gates_of(layer), *self.gates_of(layer.job)]:
            if gate.paired:
                gate.raise_levels(levels := np.zeros(len(frames), np.uint8), OPEN)
                closed += [gate] if levels[frames].any() else []
            elif self._levels[gate] != OPEN and (gate.gated is None or frames[gate.gated].any()):
                closed.append(gate)
        return closed

    def add(self, gates: Iterable[Gate]) -> None:
        """Enters gates. Their frames move when their layers are next settled."""
        for gate in gates:
            behind = self._gates[gate.behind]
            self._watching[gate.awaited][gate] = None
            self._levels[gate] = OPEN
            if gate.gated is None:
                behind.whole[gate] = None
                behind.at_level[OPEN] += 1
            else:
                behind.partial[gate] = None
            self._unasked[gate] = None

    def remove(self, job: Job, rules: Collection[Rule] | None = None) -> None:
        """Drops the gates of some of a job's rules, or of all."""
        for side in filter(self._gates.__contains__, _sides(job)):
            behind = self._gates[side]
            for gate in (g for g in self.gates_of(side) if rules is None or g.rule in rules):
                level = self._levels.pop(gate)
                self._unasked.pop(gate, None)
                if gate.gated is None:
                    del behind.whole[gate]
                    behind.at_level[level] -= 1
                else:
                    del behind.partial[gate]
                del self._watching[gate.awaited][gate]
                if not self._watching[gate.awaited]:
                    del self._watching[gate.awaited]
            if not (behind.whole or behind.partial):
                del self._gates[side]

    def settle(self, changed: Collection[Layer]) -> list[Layer]:
        """Asks the gates that these changes concern. Returns the layers in which a frame moved."""
        moved: dict[Layer, None] = {}
        due = _Due(changed)
        within_loop: dict[Layer, list[Gate]] = {}
        due.add(self._ask_all([*self._unasked, *self._watching_any(changed)]))
        self._unasked = {}
        # The watchers of a job or of a loop wait for it to rest, so as to be asked once.
        later: dict[Side, None] = dict.fromkeys(layer.job for layer in changed)
        while due or later:
            if not due:
                due.add(self._ask_all(self._watching_any(later)))
                later = {}
            elif self._apply(layer := due.pop()):
                moved[layer] = later[layer.job] = None
                if layer.is_in_loop and layer not in later:
                    later[layer], within_loop[layer] = None, self._watching_within_loop(layer)
                due.add(self._ask_all(within_loop.get(layer) or self.watching(layer)))
        return list(moved)

    def _watching_any(self, sides: Iterable[Side]) -> list[Gate]:
        return [gate for side in sides for gate in self._watching.get(side, ())]

    def _watching_within_loop(self, layer: Layer) -> list[Gate]:
        return [
            g for g in self.watching(layer) if isinstance(g.behind, Layer) and g.behind.is_in_loop
        ]

    def _ask_all(self, gates: Iterable[Gate]) -> list[Layer]:
        """Asks each of these gates once, and returns the layers whose frames may have to move."""
        sides = {gate.behind: None for gate in dict.fromkeys(gates) if self._ask(gate)}
        return [layer for side in sides for layer in layers_of(side)]

    def _ask(self, gate: Gate) -> bool:
        """Brings a gate's level up to date, and returns whether its frames may have to move."""
        if gate.paired:
            return True
        earlier, level = self._levels[gate], gate.level()
        self._levels[gate] = level
        if gate.gated is None:
            at_level = self._gates[gate.behind].at_level
            at_level[earlier] -= 1
            at_level[level] += 1
        return level != earlier

    def _apply(self, layer: Layer) -> bool:
        """Puts the layer's unstarted frames in their gates' states. Returns whether any moved."""
        own = self._gates.get(layer, _NO_GATES)
        level = max(own.level, self._gates.get(layer.job, _NO_GATES).level)
        if not (unstarted := sum(map(layer.counts.__getitem__, UNSTARTED))):
            return False
        if level == PENDING or not (own.partial or layer.spec.sequential):
            if layer.counts[STATE_BEHIND[level]] == unstarted:
                return False
            states = states_behind(layer, level)
        else:
            levels = np.full(len(layer.states), level, np.uint8)
            for gate in own.partial:
                if gate.paired or self._levels[gate] > level:
                    gate.raise_levels(levels, self._levels[gate])
            if (states := states_behind_each(layer, levels)) == layer.states:
                return False
        layer.set_states(states)
        return True


def _sides(job: Job) -> list[Side]:
    return [job, *job.layers]
