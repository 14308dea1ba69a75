"""The routes that answer with a frame's log or its thumbnail."""

from collections.abc import AsyncGenerator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from cuebot_py.service.queries import Queries
from cuebot_py.web.api.parameters import Frame, Job
from cuebot_py.web.site import TheSite, in_turn
from cuefarm.errors import NotFound, Unreachable
from cuefarm.model.agent_messages import LOG_PART_BYTES
from cuefarm.model.records.frames import FrameInfo

router = APIRouter(prefix="/jobs/{job}/layers/{layer}/frames/{frame}")

_MOST_BYTES = 10**15


def _answering_with(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/log", **_answering_with("text/plain"))
async def read_log(
    site: TheSite,
    job: Job,
    layer: str,
    frame: Frame,
    attempt: Annotated[int | None, Query(ge=1, le=10**9, description="Or the latest.")] = None,
    offset: Annotated[
        int, Query(ge=-_MOST_BYTES, le=_MOST_BYTES, description="Below 0, it counts from the end.")
    ] = 0,
    length: Annotated[int, Query(ge=0, le=_MOST_BYTES, description="Or all.")] = _MOST_BYTES,
) -> Response:
    """Gives a range of the bytes of a frame's log, which the farm fetches from its host.

    The header `Log-Size` has the size of the whole log so far, and `Log-Ended` is `true` once it
    will not grow. If the host cannot be asked, `Log-Unavailable` is `true`, and the answer has only
    the last lines that the farm stored.
    """
    queries = site.service.queries
    async with site.reads.take():
        found = await one_frame(queries, job, layer, frame)
        place = job, found.layer, found.frame, attempt or max(found.attempts, 1)
        head = await queries.read_log(*place, 0, 0)
    if head.unavailable and not head.data:
        raise NotFound(f"The log cannot be read: {head.unavailable}.")
    start = offset if offset >= 0 else max(head.size + offset, 0)

    async def parts() -> AsyncGenerator[bytes, None]:
        yield head.data
        at, end = start, min(start + length, head.size)
        while at < end:
            async with site.reads.take():
                part = await queries.read_log(*place, at, min(end - at, LOG_PART_BYTES))
            if part.unavailable or not part.data:
                raise Unreachable("The rest of the log cannot be read.")
            at += len(part.data)
            yield part.data

    headers = {
        "Log-Size": str(head.size),
        "Log-Ended": str(head.ended).lower(),
        "Log-Unavailable": str(bool(head.unavailable)).lower(),
    }
    return await site.stream(parts(), "text/plain; charset=utf-8", headers)


@router.get("/thumbnail", dependencies=[Depends(in_turn)], **_answering_with("image/jpeg"))
async def get_thumbnail(
    site: TheSite,
    job: Job,
    layer: str,
    frame: Frame,
    path: Annotated[str | None, Query(description="Which picture, if not the first.")] = None,
    attempt: Annotated[
        int | None, Query(description="The picture's. With it, a browser keeps the answer a day.")
    ] = None,
) -> Response:
    """Gives the small copy of a frame's picture that a layer with `check_pictures` leaves."""
    jpeg = await site.service.queries.get_thumbnail(job, layer, frame, path)
    caching = {"Cache-Control": f"private, max-age={86_400 if attempt else 60}"}
    return Response(jpeg, headers=caching, media_type="image/jpeg")


async def one_frame(queries: Queries, job: str, layer: str, frame: int) -> FrameInfo:
    """Returns the frame with this number, or the chunk that has it."""
    return next(await queries.list_frames(job, layer, str(frame)))
