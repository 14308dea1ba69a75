"""The gates of all the jobs in memory, and keeping the frames behind them in the right state.

No frame's dependency is stored. When a layer changes, the gates that look at it are asked again.
"""

import graphlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from cuebot_py.core.gates import Codes, Gate, Positions, gated_states, gates_for_rule, states_of
from cuebot_py.core.jobs import UNSTARTED, FrameState, Job, Layer, Rule
from cuefarm.errors import InvalidInput
from cuefarm.values.ranges import FrameRange

_MOST_WORK = 20_000_000
"""Frames looked at in checking one cycle of layers, during which the farm waits."""
_WORK_PER_LOOK = 5000
_MOST_LOOKS = 500_000_000
"""At frames, in asking all of one job's rules once. About a second's worth."""


class Dependencies:
    """An index of the gates, by the layer behind each and by the layers that it awaits."""

    def __init__(self) -> None:
        self._gates_of: dict[Layer, list[Gate]] = {}
        self._watching: dict[Layer, list[Gate]] = {}

    def gates_of(self, layer: Layer) -> Sequence[Gate]:
        return self._gates_of.get(layer, ())

    def is_awaited(self, job: Job) -> bool:
        """Returns whether another job in memory depends on this one."""
        gates = (gate for layer in job.layers for gate in self._watching.get(layer, ()))
        return any(gate.layer.job is not job for gate in gates)

    def check(self, rules: Iterable[Rule], jobs: Mapping[str, Job], job: Job) -> list[Gate]:
        """Returns the gates of new rules, or raises if the job cannot take them."""
        rules = list(rules)
        _refuse_excess(dict.fromkeys([*job.rules, *rules]), jobs)
        gates = list(_gates(rules, jobs))
        self._refuse_cycles(gates, job)
        return gates

    def enter(self, job: Job, jobs: Mapping[str, Job]) -> None:
        """Makes the job's gates afresh. The jobs that it awaits must be in `jobs`."""
        self.leave(job)
        active = (rule for rule in job.rules if rule.state == "active")
        for gate in [*_sequences(job), *_gates(active, jobs)]:
            self._gates_of.setdefault(gate.layer, []).append(gate)
            for layer in gate.awaited:
                self._watching.setdefault(layer, []).append(gate)

    def leave(self, job: Job) -> None:
        gates = [gate for layer in job.layers for gate in self._gates_of.pop(layer, ())]
        for layer in {layer for gate in gates for layer in gate.awaited}:
            self._watching[layer] = [g for g in self._watching[layer] if g.layer.job is not job]
            if not self._watching[layer]:
                del self._watching[layer]

    def settle(self, changed: Iterable[Layer]) -> list[Layer]:
        """Asks the gates that these changes concern. Returns the layers in which a frame moved."""
        due: dict[Layer, None] = {}
        for layer in changed:
            due[layer] = None
            due.update((gate.layer, None) for gate in self._watching.get(layer, ()))
        queue, moved = deque(due), []
        while queue:
            layer = queue.popleft()
            del due[layer]
            if self._apply(layer):
                moved.append(layer)
                for gate in self._watching.get(layer, ()):
                    if gate.layer not in due:
                        due[gate.layer] = None
                        queue.append(gate.layer)
        return moved

    def dependants(self, frames: Mapping[Layer, Sequence[int]]) -> dict[Layer, list[int]]:
        """Returns the frames that depend on these, however indirectly."""
        found: dict[Layer, Positions] = defaultdict(lambda: np.zeros(0, np.intp))
        fresh = deque((layer, np.array(positions, np.intp)) for layer, positions in frames.items())
        while fresh:
            layer, positions = fresh.popleft()
            for gate in self._watching.get(layer, ()) if positions.size else ():
                new = np.setdiff1d(gate.reached_from(layer, positions), found[gate.layer])
                found[gate.layer] = np.union1d(found[gate.layer], new)
                fresh.append((gate.layer, new))
        return {layer: positions.tolist() for layer, positions in found.items()}

    def _apply(self, layer: Layer) -> bool:
        gates, counts = self.gates_of(layer), layer.counts
        blocked = counts[FrameState.DEPEND] or counts[FrameState.STRANDED]
        if not (blocked or (gates and counts[FrameState.WAITING])):
            return False
        states = bytearray(gated_states(layer, gates).data)
        if states == layer.states:
            return False
        layer.set_states(states)
        return True

    def _refuse_cycles(self, new: Sequence[Gate], job: Job) -> None:
        gates: dict[Layer, list[Gate]] = defaultdict(list)
        for gate in new:
            gates[gate.layer].append(gate)
        reached, queue = set(gates), list(gates)
        while queue:
            layer = queue.pop()
            gates[layer] += self.gates_of(layer)
            upstream = {each for gate in gates[layer] for each in gate.awaited} - reached
            reached |= upstream
            queue += sorted(upstream, key=lambda each: (each.job.sequence, each.index))
        # Layers may wait for each other, as long as no frame waits for itself.
        if _cycle_in(gates) and (stuck := _never_released(gates)):
            cycle = _cycle_in({layer: gates[layer] for layer in stuck}) or stuck[:1] * 2
            across_jobs = any(layer.job is not job for layer in cycle)
            names = (
                f"{layer.spec.name!r} of job {layer.job.spec.name!r}"
                if across_jobs
                else repr(layer.spec.name)
                for layer in cycle
            )
            raise InvalidInput(
                f"That makes a cycle: {' waits for '.join(names)}. Remove a link.",
                field="after",
                layer=min(cycle, key=lambda each: (each.job is not job, each.index)).spec.name,
            )


def _gates(rules: Iterable[Rule], jobs: Mapping[str, Job]) -> Iterator[Gate]:
    for rule in rules:
        yield from gates_for_rule(rule, jobs[rule.spec.on_job] if rule.spec.on_job else rule.job)


def _refuse_excess(rules: Iterable[Rule], jobs: Mapping[str, Job]) -> None:
    """Refuses rules that would take too long to ask, before their gates are made."""
    looks = 0
    for rule in (each for each in rules if each.state == "active"):
        spec, theirs = rule.spec, jobs[rule.spec.on_job] if rule.spec.on_job else rule.job
        gated, awaited = rule.job.layers_named(spec.layer), theirs.layers_named(spec.on_layer)
        frames = [sum(len(each.chunks.frames) + 20 for each in side) for side in (gated, awaited)]
        looks += (frames[0] + len(gated) * frames[1]) * (20 if spec.when == "each_frame" else 1)
        looks += 200 * sum(len(FrameRange.parse(t)) for t in (spec.frames, spec.on_frames) if t)
        if looks > _MOST_LOOKS:
            raise InvalidInput(
                f"The job's dependencies span over the limit of {_MOST_LOOKS:,} frame checks. "
                "Use fewer rules, or split the job."
            )


def _sequences(job: Job) -> list[Gate]:
    return [Gate(None, layer, [layer]) for layer in job.layers if layer.spec.sequential]


def _cycle_in(gates: Mapping[Layer, Sequence[Gate]]) -> list[Layer]:
    graph = {
        layer: [each for gate in listed if gate.rule for each in gate.awaited]
        for layer, listed in gates.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def _never_released(gates: Mapping[Layer, Sequence[Gate]]) -> list[Layer]:
    """Plays the layers through with every frame succeeding, and returns those that stay blocked."""
    states: dict[Layer, Codes] = {layer: np.zeros_like(states_of(layer)) for layer in gates}
    work, moved = 0, True
    while moved and work < _MOST_WORK:
        moved = False
        for layer, listed in gates.items():
            ready = gated_states(layer, listed, states.__getitem__) == FrameState.WAITING
            states[layer][ready] = FrameState.SUCCEEDED
            work += (len(ready) + _WORK_PER_LOOK) * max(len(listed), 1)
            moved |= bool(ready.any())
    return [layer for layer in gates if FrameState(states[layer].min()) in UNSTARTED]
