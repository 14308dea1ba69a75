"""Checks a job's new dependencies: that they are not too many, and that they make no cycle.

It is all done off the loop. The limits are for the loop, which asks the rules again at each change.
"""

import functools
import graphlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from cuebot_py.core.dependencies import Dependencies
from cuebot_py.core.gates import Gate, Side, gates_for, job_of, layers_of, side_named
from cuebot_py.core.jobs import FrameState, Job, Layer, Rule
from cuebot_py.core.ordering import around_loops, rank_layers
from cuefarm.errors import InvalidInput
from cuefarm.values.ranges import FrameRange

_MOST_LOOKS = 500_000_000
"""At frames, in asking all of one job's rules once."""
_MOST_LOOP_LOOKS = 20_000_000
"""At frames, in playing a loop of layers through. One failure in it takes as many, in one step."""
_LOOKS_PER_TURN = 5000
"""What a layer's turn costs beside its frames."""

_Node = Side | tuple[Job]
"""A layer; the end of a job, which waits for its layers; or its start, for which they wait."""
_Graph = Mapping[_Node, Collection[_Node]]


def checked_gates(
    index: Dependencies, job: Job, rules: Sequence[Rule], others: Mapping[str, Job]
) -> list[Gate]:
    """Returns the gates of a job's new rules, or raises if it cannot take them.

    `others` has the jobs that its old and new rules await.
    """
    refuse_excess(dict.fromkeys([*job.rules, *rules]), others)
    gates = gates_for(rules, others)
    if gates:
        _refuse_cycles(index, job, gates)
        rank_layers(job, [*gates, *(gate for x in job.layers for gate in index.gates_of(x))])
    return gates


def refuse_excess(rules: Iterable[Rule], others: Mapping[str, Job]) -> None:
    """Refuses rules that would take too long to ask, before their gates are made."""
    size = functools.cache(lambda side: sum(len(x.chunks.frames) + 20 for x in layers_of(side)))
    looks = 0
    for rule in (each for each in rules if each.state == "active"):
        spec, theirs = rule.spec, others[rule.spec.on_job] if rule.spec.on_job else rule.job
        behind, awaited = side_named(rule.job, spec.layer), side_named(theirs, spec.on_layer)
        gates = len(layers_of(behind)) if spec.frames or spec.when == "each_frame" else 1
        frames = size(behind) + gates * size(awaited)
        looks += frames * (20 if spec.when == "each_frame" else 1)
        looks += 200 * sum(len(FrameRange.parse(t)) for t in (spec.frames, spec.on_frames) if t)
        if looks > _MOST_LOOKS:
            raise InvalidInput(
                f"The job's dependencies span over the limit of {_MOST_LOOKS:,} frame checks. "
                "Use fewer rules, or split the job.",
                field="after",
            )


def layers_in_loops(index: Dependencies, job: Job) -> set[Layer]:
    """Returns the layers that take turns with others, among those that a job waits for or has."""
    return {
        node for node in around_loops(_upstream(index, job, ())[0])[1] if isinstance(node, Layer)
    }


def _refuse_cycles(index: Dependencies, job: Job, new: Sequence[Gate]) -> None:
    """Raises if a frame would wait for itself. Layers may wait for each other otherwise."""
    graph, gates = _upstream(index, job, new)
    if not (looping := around_loops(graph)[1]) or not (stuck := _never_released(looping, gates)):
        return
    kept = {node for node in looping if node in stuck or not isinstance(node, Layer)}
    cycle = _cycle_in(
        {node: [n for n in graph[node] if n in kept] for node in graph if node in kept}
    )
    first = min(cycle, key=lambda each: (each.job is not job, each.index))
    cycle = cycle[cycle.index(first) :] + cycle[: cycle.index(first) + 1]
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
        layer=first.spec.name,
    )


def _upstream(index: Dependencies, job: Job, new: Sequence[Gate]) -> tuple[_Graph, list[Gate]]:
    """Returns all that the job would wait for and that could wait for it, and their gates."""
    is_awaited, added = index.is_awaited(job), defaultdict(list)
    for gate in new:
        added[gate.behind].append(gate)
    graph: dict[_Node, list[_Node]] = {}
    gates: list[Gate] = []
    queue: list[_Node] = [job]
    while queue:
        if (node := queue.pop()) in graph:
            continue
        if isinstance(node, Job):
            graph[node] = [*node.layers]
        else:
            side = node if isinstance(node, Layer) else node[0]
            own = [*index.gates_of(side), *added[side]]
            gates += (own := [gate for gate in own if is_awaited or job_of(gate.awaited) is job])
            graph[node] = [*dict.fromkeys(gate.awaited for gate in own)]
            graph[node] += [(node.job,)] if isinstance(node, Layer) else []
        queue += graph[node]
    return graph, gates


def _cycle_in(graph: _Graph) -> list[Layer]:
    """Returns the layers of one cycle, each of which waits for the next."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return [node for node in error.args[1][:0:-1] if isinstance(node, Layer)]
    raise AssertionError("A frame is blocked for good, and on no cycle.")


def _never_released(looping: Sequence[_Node], gates: Sequence[Gate]) -> set[Layer]:
    """Plays copies of these layers through with every frame succeeding, and all others done.

    Returns the layers that stay blocked.
    """
    layers = [node for node in looping if isinstance(node, Layer)]
    copies: dict[Side, Side] = {}
    for job in dict.fromkeys(layer.job for layer in layers):
        ranges = [layer.chunks.frames for layer in job.layers]
        copy = Job(job.id, job.sequence, job.spec, ranges, job.submitted_at)
        copies |= dict(zip([job, *job.layers], [copy, *copy.layers], strict=True))
    due = [each for layer in layers for each in layers_of(copies[layer])]
    for side in {*copies.values()} - {*due}:
        if isinstance(side, Layer):
            _succeed(side)
    (play := Dependencies()).add(
        replace(gate, behind=copies[gate.behind], awaited=copies[gate.awaited])
        for gate in gates
        if gate.behind in copies and gate.awaited in copies
    )
    looks = 0
    while due := [x for x in dict.fromkeys(due + play.settle(due)) if x.counts[FrameState.WAITING]]:
        for layer in due:
            _succeed(layer)
            looks += len(layer.states) + _LOOKS_PER_TURN
        if looks > _MOST_LOOP_LOOKS:
            raise InvalidInput(
                f"Layer {due[0].spec.name!r} takes turns with others for over the limit of "
                f"{_MOST_LOOP_LOOKS:,} frame checks, where a turn costs its layer's frames and "
                f"{_LOOKS_PER_TURN:,} more. Use a larger chunk, or split the job.",
                field="after",
                layer=due[0].spec.name,
            )
    return {layer for layer in layers if copies[layer].counts[FrameState.DEPEND]}


def _succeed(layer: Layer) -> None:
    """Has all of a layer's waiting frames succeed."""
    waiting, succeeded = bytes([FrameState.WAITING]), bytes([FrameState.SUCCEEDED])
    layer.set_states(layer.states.replace(waiting, succeeded))
