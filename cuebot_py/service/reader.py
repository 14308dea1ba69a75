"""Reads the database for the service, off the event loop."""

import asyncio
import copy
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.startup.workers import Worker
from cuebot_py.store.database import reading
from cuebot_py.store.queries import find_job
from cuefarm.errors import Error
from cuefarm.values.checks import check_text

_P = ParamSpec("_P")
_T = TypeVar("_T")

_MODULE = "cuebot_py.service.reading_process"
_LARGE_FARM = 10_000
"""The size from which a farm's listings are worth a process of their own."""
_SILENCE_SECONDS = 30.0
"""A reading process that takes longer over one query counts as stuck."""
_REST_SECONDS = 5.0
"""After a failure, no reading process is started for so long, since the next may fail too."""

_log = logging.getLogger(__name__)


class Reader:
    """Runs each query in a thread, on a snapshot of its own. It checks no role."""

    def __init__(self, dispatcher: Dispatcher, database: sa.Engine) -> None:
        self._dispatcher = dispatcher
        self._database = database
        self._worker: Worker | None = None
        self._rests_until = 0.0
        # A stuck process would otherwise tie up the threads that every other query needs.
        self._waiting_threads = ThreadPoolExecutor(thread_name_prefix="reader")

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
        would cost as much to unpickle as to read. If that process fails, it reads in this one.
        """
        farm = self._dispatcher.farm
        if farm and farm.size >= _LARGE_FARM and time.monotonic() >= self._rests_until:
            worker = self._worker
            try:
                worker = self._worker = worker or Worker("The reader", _MODULE, niceness=0)
                answer: _T | Error = await self._ask(worker, (self._database.url, query, args))
            except OSError as error:
                if worker is self._worker:  # or another query has seen to it
                    _log.warning("The reading process failed, and will be replaced: %s.", error)
                    self.end_process()
            else:
                if isinstance(answer, Error):
                    raise copy.copy(answer)  # or it would be in a cycle with this frame
                return answer
        return await self.read(query, *args)

    def end_process(self) -> None:
        """Ends the reading process, if there is one, and with it every wait for its answers."""
        if self._worker:
            self._worker.end()
        self._worker, self._rests_until = None, time.monotonic() + _REST_SECONDS

    async def job_id(self, job: str) -> str:
        """Returns the id of the job with this name, id or start of an id."""
        farm, job = self._dispatcher.farm, check_text(job, "job")
        return job if farm and job in farm.jobs else await self.read(find_job, job)

    async def _ask(self, worker: Worker, request: object) -> Any:
        reply = self._waiting_threads.submit(
            worker.exchange_among_others, request, _SILENCE_SECONDS
        )
        return await self._dispatcher.unless_stalled(asyncio.wrap_future(reply))
