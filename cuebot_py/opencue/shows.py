"""Shows, each with one group for all its jobs, and their subscriptions to pools."""

import math
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, named, serves
from cuebot_py.opencue.editing import configure, require_new
from cuebot_py.opencue.hosts import pool_with
from cuebot_py.opencue.jobs import job_message
from cuebot_py.opencue.units import FACILITY, allocation_name, frame_counts, id_of, name_with
from cuebot_py.service.service import Service
from cuebot_py.store import queries
from cuefarm.model.records.jobs import JobInfo
from cuefarm.model.records.settings import ShowInfo
from cuefarm.values.units import MAX_CAP

_HUNDREDTHS = 100
_SHARE = "cores", "max_cores", "gpus", "max_gpus"


@serves("Show.GetShows", "Show.GetActiveShows")
async def get_shows(service: Service, request: Any) -> Fields:
    return {"shows": {"shows": await service.queries.search(_shows)}}


@serves("Show.FindShow")
async def find_show(service: Service, request: Any) -> Fields:
    return {"show": named("show", request.name, await service.queries.search(_shows))}


@serves("Show.CreateShow")
async def create_show(service: Service, request: Any) -> Fields:
    await require_new(service, "show", request.name)
    await configure(service, "show", request.name, {})
    return await find_show(service, request)


@serves("Show.Delete")
async def delete_show(service: Service, request: Any) -> None:
    await service.commands.delete_settings("show", request.show.name)


@serves("Show.GetJobs")
async def get_jobs(service: Service, request: Any) -> Fields:
    return await _jobs_of(service, request.show.name)


@serves("Show.GetJobWhiteboard")
async def get_whiteboard(service: Service, request: Any) -> Fields:
    show = request.show.name
    found = await service.queries.search(searches.pending_jobs_of, show)
    return {
        "whiteboard": _group(show, found, "stats")
        | {"jobs": [job.info.id for job in found], "inline_jobs": [*map(job_message, found)]}
    }


@serves("Show.GetRootGroup")
async def get_root_group(service: Service, request: Any) -> Fields:
    show = (await find_show(service, request.show))["show"]["name"]
    found = await service.queries.search(searches.pending_jobs_of, show)
    return {"group": _group(show, found, "group_stats")}


@serves("Show.GetGroups")
async def get_groups(service: Service, request: Any) -> Fields:
    return {"groups": {"groups": [(await get_root_group(service, request))["group"]]}}


@serves("Group.GetJobs")
async def get_groups_jobs(service: Service, request: Any) -> Fields:
    shows = await service.queries.search(queries.settings_rows, "show")
    return await _jobs_of(service, name_with("group", request.group.id, (s["name"] for s in shows)))


@serves("Show.GetFilters")
async def get_filters(service: Service, request: Any) -> Fields:
    """Lists none, since nothing changes a job as it is launched."""
    await find_show(service, request.show)
    return {"filters": {"filters": []}}


@serves("Show.GetServiceOverrides")
async def get_service_overrides(service: Service, request: Any) -> Fields:
    """Services are the same for every show."""
    await find_show(service, request.show)
    return {"service_overrides": {"service_overrides": []}}


@serves("Show.GetSubscriptions")
async def get_shows_subscriptions(service: Service, request: Any) -> Fields:
    shares = await service.queries.list_shows()
    return _listed(share for share in shares if share.name == request.show.name)


@serves("Allocation.GetSubscriptions")
async def get_allocations_subscriptions(service: Service, request: Any) -> Fields:
    pool = await pool_with(service, request.allocation.id)
    return _listed(share for share in await service.queries.list_shows() if share.pool == pool)


@serves("Show.CreateSubscription")
async def create_subscription(service: Service, request: Any) -> Fields:
    show = (await find_show(service, request.show))["show"]["name"]
    pool = await pool_with(service, request.allocation_id)
    sizes = {"cores": round(request.size, 2), "max_cores": round(request.burst, 2)}
    await _subscribe(service, show, pool, sizes)
    return {"subscription": _subscription(await _share_with(service, _id_of(show, pool)))}


@serves("Subscription.Find")
async def find_subscription(service: Service, request: Any) -> Fields:
    subscriptions = [*map(_subscription, await service.queries.list_shows())]
    return {"subscription": named("subscription", request.name, subscriptions)}


@serves("Subscription.Get")
async def get_subscription(service: Service, request: Any) -> Fields:
    return {"subscription": _subscription(await _share_with(service, request.id))}


@serves("Subscription.SetSize")
async def set_size(service: Service, request: Any) -> None:
    await _resubscribe(service, request, {"cores": request.new_size / _HUNDREDTHS})


@serves("Subscription.SetBurst")
async def set_burst(service: Service, request: Any) -> None:
    await _resubscribe(service, request, {"max_cores": request.burst / _HUNDREDTHS})


@serves("Subscription.Delete")
async def delete_subscription(service: Service, request: Any) -> None:
    await _resubscribe(service, request, dict.fromkeys(_SHARE))


async def _jobs_of(service: Service, show: str) -> Fields:
    found = await service.queries.search(searches.pending_jobs_of, show)
    return {"jobs": {"jobs": [*map(job_message, found)]}}


def _group(show: str, jobs: Iterable[searches.FoundJob], stats_key: str) -> Fields:
    """Returns a show's one group. OpenCue's two messages for it differ in the key of its counts."""
    unset = "default_job_priority", "default_job_min_cores", "default_job_max_cores", "max_cores"
    group = dict.fromkeys((*unset, "default_job_min_gpus", "default_job_max_gpus", "max_gpus"), -1)
    stats = _stats((job.info for job in jobs), "running dead depend waiting")
    return group | {"id": id_of("group", show), "name": show, stats_key: stats}


async def _resubscribe(service: Service, request: Any, sizes: Fields) -> None:
    share = await _share_with(service, request.subscription.id)
    await _subscribe(service, share.name, share.pool, sizes)


async def _subscribe(service: Service, show: str, pool: str, sizes: Fields) -> None:
    await configure(service, "show", show, {f"{pool}/{key}": size for key, size in sizes.items()})


async def _share_with(service: Service, id: str) -> ShowInfo:
    shares = {f"{s.pool}/{s.name}": s for s in await service.queries.list_shows()}
    return shares[name_with("subscription", id, shares)]


def _id_of(show: str, pool: str) -> str:
    return id_of("subscription", f"{pool}/{show}")


def _listed(shares: Iterable[ShowInfo]) -> Fields:
    return {"subscriptions": {"subscriptions": [*map(_subscription, shares)]}}


def _subscription(share: ShowInfo) -> Fields:
    return {
        "id": _id_of(share.name, share.pool),
        "name": f"{allocation_name(share.pool)}.{share.name}",
        "show_name": share.name,
        "facility": FACILITY,
        "allocation_name": allocation_name(share.pool),
        "size": round(share.cores * _HUNDREDTHS),
        "burst": round((MAX_CAP if share.max_cores is None else share.max_cores) * _HUNDREDTHS),
        "reserved_cores": round(share.cores_booked * _HUNDREDTHS),
        "reserved_gpus": math.ceil(share.gpus_booked),
    }


def _shows(connection: sa.Connection) -> list[Fields]:
    jobs = queries.jobs_where(connection, searches.PENDING)
    return [
        {
            "id": id_of("show", name),
            "name": name,
            "show_stats": _stats((job for job in jobs if job.show == name), "running dead pending"),
        }
        | dict.fromkeys(("active", "booking_enabled", "dispatch_enabled"), True)
        | dict.fromkeys(("default_max_cores", "default_max_gpus"), MAX_CAP)
        for name in (row["name"] for row in queries.settings_rows(connection, "show"))
    ]


def _stats(of_jobs: Iterable[JobInfo], states: str) -> Fields:
    jobs = list(of_jobs)
    counts = [frame_counts(job.frames) for job in jobs]
    keys = (f"{state}_frames" for state in states.split())
    return {key: sum(each[key] for each in counts) for key in keys} | {
        "pending_jobs": len(jobs),
        "reserved_cores": sum(job.cores_booked for job in jobs),
        "reserved_gpus": sum(job.gpus_booked for job in jobs),
    }
