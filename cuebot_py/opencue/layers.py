"""Finding and editing layers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import sqlalchemy as sa

from cuebot_py.core.jobs import Layer
from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, Unsupported, serves
from cuebot_py.opencue.editing import edit_job
from cuebot_py.opencue.jobs import job_id_of
from cuebot_py.opencue.units import frame_counts, kib, size_of
from cuebot_py.scheduling.shape import Shape
from cuebot_py.service.service import Service
from cuebot_py.store import frame_queries, queries
from cuebot_py.store import tables as t
from cuefarm.errors import NotFound
from cuefarm.opencue.layers import LEAST_MEMORY_MIB, any_of_tags, millicores_of
from cuefarm.opencue.names import part_id, split_part_id
from cuefarm.values.templates import as_literal, from_literal
from cuefarm.values.units import MAX_CORES, MILLI


class Part(NamedTuple):
    """A layer, or one of its frames."""

    layer: Layer
    position: int | None = None


def _cores(request: Any) -> object:
    if not 0 <= request.cores <= MAX_CORES:
        raise Unsupported(f"{request.cores:g} cores")
    return millicores_of(max(round(request.cores * 100), 1)) / MILLI if request.cores else "all"


def _memory(request: Any) -> object:
    return size_of(request.memory and max(request.memory, kib(LEAST_MEMORY_MIB)))


_EDITS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "Layer.SetMinCores": ("cores", _cores),
    "Layer.SetMinMemory": ("memory", _memory),
    "Layer.SetMinGpus": ("gpus", lambda request: request.min_gpus),
    "Layer.SetMinGpuMemory": ("gpu_memory", lambda request: size_of(request.gpu_memory)),
    "Layer.SetDispatchOrder": ("turn", lambda request: request.order),
    "Layer.SetTags": ("tags", lambda request: any_of_tags(request.tags)),
    "Layer.SetTimeout": ("timeout", lambda request: _minutes(request.timeout)),
    "Layer.SetTimeoutLLU": ("log_timeout", lambda request: _minutes(request.timeout_llu)),
}


@serves("Job.GetLayers")
async def get_layers(service: Service, request: Any) -> Fields:
    layers = await service.queries.search(_layers, await job_id_of(service, request.job))
    return {"layers": {"layers": layers}}


@serves("Layer.GetLayer")
async def get_layer(service: Service, request: Any) -> Fields:
    layer = (await part_of(service, request)).layer
    return {"layer": (await service.queries.search(_layers, layer.job.id))[layer.index]}


@serves("Layer.FindLayer")
async def find_layer(service: Service, request: Any) -> Fields:
    layer = await layer_named(service, request.job, request.layer)
    return {"layer": (await service.queries.search(_layers, layer.job.id))[layer.index]}


@serves("Layer.GetOutputPaths")
async def get_output_paths(service: Service, request: Any) -> Fields:
    layer = (await part_of(service, request.layer)).layer
    return {"output_paths": [*map(from_literal, layer.spec.outputs)]}


@serves("Layer.RegisterOutputPath")
async def register_output_path(service: Service, request: Any) -> None:
    """Stores a path. Every frame may register the same one, so a repeat leaves no history."""
    layer = (await part_of(service, request.layer)).layer
    if request.spec not in map(from_literal, layer.spec.outputs):
        await service.commands.add_output(layer.job.id, layer.spec.name, as_literal(request.spec))


@serves("Layer.SetMaxCores", "Layer.SetMaxGpus")
async def set_maximum(service: Service, request: Any) -> None:
    """Accepts any maximum from the layer's minimum up, since no frame books more than that."""
    shape = Shape.of((await part_of(service, request.layer)).layer)
    of_cores = hasattr(request, "cores")
    most = round(request.cores, 2) if of_cores else request.max_gpus
    if most and most < (shape.millicores / MILLI if of_cores else shape.gpus):
        raise Unsupported("a maximum below the minimum")


@serves("Layer.SetThreadable")
async def set_threadable(service: Service, request: Any) -> None:
    """CueGUI's dialog sends every field of a layer, changed or not."""
    if request.threadable != _is_threadable((await part_of(service, request.layer)).layer):
        raise Unsupported("a change")


@serves("Layer.EnableMemoryOptimizer")
async def enable_memory_optimizer(service: Service, request: Any) -> None:
    await part_of(service, request.layer)
    if not request.value:
        raise Unsupported("turning it off, since a layer always books what its frames have needed")


def _serve_edit(call: str, key: str, value_in: Callable[[Any], object]) -> None:
    @serves(call)
    async def edit(service: Service, request: Any) -> None:
        layer = (await part_of(service, request.layer)).layer
        await edit_job(service, layer.job.id, layer.spec.name, **{key: value_in(request)})


for _call, _edit in _EDITS.items():
    _serve_edit(_call, *_edit)


async def part_of(service: Service, message: Any) -> Part:
    """Returns what the id of a layer's, a frame's or a proc's message stands for."""
    start, index, position = split_part_id(message.id)
    job = await service.queries.search(
        lambda c: frame_queries.load_job(c, queries.find_job(c, start))
    )
    if not 0 <= index < len(job.layers) or (position or 0) >= len(job.layers[index].chunks):
        raise NotFound(f"No layer or frame has the id {message.id!r}.")
    return Part(job.layers[index], position)


async def layer_named(service: Service, job: str, name: str) -> Layer:
    def find(connection: sa.Connection) -> Layer:
        id = searches.pending_job(connection, job) or queries.find_job(connection, job)
        return frame_queries.load_job(connection, id).layers_named(name)[0]

    return await service.queries.search(find)


def _is_threadable(layer: Layer) -> bool:
    return layer.spec.env.get("CUE_THREADABLE") == "1"


def _minutes(count: int) -> str | None:
    return f"{count}m" if count else None


def _layers(connection: sa.Connection, job_id: str) -> list[Fields]:
    job = frame_queries.load_job(connection, job_id)
    spent = searches.spent_by(connection, t.attempts.c.layer_index, [job_id])
    messages = []
    for layer, info in zip(job.layers, frame_queries.list_layers(connection, job_id), strict=True):
        spec, shape, counts = layer.spec, Shape.of(layer), frame_counts(info.frames)
        figures = spent.get(layer.index, {})
        left = counts["pending_frames"] * figures.get("avg_core_sec", 0)
        cores = 0 if spec.whole_host else shape.millicores / MILLI
        messages.append(
            {
                "id": part_id(job_id, layer.index),
                "parent_id": job_id,
                "name": spec.name,
                "type": "RENDER",
                "command": " ".join(spec.command),
                "range": spec.frames,
                "chunk_size": spec.chunk,
                "dispatch_order": spec.turn or layer.index + 1,
                "tags": [tag for either in spec.tags for tag in either.split("|")],
                "services": [spec.service] if spec.service else [],
                "limits": spec.limits,
                "min_cores": cores,
                "is_threadable": _is_threadable(layer),
                "min_memory": kib(shape.memory_mib),
                "memory_optimizer_enabled": True,
                "min_gpus": shape.gpus * shape.gpu_milli / MILLI,
                "min_gpu_memory": kib(shape.gpu_memory_mib),
                "timeout": -(-(spec.timeout_seconds or 0) // 60),
                "timeout_llu": -(-(spec.log_timeout_seconds or 0) // 60),
                "layer_stats": counts | figures | {"remaining_core_sec": left},
            }
        )
    return messages
