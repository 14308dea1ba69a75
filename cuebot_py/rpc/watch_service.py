"""The clients' calls that follow changes."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping

import sqlalchemy as sa

from cuebot_py.core.live import LiveCard
from cuebot_py.rpc.guard import Context
from cuebot_py.rpc.job_feed import JobFeed
from cuebot_py.rpc.reading import Calls
from cuebot_py.store import host_queries, queries, reports
from cuebot_py.watchers import Changed
from cuefarm.records import Changes, GpuReading
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode

_PAUSE_SECONDS = 0.05
"""So that a busy farm's changes come together."""
_HEARTBEAT_SECONDS = 0.8
_ENTRIES_PER_MESSAGE = 5000


class WatchCalls(Calls):
    async def WatchJob(self, request: pb.JobRequest, context: Context) -> AsyncIterator[pb.JobInfo]:
        job_id = await self._job_id(request)
        with self._dispatcher.watchers.open(job_id) as watcher:
            while True:
                job = await self._read(queries.get_job, job_id)
                yield encode(job, pb.JobInfo)
                if job.finished:
                    return
                await asyncio.sleep(_PAUSE_SECONDS)
                await watcher.next()

    async def WatchFrames(
        self, request: pb.JobRequest, context: Context
    ) -> AsyncIterator[pb.JobChanges]:
        dispatcher, job_id = self._dispatcher, await self._job_id(request)
        with dispatcher.watchers.open(job_id) as watcher:
            feed, changed = await self._read(JobFeed, job_id), Changed()
            usage_sent_at = time.monotonic()
            while True:
                if due := time.monotonic() - usage_sent_at > _HEARTBEAT_SECONDS:
                    usage_sent_at = time.monotonic()
                live = dispatcher.links.readings, dispatcher.frame_states(job_id)
                yield await self._read(feed.next, changed, due, *live)
                await asyncio.sleep(0 if feed.owes else _PAUSE_SECONDS)
                changed = await watcher.next(0 if feed.owes else _HEARTBEAT_SECONDS)

    async def Watch(self, request: pb.WatchRequest, context: Context) -> AsyncIterator[pb.Changes]:
        last_entry = request.after_entry if request.HasField("after_entry") else None
        changed: Changed | None = None
        with self._dispatcher.watchers.open() as watcher:
            while True:
                live = self._dispatcher.live_cards(changed.cards if changed else None)
                measured = changed.measured if changed and request.readings else ()
                readings = tuple(self._dispatcher.recent.readings(id, 1)[0] for id in measured)
                changes = await self._read(_changes, changed, last_entry, live, readings)
                news = changes.jobs or changes.hosts or changes.gpus or changes.history
                if news or changes.snapshot or request.readings:
                    yield changes
                if len(changes.history) == _ENTRIES_PER_MESSAGE:
                    watcher.wake()
                await asyncio.sleep(_PAUSE_SECONDS)
                changed = await watcher.next(_HEARTBEAT_SECONDS if request.readings else None)
                last_entry = changes.last_entry


def _changes(
    connection: sa.Connection,
    changed: Changed | None,
    last_entry: int | None,
    live: Mapping[str, LiveCard],
    readings: tuple[GpuReading, ...],
) -> pb.Changes:
    if last_entry is None:
        last_entry = queries.last_entry(connection)
    history = reports.history_after(connection, last_entry, _ENTRIES_PER_MESSAGE)
    if changed is None:
        jobs = queries.list_jobs(connection, False)
        hosts = host_queries.list_hosts(connection, None)
        gpus = host_queries.list_gpus(connection, None, live)
    else:
        jobs = queries.jobs_with(connection, changed.jobs)
        hosts = host_queries.hosts_with(connection, changed.hosts)
        gpus = host_queries.gpus_with(connection, changed.cards, live)
    last_entry = history[-1].number if history else last_entry
    records = (*jobs,), (*hosts,), (*gpus,), (*history,)
    return encode(Changes(changed is None, *records, last_entry, readings), pb.Changes)
