"""Allocations, which are pools, and their one facility."""

from typing import Any

import sqlalchemy as sa

from cuebot_py.opencue.calls import Fields, Unsupported, named, serves
from cuebot_py.opencue.hosts import all_hosts, pool_with
from cuebot_py.opencue.native import Native
from cuebot_py.opencue.units import FACILITY, allocation_name, allocation_tag, id_of
from cuebot_py.store import reports
from cuefarm.errors import Refused
from cuefarm.model.agent_messages import DEFAULT_POOL


@serves("Facility.Get")
async def get_facility(native: Native, request: Any) -> Fields:
    facilities = [{"id": id_of("facility", FACILITY), "name": FACILITY}]
    return {"facility": named("facility", request.name, facilities)}


@serves("Allocation.GetAll")
async def get_allocations(native: Native, request: Any) -> Fields:
    return {"allocations": {"allocations": await native.read(_allocations)}}


@serves("Allocation.Find")
async def find_allocation(native: Native, request: Any) -> Fields:
    return {"allocation": named("pool", request.name, await native.read(_allocations))}


@serves("Allocation.GetHosts")
async def get_allocations_hosts(native: Native, request: Any) -> Fields:
    hosts = await native.read(all_hosts)
    return {"hosts": {"hosts": [h for h in hosts if h["alloc_name"] == request.allocation.name]}}


@serves("Allocation.Get")
async def get_allocation(native: Native, request: Any) -> Fields:
    return await _allocation_of(native, await pool_with(native, request.id))


@serves("Allocation.GetDefault")
async def get_default(native: Native, request: Any) -> Fields:
    return await _allocation_of(native, DEFAULT_POOL)


@serves("Allocation.Create")
async def create(native: Native, request: Any) -> Fields:
    pool = request.name.removeprefix(f"{FACILITY}.")
    if request.tag not in ("", pool):
        raise Unsupported("a tag that is not its name. Tag the hosts instead")
    if allocation_name(pool) == allocation_name(DEFAULT_POOL):
        raise Refused(f"{allocation_name(pool)} is the default pool. Choose another name.")
    await native.require_new("pool", pool)
    await native.configure("pool", pool, {})
    return await _allocation_of(native, pool)


@serves("Allocation.Delete")
async def delete(native: Native, request: Any) -> None:
    pool = await pool_with(native, request.allocation.id)
    await native.call("DeleteSettings", kind="pool", name=pool)


async def _allocation_of(native: Native, pool: str) -> Fields:
    return {"allocation": named("pool", allocation_name(pool), await native.read(_allocations))}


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
