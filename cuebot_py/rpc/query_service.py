"""Translates the clients' queries."""

import functools
from collections.abc import AsyncIterator
from typing import Any

from cuebot_py.rpc.changes import EncodedJob, listed_pages
from cuebot_py.rpc.guard import Context
from cuebot_py.rpc.messages import (
    optional,
    optional_day,
    optional_time,
    pages,
    selection,
)
from cuebot_py.service.job_board import JobBoard
from cuebot_py.service.queries import Queries
from cuebot_py.service.sessions import Sessions
from cuebot_py.service.targets import Targets
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode


class QueryCalls:
    """The handlers of the calls that `Queries` answers."""

    _queries: Queries
    _targets: Targets
    _sessions: Sessions
    _board: JobBoard[EncodedJob]

    async def Ping(self, request: pb.PingRequest, context: Context) -> pb.PingReply:
        return pb.PingReply(version=self._queries.version())

    async def GetJob(self, request: pb.JobRequest, context: Context) -> pb.JobInfo:
        return encode(await self._queries.get_job(request.job), pb.JobInfo)

    async def GetJobDetails(self, request: pb.JobRequest, context: Context) -> pb.JobDetails:
        return encode(await self._queries.get_job_details(request.job), pb.JobDetails)

    async def ExplainJob(self, request: pb.JobRequest, context: Context) -> pb.Waits:
        waits = await self._queries.explain_job(request.job)
        return pb.Waits(items=[encode(wait, pb.Wait) for wait in waits])

    async def GetSettings(self, request: pb.Empty, context: Context) -> pb.FarmSettings:
        return encode(await self._queries.get_settings(), pb.FarmSettings)

    async def GetRoute(self, request: pb.Empty, context: Context) -> pb.Route:
        return encode(await self._queries.get_route(), pb.Route)

    async def CreateSignInLink(
        self, request: pb.SignInLinkRequest, context: Context
    ) -> pb.SignInLink:
        address = await self._sessions.create_sign_in_link(optional(request, "job"))
        return pb.SignInLink(address=address)

    async def ListJobs(self, request: pb.ListJobsRequest, context: Context) -> AsyncIterator[Any]:
        since = optional_time(request, "finished_since")
        listing = functools.partial(listed_pages, self._board)
        for page in await self._queries.list_jobs(listing, request.include_finished, since):
            yield page

    async def ListTokens(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.TokenPage]:
        tokens = await self._queries.list_tokens()
        async for page in pages(tokens, pb.TokenPage, pb.TokenInfo):
            yield page

    async def ListLayers(
        self, request: pb.JobRequest, context: Context
    ) -> AsyncIterator[pb.LayerPage]:
        layers = await self._queries.list_layers(request.job)
        async for page in pages(layers, pb.LayerPage, pb.LayerInfo):
            yield page

    async def ListFrames(
        self, request: pb.ListFramesRequest, context: Context
    ) -> AsyncIterator[pb.FramePage]:
        frames = await self._queries.list_frames(*selection(request))
        async for page in pages(frames, pb.FramePage, pb.FrameInfo):
            yield page

    async def ListAttempts(
        self, request: pb.ListFramesRequest, context: Context
    ) -> AsyncIterator[pb.AttemptPage]:
        attempts = await self._queries.list_attempts(*selection(request))
        async for page in pages(attempts, pb.AttemptPage, pb.AttemptInfo):
            yield page

    async def ListHostAttempts(
        self, request: pb.ListHostAttemptsRequest, context: Context
    ) -> AsyncIterator[pb.AttemptPage]:
        attempts = await self._queries.list_host_attempts(request.host, request.ended)
        async for page in pages(attempts, pb.AttemptPage, pb.AttemptInfo):
            yield page

    async def ListOutputs(
        self, request: pb.ListFramesRequest, context: Context
    ) -> AsyncIterator[pb.OutputPage]:
        outputs = await self._queries.list_outputs(*selection(request))
        async for page in pages(outputs, pb.OutputPage, pb.Output):
            yield page

    async def ListPictures(
        self, request: pb.ListPicturesRequest, context: Context
    ) -> AsyncIterator[pb.PicturePage]:
        pictures = await self._queries.list_pictures(*selection(request), request.bad)
        async for page in pages(pictures, pb.PicturePage, pb.PictureInfo):
            yield page

    async def ListThumbnails(
        self, request: pb.ListFramesRequest, context: Context
    ) -> AsyncIterator[pb.ThumbnailPage]:
        async for page in self._queries.list_thumbnails(*selection(request)):
            yield pb.ThumbnailPage(items=[encode(each, pb.Thumbnail) for each in page])

    async def ListReadings(
        self, request: pb.ListReadingsRequest, context: Context
    ) -> AsyncIterator[pb.ReadingPage]:
        readings = self._queries.list_readings(request.uuid)
        async for page in pages(readings, pb.ReadingPage, pb.GpuReading):
            yield page

    async def ListSamples(
        self, request: pb.ListSamplesRequest, context: Context
    ) -> AsyncIterator[pb.SamplePage]:
        samples = await self._queries.list_samples(optional_time(request, "after"))
        async for page in pages(samples, pb.SamplePage, pb.FarmSample):
            yield page

    async def ListFailures(
        self, request: pb.JobRequest, context: Context
    ) -> AsyncIterator[pb.FailurePage]:
        failures = await self._queries.list_failures(request.job)
        async for page in pages(failures, pb.FailurePage, pb.Failure):
            yield page

    async def ListDependencies(
        self, request: pb.JobRequest, context: Context
    ) -> AsyncIterator[pb.DependencyPage]:
        rules = await self._queries.list_dependencies(request.job)
        async for page in pages(rules, pb.DependencyPage, pb.DependencyInfo):
            yield page

    async def ListHosts(
        self, request: pb.ListHostsRequest, context: Context
    ) -> AsyncIterator[pb.HostPage]:
        hosts = await self._queries.list_hosts(optional(request, "host"))
        async for page in pages(hosts, pb.HostPage, pb.HostInfo):
            yield page

    async def ListGpus(
        self, request: pb.ListHostsRequest, context: Context
    ) -> AsyncIterator[pb.GpuPage]:
        gpus = await self._queries.list_gpus(optional(request, "host"), optional(request, "uuid"))
        async for page in pages(gpus, pb.GpuPage, pb.GpuInfo):
            yield page

    async def ListPools(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.PoolPage]:
        pools = await self._queries.list_pools()
        async for page in pages(pools, pb.PoolPage, pb.PoolInfo):
            yield page

    async def ListServices(
        self, request: pb.Empty, context: Context
    ) -> AsyncIterator[pb.ServicePage]:
        services = await self._queries.list_services()
        async for page in pages(services, pb.ServicePage, pb.ServiceInfo):
            yield page

    async def ListShows(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.ShowPage]:
        shows = await self._queries.list_shows()
        async for page in pages(shows, pb.ShowPage, pb.ShowInfo):
            yield page

    async def ListLimits(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.LimitPage]:
        limits = await self._queries.list_limits()
        async for page in pages(limits, pb.LimitPage, pb.LimitInfo):
            yield page

    async def ListTargets(
        self, request: pb.Empty, context: Context
    ) -> AsyncIterator[pb.TargetPage]:
        async for page in pages(await self._targets.list_targets(), pb.TargetPage, pb.TargetInfo):
            yield page

    async def TestTarget(self, request: pb.TestTargetRequest, context: Context) -> pb.Empty:
        await self._targets.test_target(request.name)
        return pb.Empty()

    async def ListHistory(
        self, request: pb.ListHistoryRequest, context: Context
    ) -> AsyncIterator[pb.HistoryPage]:
        job, host = optional(request, "job"), optional(request, "host")
        entries = await self._queries.list_history(job, host, request.count)
        async for page in pages(entries, pb.HistoryPage, pb.HistoryEntry):
            yield page

    async def ListUsage(
        self, request: pb.ListUsageRequest, context: Context
    ) -> AsyncIterator[pb.UsagePage]:
        since, until = optional_day(request, "since"), optional_day(request, "until")
        usage = await self._queries.list_usage(request.by, since, until)
        async for page in pages(usage, pb.UsagePage, pb.UsageInfo):
            yield page

    async def ListWaste(
        self, request: pb.ListWasteRequest, context: Context
    ) -> AsyncIterator[pb.WastePage]:
        waste = await self._queries.list_waste(
            request.by or "layer", optional_day(request, "since")
        )
        async for page in pages(waste, pb.WastePage, pb.WasteInfo):
            yield page

    async def ListHostHealth(
        self, request: pb.Empty, context: Context
    ) -> AsyncIterator[pb.HostHealthPage]:
        health = await self._queries.list_host_health()
        async for page in pages(health, pb.HostHealthPage, pb.HostHealth):
            yield page

    async def ListForecasts(
        self, request: pb.ListForecastsRequest, context: Context
    ) -> AsyncIterator[pb.ForecastPage]:
        question = (optional(request, field) for field in ("job", "priority", "add_hosts"))
        forecasts = await self._queries.list_forecasts(*question)
        async for page in pages(forecasts, pb.ForecastPage, pb.Forecast):
            yield page

    async def ReadLog(self, request: pb.ReadLogRequest, context: Context) -> pb.LogText:
        attempt = request.job, request.layer, request.frame, request.attempt
        text = await self._queries.read_log(*attempt, request.offset, optional(request, "length"))
        return encode(text, pb.LogText)
