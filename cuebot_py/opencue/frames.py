"""Finding frames, and what wranglers do to them."""

import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import sqlalchemy as sa

from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, serves
from cuebot_py.opencue.frame_search import Live, by_layer, messages, search
from cuebot_py.opencue.jobs import job_id_of
from cuebot_py.opencue.layers import Part, layer_named, part_of
from cuebot_py.service.commands import Commands, Receipt
from cuebot_py.service.service import Service
from cuefarm.errors import NotFound
from cuefarm.values.ranges import FrameRange

LARGEST_PAGE = 100_000
"""Which stays within the 100 MiB that clients take."""
_FRAMES_PER_COMMAND = 5000
_Command = Callable[[Commands, str, str, str], Awaitable[Receipt]]
"""A method that takes a job, a layer and frames."""
_COMMANDS: dict[str, _Command] = {
    "Retry": Commands.retry_frames,
    "Eat": Commands.eat_frames,
    "Kill": Commands.kill_frames,
    "MarkDone": Commands.mark_frames_done,
}


@serves("Job.GetFrames")
async def get_job_frames(service: Service, request: Any) -> Fields:
    return await _page(service, await job_id_of(service, request.job), request.req)


@serves("Frame.GetFrames")
async def get_frames(service: Service, request: Any) -> Fields:
    job_id = await service.queries.search(searches.require_pending_job, request.job)
    return await _page(service, job_id, request.r)


@serves("Layer.GetFrames")
async def get_layer_frames(service: Service, request: Any) -> Fields:
    layer = (await part_of(service, request.layer)).layer
    return await _page(service, layer.job.id, request.s, layer.spec.name)


@serves("Frame.GetFrame")
async def get_frame(service: Service, request: Any) -> Fields:
    return await _one(service, await frame_of(service, request))


@serves("Proc.GetFrame")
async def get_procs_frame(service: Service, request: Any) -> Fields:
    return await get_frame(service, request.proc)


@serves("Frame.FindFrame")
async def find_frame(service: Service, request: Any) -> Fields:
    layer = await layer_named(service, request.job, request.layer)
    [[position]] = layer.job.positions(layer.spec.name, FrameRange.of([request.frame])).values()
    return await _one(service, Part(layer, int(position)))


@serves("Proc.Kill")
async def kill_proc(service: Service, request: Any) -> None:
    await _wrangle(service, Commands.kill_frames, [await frame_of(service, request.proc)])


@serves("Proc.Unbook")
async def unbook_proc(service: Service, request: Any) -> None:
    await unbook(service, [request.proc], request.kill)


async def unbook(service: Service, procs: Sequence[Any], at_once: bool) -> None:
    """Ends a booking now, if asked to. It ends with its frame in any case."""
    parts = [await frame_of(service, proc) for proc in procs]
    await _wrangle(service, Commands.retry_frames, _running(service, parts) if at_once else [])


def _serve_wrangling(verb: str, command: _Command) -> None:
    @serves(f"Job.{verb}Frames")
    async def of_job(service: Service, request: Any) -> None:
        job_id = await job_id_of(service, request.job)
        live = live_of(service, job_id)
        parts = await service.queries.search(lambda c: list(search(c, job_id, request.req, live)))
        await _wrangle(service, command, parts)

    @serves(f"Layer.{verb.capitalize()}Frames")
    async def of_layer(service: Service, request: Any) -> None:
        layer = (await part_of(service, request.layer)).layer
        await _wrangle(service, command, [Part(layer, n) for n in range(len(layer.chunks))])

    async def of_frame(service: Service, request: Any) -> None:
        await _wrangle(service, command, [await frame_of(service, request.frame)])

    if verb != "MarkDone":
        serves(f"Frame.{verb}")(of_frame)


for _verb, _command in _COMMANDS.items():
    _serve_wrangling(_verb, _command)


async def frame_of(service: Service, message: Any) -> Part:
    if (part := await part_of(service, message)).position is None:
        raise NotFound(f"No frame has the id {message.id!r}, which is a layer's.")
    return part


async def _wrangle(service: Service, command: _Command, parts: Sequence[Part]) -> None:
    if command is Commands.kill_frames:  # in OpenCue, that leaves waiting frames alone
        parts = _running(service, parts)
    for layer, positions in by_layer(parts).items():
        for first in range(0, len(positions), _FRAMES_PER_COMMAND):
            numbers = map(layer.chunks.number, positions[first : first + _FRAMES_PER_COMMAND])
            frames = str(FrameRange.of(numbers))
            await command(service.commands, layer.job.id, layer.spec.name, frames)


def _running(service: Service, parts: Sequence[Part]) -> list[Part]:
    jobs = farm.jobs if (farm := service.dispatcher.farm) else {}
    return [
        part
        for part in parts
        if (job := jobs.get(part.layer.job.id))
        and part.position in job.layers[part.layer.index].running
    ]


def live_of(service: Service, job_id: str) -> Live:
    return Live(service.dispatcher.streams.readings, service.dispatcher.frame_states(job_id))


async def _one(service: Service, part: Part) -> Fields:
    [frame] = await service.queries.search(messages, [part], live_of(service, part.layer.job.id))
    return {"frame": frame}


async def _page(service: Service, job_id: str, criteria: Any, layer: str | None = None) -> Fields:
    size = min(criteria.limit, LARGEST_PAGE) if criteria.limit > 0 else LARGEST_PAGE
    first, live = max(criteria.page - 1, 0) * size, live_of(service, job_id)

    def read(connection: sa.Connection) -> list[Fields]:
        parts = search(connection, job_id, criteria, live, layer)
        return messages(connection, list(itertools.islice(parts, first, first + size)), live)

    return {"frames": {"frames": await service.queries.search(read)}}
