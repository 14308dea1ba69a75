"""Follows a job, its frames or the whole farm, for callers who watch them."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any, TypeVar

import sqlalchemy as sa

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.dispatch.watchers import Changed
from cuebot_py.service.access import checked_as
from cuebot_py.service.farm_feed import HEARTBEAT_SECONDS, PAUSE_SECONDS, FarmFeed
from cuebot_py.service.feed_queries import ChangesEncoder
from cuebot_py.service.job_board import JobBoard
from cuebot_py.service.job_feed import JobFeed
from cuebot_py.service.reader import Reader
from cuebot_py.store import queries
from cuefarm.model.records.changes import FramesInState, JobChanges
from cuefarm.model.records.jobs import JobInfo

_T = TypeVar("_T")


class Watches:
    """The calls that follow changes. Close each generator, since it holds a watcher until then."""

    def __init__(self, dispatcher: Dispatcher, reader: Reader) -> None:
        self._dispatcher = dispatcher
        self._reader = reader

    @checked_as("WatchJob")
    async def watch_job(self, job: str) -> AsyncGenerator[JobInfo, None]:
        """Yields the job now and after each change, until it has finished."""
        job_id = await self._reader.job_id(job)
        with self._dispatcher.watchers.open(job_id) as watcher:
            while True:
                info = await self._reader.read(queries.get_job, job_id)
                yield info
                if info.finished:
                    return
                await asyncio.sleep(PAUSE_SECONDS)
                await watcher.next()

    @checked_as("WatchFrames")
    async def watch_frames(
        self, job: str, encode: Callable[[JobChanges, Iterator[FramesInState]], _T]
    ) -> AsyncGenerator[_T, None]:
        """Yields the job with its layers and frames, and then whatever changes.

        `encode` is given a message and its `states`. It runs in the thread that reads, since those
        may name millions of frames.
        """
        dispatcher, job_id = self._dispatcher, await self._reader.job_id(job)

        def read_next(connection: sa.Connection, *arguments: Any) -> _T:
            return encode(*feed.next(connection, *arguments))

        with dispatcher.watchers.open(job_id) as watcher:
            feed, changed = await self._reader.read(JobFeed, job_id), Changed()
            usage_sent_at = time.monotonic()
            while True:
                if due := time.monotonic() - usage_sent_at > HEARTBEAT_SECONDS:
                    usage_sent_at = time.monotonic()
                live = dispatcher.streams.readings, dispatcher.frame_states(job_id)
                yield await self._reader.read(read_next, changed, due, *live)
                await asyncio.sleep(0 if feed.owes else PAUSE_SECONDS)
                changed = await watcher.next(0 if feed.owes else HEARTBEAT_SECONDS)

    @checked_as("Watch")
    async def changed_jobs(self) -> AsyncGenerator[set[str], None]:
        """Yields the ids of the jobs that have changed or have new history. It reads nothing."""
        with self._dispatcher.watchers.open() as watcher:
            while True:
                self._dispatcher.require_leading()
                changed = await watcher.next(HEARTBEAT_SECONDS)
                yield changed.jobs | {each.job_id for each in changed.history if each.job_id}
                await asyncio.sleep(PAUSE_SECONDS)

    def new_farm_feed(
        self,
        board: JobBoard[_T],
        encoder: ChangesEncoder[_T],
        pause: float = PAUSE_SECONDS,
        with_hosts: bool = True,
    ) -> FarmFeed[_T]:
        """Makes the feed that all of one transport's watchers of the whole farm share."""
        return FarmFeed(self._dispatcher, self._reader, board, encoder, pause, with_hosts)
