"""The child process that calls NVML, where a sick card can hang a call without harm.

It answers each line of its input, `count` or a card's index, with a line of JSON.
"""

import functools
import json
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import pynvml as nvml

_T = TypeVar("_T")

_NO_DRIVER = (nvml.NVML_ERROR_LIBRARY_NOT_FOUND, nvml.NVML_ERROR_DRIVER_NOT_LOADED)
_LOST = (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED)
_UNSUPPORTED = (
    nvml.NVML_ERROR_NOT_SUPPORTED,
    nvml.NVML_ERROR_NO_PERMISSION,
    nvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
)


def answer(question: str) -> dict[str, Any]:
    try:
        _initialise()
        return {"count": nvml.nvmlDeviceGetCount()} if question == "count" else _card(int(question))
    except nvml.NVMLError as error:
        return {
            "error": str(error),
            "no_driver": error.value in _NO_DRIVER,
            "lost": error.value in _LOST,
        }


@functools.cache
def _initialise() -> None:
    nvml.nvmlInit()


def _card(index: int) -> dict[str, Any]:
    handle = nvml.nvmlDeviceGetHandleByIndex(index)
    memory = _first_supported(
        # The first version counts the driver's own reserve as used.
        lambda: nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2),
        lambda: nvml.nvmlDeviceGetMemoryInfo(handle),
    )
    total = memory.total if memory else 0
    return {
        "offer": {
            "uuid": nvml.nvmlDeviceGetUUID(handle),
            "index": index,
            "model": _if_known(lambda: nvml.nvmlDeviceGetName(handle).strip()) or "unknown",
            "memory_mib": total >> 20,
        },
        "reading": {
            "utilization": _if_known(lambda: nvml.nvmlDeviceGetUtilizationRates(handle).gpu),
            "memory_used_mib": memory.used >> 20 if memory and total else None,
            "temperature_c": _if_known(
                lambda: nvml.nvmlDeviceGetTemperature(handle, nvml.NVML_TEMPERATURE_GPU)
            ),
            "power_w": _if_known(lambda: round(nvml.nvmlDeviceGetPowerUsage(handle) / 1000)),
        },
        "processes": list(_process_memory_mib(handle).items()),
    }


def _process_memory_mib(handle: object) -> dict[int, int]:
    """A process that both computes and draws is in both lists, with the same memory."""
    used = {}
    for kind in ("Compute", "Graphics"):
        # By version, because the plain names raise another class of error on older drivers.
        names = (f"nvmlDeviceGet{kind}RunningProcesses_{version}" for version in ("v3", "v2"))
        calls = (functools.partial(getattr(nvml, n), handle) for n in names if hasattr(nvml, n))
        for process in _if_known(functools.partial(_first_supported, *calls)) or ():
            if process.usedGpuMemory is not None:
                used[process.pid] = process.usedGpuMemory >> 20
    return used


def _first_supported(*calls: Callable[[], _T]) -> _T | None:
    for call in calls:
        try:
            return call()
        except nvml.NVMLError as error:
            if error.value not in _UNSUPPORTED:
                raise
    return None


def _if_known(call: Callable[[], _T]) -> _T | None:
    """A broken sensor is no reason to take a card off the farm."""
    try:
        return call()
    except nvml.NVMLError as error:
        if error.value in _LOST:
            raise
        return None
    except UnicodeDecodeError:  # some drivers garble the name
        return None


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(line.strip())), flush=True)
