"""The clients' calls that follow changes."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from cuebot_py.dispatch.watchers import Changed
from cuebot_py.rpc.changes import ProtobufChanges
from cuebot_py.rpc.guard import Context
from cuebot_py.rpc.reading import Calls
from cuebot_py.service.farm_feed import HEARTBEAT_SECONDS, PAUSE_SECONDS, FarmFeed
from cuebot_py.service.job_feed import JobFeed
from cuebot_py.store import queries
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode


class WatchCalls(Calls):
    async def WatchJob(self, request: pb.JobRequest, context: Context) -> AsyncIterator[pb.JobInfo]:
        job_id = await self._job_id(request)
        with self._dispatcher.watchers.open(job_id) as watcher:
            while True:
                job = await self._read(queries.get_job, job_id)
                yield encode(job, pb.JobInfo)
                if job.finished:
                    return
                await asyncio.sleep(PAUSE_SECONDS)
                await watcher.next()

    async def WatchFrames(
        self, request: pb.JobRequest, context: Context
    ) -> AsyncIterator[pb.JobChanges]:
        dispatcher, job_id = self._dispatcher, await self._job_id(request)
        with dispatcher.watchers.open(job_id) as watcher:
            feed, changed = await self._read(JobFeed, job_id), Changed()
            usage_sent_at = time.monotonic()
            while True:
                if due := time.monotonic() - usage_sent_at > HEARTBEAT_SECONDS:
                    usage_sent_at = time.monotonic()
                live = dispatcher.streams.readings, dispatcher.frame_states(job_id)
                yield await self._read(
                    lambda c, *a: encode(feed.next(c, *a), pb.JobChanges), changed, due, *live
                )
                await asyncio.sleep(0 if feed.owes else PAUSE_SECONDS)
                changed = await watcher.next(0 if feed.owes else HEARTBEAT_SECONDS)

    async def Watch(self, request: pb.WatchRequest, context: Context) -> AsyncIterator[Any]:
        after_entry = request.after_entry if request.HasField("after_entry") else None
        async with aclosing(self._feed.messages(request.readings, after_entry)) as messages:
            async for message in messages:
                yield message

    @functools.cached_property
    def _feed(self) -> FarmFeed[pb.JobInfo]:
        return FarmFeed(self._dispatcher, self._read, self._board, ProtobufChanges())
