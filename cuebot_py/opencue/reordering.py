"""Reordering and staggering, as the frames that a layer starts first."""

from collections.abc import Callable
from typing import Any

from cuebot_py.core.jobs import Layer
from cuebot_py.opencue.calls import Unsupported, serves
from cuebot_py.opencue.editing import edit_job
from cuebot_py.opencue.jobs import job_id_of
from cuebot_py.opencue.layers import part_of
from cuebot_py.service.service import Service
from cuebot_py.store import frame_queries
from cuefarm.values.checks import MAX_TEXT_BYTES, check_whole
from cuefarm.values.ranges import FrameRange

_FIRST, _LAST, _REVERSE = range(3)
_Arrangement = Callable[[list[int], list[int]], list[int]]
"""From all of a layer's positions as they start now, and the chosen ones in the layer's order."""


@serves("Job.ReorderFrames", "Layer.ReorderFrames")
async def reorder(service: Service, request: Any) -> None:
    def arrange(order: list[int], chosen: list[int]) -> list[int]:
        if request.order == _REVERSE:
            return _in_their_places(order, _among(order, chosen)[::-1])
        others = _among(order, [*set(order) - set(chosen)])
        return chosen + others if request.order == _FIRST else others + chosen

    if request.order not in (_FIRST, _LAST, _REVERSE):
        raise Unsupported(f"order {request.order}")
    await _rearrange(service, request, arrange)


@serves("Job.StaggerFrames", "Layer.StaggerFrames")
async def stagger(service: Service, request: Any) -> None:
    """Reorders frames so that every Nth goes first, then those halfway between, and so on."""
    step = check_whole(request.stagger, "stagger", 1, 2**31)

    def arrange(order: list[int], chosen: list[int]) -> list[int]:
        passes = (chosen[:: step >> halvings] for halvings in range(step.bit_length()))
        return _in_their_places(order, [*dict.fromkeys(n for each in passes for n in each)])

    await _rearrange(service, request, arrange)


async def _rearrange(service: Service, request: Any, arrange: _Arrangement) -> None:
    if hasattr(request, "layer"):
        layer = (await part_of(service, request.layer)).layer
        job_id, name = layer.job.id, layer.spec.name
    else:
        job_id, name = await job_id_of(service, request.job), None

    def firsts(connection: Any) -> dict[str, str]:
        job = frame_queries.load_job(connection, job_id)
        chosen = job.positions(name, FrameRange.parse(request.range))
        return {
            layer.spec.name: _as_frames(layer, arrange(layer.starting_order(), positions.tolist()))
            for layer, positions in chosen.items()
        }

    arranged = await service.queries.search(firsts)
    if any(len(first) > MAX_TEXT_BYTES for first in arranged.values()):
        raise Unsupported("an order of so many scattered frames. Choose a shorter range")
    for layer_name, first in arranged.items():
        await edit_job(service, job_id, layer_name, first=first)


def _among(order: list[int], chosen: list[int]) -> list[int]:
    return list(filter(set(chosen).__contains__, order))


def _in_their_places(order: list[int], moved: list[int]) -> list[int]:
    are_moved, following = set(moved), iter(moved)
    return [next(following) if position in are_moved else position for position in order]


def _as_frames(layer: Layer, positions: list[int]) -> str:
    return str(FrameRange.of(map(layer.chunks.number, positions)))
