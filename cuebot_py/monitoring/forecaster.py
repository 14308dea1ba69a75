"""Has forecasts made in other processes: for whoever asks, and all the time for the jobs' rows."""

import asyncio
import logging
import time
from datetime import timedelta
from typing import NoReturn

import sqlalchemy as sa

from cuebot_py.core.events import ForecastMade
from cuebot_py.core.hosts import HostState
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.forecast.forecasts import Question
from cuebot_py.forecast.unstored import Unstored
from cuebot_py.startup.workers import Worker
from cuefarm.errors import Error, NotReady, Overloaded
from cuefarm.model.forecast import Forecast

_PAUSE_SECONDS = 5
_REST = 9
"""The pause after a forecast is so many times as long as that took, which spares the cores."""
_JOINING_SECONDS = 60
_IDLE_SECONDS = 300
_LONGEST_SECONDS = 300
_MOST_WAITING = 8
_JOBS_PER_EVENT = 200
_EVENT_PAUSE_SECONDS = 0.02

_log = logging.getLogger(__name__)


class _Process:
    """A process that starts when it is first asked, and ends when it has long been idle."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def ask(self, request: object) -> list[Forecast] | Error:
        if self._timer:
            self._timer.cancel()
        if self._worker and self._worker.has_ended:
            self.end()
        try:
            self._worker = self._worker or Worker("The forecast", "cuebot_py.forecast")
            reply: list[Forecast] | Error = await asyncio.wait_for(
                self._worker.exchange(request), _LONGEST_SECONDS
            )
        except OSError as error:  # which includes its taking too long
            self.end()
            _log.error("A forecast failed: %s.", str(error) or "it took too long")
            return Error("The forecast failed. The server's log has the cause.")
        self._timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.end)
        return reply

    def end(self) -> None:
        if self._worker:
            self._worker.end()
        self._worker = None


class Forecaster:
    """Makes forecasts. Callers have a process of their own, so they never wait for the routine."""

    def __init__(self, dispatcher: Dispatcher, database: sa.URL) -> None:
        self._dispatcher, self._database = dispatcher, database
        self._for_callers, self._routine = _Process(), _Process()
        self.latest: dict[str, Forecast] = {}
        """The routine's last answer, by job."""
        self._turn = asyncio.Lock()
        self._waiting: dict[Question, asyncio.Task[list[Forecast] | Error]] = {}
        """The questions that have not been begun. Callers with the same one share its answer."""

    async def ask(self, question: Question) -> list[Forecast]:
        async def in_turn() -> list[Forecast] | Error:
            async with self._turn:
                del self._waiting[question]
                return await self._make(self._for_callers, question)

        if question not in self._waiting:
            if len(self._waiting) >= _MOST_WAITING:
                raise Overloaded("Many other forecasts are being made. Try again in a moment.")
            self._waiting[question] = asyncio.create_task(in_turn())
        if isinstance(answer := await asyncio.shield(self._waiting[question]), Error):
            raise answer
        return answer

    async def keep_up(self) -> NoReturn:
        """Renews the jobs' forecasts, while any job has been unfinished for a while."""
        young, took = timedelta(seconds=_PAUSE_SECONDS), 0.0
        try:
            while True:
                await asyncio.sleep(max(_PAUSE_SECONDS, took * _REST))
                farm, began = self._dispatcher.farm, time.monotonic()
                if farm and any(
                    not job.finished and farm.now - job.submitted_at > young
                    for job in farm.jobs.values()
                ):
                    answer = await self._make(self._routine, Question())
                    self.latest = {} if isinstance(answer, Error) else {x.id: x for x in answer}
                took = time.monotonic() - began
        finally:
            self._routine.end()
            self._for_callers.end()

    async def _make(self, process: _Process, question: Question) -> list[Forecast] | Error:
        dispatcher = self._dispatcher
        try:
            dispatcher.require_leading()
        except NotReady as error:
            return error
        farm = dispatcher.farm
        assert farm
        unstored = Unstored.of(farm, dispatcher.streams.readings)
        # Hosts that have yet to join again after a takeover would make every job look late.
        is_settled = farm.clock >= _JOINING_SECONDS or not any(
            host.state is HostState.SILENT for host in farm.hosts.values()
        )
        answer = await process.ask((self._database, question, unstored))
        if isinstance(answer, list) and is_settled and not question.is_what_if:
            for first in range(0, len(answer), _JOBS_PER_EVENT):
                dispatcher.tell(ForecastMade(tuple(answer[first : first + _JOBS_PER_EVENT])))
                await asyncio.sleep(_EVENT_PAUSE_SECONDS)
        return answer
