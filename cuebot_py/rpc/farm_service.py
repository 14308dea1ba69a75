"""The clients' calls that read. With those that command or watch, they make up the service."""

import importlib.metadata
from collections.abc import AsyncIterator
from datetime import UTC, date, datetime
from typing import Any

from cuebot_py.rpc.command_service import CommandCalls
from cuebot_py.rpc.guard import Context
from cuebot_py.rpc.reading import PAGE_SIZE, frames_of, job_of, optional, pages
from cuebot_py.rpc.watch_service import WatchCalls
from cuebot_py.service.access import CALLER
from cuebot_py.store import attempt_queries, frame_queries, host_queries, queries, reports
from cuebot_py.store.enrolment import farm_route, token_rows
from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import LOG_PART_BYTES
from cuefarm.values.checks import check_choice, check_text, check_whole
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode

_VERSION = importlib.metadata.version("cuefarm")


class FarmService(CommandCalls, WatchCalls):
    async def Ping(self, request: pb.PingRequest, context: Context) -> pb.PingReply:
        return pb.PingReply(version=_VERSION)

    async def GetJob(self, request: pb.JobRequest, context: Context) -> pb.JobInfo:
        return encode(await self._read(queries.get_job, job_of(request)), pb.JobInfo)

    async def GetSettings(self, request: pb.Empty, context: Context) -> pb.FarmSettings:
        return encode(await self._read(reports.get_settings), pb.FarmSettings)

    async def GetRoute(self, request: pb.Empty, context: Context) -> pb.Route:
        return encode(await self._read(farm_route, self._route), pb.Route)

    async def ListTokens(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.TokenPage]:
        self._dispatcher.keyring.merge(await self._read(token_rows))
        tokens = sorted(self._dispatcher.keyring.tokens.values(), key=lambda each: each.created_at)
        async for page in pages(tokens, pb.TokenPage, pb.TokenInfo):
            yield page

    async def ListJobs(
        self, request: pb.ListJobsRequest, context: Context
    ) -> AsyncIterator[pb.JobPage]:
        since = _time(request, "finished_since")
        jobs = await self._read(self._board.listing, request.include_finished, since)
        for first in range(0, len(jobs), PAGE_SIZE):
            yield pb.JobPage(items=jobs[first : first + PAGE_SIZE])

    async def ListFrames(
        self, request: pb.ListFramesRequest, context: Context
    ) -> AsyncIterator[pb.FramePage]:
        selected = await self._selection(request)
        states = self._dispatcher.frame_states(next(iter(selected)).job.id)
        readings = self._dispatcher.streams.readings
        frames = await self._read(frame_queries.frames_at, selected, readings, states)
        async for page in pages(frames, pb.FramePage, pb.FrameInfo):
            yield page

    async def ListLayers(
        self, request: pb.JobRequest, context: Context
    ) -> AsyncIterator[pb.LayerPage]:
        layers = await self._read(frame_queries.list_layers, await self._job_id(request))
        async for page in pages(layers, pb.LayerPage, pb.LayerInfo):
            yield page

    async def ListAttempts(
        self, request: pb.ListFramesRequest, context: Context
    ) -> AsyncIterator[pb.AttemptPage]:
        selected, readings = await self._selection(request), self._dispatcher.streams.readings
        attempts = await self._read(attempt_queries.attempts_at, selected, readings)
        async for page in pages(attempts, pb.AttemptPage, pb.AttemptInfo):
            yield page

    async def ListHostAttempts(
        self, request: pb.ListHostAttemptsRequest, context: Context
    ) -> AsyncIterator[pb.AttemptPage]:
        wanted = check_text(request.host, "host"), check_whole(request.ended, "ended", 0, 10**6)
        readings = self._dispatcher.streams.readings
        attempts = await self._read(attempt_queries.attempts_on, *wanted, readings)
        async for page in pages(attempts, pb.AttemptPage, pb.AttemptInfo):
            yield page

    async def ListOutputs(
        self, request: pb.ListFramesRequest, context: Context
    ) -> AsyncIterator[pb.OutputPage]:
        outputs = frame_queries.outputs_at(await self._selection(request))
        async for page in pages(outputs, pb.OutputPage, pb.Output):
            yield page

    async def ListReadings(
        self, request: pb.ListReadingsRequest, context: Context
    ) -> AsyncIterator[pb.ReadingPage]:
        readings = self._dispatcher.recent.readings(request.uuid)
        async for page in pages(readings, pb.ReadingPage, pb.GpuReading):
            yield page

    async def ListSamples(
        self, request: pb.ListSamplesRequest, context: Context
    ) -> AsyncIterator[pb.SamplePage]:
        after = _time(request, "after")
        samples = [s for s in self._dispatcher.recent.samples if after is None or s.at > after]
        async for page in pages(samples, pb.SamplePage, pb.FarmSample):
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
        hosts = await self._read(host_queries.list_hosts, optional(request, "host"))
        hosts = [each for each in hosts if CALLER.get().may_see(each.name)]
        async for page in pages(hosts, pb.HostPage, pb.HostInfo):
            yield page

    async def ListGpus(
        self, request: pb.ListHostsRequest, context: Context
    ) -> AsyncIterator[pb.GpuPage]:
        dispatcher, host = self._dispatcher, optional(request, "host")
        if (uuid := optional(request, "uuid")) is not None:
            gpus = await self._read(host_queries.gpus_with, [uuid], dispatcher.live_cards([uuid]))
        else:
            live = dispatcher.live_cards(None if host is None else dispatcher.cards_of(host))
            gpus = await self._read(host_queries.list_gpus, host, live)
        gpus = [each for each in gpus if CALLER.get().may_see(each.host)]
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
        length = request.length if request.HasField("length") else LOG_PART_BYTES
        check_whole(length, "length", 0, 2**31)
        attempt = check_text(request.layer, "layer"), request.frame, request.attempt
        place = await self._read(attempt_queries.find_log, job_of(request), *attempt)
        is_up = self._dispatcher.streams.of_host(place.host)
        cause = "no agent shares that host's log folder" if is_up else "that host is not connected"
        if stream := self._dispatcher.stream_for_logs(place.host, place.log_root):
            part = await stream.read_log(place.log_name, place.owner, offset, length)
            if part.error is None:
                return pb.LogText(data=part.data, size=part.size, ended=place.ended)
            if stream.host == place.host:
                moved = place.log_root != place.present_log_root
                cause = (
                    f"its agent now serves only {place.present_log_root}" if moved else part.error
                )
        trouble = f"{place.log_root}/{place.log_name} on {place.host}: {cause}"
        tail = (place.log_tail or "").encode()
        return pb.LogText(data=tail, ended=place.ended, unavailable=trouble)

    async def _selection(self, request: pb.ListFramesRequest) -> frame_queries.Selection:
        wanted = job_of(request), optional(request, "layer"), await frames_of(request)
        return await self._read(frame_queries.select_frames, *wanted)


def _time(request: pb.ListJobsRequest | pb.ListSamplesRequest, field: Any) -> datetime | None:
    try:
        given = request.HasField(field)
        return datetime.fromtimestamp(getattr(request, field), UTC) if given else None
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(f"{field} is not a time. Give seconds since 1970.") from None


def _day(request: pb.ListUsageRequest, field: str) -> date | None:
    text = optional(request, field)
    try:
        return None if text is None else date.fromisoformat(text.strip())
    except ValueError:
        raise InvalidInput(f"{field} {text!r} is not a day. Write it like 2030-01-31.") from None
