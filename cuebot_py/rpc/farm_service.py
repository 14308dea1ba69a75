"""The clients' calls that read. With those that command, they make up the service."""

import asyncio
import importlib.metadata
from collections.abc import AsyncIterator, Collection
from datetime import date

import sqlalchemy as sa

from cuebot_py.rpc.command_service import CommandCalls
from cuebot_py.rpc.guard import Context
from cuebot_py.rpc.reading import frames_of, job_of, optional, pages
from cuebot_py.store import frame_queries, queries, reports
from cuefarm.checks import check_choice, check_text, check_whole
from cuefarm.errors import InvalidInput
from cuefarm.records import Changes
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode

_VERSION = importlib.metadata.version("cuefarm")
_WATCH_PAUSE = 0.05
_ENTRIES_PER_MESSAGE = 5000


class FarmService(CommandCalls):
    async def Ping(self, request: pb.PingRequest, context: Context) -> pb.PingReply:
        return pb.PingReply(version=_VERSION)

    async def GetJob(self, request: pb.JobRequest, context: Context) -> pb.JobInfo:
        return encode(await self._read(queries.get_job, job_of(request)), pb.JobInfo)

    async def GetSettings(self, request: pb.Empty, context: Context) -> pb.FarmSettings:
        return encode(await self._read(reports.get_settings), pb.FarmSettings)

    async def WatchJob(self, request: pb.JobRequest, context: Context) -> AsyncIterator[pb.JobInfo]:
        job_id = await self._job_id(request)
        with self._dispatcher.watchers.open(job_id) as watcher:
            while True:
                job = await self._read(queries.get_job, job_id)
                yield encode(job, pb.JobInfo)
                if job.finished:
                    return
                await asyncio.sleep(_WATCH_PAUSE)  # a busy job's changes come together
                await watcher.next()

    async def Watch(self, request: pb.WatchRequest, context: Context) -> AsyncIterator[pb.Changes]:
        last_entry = request.after_entry if request.HasField("after_entry") else None
        changed: tuple[set[str], set[str]] | None = None
        with self._dispatcher.watchers.open() as watcher:
            while True:
                changes = await self._read(
                    _changes, changed, last_entry, self._live(changed and changed[1])
                )
                if changes.snapshot or changes.jobs or changes.hosts or changes.history:
                    yield await asyncio.to_thread(encode, changes, pb.Changes)
                if len(changes.history) == _ENTRIES_PER_MESSAGE:
                    watcher.note(set(), set())
                await asyncio.sleep(_WATCH_PAUSE)
                changed, last_entry = await watcher.next(), changes.last_entry

    async def ListJobs(
        self, request: pb.ListJobsRequest, context: Context
    ) -> AsyncIterator[pb.JobPage]:
        jobs = await self._read(queries.list_jobs, request.include_finished)
        async for page in pages(jobs, pb.JobPage, pb.JobInfo):
            yield page

    async def ListFrames(
        self, request: pb.ListFramesRequest, context: Context
    ) -> AsyncIterator[pb.FramePage]:
        job_id = await self._job_id(request)
        selection = job_id, optional(request, "layer"), await frames_of(request)
        live = self._dispatcher.links.readings(), self._dispatcher.frame_states(job_id)
        frames = await self._read(frame_queries.list_frames, *selection, *live)
        async for page in pages(frames, pb.FramePage, pb.FrameInfo):
            yield page

    async def ListFailures(
        self, request: pb.JobRequest, context: Context
    ) -> AsyncIterator[pb.FailurePage]:
        failures = await self._read(frame_queries.list_failures, job_of(request))
        async for page in pages(failures, pb.FailurePage, pb.Failure):
            yield page

    async def ListDependencies(
        self, request: pb.JobRequest, context: Context
    ) -> AsyncIterator[pb.DependencyPage]:
        rules = await self._read(reports.list_dependencies, job_of(request))
        async for page in pages(rules, pb.DependencyPage, pb.DependencyInfo):
            yield page

    async def ListHosts(
        self, request: pb.ListHostsRequest, context: Context
    ) -> AsyncIterator[pb.HostPage]:
        hosts = await self._read(queries.list_hosts, optional(request, "host"))
        async for page in pages(hosts, pb.HostPage, pb.HostInfo):
            yield page

    async def ListGpus(
        self, request: pb.ListHostsRequest, context: Context
    ) -> AsyncIterator[pb.GpuPage]:
        host = optional(request, "host")
        gpus = await self._read(
            queries.list_gpus, host, self._live(None if host is None else [host])
        )
        async for page in pages(gpus, pb.GpuPage, pb.GpuInfo):
            yield page

    async def ListPools(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.PoolPage]:
        async for page in pages(await self._read(reports.list_pools), pb.PoolPage, pb.PoolInfo):
            yield page

    async def ListServices(
        self, request: pb.Empty, context: Context
    ) -> AsyncIterator[pb.ServicePage]:
        async for page in pages(
            await self._read(reports.list_services), pb.ServicePage, pb.ServiceInfo
        ):
            yield page

    async def ListShows(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.ShowPage]:
        async for page in pages(await self._read(reports.list_shows), pb.ShowPage, pb.ShowInfo):
            yield page

    async def ListLimits(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.LimitPage]:
        async for page in pages(await self._read(reports.list_limits), pb.LimitPage, pb.LimitInfo):
            yield page

    async def ListHistory(
        self, request: pb.ListHistoryRequest, context: Context
    ) -> AsyncIterator[pb.HistoryPage]:
        subject = optional(request, "job"), optional(request, "host")
        count = check_whole(request.count, "count", 1, 10**6)
        entries = await self._read(reports.list_history, *subject, count)
        async for page in pages(entries, pb.HistoryPage, pb.HistoryEntry):
            yield page

    async def ListUsage(
        self, request: pb.ListUsageRequest, context: Context
    ) -> AsyncIterator[pb.UsagePage]:
        by = [check_choice(each, "by", reports.USAGE_GROUPS) for each in request.by]
        days = _day(request, "since"), _day(request, "until")
        async for page in pages(
            await self._read(reports.list_usage, by, *days), pb.UsagePage, pb.UsageInfo
        ):
            yield page

    async def ReadLog(self, request: pb.ReadLogRequest, context: Context) -> pb.LogText:
        offset = check_whole(request.offset, "offset", 0, 2**62)
        attempt = check_text(request.layer, "layer"), request.frame, request.attempt
        place = await self._read(frame_queries.find_log, job_of(request), *attempt)
        if link := self._dispatcher.links.of_host(place.host):
            part = await link.read_log(place.log_name, offset)
            if part.error is None:
                return pb.LogText(data=part.data, ended=place.ended)
            moved = place.log_root != place.present_log_root
            cause = f"its agent now serves only {place.present_log_root}" if moved else part.error
            trouble = f"{place.log_root}/{place.log_name} on {place.host}: {cause}"
        else:
            trouble = f"its host, {place.host}, is not connected"
        tail = (place.log_tail or "").encode()
        return pb.LogText(data=tail, ended=place.ended, unavailable=trouble)

    def _live(self, hosts: Collection[str] | None) -> queries.Live:
        return queries.Live(self._dispatcher.links.readings(), self._dispatcher.loads(hosts))


def _changes(
    connection: sa.Connection,
    changed: tuple[set[str], set[str]] | None,
    last_entry: int | None,
    live: queries.Live,
) -> Changes:
    job_ids, names = changed or (None, None)
    if last_entry is None:
        last_entry = queries.last_entry(connection)
    history = reports.history_after(connection, last_entry, _ENTRIES_PER_MESSAGE)
    hosts, gpus = queries.hosts_and_gpus(connection, names, live)
    jobs = (
        queries.list_jobs(connection, False)
        if job_ids is None
        else queries.jobs_with(connection, job_ids)
    )
    last_entry = history[-1].number if history else last_entry
    return Changes(changed is None, (*jobs,), (*hosts,), (*gpus,), (*history,), last_entry)


def _day(request: pb.ListUsageRequest, field: str) -> date | None:
    try:
        return (
            None if (text := optional(request, field)) is None else date.fromisoformat(text.strip())
        )
    except ValueError:
        raise InvalidInput(f"{field} {text!r} is not a day. Write it like 2030-01-31.") from None
