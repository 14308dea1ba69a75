"""Services and limits."""

from typing import Any

from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, Unsupported, named, serves
from cuebot_py.opencue.native import Native
from cuebot_py.opencue.units import id_of, kib, size_of
from cuebot_py.store import reports
from cuefarm.model.records import LimitInfo, ServiceInfo
from cuefarm.opencue.layers import any_of_tags


@serves("Service.GetDefaultServices")
async def get_services(native: Native, request: Any) -> Fields:
    return {"services": {"services": [*map(_service, await native.read(reports.list_services))]}}


@serves("Service.GetService")
async def get_service(native: Native, request: Any) -> Fields:
    services = (await get_services(native, request))["services"]["services"]
    return {"service": named("service", request.name, services)}


@serves("Service.CreateService")
async def create_service(native: Native, request: Any) -> Fields:
    await native.require_new("service", request.data.name)
    await _set_service(native, request.data)
    return await get_service(native, request.data)


@serves("Service.Update")
async def update_service(native: Native, request: Any) -> None:
    await get_service(native, request.service)
    await _set_service(native, request.service)


@serves("Service.Delete")
async def delete_service(native: Native, request: Any) -> None:
    await native.call("DeleteSettings", kind="service", name=request.service.name)


@serves("Limit.GetHolds")
async def get_holds(native: Native, request: Any) -> Fields:
    per = {each.name: each.per for each in await native.read(reports.list_limits)}
    holds = [
        {
            "limit_id": id_of("limit", row["limit"]),
            "limit_name": row["limit"],
            "host_id": id_of("host", row["host"]),
            "host_name": row["host"],
            "tokens": 1 if per[row["limit"]] == "host" else row["frames"],
        }
        for row in await native.read(searches.seats_taken)
        if row["limit"] in per
        if request.limit_name in ("", row["limit"]) and request.host_name in ("", row["host"])
    ]
    return {"holds": holds}


@serves("Limit.GetAll")
async def get_limits(native: Native, request: Any) -> Fields:
    return {"limits": [*map(_limit, await native.read(reports.list_limits))]}


@serves("Limit.Find")
async def find_limit(native: Native, request: Any) -> Fields:
    return {"limit": named("limit", request.name, (await get_limits(native, request))["limits"])}


@serves("Limit.Create")
async def create_limit(native: Native, request: Any) -> Fields:
    await native.require_new("limit", request.name)
    await native.configure("limit", request.name, {"seats": request.max_value})
    return await find_limit(native, request)


@serves("Limit.SetMaxValue")
async def set_limit(native: Native, request: Any) -> None:
    await find_limit(native, request)
    await native.configure("limit", request.name, {"seats": request.max_value})


@serves("Limit.Delete")
async def delete_limit(native: Native, request: Any) -> None:
    await native.call("DeleteSettings", kind="limit", name=request.name)


async def _set_service(native: Native, service: Any) -> None:
    if service.timeout or service.timeout_llu:
        raise Unsupported("a service's timeouts. Set them on layers")
    needs = {
        "cores": service.min_cores / 100 or None,
        "memory": size_of(service.min_memory),
        "gpus": service.min_gpus or None,
        "gpu_memory": size_of(service.min_gpu_memory),
        "tags": any_of_tags(service.tags),
    }
    await native.configure("service", service.name, needs)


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
