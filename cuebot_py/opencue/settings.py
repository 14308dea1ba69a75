"""Services and limits."""

from typing import Any

from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, Unsupported, named, serves
from cuebot_py.opencue.editing import configure, require_new
from cuebot_py.opencue.units import id_of, kib, size_of
from cuebot_py.service.service import Service
from cuefarm.errors import Refused, no_such
from cuefarm.model.records.settings import LimitInfo, ServiceInfo
from cuefarm.opencue.layers import any_of_tags


@serves("Service.GetDefaultServices")
async def get_services(service: Service, request: Any) -> Fields:
    return {"services": {"services": [*map(_service, await service.queries.list_services())]}}


@serves("Service.GetService")
async def get_service(service: Service, request: Any) -> Fields:
    services = (await get_services(service, request))["services"]["services"]
    return {"service": named("service", request.name, services)}


@serves("Service.CreateService")
async def create_service(service: Service, request: Any) -> Fields:
    await require_new(service, "service", request.data.name)
    await _set_service(service, request.data)
    return await get_service(service, request.data)


@serves("Service.Update")
async def update_service(service: Service, request: Any) -> None:
    await get_service(service, request.service)
    await _set_service(service, request.service)


@serves("Service.Delete")
async def delete_service(service: Service, request: Any) -> None:
    await service.commands.delete_settings("service", request.service.name)


@serves("Limit.GetHolds")
async def get_holds(service: Service, request: Any) -> Fields:
    per = {each.name: each.per for each in await service.queries.list_limits()}
    holds = [
        {
            "limit_id": id_of("limit", row["limit"]),
            "limit_name": row["limit"],
            "host_id": id_of("host", row["host"]),
            "host_name": row["host"],
            "tokens": 1 if per[row["limit"]] == "host" else row["frames"],
        }
        for row in await service.queries.search(searches.seats_taken)
        if row["limit"] in per
        if request.limit_name in ("", row["limit"]) and request.host_name in ("", row["host"])
    ]
    return {"holds": holds}


@serves("Limit.GetAll")
async def get_limits(service: Service, request: Any) -> Fields:
    return {"limits": [*map(_limit, await service.queries.list_limits())]}


@serves("Limit.Find")
async def find_limit(service: Service, request: Any) -> Fields:
    return {"limit": named("limit", request.name, (await get_limits(service, request))["limits"])}


@serves("Limit.Create")
async def create_limit(service: Service, request: Any) -> Fields:
    await require_new(service, "limit", request.name)
    await configure(service, "limit", request.name, {"seats": request.max_value})
    return await find_limit(service, request)


@serves("Limit.SetMaxValue")
async def set_limit(service: Service, request: Any) -> None:
    await find_limit(service, request)
    await configure(service, "limit", request.name, {"seats": request.max_value})


@serves("Limit.Rename")
async def rename_limit(service: Service, request: Any) -> None:
    """Replaces a limit by a copy. Layers know a limit by its name, so none may still need it."""
    limits = {each.name: each for each in await service.queries.list_limits()}
    if not (old := limits.get(request.old_name)):
        raise no_such("limit", request.old_name, limits)
    await require_new(service, "limit", request.new_name)
    for job in farm.jobs.values() if (farm := service.dispatcher.farm) else ():
        if not job.finished and any(old.name in layer.spec.limits for layer in job.layers):
            raise Refused(f"Job {job.spec.name!r} needs limit {old.name!r}. Rename it afterwards.")
    await configure(service, "limit", request.new_name, {"seats": old.seats, "per": old.per})
    await service.commands.delete_settings("limit", old.name)


@serves("Limit.Delete")
async def delete_limit(service: Service, request: Any) -> None:
    await service.commands.delete_settings("limit", request.name)


async def _set_service(service: Service, message: Any) -> None:
    if message.timeout or message.timeout_llu:
        raise Unsupported("a service's timeouts. Set them on layers")
    needs = {
        "cores": message.min_cores / 100 or None,
        "memory": size_of(message.min_memory),
        "gpus": message.min_gpus or None,
        "gpu_memory": size_of(message.min_gpu_memory),
        "tags": any_of_tags(message.tags),
    }
    await configure(service, "service", message.name, needs)


def _service(service: ServiceInfo) -> Fields:
    return {
        "id": id_of("service", service.name),
        "name": service.name,
        "min_cores": round((service.cores or 1) * 100),
        "min_memory": kib(service.memory_mib),
        # The farm raises memory by a quarter. pycue will not save a service in which this is 0.
        "min_memory_increase": kib(service.memory_mib or 256) // 4,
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
