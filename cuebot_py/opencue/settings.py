"""Shows, services, limits, and allocations, which are pools."""

from typing import Any

import sqlalchemy as sa

from cuebot_py.opencue.calls import Fields, serves
from cuebot_py.opencue.hosts import all_hosts
from cuebot_py.opencue.native import Native
from cuebot_py.opencue.units import FACILITY, allocation_name, allocation_tag, id_of, kib
from cuebot_py.store import queries, reports
from cuefarm.errors import Refused, no_such
from cuefarm.records import LimitInfo, ServiceInfo
from cuefarm.units import MAX_CAP


@serves("Show.GetShows", "Show.GetActiveShows")
async def get_shows(native: Native, request: Any) -> Fields:
    return {"shows": {"shows": await native.read(_shows)}}


@serves("Show.FindShow")
async def find_show(native: Native, request: Any) -> Fields:
    return {"show": _named("show", request.name, await native.read(_shows))}


@serves("Service.GetDefaultServices")
async def get_services(native: Native, request: Any) -> Fields:
    return {"services": {"services": [*map(_service, await native.read(reports.list_services))]}}


@serves("Service.GetService")
async def get_service(native: Native, request: Any) -> Fields:
    services = (await get_services(native, request))["services"]["services"]
    return {"service": _named("service", request.name, services)}


@serves("Limit.GetAll")
async def get_limits(native: Native, request: Any) -> Fields:
    return {"limits": [*map(_limit, await native.read(reports.list_limits))]}


@serves("Limit.Find")
async def find_limit(native: Native, request: Any) -> Fields:
    return {"limit": _named("limit", request.name, (await get_limits(native, request))["limits"])}


@serves("Limit.Create")
async def create_limit(native: Native, request: Any) -> Fields:
    if any(each.name == request.name for each in await native.read(reports.list_limits)):
        raise Refused(f"There is a limit {request.name!r}. Set its maximum instead.")
    await native.configure("limit", request.name, {"seats": request.max_value})
    return await find_limit(native, request)


@serves("Limit.SetMaxValue")
async def set_limit(native: Native, request: Any) -> None:
    await find_limit(native, request)
    await native.configure("limit", request.name, {"seats": request.max_value})


@serves("Limit.Delete")
async def delete_limit(native: Native, request: Any) -> None:
    await native.call("DeleteSettings", kind="limit", name=request.name)


@serves("Allocation.GetAll")
async def get_allocations(native: Native, request: Any) -> Fields:
    return {"allocations": {"allocations": await native.read(_allocations)}}


@serves("Allocation.Find")
async def find_allocation(native: Native, request: Any) -> Fields:
    return {"allocation": _named("pool", request.name, await native.read(_allocations))}


@serves("Allocation.GetHosts")
async def get_allocations_hosts(native: Native, request: Any) -> Fields:
    hosts = await native.read(all_hosts)
    return {"hosts": {"hosts": [h for h in hosts if h["alloc_name"] == request.allocation.name]}}


def _named(kind: str, name: str, messages: list[Fields]) -> Fields:
    for message in messages:
        if message["name"] == name:
            return message
    raise no_such(kind, name, [message["name"] for message in messages])


def _shows(connection: sa.Connection) -> list[Fields]:
    jobs = queries.jobs_where(connection, queries.listed(False, None))
    shows = []
    for name in dict.fromkeys(each.name for each in reports.list_shows(connection)):
        own = [job for job in jobs if job.show == name]
        stats = {
            "pending_jobs": len(own),
            "running_frames": sum(job.frames["running"] + job.frames["held"] for job in own),
            "pending_frames": sum(job.frames["waiting"] + job.frames["depend"] for job in own),
            "dead_frames": sum(job.frames["dead"] for job in own),
            "reserved_cores": sum(job.cores_booked for job in own),
            "reserved_gpus": sum(job.gpus_booked for job in own),
        }
        shows.append(
            {"id": id_of("show", name), "name": name, "show_stats": stats}
            | dict.fromkeys(("active", "booking_enabled", "dispatch_enabled"), True)
            | dict.fromkeys(("default_max_cores", "default_max_gpus"), MAX_CAP)
        )
    return shows


def _service(service: ServiceInfo) -> Fields:
    return {
        "id": id_of("service", service.name),
        "name": service.name,
        "min_cores": round((service.cores or 1) * 100),
        "min_memory": kib(service.memory_mib),
        "min_gpus": service.gpus,
        "min_gpu_memory": kib(service.gpu_memory_mib),
        "tags": [tag for either in service.tags for tag in either.split("|")],
    }


def _limit(limit: LimitInfo) -> Fields:
    return {
        "id": id_of("limit", limit.name),
        "name": limit.name,
        "max_value": limit.seats,
        "current_running": limit.seats_used,
        "current_usage": limit.seats_used,
    }


def _allocations(connection: sa.Connection) -> list[Fields]:
    hosts, allocations = all_hosts(connection), []
    for pool in reports.list_pools(connection):
        own = [host for host in hosts if host["alloc_name"] == allocation_name(pool.name)]
        locked = [host for host in own if host["lock_state"] != "OPEN"]
        usable = [host for host in own if (host["state"], host["lock_state"]) == ("UP", "OPEN")]
        down = [host for host in own if host["state"] != "UP"]
        stats = {"hosts": len(own), "locked_hosts": len(locked), "down_hosts": len(down)}
        for unit in ("cores", "gpus"):
            stats[unit] = sum(host[unit] for host in own)
            stats[f"idle_{unit}"] = sum(host[f"idle_{unit}"] for host in own)
            stats[f"running_{unit}"] = stats[unit] - stats[f"idle_{unit}"]
            stats[f"available_{unit}"] = sum(host[f"idle_{unit}"] for host in usable)
            stats[f"locked_{unit}"] = sum(host[f"idle_{unit}"] for host in locked)
        allocations.append(
            {
                "id": id_of("allocation", pool.name),
                "name": allocation_name(pool.name),
                "tag": allocation_tag(pool.name),
                "facility": FACILITY,
                "stats": stats,
            }
        )
    return allocations
