"""Translates the clients' watches."""

import itertools
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

from cuebot_py.rpc.changes import EncodedJob
from cuebot_py.rpc.guard import Context
from cuebot_py.rpc.messages import optional
from cuebot_py.service.farm_feed import FarmFeed
from cuebot_py.service.watches import Watches
from cuefarm.model.records.changes import FramesInState, JobChanges
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode


class WatchCalls:
    """The handlers of the calls that `Watches` answers."""

    _watches: Watches
    _feed: FarmFeed[EncodedJob]

    async def WatchJob(self, request: pb.JobRequest, context: Context) -> AsyncIterator[pb.JobInfo]:
        async with aclosing(self._watches.watch_job(request.job)) as jobs:
            async for job in jobs:
                yield encode(job, pb.JobInfo)

    async def WatchFrames(self, request: pb.JobRequest, context: Context) -> AsyncIterator[Any]:
        watch = self._watches.watch_frames(request.job, _job_changes)
        async with aclosing(watch) as messages:
            async for message in messages:
                yield message

    def Watch(self, request: pb.WatchRequest, context: Context) -> AsyncIterator[Any]:
        """Gives bytes, since the feed has encoded each change once for all its watchers."""
        return self._feed.messages(request.readings, optional(request, "after_entry"))


def _job_changes(changes: JobChanges, states: Iterator[FramesInState]) -> bytes:
    """Encodes a message in pieces, since no other thread runs while protobuf works on one.

    Messages that follow each other read as one, with their repeated fields joined.
    """
    pieces = (pb.JobChanges(states=[encode(each, pb.FramesInState)]) for each in states)
    messages = itertools.chain([encode(changes, pb.JobChanges)], pieces)
    return b"".join([message.SerializeToString() for message in messages])
