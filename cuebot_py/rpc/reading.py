"""What the clients' calls have in common: reading a request, and reading the database."""

import asyncio
import itertools
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from google.protobuf.message import Message

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.service.job_board import JobBoard
from cuebot_py.store.database import snapshot
from cuebot_py.store.queries import find_job
from cuefarm.model.route import Route
from cuefarm.values.checks import check_name, check_text
from cuefarm.values.ranges import FrameRange
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire import farm_pb2_grpc
from cuefarm.wire.codec import encode

_P = ParamSpec("_P")
_T = TypeVar("_T")
_M = TypeVar("_M", bound=Message)

PAGE_SIZE = 1000


class Calls(farm_pb2_grpc.FarmServicer):
    def __init__(self, dispatcher: Dispatcher, database: sa.Engine, route: Route) -> None:
        self._dispatcher = dispatcher
        self._database = database
        self._route = route
        self._board = JobBoard(lambda job: encode(job, pb.JobInfo))

    async def _read(
        self,
        query: Callable[Concatenate[sa.Connection, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        def read() -> _T:
            with snapshot(self._database) as connection:
                return query(connection, *args, **kwargs)

        return await self._dispatcher.unless_stalled(asyncio.to_thread(read))

    async def _job_id(self, request: Any) -> str:
        farm, job = self._dispatcher.farm, job_of(request)
        return job if farm and job in farm.jobs else await self._read(find_job, job)


async def pages(
    records: Iterable[object], page_type: Callable[..., _M], item_type: type[Message]
) -> AsyncIterator[_M]:
    messages = (encode(record, item_type) for record in records)
    while page := await asyncio.to_thread(lambda: list(itertools.islice(messages, PAGE_SIZE))):
        yield page_type(items=page)


def id_of(request: Any) -> str:
    """A caller that gives none gets no protection from repeats."""
    return check_name(request.request_id or uuid.uuid4().hex, "request_id")


def job_of(request: Any) -> str:
    return check_text(request.job, "job")


def optional(request: Any, field: str) -> str | None:
    return check_text(getattr(request, field), field) if request.HasField(field) else None


async def frames_of(request: Any) -> FrameRange | None:
    text = optional(request, "frames")
    return None if text is None else await asyncio.to_thread(FrameRange.parse, text)
