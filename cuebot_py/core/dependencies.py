"""The gates of all the jobs in memory, and keeping the frames behind them in the right state.

No frame's dependency is stored. When a layer changes, the gates that look at it are asked again.
"""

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
        jobs = dict.fromkeys(layer.job for layer in changed)
        due = dict.fromkeys(changed) | self._affected_by(changed)
        while due or jobs:
            if not due:  # a job's watchers wait for its layers to rest, so as to be asked once
                due, jobs = self._affected_by(jobs), {}
            fresh = [layer for layer in due if self._apply(layer)]
            moved |= dict.fromkeys(fresh)
            jobs |= dict.fromkeys(layer.job for layer in fresh)
            due = self._affected_by(fresh)
        return list(moved)

    def _affected_by(self, changed: Iterable[Side]) -> dict[Layer, None]:
        """Asks new gates and those that watch these sides. Returns the layers that may move."""
        gates, self._unasked = self._unasked, {}
        for side in changed:
            gates.update(self._watching.get(side, ()))
        sides = {gate.behind: None for gate in gates if self._ask(gate)}
        return {layer: None for side in sides for layer in layers_of(side)}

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
