"""The stream of the farm's changes, as server-sent events."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Query, Request, Response

from cuebot_py.service.farm_feed import FarmFeed
from cuebot_py.service.job_board import JobBoard
from cuebot_py.service.service import Service
from cuebot_py.web.site import HEARTBEAT_SECONDS, TheSite, event
from cuefarm.model.records.hosts import GpuInfo, GpuReading, HostInfo
from cuefarm.model.records.reports import HistoryEntry

router = APIRouter()

_PAUSE_SECONDS = {False: 1, True: 5}
"""Between reads, without hosts and with them."""


class _Events:
    """The farm feed's `ChangesEncoder` for server-sent events."""

    def snapshot(
        self, jobs: Sequence[bytes], hosts: Sequence[HostInfo], gpus: Iterable[GpuInfo]
    ) -> bytes:
        listed = [*map(orjson.Fragment, jobs)]
        return event("snapshot", {"jobs": listed, "hosts": hosts, "gpus": [*gpus]})

    def job(self, job: bytes) -> bytes:
        return event("job", orjson.Fragment(job))

    def host(self, host: HostInfo) -> bytes:
        return event("host", host)

    def gpu(self, gpu: GpuInfo) -> bytes:
        return event("gpu", gpu)

    def reading(self, reading: GpuReading) -> bytes:
        return event("reading", reading)

    def history(self, entries: Sequence[HistoryEntry], last_entry: int) -> bytes:
        told = (b"id: %d\n%b" % (each.number, event("history", each)) for each in entries)
        return b"".join([*told, b"id: %d\n\n" % last_entry])


def feeds_of(service: Service) -> dict[bool, FarmFeed[bytes]]:
    """Makes the feed without hosts and the one with them. Each reads only while it is watched."""
    board = JobBoard[bytes](orjson.dumps)
    return {
        with_hosts: service.watches.new_farm_feed(board, _Events(), pause, with_hosts)
        for with_hosts, pause in _PAUSE_SECONDS.items()
    }


@router.get(
    "/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def watch(
    site: TheSite,
    request: Request,
    hosts: Annotated[bool, Query(description="Hosts and cards too.")] = False,
    last_event_id: Annotated[
        int | None, Header(ge=0, le=10**15, description="Go on with the history after this entry.")
    ] = None,
) -> Response:
    """Sends a `snapshot` of the unfinished jobs, and then each `job` as it changes.

    Each new entry of the `history` is sent too, with its number as the event's id. With `hosts`
    there are the events `host` and `gpu`. A slow reader gets only the newest state of each.
    """
    feed: FarmFeed[bytes] = request.app.state.feeds[hosts]
    return await site.event_stream(feed.messages(False, last_event_id, HEARTBEAT_SECONDS))
