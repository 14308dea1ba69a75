"""The child process that calls NVML, where a sick card can hang a call without harm.

It answers each line of its input with a line of JSON. The questions are `count`, `driver`, a card's
index, `work` and a card's index, `limits` and some UUIDs, `links`, `checkpoints`, and `xids`, which
are those since it was last asked.
"""

import ctypes
import functools
import json
import sys
import time
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import pynvml as nvml

from cuefarm.model.needs import FAR, GPU_LINKS
from rqd_py.children import send_answers
from rqd_py.keeper.checkpoints import why_unable
from rqd_py.keeper.platforms import machine

_T = TypeVar("_T")

_NO_DRIVER = (nvml.NVML_ERROR_LIBRARY_NOT_FOUND, nvml.NVML_ERROR_DRIVER_NOT_LOADED)
_LOST = (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED)
_UNSUPPORTED = (
    nvml.NVML_ERROR_NOT_SUPPORTED,
    nvml.NVML_ERROR_NO_PERMISSION,
    nvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
)
_MOST_EVENTS = 1000
_CPUS_PER_WORD = 64
_OLDEST_SAMPLE_MICROS = 1_500_000

_handles: dict[int, object] = {}
"""The handles of the cards that last answered, by index."""
_uuids: dict[int | None, str] = {}
"""Each card's UUID by its handle's address, since a card that fell off the bus cannot be asked."""
_parts: dict[int, dict[str, object]] = {}
"""The handles of what can be booked of each card, by UUID."""
_cursors: dict[str, int] = {}
"""The time of the last sample of a process that each of those gave."""
_listed: dict[int | None, Collection[int]] = {}
"""The processes that each of them last listed, by its handle's address."""


def answer(question: str) -> dict[str, Any]:
    if question == "checkpoints":  # which can be known before the driver has started
        return {"trouble": why_unable()}
    try:
        _initialise()
        if question.isdigit():
            return _card(int(question))
        if question.startswith("work "):
            parts = _parts.get(int(question.split()[1]), {})
            return {"work": [_work(uuid, handle) for uuid, handle in parts.items()]}
        if question.startswith("limits "):  # which only a system with caps is asked
            from rqd_py.keeper.platforms.linux.caps import try_cgroup_limits

            return {"trouble": try_cgroup_limits(question.split()[1:])}
        calls = {
            "count": nvml.nvmlDeviceGetCount,
            "driver": nvml.nvmlSystemGetDriverVersion,
            "links": _links,
            "xids": _xids,
        }
        return {question: calls[question]()}
    except nvml.NVMLError as error:
        return {
            "error": str(error),
            "no_driver": error.value in _NO_DRIVER,
            "lost": error.value in _LOST,
            "forbidden": error.value == nvml.NVML_ERROR_NO_PERMISSION,
        }


@functools.cache
def _initialise() -> None:
    nvml.nvmlInit()


def _card(index: int) -> dict[str, Any]:
    """Reads one card. Its `parts` are what can be booked: its MIG instances, or else itself."""
    _handles.pop(index, None)
    _parts.pop(index, None)
    handle = nvml.nvmlDeviceGetHandleByIndex(index)
    uuid = nvml.nvmlDeviceGetUUID(handle)
    _watch(handle, uuid)
    mig_mode = _if_known(lambda: nvml.nvmlDeviceGetMigMode(handle)[0])
    mig = mig_mode == nvml.NVML_DEVICE_MIG_ENABLE
    compute_mode = _if_known(lambda: nvml.nvmlDeviceGetComputeMode(handle))
    sensors = {
        "temperature_c": _if_known(
            lambda: nvml.nvmlDeviceGetTemperature(handle, nvml.NVML_TEMPERATURE_GPU)
        ),
        "power_w": _if_known(lambda: round(nvml.nvmlDeviceGetPowerUsage(handle) / 1000)),
    }
    offer = {"index": index, "mig": mig, "shareable": not compute_mode}
    bookable = _instances(handle) if mig else [handle]
    parts = [_part(each, offer, sensors) for each in bookable]
    prohibited = compute_mode == nvml.NVML_COMPUTEMODE_PROHIBITED
    found = {
        "uuid": uuid,
        "parts": [] if prohibited else parts,
        "unusable": _why_unusable(prohibited, bool(parts)),
        "site": _site(handle),
        "memory_fault": _memory_fault(handle),
    }
    _handles[index] = handle
    _parts[index] = {p["offer"]["uuid"]: each for p, each in zip(parts, bookable, strict=True)}
    return found


def _why_unusable(prohibited: bool, has_parts: bool) -> str | None:
    if prohibited:
        return "its compute mode is Prohibited; set it with nvidia-smi -c DEFAULT"
    return None if has_parts else "MIG is on, and it has no instance; make some, or turn MIG off"


def _instances(handle: object) -> list[object]:
    slots = range(nvml.nvmlDeviceGetMaxMigDeviceCount(handle))
    find = functools.partial(nvml.nvmlDeviceGetMigDeviceHandleByIndex, handle)
    return [found for slot in slots if (found := _if_known(functools.partial(find, slot)))]


def _part(handle: object, offer: dict[str, Any], sensors: dict[str, Any]) -> dict[str, Any]:
    memory = _memory(handle)
    total = memory.total if memory else 0
    return {
        "offer": offer
        | {
            "uuid": nvml.nvmlDeviceGetUUID(handle),
            "model": _if_known(lambda: nvml.nvmlDeviceGetName(handle).strip()) or "unknown",
            "memory_mib": total >> 20,
        },
        # Not in the offer, since an agent that was upgraded and not restarted would refuse it.
        "reserved_mib": min(getattr(memory, "reserved", 0), total) >> 20,
        "reading": sensors
        | {
            "utilization": _utilization(handle),
            "memory_used_mib": memory.used >> 20 if memory and total else None,
        },
        "processes": _processes(handle),
        "instance": _if_known(lambda: _instance_ids(handle)) if offer["mig"] else None,
    }


def _memory(handle: object) -> Any:
    return _first_supported(
        # The first version counts the driver's own reserve as used.
        lambda: nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2),
        lambda: nvml.nvmlDeviceGetMemoryInfo(handle),
    )


def _work(uuid: str, handle: object) -> dict[str, Any]:
    """Reads what changes quickly. It makes none of the slow calls, since it is asked often."""
    return {
        "uuid": uuid,
        "utilization": _utilization(handle),
        "samples": _samples(uuid, handle),
        "processes": _processes(handle),
        "milliwatts": _if_known(lambda: nvml.nvmlDeviceGetPowerUsage(handle)),
        "millijoules": _if_known(lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(handle)),
        "at": time.monotonic(),
    }


def _utilization(handle: object) -> int | None:
    return _if_known(lambda: nvml.nvmlDeviceGetUtilizationRates(handle).gpu)


def _samples(uuid: str, handle: object) -> list[tuple[int, int]] | None:
    """Lists the pid and percentage of each process that has worked since the last sample.

    Returns None if the driver gives no such samples.
    """
    # From an older cursor the driver would average over work that has long ended.
    now = time.time_ns() // 1000
    since = min(max(_cursors.get(uuid, 0), now - _OLDEST_SAMPLE_MICROS), now)
    try:
        samples = nvml.nvmlDeviceGetProcessUtilization(handle, since)
    except nvml.NVMLError as error:
        return None if error.value in _UNSUPPORTED else []  # an idle card raises NotFound
    # Some drivers return entries that they never filled in.
    sound = [each for each in samples if each.pid and each.smUtil <= 100]
    _cursors[uuid] = max([since, *(each.timeStamp for each in sound)])
    return [(each.pid, each.smUtil) for each in sound if each.smUtil]


def _instance_ids(handle: object) -> list[int]:
    return [nvml.nvmlDeviceGetGpuInstanceId(handle), nvml.nvmlDeviceGetComputeInstanceId(handle)]


def _processes(handle: object) -> list[tuple[int, int | None]] | None:
    """Lists the pid and MiB of each process on a card, or returns None if the driver will not.

    One that both computes and draws is in two of NVML's lists, with the same memory.
    """
    used, told = {}, False
    for kind in ("Compute", "Graphics", "MPSCompute"):
        # By version, because the plain names raise another class of error on older drivers.
        names = (f"nvmlDeviceGet{kind}RunningProcesses_{version}" for version in ("v3", "v2"))
        calls = (functools.partial(getattr(nvml, n), handle) for n in names if hasattr(nvml, n))
        listed = _if_known(functools.partial(_first_supported, *calls))
        told |= kind == "Compute" and listed is not None
        for process in listed or ():
            used[process.pid] = process.usedGpuMemory and process.usedGpuMemory >> 20
    _listed[_address(handle)] = used.keys()
    if None in used.values() and (counted := machine.gpu_memory_by_process()) is not None:
        memory = _if_known(lambda: _memory(handle))
        used |= {
            pid: _counted_mib(pid, counted, memory.used if memory else 0)
            for pid, mib in used.items()
            if mib is None
        }
    return list(used.items()) if told or used else None


def _counted_mib(pid: int, counted: dict[int, int], card_bytes: int) -> int:
    """Divides the system's count for a process evenly among the cards that list that process.

    Windows' count can keep memory that was freed, so it is held to what the card has in use.
    """
    part = counted.get(pid, 0) // sum(pid in pids for pids in _listed.values())
    return min(part, card_bytes or part) >> 20


def _site(handle: object) -> dict[str, Any]:
    """Returns where a card sits in the machine: its bus id, device number and nearest CPUs."""
    pci = _if_known(lambda: nvml.nvmlDeviceGetPciInfo(handle))
    size = -(-machine.configured_cpus() // _CPUS_PER_WORD)
    words = _if_known(lambda: list(nvml.nvmlDeviceGetCpuAffinity(handle, size))) or []
    mask = sum(word << _CPUS_PER_WORD * n for n, word in enumerate(words))
    return {
        # As sysfs writes it.
        "bus_id": pci and f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0",
        "minor": _if_known(lambda: nvml.nvmlDeviceGetMinorNumber(handle)),
        "cpus": [cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1],
    }


def _memory_fault(handle: object) -> str | None:
    kind = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
    if errors := _if_known(lambda: nvml.nvmlDeviceGetTotalEccErrors(handle, *kind)):
        return f"uncorrectable ECC errors, {errors} since the driver was loaded"
    if _if_known(lambda: nvml.nvmlDeviceGetRemappedRows(handle)[3]):
        return "a bad row of its memory could not be remapped"
    return None


def _links() -> list[list[int]]:
    """Returns the distance from each card to each, by index."""
    indices = range(max(_handles, default=-1) + 1)
    return [
        [0 if a == b else _distance(_handles.get(a), _handles.get(b)) for b in indices]
        for a in indices
    ]


def _distance(one: object, other: object) -> int:
    if not (one and other) or one is other:
        return FAR
    status = _if_known(
        lambda: nvml.nvmlDeviceGetP2PStatus(one, other, nvml.NVML_P2P_CAPS_INDEX_NVLINK)
    )
    if status == nvml.NVML_P2P_STATUS_OK:
        return GPU_LINKS.index("nvlink")
    level = _if_known(lambda: nvml.nvmlDeviceGetTopologyCommonAncestor(one, other))
    if level is None or level > nvml.NVML_TOPOLOGY_NODE:
        return FAR
    return GPU_LINKS.index("switch" if level <= nvml.NVML_TOPOLOGY_MULTIPLE else "numa")


@functools.cache
def _event_set() -> object:
    return _if_known(nvml.nvmlEventSetCreate)


def _watch(handle: object, uuid: str) -> None:
    """Registers a card for Xid events, unless it already is."""
    if _uuids.get(_address(handle)) != uuid and (events := _event_set()):
        _if_known(
            lambda: nvml.nvmlDeviceRegisterEvents(
                handle, nvml.nvmlEventTypeXidCriticalError, events
            )
        )
        _uuids[_address(handle)] = uuid


def _xids() -> list[tuple[str, int]]:
    found = []
    for _ in range(_MOST_EVENTS if _uuids else 0):
        try:
            event = nvml.nvmlEventSetWait_v2(_event_set(), 0)
        except nvml.NVMLError:  # a time-out, when none is left
            break
        if uuid := _uuids.get(_address(event.device)):
            found.append((uuid, event.eventData))
    return found


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


def _first_supported(*calls: Callable[[], _T]) -> _T | None:
    for call in calls:
        try:
            return call()
        except nvml.NVMLError as error:
            if error.value not in _UNSUPPORTED:
                raise
    return None


def _if_known(call: Callable[[], _T]) -> _T | None:
    """Returns the call's result, or None if it fails for any cause but a lost card.

    A broken sensor is no reason to take a card off the farm.
    """
    try:
        return call()
    except nvml.NVMLError as error:
        if error.value in _LOST:
            raise
        return None
    except UnicodeDecodeError:  # some drivers garble the name
        return None


if __name__ == "__main__":
    send_answers(1, (f"{json.dumps(answer(line.strip()))}\n".encode() for line in sys.stdin))
