"""Allocations, which are pools, and their one facility."""

from typing import Any

import sqlalchemy as sa

from cuebot_py.opencue.calls import Fields, Unsupported, named, serves
from cuebot_py.opencue.editing import configure, require_new
from cuebot_py.opencue.hosts import all_hosts, pool_with
from cuebot_py.opencue.units import FACILITY, allocation_name, allocation_tag, id_of
from cuebot_py.service.service import Service
from cuebot_py.store import reports
from cuefarm.errors import Refused
from cuefarm.model.agent_messages import DEFAULT_POOL


@serves("Facility.Get")
async def get_facility(service: Service, request: Any) -> Fields:
    facilities = [{"id": id_of("facility", FACILITY), "name": FACILITY}]
    return {"facility": named("facility", request.name, facilities)}


@serves("Allocation.GetAll")
async def get_allocations(service: Service, request: Any) -> Fields:
    return {"allocations": {"allocations": await service.queries.search(_allocations)}}


@serves("Allocation.Find")
async def find_allocation(service: Service, request: Any) -> Fields:
    return {"allocation": named("pool", request.name, await service.queries.search(_allocations))}


@serves("Allocation.GetHosts")
async def get_allocations_hosts(service: Service, request: Any) -> Fields:
    hosts = await service.queries.search(all_hosts)
    return {"hosts": {"hosts": [h for h in hosts if h["alloc_name"] == request.allocation.name]}}


@serves("Allocation.Get")
async def get_allocation(service: Service, request: Any) -> Fields:
    return await _allocation_of(service, await pool_with(service, request.id))


@serves("Allocation.GetDefault")
async def get_default(service: Service, request: Any) -> Fields:
    return await _allocation_of(service, DEFAULT_POOL)


@serves("Allocation.Create")
async def create(service: Service, request: Any) -> Fields:
    pool = request.name.removeprefix(f"{FACILITY}.")
    if request.tag not in ("", pool):
        raise Unsupported("a tag that is not its name. Tag the hosts instead")
    if allocation_name(pool) == allocation_name(DEFAULT_POOL):
        raise Refused(f"{allocation_name(pool)} is the default pool. Choose another name.")
    await require_new(service, "pool", pool)
    await configure(service, "pool", pool, {})
    return await _allocation_of(service, pool)


@serves("Allocation.Delete")
async def delete(service: Service, request: Any) -> None:
    pool = await pool_with(service, request.allocation.id)
    await service.commands.delete_settings("pool", pool)


async def _allocation_of(service: Service, pool: str) -> Fields:
    allocations = await service.queries.search(_allocations)
    return {"allocation": named("pool", allocation_name(pool), allocations)}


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
