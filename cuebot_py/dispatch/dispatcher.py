"""The loop around the engine: take the queued events, step, commit, and only then act.

Under load the next step is worked out while the last is committed, and waits its turn to be saved.
Every failure takes one path. Memory and pending effects are dropped, agents are disconnected,
leadership is taken again and the farm is loaded. Agents and clients repeat what they had sent.
"""

import asyncio
import itertools
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TypeVar

import sqlalchemy as sa

from cuebot_py.core.events import (
    AlertRaised,
    Event,
    HostEvent,
    HostJoined,
    HostLeft,
    Request,
    SampleDue,
    TimePassed,
)
from cuebot_py.core.farm import Farm
from cuebot_py.core.live import LiveCard, live_cards
from cuebot_py.core.samples import SAMPLE_SECONDS
from cuebot_py.dispatch.agent_streams import AgentStream, AgentStreams
from cuebot_py.dispatch.arrivals import Arrivals
from cuebot_py.dispatch.counters import Counters
from cuebot_py.dispatch.keyring import Keyring
from cuebot_py.dispatch.notifications.notifier import Notifier
from cuebot_py.dispatch.providers.calls import ProviderCalls
from cuebot_py.dispatch.recent_readings import RecentReadings
from cuebot_py.dispatch.request_threads import request_threads
from cuebot_py.dispatch.retention import Retention
from cuebot_py.dispatch.slow_steps import log_if_slow
from cuebot_py.dispatch.watchers import Watchers
from cuebot_py.engine import Answer, Engine, Outside, Step
from cuebot_py.store.database import OUTAGES, first_line
from cuebot_py.store.lease import RENEWAL_SECONDS, NotLeading
from cuebot_py.store.rows import Row, Rows
from cuebot_py.store.schema import SchemaTooNew
from cuebot_py.store.writer import Writer
from cuefarm.errors import NOT_READY, Error, NotReady
from cuefarm.model.agent_messages import CardReading, Hello, Readings

_T = TypeVar("_T")

_TICK_SECONDS = 1.0
_RETRY_SECONDS = 0.25
_MAX_BATCH = 2000
_WORTH_OVERLAPPING = 200
"""Fewer events wait for the commit under way, so that those that follow can join their step."""
_EFFORT = 3000
"""About 50 ms of placement a step, so that filling a large farm keeps no caller waiting."""
_REST_SECONDS = 0.005
"""Between the pieces of a large request, so that messages get in and out."""
_CARDS_AT_ONCE = 2000
_SUSPICION_SECONDS = 60.0
_STALL_SECONDS = 10.0
_OUTAGES = (NotLeading, *OUTAGES, Error)
_STARTING, _STOPPING = "it is starting", "it is stopping"

_log = logging.getLogger(__name__)


class Dispatcher:
    """Runs the engine while this process leads, and is the rest of the server's way to it.

    `ask` queues an event and waits for its answer, and `tell` only queues one.
    """

    def __init__(
        self,
        writer: Writer,
        revive_database: Callable[[], None],
        first_events: Sequence[Event] = (),
    ) -> None:
        """Each term as the leader begins with `first_events`, before anything is placed."""
        self._first_events = first_events
        self.streams = AgentStreams()
        self.watchers = Watchers()
        self.recent = RecentReadings()
        self.keyring = Keyring()
        self.counters = Counters()
        self.notifier = Notifier(writer.lease, self._alert_from_thread)
        self.provider_calls = ProviderCalls(writer.lease, self.tell)
        self._writer = writer
        self.lease = writer.lease
        self._retention = Retention(writer.lease)
        self._term_begins = asyncio.Event()
        self._engine: Engine | None = None
        self._revive_database = revive_database
        self._thread = ThreadPoolExecutor(1, "writer")
        self._request_threads = request_threads()
        self.arrivals = Arrivals()
        self._queue: deque[Event] = deque()
        self._askers: dict[int, asyncio.Future[Answer]] = {}
        """Those who wait for an answer, by the `id` of their request."""
        self._batch: list[Event] = []
        """The events that the present step works on, those left over from earlier ones too."""
        self._batch_saving: list[Event] = []
        self._saving: asyncio.Task[None] | None = None
        self._wake = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._trouble = _STARTING
        self._saved_at = 0.0
        self._stalls_at = math.inf
        """When the writer's present call will have taken too long."""
        self._suspicious_until = 0.0
        self._barred_until: dict[str, float] = {}

    @property
    def farm(self) -> Farm | None:
        """The farm, only for reading, or None unless this dispatcher leads."""
        return self._engine.farm if self._engine else None

    @property
    def is_serving(self) -> bool:
        return self._engine is not None and time.monotonic() <= self._stalls_at

    def require_leading(self) -> None:
        if not self.is_serving:
            raise NotReady(f"{NOT_READY}: {self._trouble or 'its database does not answer'}.")

    async def await_lead(self, after_epoch: int) -> int:
        while not (self._engine and self._writer.lease.epoch > after_epoch):
            await self._term_begins.wait()
        return self._writer.lease.epoch

    async def ask(self, request: Request) -> Answer:
        """Returns a request's answer, or raises its refusal, once its step is committed."""
        self.require_leading()
        future = self._askers[id(request)] = asyncio.get_running_loop().create_future()
        self.tell(request)
        try:
            answer: Answer = await self.unless_stalled(future)
        finally:
            del self._askers[id(request)]
        if isinstance(answer, Error):
            raise answer
        return answer

    async def unless_stalled(self, work: Awaitable[_T]) -> _T:
        """Awaits the work, and raises if the database freezes, which by itself fails no call."""
        future = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([future], timeout=_TICK_SECONDS))[0]:
                self.require_leading()
            return future.result()
        finally:
            future.cancel()

    def tell(self, event: Event, *, urgent: bool = True) -> None:
        """Queues an event. One that is not urgent waits for another, a tick at the latest."""
        if self._engine:
            self._queue.append(event)
            if urgent:
                self._wake.set()

    def take_readings(self, stream: AgentStream, readings: Readings) -> None:
        earlier = stream.readings.cards
        self.streams.note_readings(stream, readings)
        self.recent.add_readings(readings.cards, time.time())
        intruded = [
            uuid
            for uuid, card in readings.cards.items()
            if card.intruders != (earlier[uuid].intruders if uuid in earlier else ())
        ]
        self.watchers.measured(readings.cards, intruded)

    async def live_cards(self, uuids: Collection[str] | None) -> dict[str, LiveCard]:
        """Returns these cards, or all. Steps go on between the batches of a large farm's."""
        if not (farm := self.farm):
            return {}
        wanted, live = [*(farm.card_hosts if uuids is None else uuids)], dict[str, LiveCard]()
        for start in range(0, len(wanted), _CARDS_AT_ONCE):
            if start:
                await asyncio.sleep(0)
            live |= live_cards(farm, self.streams.readings, wanted[start : start + _CARDS_AT_ONCE])
        return live

    def cards_of(self, host: str) -> list[str]:
        found = self._engine.farm.hosts.get(host) if self._engine else None
        return list(found.cards) if found else []

    def stream_for_logs(self, host: str, log_root: str) -> AgentStream | None:
        """Returns the host's stream or, failing that, one of a host with the same log root."""
        others = self._engine.farm.hosts_by_stream.values() if self._engine else ()
        names = itertools.chain([host], (h.name for h in others if h.log_root == log_root))
        streams = filter(None, map(self.streams.of_host, names))
        return next((stream for stream in streams if stream.reads_logs), None)

    def frame_states(self, job_id: str) -> list[bytes] | None:
        job = self._engine.farm.jobs.get(job_id) if self._engine else None
        return [bytes(layer.states) for layer in job.layers] if job else None

    def prometheus_urls(self) -> set[str]:
        pools = self._engine.farm.pools.values() if self._engine else ()
        return {pool.prometheus for pool in pools if pool.prometheus}

    @contextmanager
    def join(
        self,
        hello: Hello,
        readings: dict[str, CardReading],
        token_pool: str | None = None,
        ended: tuple[str, ...] = (),
    ) -> Iterator[AgentStream]:
        self.require_leading()
        if time.monotonic() < self._barred_until.get(hello.name, 0):
            raise NotReady(f"{NOT_READY} for this host, whose last report failed. See its log.")
        with self.streams.open(hello.name) as stream:
            self.tell(HostJoined(stream.id, hello, readings, token_pool, ended))
            try:
                yield stream
            finally:
                self.tell(HostLeft(stream.id))

    async def run(self) -> None:
        """Leads or stands by until it is cancelled, or the database's schema becomes too new."""
        self._loop = asyncio.get_running_loop()
        clock = asyncio.create_task(self._keep_time())
        try:
            while True:
                try:
                    await self._serve(await self._take_over())
                except SchemaTooNew:
                    raise
                except _OUTAGES as error:
                    self._stand_down(*_describe(error))
                except Exception:
                    _log.exception("A step failed. The farm is loaded again.")
                    self._find_culprit()
                    self._stand_down("it is recovering from an internal error")
                await asyncio.sleep(_RETRY_SECONDS)
        finally:
            clock.cancel()
            self._stand_down(_STOPPING)
            with suppress(*_OUTAGES):
                self._thread.submit(self._writer.lease.resign).result()
            self._request_threads.shutdown(wait=False, cancel_futures=True)
            self._thread.shutdown()

    async def _take_over(self) -> Engine:
        def load() -> tuple[Engine, list[Row]]:
            self._revive_database()
            self._writer.lead()
            with self._writer.lease.kept_alive():
                saved, sequence, entry = self._writer.load()
                return Engine(saved, sequence, entry, _EFFORT), saved["tokens"]

        engine, tokens = await self._in_thread(load)
        self.keyring.merge(tokens)
        self.provider_calls.keep_only(engine.farm.loans)
        return engine

    async def _serve(self, engine: Engine) -> None:
        await self._save(engine.farm, self._step(engine, [*self._first_events]))
        if self._trouble != _STARTING:
            _log.info("The dispatcher leads, and is ready again.")
        self._engine, self._trouble = engine, ""
        self.counters.takeovers.inc()
        self._term_begins.set()
        self._term_begins.clear()
        while True:
            is_suspicious = time.monotonic() < self._suspicious_until
            has_backlog = self._wake.is_set() and len(self._queue) >= _WORTH_OVERLAPPING
            if is_suspicious or not (has_backlog or engine.scheduler.is_behind):
                await self._finish_saving()
            if not engine.scheduler.is_behind:
                await self._wake.wait()
            most = 1 if is_suspicious else _MAX_BATCH
            events = [self._queue.popleft() for _ in range(min(most, len(self._queue)))]
            self._batch = [*engine.unfinished, *events]
            if not self._queue:
                self._wake.clear()
            try:
                step = self._step(engine, events, whole=is_suspicious)
            finally:  # the last step is sound, whatever came of this one
                await self._finish_saving()
            self._batch_saving, self._batch = self._batch, []
            self._saving = asyncio.create_task(self._save(engine.farm, step))
            await self.arrivals.let_in(sum(step.seconds.values()))
            if engine.has_requests_ready:
                asyncio.get_running_loop().call_later(_REST_SECONDS, self._wake.set)
            if not engine.is_loading and (pruning := self._retention.work_due(engine.farm)):
                await self._finish_saving()
                for host, orders in (await self._in_thread(pruning)).items():
                    if stream := self.streams.of_host(host):
                        stream.send(orders)

    def _step(self, engine: Engine, events: list[Event], whole: bool = False) -> Step:
        """Takes a step. With `whole` it finishes its requests, so that a bad one fails in it."""
        outside = Outside(self._read_jobs, new_token=self.provider_calls.new_token)
        if not whole:
            outside = outside._replace(compute=self._compute, clock=time.perf_counter)
        with self._writer.lease.kept_alive(), self.counters.step.time():
            step = engine.step(events, datetime.now(UTC), outside)
        log_if_slow("Working out a step", step.seconds, step.rows)
        return step

    def _compute(self, function: Callable[[], _T]) -> Future[_T]:
        """Runs part of a request in a thread, and has a step follow when it is done."""
        loop, future = asyncio.get_running_loop(), self._request_threads.submit(function)
        # It is only for its callback, and the engine takes the result or the error.
        done = asyncio.gather(asyncio.wrap_future(future, loop=loop), return_exceptions=True)
        done.add_done_callback(lambda _: self._wake.set())
        return future

    def _read_jobs(self, job_ids: Sequence[str], with_dependants: Sequence[str]) -> Rows:
        self._thread.submit(lambda: None).result()  # the commit under way may have their last rows
        return self._writer.load_jobs(job_ids, with_dependants)

    async def _finish_saving(self) -> None:
        if self._saving:
            await self._saving
            self._saving = None

    async def _save(self, farm: Farm, step: Step) -> None:
        # Even without rows, only a commit shows that this dispatcher still has the right to speak.
        speaks = step.effects.orders or step.effects.dismissals or step.answers
        lease_ages = time.monotonic() - self._saved_at > RENEWAL_SECONDS
        now = farm.now
        if step.rows or step.expired_receipts or speaks or lease_ages:
            self._saved_at = time.monotonic()
            await self._in_thread(lambda: self._commit(step))
        self._act(step)
        self.counters.committed(step.rows, now)
        self.notifier.committed(step.rows)

    def _commit(self, step: Step) -> None:
        began = time.perf_counter()
        with self.counters.commit.time():
            self._writer.save(step.rows, step.expired_receipts)
        log_if_slow("Saving a step", {"the database": time.perf_counter() - began}, step.rows)

    def _act(self, step: Step) -> None:
        self.keyring.merge(step.rows.get("tokens", ()))
        self.streams.carry_out(step.effects)
        self.provider_calls.carry_out(step.effects.provider_calls)
        for request, answer in step.answers:
            _answer(self._askers.get(id(request)), answer)
        self._batch_saving = []
        self.watchers.committed(step.rows)
        for host, text in step.effects.notices:
            _log.info("%s", text, extra={"host": host})
        for entry in step.rows.get("history", ()):
            level = logging.WARNING if entry["kind"] in ("quarantine", "alert") else logging.DEBUG
            _log.log(level, "%s", entry["text"], extra=entry)

    def _find_culprit(self) -> None:
        """Has events go one by one for a while, so that a bad one fails alone."""
        self._suspicious_until = time.monotonic() + _SUSPICION_SECONDS
        if len(suspects := {id(each): each for each in self._batch_saving + self._batch}) == 1:
            [culprit] = suspects.values()
            failure = Error("The dispatcher failed on this request. Its log has the cause.")
            _answer(self._askers.get(id(culprit)), failure)
            if isinstance(culprit, HostEvent) and (stream := self.streams.get(culprit.stream_id)):
                self._barred_until[stream.host] = self._suspicious_until

    def _stand_down(self, trouble: str, cause: str = "") -> None:
        """Drops the farm, and tells the trouble to every caller. Its cause is only for the log."""
        if trouble not in (self._trouble, _STOPPING):
            _log.warning("%s: %s%s.", NOT_READY, trouble, cause and f" ({cause})")
        self._engine, self._trouble = None, trouble
        not_ready = NotReady(f"{NOT_READY}: {trouble}.")
        if self._saving:  # a commit that has begun goes on, and nothing comes of it
            self._saving.cancel()
            self._saving.add_done_callback(lambda task: task.cancelled() or task.exception())
        for asker in self._askers.values():
            _answer(asker, not_ready)
        self._saving, self._batch_saving, self._batch = None, [], []
        self._queue.clear()
        self.streams.dismiss_all(not_ready)
        self.watchers.end_all(not_ready)
        self.notifier.stand_down()
        self.provider_calls.stand_down()

    def _alert_from_thread(self, text: str) -> None:
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.tell, AlertRaised(text))

    async def _keep_time(self) -> None:
        """Ticks. A tick is worth the same however late it comes, so a stall silences no host."""
        for tick in itertools.count():
            await asyncio.sleep(_TICK_SECONDS)
            if tick % SAMPLE_SECONDS == 0:
                self.tell(SampleDue(), urgent=False)
            if not any(isinstance(event, TimePassed) for event in self._queue):
                self.tell(TimePassed(_TICK_SECONDS))

    async def _in_thread(self, work: Callable[[], _T]) -> _T:
        loop = asyncio.get_running_loop()
        self._stalls_at = time.monotonic() + _STALL_SECONDS
        warning = loop.call_later(_STALL_SECONDS, _log.warning, "The database is slow to answer.")
        try:
            return await loop.run_in_executor(self._thread, work)
        finally:
            warning.cancel()
            self._stalls_at = math.inf


def _answer(asker: asyncio.Future[Answer] | None, answer: Answer) -> None:
    if asker and not asker.done():
        asker.set_result(answer)


def _describe(error: Exception) -> tuple[str, str]:
    if isinstance(error, NotLeading):
        return "it stands by, while another dispatcher leads", ""
    cause = first_line(error) if isinstance(error, sa.exc.DBAPIError) else str(error).rstrip(".")
    return "its database failed", cause
