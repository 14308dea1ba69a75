"""One RQD, presented to the dispatcher as an agent.

RQD drops a result that it cannot deliver, and may start a frame without saying so. So it is asked
every few seconds what it runs, and an attempt that stays out of its answers is lost.
"""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import grpc
from opencue_proto import rqd_pb2, rqd_pb2_grpc

from cuebot_py.core.events import HostReported
from cuebot_py.core.jobs import Attempt
from cuebot_py.core.outcomes import never_started
from cuebot_py.dispatch.agent_streams import AgentStream
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.opencue.rqd import messages
from cuebot_py.service.agents import storable
from cuefarm.errors import Error, NotReady, Refused, Unreachable
from cuefarm.model.agent_messages import (
    SILENCE_SECONDS,
    CardOffer,
    Hello,
    Inventory,
    Launch,
    Outcome,
    Readings,
    Result,
    Usage,
    check_inventory,
)
from cuefarm.values.checks import check_name
from cuefarm.values.units import format_duration

_POLL_SECONDS = 3.0
_CALL_SECONDS = 10.0
_MISSING_SECONDS = 20.0
"""RQD waits 10 s before it reports a launch that failed."""
_KEEP_SECONDS = 86_400
"""How long results wait for a silent RQD's return, since only a stream can deliver them."""
_RESOLUTION_SECONDS = 10
"""How often RQD looks at a frame's log."""
_REFUSALS = (
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.ABORTED,
)
"""The statuses with which an RQD declines a launch. After any other, the frame may be running."""

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Run:
    attempt: Attempt | None
    """None for one that the farm has given up."""
    usage: Usage = field(default_factory=Usage)
    seen_at: float = field(default_factory=time.monotonic)
    logged_at: float = field(default_factory=time.monotonic)
    log_time: int = 0
    """On RQD's clock, so it shows only whether the log has grown."""
    stop: tuple[Outcome, str | None] | None = None
    """What it ends as, once it is being killed."""


class RqdHost:
    """Stands in for an agent on one RQD's machine: it polls RQD, and passes orders on."""

    def __init__(self, dispatcher: Dispatcher, address: str, log_root: str) -> None:
        self.name = ""
        self._identity = f"rqd at {address}"
        self._dispatcher, self._address, self._log_root = dispatcher, address, log_root
        self._channel = grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self._rqd = rqd_pb2_grpc.RqdInterfaceStub(self._channel)
        self._runs: dict[str, _Run] = {}
        self._results: dict[str, Result] = {}
        """Until they are acknowledged."""
        self._cards: tuple[CardOffer, ...] = ()
        self.stream: AgentStream | None = None
        self._answered_at = time.monotonic()
        self._trouble = ""

    async def run(self) -> None:
        """Serves the host until RQD stops answering. Its next report starts another."""
        async with self._channel:
            while time.monotonic() - self._answered_at < (
                _KEEP_SECONDS if self._results else SILENCE_SECONDS
            ):
                try:
                    await self._serve()
                except* (Error, grpc.RpcError) as errors:
                    self._complain(errors.exceptions[0])
                await asyncio.sleep(_POLL_SECONDS)

    def note_completion(self, report: Any) -> None:
        if not messages.is_ours(report.frame):
            return
        result = messages.result_of(report)
        run = self._runs.get(result.attempt_id)
        if run and run.stop and result.outcome is Outcome.FAILED:
            result = replace(result, outcome=run.stop[0], reason=run.stop[1])
        self._end(result)

    async def reboot_when_idle(self) -> None:
        try:
            await self._rqd.RebootIdle(rqd_pb2.RqdStaticRebootIdleRequest(), timeout=_CALL_SECONDS)
        except grpc.RpcError as error:
            raise Error(f"RQD on {self.name} did not confirm: {error.details()}") from None

    async def _serve(self) -> None:
        """Serves the host for as long as one stream lasts."""
        status = await self._status()
        self.name = check_name(status.host.name, "host name")
        inventory = self._inventory(status)
        self._dispatcher.require_leading()
        self._adopt(status)
        known = (*self._runs, *self._results)
        hello = Hello(self.name, self._identity, inventory, known)
        with self._dispatcher.join(hello, {}) as stream:
            stream.reads_logs, self.stream = False, stream
            try:
                self._tell(*self._results.values())
                async with asyncio.TaskGroup() as duties:
                    duties.create_task(self._obey(stream))
                    duties.create_task(self._poll(stream, inventory))
            finally:
                self.stream = None

    def _adopt(self, status: Any) -> None:
        """Takes on the attempts that RQD runs.

        The farm's own list counts too, so that nothing that may have run is launched again.
        """
        booked = {}
        if (farm := self._dispatcher.farm) and (host := farm.hosts.get(self.name)):
            booked = {a.id: a for a in farm.attempts_on(host) if host.identity == self._identity}
        listed = {frame.frame_id for frame in status.frames if messages.is_ours(frame)}
        for id in sorted({*booked, *listed} - self._results.keys()):
            run = self._runs.setdefault(id, _Run(None))
            run.attempt, run.seen_at = booked.get(id), time.monotonic()

    async def _obey(self, stream: AgentStream) -> NoReturn:
        while True:
            orders, self._trouble = await stream.next_orders(), ""
            for id in orders.acknowledged:
                self._results.pop(id, None)
            for launch in orders.launches:
                await self._launch(launch)
            for id in filter(self._runs.__contains__, orders.stops):
                self._runs[id].stop = Outcome.STOPPED, None
                await self._kill(id)

    async def _launch(self, launch: Launch) -> None:
        id, farm = launch.attempt_id, self._dispatcher.farm
        if id in self._runs or id in self._results:
            return None
        if not (attempt := farm and farm.attempts.get(id)):
            return self._end(never_started(id))
        self._runs[id] = _Run(attempt)
        try:
            frame = await asyncio.to_thread(messages.run_frame, attempt, launch)
            request = rqd_pb2.RqdStaticLaunchFrameRequest(run_frame=frame)
            await self._rqd.LaunchFrame(request, timeout=_CALL_SECONDS)
        except Refused as refusal:
            self._end(Result(id, Outcome.REFUSED, reason=str(refusal)))
        except grpc.RpcError as error:
            if error.code() in _REFUSALS:
                reason = (error.details() or "").rpartition("application: ")[2]
                self._end(Result(id, Outcome.REFUSED, reason=f"RQD said: {reason}"))
        return None

    async def _kill(self, id: str) -> None:
        """Asks RQD to kill a frame.

        RQD passes over a kill that comes too soon, so each poll repeats it.
        """
        request = rqd_pb2.RqdStaticKillRunningFrameRequest(frame_id=id, message="Cuefarm's order")
        with suppress(grpc.RpcError):
            await self._rqd.KillRunningFrame(request, timeout=_CALL_SECONDS)

    async def _poll(self, stream: AgentStream, inventory: Inventory) -> NoReturn:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            asked_at, status = time.monotonic(), await self._status()
            if status.host.name != self.name:
                raise Unreachable(f"It is now called {status.host.name!r}.")
            if (latest := self._inventory(status)) != inventory:
                self._tell(inventory=(inventory := latest))
            listed = {frame.frame_id: frame for frame in status.frames if messages.is_ours(frame)}
            for id, run in list(self._runs.items()):
                if id in listed:
                    _review(run, listed[id])
                elif asked_at - run.seen_at > _MISSING_SECONDS:
                    self._end(Result(id, Outcome.LOST, reason="RQD dropped it without a result"))
            usages = {id: run.usage for id, run in self._runs.items()}
            self._dispatcher.take_readings(stream, Readings(attempts=usages))
            for id in listed:
                if id not in self._runs or self._runs[id].stop:
                    await self._kill(id)

    async def _status(self) -> Any:
        request = rqd_pb2.RqdStaticReportStatusRequest()
        reply = await self._rqd.ReportStatus(request, timeout=_CALL_SECONDS)
        self._answered_at = time.monotonic()
        return reply.host_report

    def _inventory(self, status: Any) -> Inventory:
        messages.require_python_rqd(status.host)
        # After one failed query of the driver, RQD reports no GPU memory until it restarts.
        earlier = self._cards if status.host.num_gpus else ()
        self._cards = messages.cards_of(status.host) or earlier
        check_inventory(inventory := messages.inventory_of(status, self._cards, self._log_root))
        return inventory

    def _end(self, result: Result) -> None:
        self._runs.pop(result.attempt_id, None)
        self._tell(self._results.setdefault(result.attempt_id, storable(result)))

    def _tell(self, *results: Result, inventory: Inventory | None = None) -> None:
        if self.stream and (results or inventory):
            self._dispatcher.tell(HostReported(self.stream.id, results, inventory, {}, False))

    def _complain(self, error: BaseException) -> None:
        if isinstance(error, NotReady):  # the server is stopping, or is a standby
            return
        is_call = isinstance(error, grpc.RpcError)
        trouble = "It does not answer. Check --opencue-rqd-port." if is_call else str(error)
        if trouble != self._trouble:
            log_absence(self._address, trouble)
        self._trouble = trouble


def log_absence(address: str, reason: str) -> None:
    _log.warning("RQD at %s is not on the farm. %s", address, reason)


def _review(run: _Run, frame: Any) -> None:
    """Takes in a running frame's figures, and does a keeper's timekeeping."""
    now = run.seen_at = time.monotonic()
    if frame.llu_time != run.log_time:
        run.log_time, run.logged_at = frame.llu_time, now
    if not run.attempt:
        return
    seconds = max(time.time() - run.attempt.started_at.timestamp(), 0)
    run.usage, spec = messages.usage_of(frame, seconds), run.attempt.layer.spec
    for most, passed, words in (
        (spec.timeout_seconds, seconds, "it ran for over"),
        (spec.log_timeout_seconds, now - run.logged_at - _RESOLUTION_SECONDS, "it was silent for"),
    ):
        if most and passed > most and not run.stop:
            run.stop = Outcome.FAILED, f"{words} {format_duration(most)}"
