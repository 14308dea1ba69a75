"""Reads the database for the service, off the event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.startup.workers import Worker
from cuebot_py.store.database import reading
from cuebot_py.store.queries import find_job
from cuefarm.errors import NOT_READY, Error, NotReady
from cuefarm.values.checks import check_text

_P = ParamSpec("_P")
_T = TypeVar("_T")

_LARGE_FARM = 10_000
"""The size from which a farm's listings are worth a process of their own."""


class Reader:
    """Runs each query in a thread, on a snapshot of its own. It checks no role."""

    def __init__(self, dispatcher: Dispatcher, database: sa.Engine) -> None:
        self._dispatcher = dispatcher
        self._database = database
        self._worker: Worker | None = None

    async def read(
        self,
        query: Callable[Concatenate[sa.Connection, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        def read() -> _T:
            with reading(self._database) as connection:
                return query(connection, *args, **kwargs)

        return await self._dispatcher.unless_stalled(asyncio.to_thread(read))

    async def read_apart(self, query: Callable[..., _T], *args: Any) -> _T:
        """Does as `read` does, but for a large farm in another process, so that booking goes on.

        The query and its arguments must pickle. It is for results that come encoded, since others
        would cost as much to unpickle as to read.
        """
        if not (farm := self._dispatcher.farm) or farm.size < _LARGE_FARM:
            return await self.read(query, *args)
        if self._worker and self._worker.has_ended:
            self._worker.end()
            self._worker = None
        self._worker = self._worker or Worker("The reader", "cuebot_py.service.reading_process")
        request = self._database.url, query, args
        try:
            exchange = asyncio.to_thread(self._worker.exchange_among_others, request)
            answer: _T | Error = await self._dispatcher.unless_stalled(exchange)
        except (OSError, EOFError):
            raise NotReady(f"{NOT_READY}: the process that reads its database failed.") from None
        if isinstance(answer, Error):
            raise answer
        return answer

    async def job_id(self, job: str) -> str:
        """Returns the id of the job with this name, id or start of an id."""
        farm, job = self._dispatcher.farm, check_text(job, "job")
        return job if farm and job in farm.jobs else await self.read(find_job, job)
