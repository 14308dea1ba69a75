"""Answers the callers' questions, from the database and the dispatcher's live state."""

import importlib.metadata
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from datetime import date, datetime
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from cuebot_py.core.events import ExplainJob
from cuebot_py.core.free_seats import with_reading
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.forecast.forecasts import Question
from cuebot_py.monitoring.forecaster import Forecaster
from cuebot_py.service.access import CALLER, checked_as
from cuebot_py.service.arguments import optional_frames, optional_text
from cuebot_py.service.reader import Reader
from cuebot_py.store import (
    attempt_queries,
    frame_queries,
    host_queries,
    pages,
    picture_queries,
    queries,
    reports,
    waste,
)
from cuebot_py.store.enrolment import farm_route, token_rows
from cuebot_py.store.host_health import list_host_health
from cuefarm.errors import NotFound
from cuefarm.model.agent_messages import LOG_PART_BYTES
from cuefarm.model.forecast import Forecast, check_what_if
from cuefarm.model.host_health import HostHealth
from cuefarm.model.pictures import PictureInfo, Thumbnail
from cuefarm.model.records.frames import AttemptInfo, Failure, FrameInfo, LogText, Output
from cuefarm.model.records.hosts import GpuInfo, GpuReading, HostInfo
from cuefarm.model.records.jobs import (
    FRAME_STATES,
    DependencyInfo,
    JobDetails,
    JobInfo,
    LayerInfo,
    Wait,
)
from cuefarm.model.records.reports import FarmSample, HistoryEntry, UsageInfo, WasteInfo
from cuefarm.model.records.settings import (
    FarmSettings,
    LimitInfo,
    PoolInfo,
    ServiceInfo,
    ShowInfo,
    TokenInfo,
)
from cuefarm.model.route import Route
from cuefarm.values.checks import check_choice, check_metadata, check_text, check_whole

_P = ParamSpec("_P")
_T = TypeVar("_T")

_LONGEST_SEARCH = 200
_VERSION = importlib.metadata.version("cuefarm")


class Queries:
    """The calls that read the farm. A `job` is a name, an id or the start of one.

    Those that return an iterator make each record as it is taken, and there may be millions. So
    take them in a thread, as they are encoded.
    """

    def __init__(
        self, dispatcher: Dispatcher, reader: Reader, route: Route, forecaster: Forecaster
    ) -> None:
        self._forecaster = forecaster
        self._dispatcher = dispatcher
        self._reader = reader
        self._read = reader.read
        self._route = route

    @checked_as("Ping")
    def version(self) -> str:
        return _VERSION

    @checked_as("Search")
    async def search(
        self,
        query: Callable[Concatenate[sa.Connection, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        """Runs a query of the transport's own, which must show no more than a viewer may see."""
        return await self._read(query, *args, **kwargs)

    @checked_as("GetJob")
    async def get_job(self, job: str) -> JobInfo:
        return await self._read(queries.get_job, check_text(job, "job"))

    @checked_as("GetJobDetails")
    async def get_job_details(self, job: str) -> JobDetails:
        job_id = await self._reader.job_id(job)
        may_see = CALLER.get().may_see_variables(await self._read(queries.owner_of, job_id))
        return await self._read(frame_queries.job_details, job_id, may_see)

    @checked_as("ExplainJob")
    async def explain_job(self, job: str) -> list[Wait]:
        """Returns what the job's frames are waiting for."""
        info = await self._read(queries.get_job, check_text(job, "job"))
        if info.finished and not info.frames["depend"]:
            return []
        waits = await self._dispatcher.ask(ExplainJob(info.id))
        assert isinstance(waits, list)
        return waits

    @checked_as("GetSettings")
    async def get_settings(self) -> FarmSettings:
        return await self._read(reports.get_settings)

    @checked_as("GetRoute")
    async def get_route(self) -> Route:
        return await self._read(farm_route, self._route)

    @checked_as("ListTokens")
    async def list_tokens(self) -> list[TokenInfo]:
        keyring = self._dispatcher.keyring
        keyring.merge(await self._read(token_rows))
        return keyring.listed()

    @checked_as("ListJobs")
    async def list_jobs(
        self,
        listing: Callable[[sa.Connection, bool, datetime | None], _T],
        include_finished: bool,
        finished_since: datetime | None,
    ) -> _T:
        """Returns the jobs as the transport's `listing` reads and encodes them. It must pickle."""
        return await self._reader.read_apart(listing, include_finished, finished_since)

    @checked_as("ListJobs")
    async def page_of_jobs(
        self, search: pages.JobSearch, cursor: int | None, limit: int
    ) -> pages.Page[JobInfo]:
        check_text(search.words, "search", _LONGEST_SEARCH)
        check_metadata(search.filter.metadata)
        return await self._read(pages.page_of_jobs, search, cursor, limit)

    @checked_as("ListLayers")
    async def list_layers(self, job: str) -> list[LayerInfo]:
        return await self._read(frame_queries.list_layers, await self._reader.job_id(job))

    @checked_as("ListFrames")
    async def list_frames(
        self, job: str, layer: str | None, frames: str | None
    ) -> Iterator[FrameInfo]:
        selected = await self._select(job, layer, frames)
        states = self._dispatcher.frame_states(next(iter(selected)).job.id)
        readings = self._dispatcher.streams.readings
        return await self._read(frame_queries.frames_at, selected, readings, states)

    @checked_as("ListFrames")
    async def page_of_frames(
        self,
        job: str,
        layer: str | None,
        frames: str | None,
        states: Iterable[str],
        cursor: int | None,
        limit: int,
    ) -> pages.Page[FrameInfo]:
        words = {check_choice(each, "state", FRAME_STATES) for each in states}
        selected, dispatcher = await self._select(job, layer, frames), self._dispatcher
        live = dispatcher.streams.readings, dispatcher.frame_states(next(iter(selected)).job.id)
        return await self._read(pages.page_of_frames, selected, words, *live, cursor, limit)

    @checked_as("ListAttempts")
    async def list_attempts(
        self, job: str, layer: str | None, frames: str | None
    ) -> list[AttemptInfo]:
        selected = await self._select(job, layer, frames)
        readings = self._dispatcher.streams.readings
        return await self._read(attempt_queries.attempts_at, selected, readings)

    @checked_as("ListHostAttempts")
    async def list_host_attempts(self, host: str, ended: int) -> list[AttemptInfo]:
        """Returns the host's running attempts, and the newest `ended` of its others."""
        host, ended = check_text(host, "host"), check_whole(ended, "ended", 0, 10**6)
        readings = self._dispatcher.streams.readings
        return await self._read(attempt_queries.attempts_on, host, ended, readings)

    @checked_as("ListOutputs")
    async def list_outputs(
        self, job: str, layer: str | None, frames: str | None
    ) -> Iterator[Output]:
        return frame_queries.outputs_at(await self._select(job, layer, frames))

    @checked_as("ListPictures")
    async def list_pictures(
        self, job: str, layer: str | None, frames: str | None, bad: bool
    ) -> Iterator[PictureInfo]:
        """Lists the pictures that were looked at, or only the bad ones, and compares them anew."""
        layers, numbers = await self._select(job, layer, frames), await optional_frames(frames)
        return await self._read(picture_queries.list_pictures, layers.keys(), numbers, bad)

    @checked_as("ListThumbnails")
    async def list_thumbnails(
        self, job: str, layer: str | None, frames: str | None
    ) -> AsyncIterator[list[Thumbnail]]:
        """Yields pages of thumbnails. Each is read only once the one before has been taken."""
        layers, numbers = await self._select(job, layer, frames), await optional_frames(frames)
        for page in await self._read(picture_queries.thumbnail_pages, layers.keys(), numbers):
            yield await self._read(picture_queries.thumbnails_on, page)

    @checked_as("ListThumbnails")
    async def get_thumbnail(self, job: str, layer: str, frame: int, path: str | None) -> bytes:
        place = await self._reader.job_id(job), check_text(layer, "layer"), frame, path
        if jpeg := await self._read(picture_queries.thumbnail_of, *place):
            return jpeg
        raise NotFound(f"Frame {frame} has no such thumbnail. Its layer needs check_pictures.")

    @checked_as("ListReadings")
    def list_readings(self, uuid: str) -> list[GpuReading]:
        return self._dispatcher.recent.readings(uuid)

    @checked_as("ListSamples")
    async def list_samples(self, after: datetime | None) -> list[FarmSample]:
        return await self._read(reports.list_samples, after)

    @checked_as("ListFailures")
    async def list_failures(self, job: str) -> list[Failure]:
        return await self._read(frame_queries.list_failures, check_text(job, "job"))

    @checked_as("ListDependencies")
    async def list_dependencies(self, job: str) -> list[DependencyInfo]:
        return await self._read(reports.list_dependencies, check_text(job, "job"))

    @checked_as("ListHosts")
    async def list_hosts(self, host: str | None) -> list[HostInfo]:
        hosts = await self._read(host_queries.list_hosts, optional_text(host, "host"))
        caller = CALLER.get()
        return [each for each in hosts if caller.may_see(each.name)]

    @checked_as("ListHostHealth")
    async def list_host_health(self) -> list[HostHealth]:
        return await self._read(list_host_health)

    @checked_as("ListGpus")
    async def list_gpus(self, host: str | None, uuid: str | None) -> list[GpuInfo]:
        """Returns the card with this UUID if one is given, or else the host's cards, or all."""
        dispatcher, caller = self._dispatcher, CALLER.get()
        host, uuid = optional_text(host, "host"), optional_text(uuid, "uuid")
        if uuid is not None:
            live = await dispatcher.live_cards([uuid])
            gpus = await self._read(host_queries.gpus_with, [uuid], live)
        else:
            live = await dispatcher.live_cards(None if host is None else dispatcher.cards_of(host))
            gpus = await self._read(host_queries.list_gpus, host, live)
        return [each for each in gpus if caller.may_see(each.host)]

    @checked_as("ListPools")
    async def list_pools(self) -> list[PoolInfo]:
        return await self._read(reports.list_pools)

    @checked_as("ListServices")
    async def list_services(self) -> list[ServiceInfo]:
        return await self._read(reports.list_services)

    @checked_as("ListShows")
    async def list_shows(self) -> list[ShowInfo]:
        return await self._read(reports.list_shows)

    @checked_as("ListLimits")
    async def list_limits(self) -> list[LimitInfo]:
        limits, farm = await self._read(reports.list_limits), self._dispatcher.farm
        return [with_reading(farm, limit) for limit in limits] if farm else limits

    @checked_as("ListHistory")
    async def list_history(
        self, job: str | None, host: str | None, count: int
    ) -> list[HistoryEntry]:
        """Returns the newest `count` entries, oldest first."""
        job, host = optional_text(job, "job"), optional_text(host, "host")
        count = check_whole(count, "count", 1, 10**6)
        return await self._read(reports.list_history, job, host, count)

    @checked_as("ListUsage")
    async def list_usage(
        self, by: Iterable[str], since: date | None, until: date | None
    ) -> list[UsageInfo]:
        groups = [check_choice(each, "by", reports.USAGE_GROUPS) for each in by]
        return await self._read(reports.list_usage, groups, since, until)

    @checked_as("ListWaste")
    async def list_waste(self, by: str, since: date | None) -> list[WasteInfo]:
        return await self._read(waste.list_waste, check_choice(by, "by", waste.WASTE_GROUPS), since)

    @checked_as("ListForecasts")
    async def list_forecasts(
        self, job: str | None, priority: int | None, add_hosts: int | None
    ) -> list[Forecast]:
        """Returns the job's forecast or, for a what-if or no job, those of all unfinished jobs."""
        check_what_if(job, priority, add_hosts)
        job_id = None if job is None else await self._reader.job_id(job)
        return await self._forecaster.ask(Question(job_id, priority, add_hosts))

    @checked_as("ListForecasts")
    def latest_forecast(self, job_id: str) -> Forecast | None:
        """Returns what the farm last worked out by itself for a job, which costs nothing."""
        return self._forecaster.latest.get(job_id)

    @checked_as("ReadLog")
    async def read_log(
        self, job: str, layer: str, frame: int, attempt: int, offset: int, length: int | None
    ) -> LogText:
        """Fetches a piece of an attempt's log from an agent, or gives its stored last lines."""
        offset = check_whole(offset, "offset", 0, 2**62)
        length = check_whole(LOG_PART_BYTES if length is None else length, "length", 0, 2**31)
        layer, job = check_text(layer, "layer"), check_text(job, "job")
        place = await self._read(attempt_queries.find_log, job, layer, frame, attempt)
        is_up = self._dispatcher.streams.of_host(place.host)
        cause = "no agent shares that host's log folder" if is_up else "that host is not connected"
        if stream := self._dispatcher.stream_for_logs(place.host, place.log_root):
            part = await stream.read_log(place.log_name, place.owner, offset, length)
            if part.error is None:
                return LogText(part.data, part.size, place.ended, unavailable=None)
            if stream.host == place.host:
                moved = place.log_root != place.present_log_root
                cause = (
                    f"its agent now serves only {place.present_log_root}" if moved else part.error
                )
        trouble = f"{place.log_root}/{place.log_name} on {place.host}: {cause}"
        tail = (place.log_tail or "").encode()
        return LogText(tail, size=0, ended=place.ended, unavailable=trouble)

    async def _select(
        self, job: str, layer: str | None, frames: str | None
    ) -> frame_queries.Selection:
        job, layer = check_text(job, "job"), optional_text(layer, "layer")
        numbers = await optional_frames(frames)
        return await self._read(frame_queries.select_frames, job, layer, numbers)
