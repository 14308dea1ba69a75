"""The routes that list and explain. Their objects are those that the commands' --json prints."""

import asyncio
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response

from cuebot_py.store.pages import JobSearch, page_of
from cuebot_py.web.api.parameters import MOST_ON_A_PAGE, AnyOf, Cursor, Frames, Job, Layer, Limit
from cuebot_py.web.site import TheSite, as_json, in_turn
from cuefarm.errors import InvalidInput
from cuefarm.model.forecast import Forecast
from cuefarm.model.job_filter import JobFilter
from cuefarm.model.pictures import PictureInfo
from cuefarm.model.records.frames import Failure, FrameInfo
from cuefarm.model.records.hosts import GpuInfo, HostInfo
from cuefarm.model.records.jobs import JobInfo, LayerInfo, Wait
from cuefarm.model.records.reports import HistoryEntry, UsageInfo

router = APIRouter(dependencies=[Depends(in_turn)])


@router.get("/jobs", response_model=list[JobInfo])
async def list_jobs(
    site: TheSite,
    request: Request,
    user: AnyOf = None,
    show: AnyOf = None,
    shot: AnyOf = None,
    state: AnyOf = None,
    metadata: Annotated[list[str] | None, Query(description="KEY=VALUE. All must match.")] = None,
    search: Annotated[str, Query(description="Words in its name, show, shot or user.")] = "",
    all: Annotated[bool, Query(description="Finished jobs too.")] = False,
    order: Literal["oldest", "newest"] = "oldest",
    cursor: Cursor = None,
    limit: Limit = MOST_ON_A_PAGE,
) -> Response:
    """Lists the unfinished jobs, unless `all` or `state` asks for others."""
    pairs = [each.partition("=") for each in metadata or ()]
    if any(not sign for _, sign, _ in pairs):
        raise InvalidInput("metadata has no '='. Write it like task=lighting.", field="metadata")
    wanted = {key: value for key, _, value in pairs}
    chosen = JobFilter.of(wanted, user=user, show=show, shot=shot, state=state)
    asked = JobSearch(chosen, search, all, order == "newest")
    return site.listing(request, await site.service.queries.page_of_jobs(asked, cursor, limit))


@router.get("/jobs/{job}", response_model=JobInfo)
async def get_job(site: TheSite, job: Job) -> Response:
    return as_json(await site.service.queries.get_job(job))


@router.get("/jobs/{job}/layers", response_model=list[LayerInfo])
async def list_layers(
    site: TheSite, request: Request, job: Job, cursor: Cursor = None, limit: Limit = MOST_ON_A_PAGE
) -> Response:
    layers = await site.service.queries.list_layers(job)
    return site.listing(request, page_of(layers, cursor, limit))


@router.get("/jobs/{job}/frames", response_model=list[FrameInfo])
async def list_frames(
    site: TheSite,
    request: Request,
    job: Job,
    layer: Layer = None,
    frames: Frames = None,
    state: AnyOf = None,
    cursor: Cursor = None,
    limit: Limit = MOST_ON_A_PAGE,
) -> Response:
    page = await site.service.queries.page_of_frames(job, layer, frames, state or (), cursor, limit)
    return site.listing(request, page)


@router.get("/jobs/{job}/why", response_model=list[Wait])
async def explain_job(site: TheSite, job: Job) -> Response:
    """Says what the job's frames are waiting for."""
    return as_json(await site.service.queries.explain_job(job))


@router.get("/jobs/{job}/failures", response_model=list[Failure])
async def list_failures(site: TheSite, job: Job) -> Response:
    """Groups the job's dead frames by their cause."""
    return as_json(await site.service.queries.list_failures(job))


@router.get("/jobs/{job}/pictures", response_model=list[PictureInfo])
async def list_pictures(
    site: TheSite,
    request: Request,
    job: Job,
    layer: Layer = None,
    frames: Frames = None,
    bad: Annotated[bool, Query(description="Only those with a problem.")] = False,
    cursor: Cursor = None,
    limit: Limit = MOST_ON_A_PAGE,
) -> Response:
    pictures = await site.service.queries.list_pictures(job, layer, frames, bad)
    listed: list[PictureInfo] = await asyncio.to_thread(list, pictures)
    return site.listing(request, page_of(listed, cursor, limit))


@router.get("/jobs/{job}/history", response_model=list[HistoryEntry])
async def list_history(site: TheSite, job: Job, limit: Limit = MOST_ON_A_PAGE) -> Response:
    """Lists the job's newest commands, comments and events, the oldest of them first."""
    return as_json(await site.service.queries.list_history(job, None, limit))


@router.get("/forecast", response_model=list[Forecast])
async def list_forecasts(
    site: TheSite,
    job: Annotated[str | None, Query(description="Only this job, unless it is a what-if.")] = None,
    priority: Annotated[int | None, Query(description="What if the job had this?")] = None,
    add_hosts: Annotated[int | None, Query(description="What if there were more?")] = None,
) -> Response:
    """Works out anew when the unfinished jobs should finish, which can take seconds."""
    return as_json(await site.service.queries.list_forecasts(job, priority, add_hosts))


@router.get("/hosts", response_model=list[HostInfo])
async def list_hosts(
    site: TheSite, request: Request, cursor: Cursor = None, limit: Limit = MOST_ON_A_PAGE
) -> Response:
    hosts = await site.service.queries.list_hosts(None)
    return site.listing(request, page_of(hosts, cursor, limit))


@router.get("/gpus", response_model=list[GpuInfo])
async def list_gpus(
    site: TheSite,
    request: Request,
    host: str | None = None,
    cursor: Cursor = None,
    limit: Limit = MOST_ON_A_PAGE,
) -> Response:
    gpus = await site.service.queries.list_gpus(host, None)
    return site.listing(request, page_of(gpus, cursor, limit))


@router.get("/usage", response_model=list[UsageInfo])
async def list_usage(
    site: TheSite,
    request: Request,
    by: Annotated[list[str] | None, Query(description="show, shot, job, user or day.")] = None,
    since: date | None = None,
    until: date | None = None,
    cursor: Cursor = None,
    limit: Limit = MOST_ON_A_PAGE,
) -> Response:
    """Sums the hours that were booked and used, by show unless `by` says otherwise."""
    usage = await site.service.queries.list_usage(by or ["show"], since, until)
    return site.listing(request, page_of(usage, cursor, limit))
