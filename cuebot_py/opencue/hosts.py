"""Hosts, and the procs on them, which are running attempts."""

import time
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa

from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, Unsupported, serves
from cuebot_py.opencue.editing import configure
from cuebot_py.opencue.frames import unbook
from cuebot_py.opencue.units import allocation_name, epoch, id_of, kib, name_with, resource
from cuebot_py.service.service import Service
from cuebot_py.store import host_queries, queries
from cuebot_py.store.attempt_queries import with_usage
from cuebot_py.store.rows import Row
from cuefarm.errors import Refused
from cuefarm.model.records.hosts import HostInfo
from cuefarm.model.spec import LINUX
from cuefarm.opencue.names import frame_name, part_id
from cuefarm.values.checks import check_text, text_list
from cuefarm.values.units import MILLI

_STATES = dict(enumerate(("UP", "DOWN", "REBOOTING", "REBOOT_WHEN_IDLE", "REPAIR")))
_LOCKS = dict(enumerate(("OPEN", "LOCKED", "NIMBY_LOCKED")))


@serves("Host.FindHost")
async def find_host(service: Service, request: Any) -> Fields:
    [host] = await service.queries.search(all_hosts, check_text(request.name, "host"))
    return {"host": host}


@serves("Host.GetHost")
async def get_host(service: Service, request: Any) -> Fields:
    hosts = {host["name"]: host for host in await service.queries.search(all_hosts)}
    return {"host": hosts[name_with("host", request.id, hosts)]}


@serves("Host.GetHosts", "Allocation.FindHosts")
async def get_hosts(service: Service, request: Any) -> Fields:
    criteria = request.r
    names = await service.queries.search(searches.host_names, criteria)
    wanted: dict[str, Iterable[str]] = {
        "id": criteria.ids,
        "alloc_name": [request.allocation.name]
        if hasattr(request, "allocation")
        else criteria.allocs,
        "state": [_STATES.get(number, "") for number in criteria.states.state],
        "lock_state": [_LOCKS.get(number, "") for number in criteria.lock_states.state],
    }
    hosts = [
        host
        for host in await service.queries.search(all_hosts)
        if host["name"] in names and all(not of or host[key] in of for key, of in wanted.items())
    ]
    return {"hosts": {"hosts": hosts}}


@serves("Host.Lock")
async def lock(service: Service, request: Any) -> None:
    await service.commands.lock_host(request.host.name, locked=True)


@serves("Host.Unlock")
async def unlock(service: Service, request: Any) -> None:
    await service.commands.lock_host(request.host.name, locked=False)


@serves("Host.SetHardwareState")
async def set_hardware_state(service: Service, request: Any) -> None:
    [host] = await service.queries.list_hosts(request.host.name)
    if (state := _STATES.get(request.state)) == "REPAIR":
        await service.commands.quarantine_host(host.name)
    elif state != "UP":
        raise Unsupported("states other than UP and REPAIR")
    elif host.fault:
        await service.commands.clear_host(host.name)


@serves("Host.SetThreadMode")
async def set_thread_mode(service: Service, request: Any) -> None:
    """Accepts only the mode AUTO, whose number is 0, and which every host is in."""
    await find_host(service, request.host)
    if request.mode:
        raise Unsupported("modes other than AUTO. Give the layers 0 cores, for a whole host")


@serves("Host.Delete")
async def delete(service: Service, request: Any) -> None:
    await service.commands.remove_host(request.host.name)


@serves("Host.SetAllocation")
async def set_allocation(service: Service, request: Any) -> None:
    pool = await pool_with(service, request.allocation_id)
    await configure(service, "host", request.host.name, {"pool": pool})


@serves("Allocation.ReparentHosts")
async def reparent_hosts(service: Service, request: Any) -> None:
    pool = await pool_with(service, request.allocation.id)
    known = {id_of("host", host.name): host.name for host in await service.queries.list_hosts(None)}
    for name in [known.get(h.id) or name_with("host", h.id, ()) for h in request.hosts.hosts]:
        await configure(service, "host", name, {"pool": pool})


@serves("Host.AddTags")
async def add_tags(service: Service, request: Any) -> None:
    await _retag(service, request.host.name, (), request.tags)


@serves("Host.RemoveTags")
async def remove_tags(service: Service, request: Any) -> None:
    await _retag(service, request.host.name, request.tags, ())


@serves("Host.RenameTag")
async def rename_tag(service: Service, request: Any) -> None:
    await _retag(service, request.host.name, [request.old_tag], [request.new_tag])


@serves("Host.GetProcs")
async def get_hosts_procs(service: Service, request: Any) -> Fields:
    criteria = SimpleNamespace(hosts=[request.host.name], jobs=(), layers=(), shows=())
    return {"procs": {"procs": [proc for _, proc in await _procs(service, criteria)]}}


@serves("Proc.GetProcs")
async def get_procs(service: Service, request: Any) -> Fields:
    criteria, now = request.r, time.time()

    def is_wanted(pool: str, proc: Fields) -> bool:
        memory, seconds = proc["reserved_memory"], now - proc["dispatch_time"]
        return (
            (not criteria.allocs or allocation_name(pool) in criteria.allocs)
            and all(each.min <= memory <= each.max for each in criteria.memory_range)
            and all(memory >= each.value for each in criteria.memory_greater_than)
            and all(memory <= each.value for each in criteria.memory_less_than)
            and all(each.min <= seconds <= each.max for each in criteria.duration_range)
        )

    procs = [proc for pool, proc in await _procs(service, criteria) if is_wanted(pool, proc)]
    most = max(criteria.max_results, default=0)
    return {
        "procs": {"procs": procs[max(criteria.first_result - 1, 0) :][: most if most > 0 else None]}
    }


@serves("Proc.UnbookProcs")
async def unbook_procs(service: Service, request: Any) -> Fields:
    procs = (await get_procs(service, request))["procs"]["procs"]
    await unbook(service, [SimpleNamespace(id=proc["id"]) for proc in procs], request.kill)
    return {"num_procs": len(procs)}


async def pool_with(service: Service, id: str) -> str:
    return name_with("allocation", id, [pool.name for pool in await service.queries.list_pools()])


def all_hosts(connection: sa.Connection, name: str | None = None) -> list[Fields]:
    cards, commented = searches.card_memory(connection), searches.commented_hosts(connection)
    return [
        _host(host, *cards.get(host.name, (0, 0))) | {"has_comment": host.name in commented}
        for host in host_queries.list_hosts(connection, name)
    ]


async def _retag(service: Service, name: str, removed: Iterable[str], added: Iterable[str]) -> None:
    [host] = await service.queries.list_hosts(name)
    rows = await service.queries.search(queries.settings_rows, "host")
    settings: Row = next((row["settings"] for row in rows if row["name"] == name), {})
    own = set(text_list(settings.get("tags"), "tags"))
    for tag in sorted(set(removed) & set(host.tags) - own):
        raise Refused(f"Tag {tag!r} comes from the agent on {name}. Change its --tags.")
    await configure(service, "host", name, {"tags": sorted(own - set(removed) | set(added))})


def _host(host: HostInfo, card_mib: int, card_booked_mib: int) -> Fields:
    memory = dict.fromkeys(("memory", "total_memory"), kib(host.memory_mib))
    memory |= dict.fromkeys(
        ("idle_memory", "free_memory"), kib(host.memory_mib - host.memory_booked_mib)
    )
    memory |= dict.fromkeys(("gpu_memory", "total_gpu_memory"), kib(card_mib))
    memory |= dict.fromkeys(("idle_gpu_memory", "free_gpu_memory"), kib(card_mib - card_booked_mib))
    return memory | {
        "id": id_of("host", host.name),
        "name": host.name,
        "alloc_name": allocation_name(host.pool),
        "os": (host.os or LINUX).capitalize(),
        "tags": host.tags,
        "state": {"up": "UP", "quarantined": "REPAIR"}.get(host.state, "DOWN"),
        "lock_state": "LOCKED" if host.locked else "NIMBY_LOCKED" if host.reclaimed else "OPEN",
        "boot_time": int(time.time()),  # not known, and 0 would read as decades of uptime
        "ping_time": int(time.time()) if host.state in ("up", "quarantined") else 0,
        "cores": host.cores,
        "idle_cores": host.cores - host.cores_booked,
        "gpus": host.gpus,
        "idle_gpus": host.gpus - host.gpus_booked,
    }


async def _procs(service: Service, criteria: Any) -> list[tuple[str, Fields]]:
    """Returns the procs that match, each with its pool. A proc has its frame's id."""
    readings = service.dispatcher.streams.readings
    rows = await service.queries.search(searches.running_attempts, criteria)
    return [(row["pool"], _proc(with_usage(row, readings))) for row in rows]


def _proc(row: Row) -> Fields:
    if row["parked"]:  # it is still on its host, where it books only memory
        row = row | {"millicores": 0, "gpus": (), "card_mib": 0}
    cores, gpus = row["millicores"] / MILLI, len(row["gpus"])
    return {
        "id": part_id(row["job_id"], row["layer_index"], row["position"]),
        "name": resource(row["host"], cores, gpus),
        "show_name": row["show"],
        "group_name": row["show"],
        "job_name": row["job"],
        "frame_name": frame_name(row["frame"], row["layer"]),
        "services": [row["service"]] if row["service"] else [],
        "log_path": row["log_path"],
        "bookedTime": epoch(row["started_at"]),
        "dispatch_time": epoch(row["started_at"]),
        "reserved_cores": cores,
        "reserved_gpus": gpus,
        "reserved_memory": kib(row["memory_mib"]),
        "reserved_gpu_memory": kib(row["card_mib"]),
        "used_memory": kib(row["max_memory_mib"]),
        "used_gpu_memory": kib(row["max_gpu_memory_mib"]),
    }
