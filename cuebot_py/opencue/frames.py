"""Finding frames, and what wranglers do to them."""

import itertools
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, serves
from cuebot_py.opencue.frame_search import Live, by_layer, messages, search
from cuebot_py.opencue.jobs import job_id_of
from cuebot_py.opencue.layers import Part, layer_named, part_of
from cuebot_py.opencue.native import Native
from cuefarm.errors import NotFound
from cuefarm.values.ranges import FrameRange

LARGEST_PAGE = 100_000
"""Which stays within the 100 MiB that clients take."""
_FRAMES_PER_COMMAND = 5000
_COMMANDS = {
    "Retry": "RetryFrames",
    "Eat": "EatFrames",
    "Kill": "KillFrames",
    "MarkDone": "MarkFramesDone",
}


@serves("Job.GetFrames")
async def get_job_frames(native: Native, request: Any) -> Fields:
    return await _page(native, await job_id_of(native, request.job), request.req)


@serves("Frame.GetFrames")
async def get_frames(native: Native, request: Any) -> Fields:
    job_id = await native.read(searches.require_pending_job, request.job)
    return await _page(native, job_id, request.r)


@serves("Layer.GetFrames")
async def get_layer_frames(native: Native, request: Any) -> Fields:
    layer = (await part_of(native, request.layer)).layer
    return await _page(native, layer.job.id, request.s, layer.spec.name)


@serves("Frame.GetFrame")
async def get_frame(native: Native, request: Any) -> Fields:
    return await _one(native, await frame_of(native, request))


@serves("Proc.GetFrame")
async def get_procs_frame(native: Native, request: Any) -> Fields:
    return await get_frame(native, request.proc)


@serves("Frame.FindFrame")
async def find_frame(native: Native, request: Any) -> Fields:
    layer = await layer_named(native, request.job, request.layer)
    [[position]] = layer.job.positions(layer.spec.name, FrameRange.of([request.frame])).values()
    return await _one(native, Part(layer, position))


@serves("Proc.Kill")
async def kill_proc(native: Native, request: Any) -> None:
    await _wrangle(native, "KillFrames", [await frame_of(native, request.proc)])


@serves("Proc.Unbook")
async def unbook_proc(native: Native, request: Any) -> None:
    await unbook(native, [request.proc], request.kill)


async def unbook(native: Native, procs: Sequence[Any], at_once: bool) -> None:
    """A booking always ends with its frame, so only ending it sooner takes a command."""
    parts = [await frame_of(native, proc) for proc in procs]
    await _wrangle(native, "RetryFrames", _running(native, parts) if at_once else [])


def _serve_wrangling(verb: str, command: str) -> None:
    @serves(f"Job.{verb}Frames")
    async def of_job(native: Native, request: Any) -> None:
        job_id = await job_id_of(native, request.job)
        live = live_of(native, job_id)
        parts = await native.read(lambda c: list(search(c, job_id, request.req, live)))
        await _wrangle(native, command, parts)

    @serves(f"Layer.{verb.capitalize()}Frames")
    async def of_layer(native: Native, request: Any) -> None:
        layer = (await part_of(native, request.layer)).layer
        await _wrangle(native, command, [Part(layer, n) for n in range(len(layer.chunks))])

    async def of_frame(native: Native, request: Any) -> None:
        await _wrangle(native, command, [await frame_of(native, request.frame)])

    if verb != "MarkDone":
        serves(f"Frame.{verb}")(of_frame)


for _verb, _command in _COMMANDS.items():
    _serve_wrangling(_verb, _command)


async def frame_of(native: Native, message: Any) -> Part:
    if (part := await part_of(native, message)).position is None:
        raise NotFound(f"No frame has the id {message.id!r}, which is a layer's.")
    return part


async def _wrangle(native: Native, command: str, parts: Sequence[Part]) -> None:
    if command == "KillFrames":  # in OpenCue, that leaves waiting frames alone
        parts = _running(native, parts)
    for layer, positions in by_layer(parts).items():
        for first in range(0, len(positions), _FRAMES_PER_COMMAND):
            numbers = map(layer.chunks.number, positions[first : first + _FRAMES_PER_COMMAND])
            frames = str(FrameRange.of(numbers))
            await native.call(command, job=layer.job.id, layer=layer.spec.name, frames=frames)


def _running(native: Native, parts: Sequence[Part]) -> list[Part]:
    jobs = farm.jobs if (farm := native.dispatcher.farm) else {}
    return [
        part
        for part in parts
        if (job := jobs.get(part.layer.job.id))
        and part.position in job.layers[part.layer.index].running
    ]


def live_of(native: Native, job_id: str) -> Live:
    return Live(native.dispatcher.streams.readings, native.dispatcher.frame_states(job_id))


async def _one(native: Native, part: Part) -> Fields:
    [frame] = await native.read(messages, [part], live_of(native, part.layer.job.id))
    return {"frame": frame}


async def _page(native: Native, job_id: str, criteria: Any, layer: str | None = None) -> Fields:
    size = min(criteria.limit, LARGEST_PAGE) if criteria.limit > 0 else LARGEST_PAGE
    first, live = max(criteria.page - 1, 0) * size, live_of(native, job_id)

    def read(connection: sa.Connection) -> list[Fields]:
        parts = search(connection, job_id, criteria, live, layer)
        return messages(connection, list(itertools.islice(parts, first, first + size)), live)

    return {"frames": {"frames": await native.read(read)}}
