"""Orders things that wait for each other, some of them perhaps in loops."""

import graphlib
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import TypeVar

from cuebot_py.core.gates import Gate
from cuebot_py.core.jobs import Job, Layer

_N = TypeVar("_N", bound=Hashable)


def around_loops(graph: Mapping[_N, Collection[_N]]) -> tuple[list[_N], list[_N], list[_N]]:
    """Returns the nodes before any loop, those on or between loops, and those after all loops.

    `graph` has what each node waits for. In the first and last lists, that comes before the node.
    """
    before = _sortable(graph)
    turned: dict[_N, list[_N]] = {node: [] for node in graph if node not in before}
    for node in turned:
        for awaited in filter(turned.__contains__, graph[node]):
            turned[awaited].append(node)
    after = _sortable(turned)
    return [*before], [node for node in turned if node not in after], [*reversed(after)]


def rank_layers(job: Job, gates: Iterable[Gate]) -> None:
    """Ranks a job's layers after those that they wait for, given all its gates.

    No result depends on what it sets, so this may be done off the loop.
    """
    graph: dict[Layer, list[Layer]] = {layer: [] for layer in job.layers}
    for gate in gates:
        if (
            isinstance(gate.behind, Layer)
            and isinstance(gate.awaited, Layer)
            and gate.awaited.job is job
        ):
            graph[gate.behind].append(gate.awaited)
    before, looping, after = around_loops(graph)
    for rank, layer in enumerate([*before, *looping, *after]):
        layer.rank, layer.is_in_loop = rank, len(before) <= rank < len(before) + len(looping)


def _sortable(graph: Mapping[_N, Collection[_N]]) -> dict[_N, None]:
    """Returns, in order, the nodes that wait for no loop."""
    sorter, found = graphlib.TopologicalSorter(graph), dict[_N, None]()
    with suppress(graphlib.CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        found |= dict.fromkeys(ready)
        sorter.done(*ready)
    return found
