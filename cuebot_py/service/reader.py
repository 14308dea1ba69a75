"""Reads the database for the service, off the event loop."""

import asyncio
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.store.database import reading
from cuebot_py.store.queries import find_job
from cuefarm.values.checks import check_text

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Reader:
    """Runs each query in a thread, on a snapshot of its own. It checks no role."""

    def __init__(self, dispatcher: Dispatcher, database: sa.Engine) -> None:
        self._dispatcher = dispatcher
        self._database = database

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

    async def job_id(self, job: str) -> str:
        """Returns the id of the job with this name, id or start of an id."""
        farm, job = self._dispatcher.farm, check_text(job, "job")
        return job if farm and job in farm.jobs else await self.read(find_job, job)
