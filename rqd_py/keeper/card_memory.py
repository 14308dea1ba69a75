"""Reads what one frame has on its cards, and their room. It is for a child of the keeper.

The agent's readings will not do for parking, which goes on while the agent is away.
"""

import ctypes
from collections.abc import Collection
from typing import NamedTuple

from rqd_py.keeper import mps_control
from rqd_py.keeper.checkpoints import CannotMove
from rqd_py.keeper.platforms import machine

_MOST_PROCESSES = 1024
_UNKNOWN_BYTES = 2**64 - 1
_MPS_SERVER_MIB = 128
"""What an MPS server may keep for itself. One was seen to take 66 MiB."""


class CardMemory(NamedTuple):
    """One card's memory, as it bears on one frame."""

    free_mib: int
    own_mib: int
    """What the driver lists under the frame's processes."""
    unnamed_mib: int
    """What is in use, and is listed under no process of this host."""
    legible: bool
    """Whether all the processes that it lists are here, which in a container they may not be."""


class _Memory(ctypes.Structure):
    """NVML's nvmlMemory_v2_t."""

    _fields_ = (
        ("version", ctypes.c_uint),
        *((name, ctypes.c_uint64) for name in ("total", "reserved", "free", "used")),
    )


class _Process(ctypes.Structure):
    """NVML's nvmlProcessInfo_t."""

    _fields_ = (("pid", ctypes.c_uint), ("used", ctypes.c_uint64), ("ids", ctypes.c_uint * 2))


def read_cards(uuids: Collection[str], pids: Collection[int]) -> dict[str, CardMemory]:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    _check(nvml.nvmlInit_v2())
    return {uuid: _read(nvml, uuid, pids) for uuid in uuids}


def _read(nvml: ctypes.CDLL, uuid: str, pids: Collection[int]) -> CardMemory:
    card, memory = ctypes.c_void_p(), _Memory(ctypes.sizeof(_Memory) | 2 << 24)
    _check(nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(card)))
    _check(nvml.nvmlDeviceGetMemoryInfo_v2(card, ctypes.byref(memory)))
    listed = _processes(nvml, card)
    named = {
        pid: used >> 20
        for pid, used in listed.items()
        if used != _UNKNOWN_BYTES and machine.read_process(pid)
    }
    own = sum(_without_server(pid, mib) for pid, mib in named.items() if pid in pids)
    unnamed = max((memory.used >> 20) - sum(named.values()), 0)
    return CardMemory(memory.free >> 20, own, unnamed, len(named) == len(listed))


def _processes(nvml: ctypes.CDLL, card: ctypes.c_void_p) -> dict[int, int]:
    """Returns the bytes of each process on a card, as far as the driver lists them."""
    found: dict[int, int] = {}
    for kind in ("Compute", "Graphics", "MPSCompute"):
        count, processes = ctypes.c_uint(_MOST_PROCESSES), (_Process * _MOST_PROCESSES)()
        list_them = getattr(nvml, f"nvmlDeviceGet{kind}RunningProcesses_v3")
        if not list_them(card, ctypes.byref(count), processes):
            found |= {each.pid: each.used for each in processes[: count.value]}
    return found


def _without_server(pid: int, mib: int) -> int:
    return max(mib - _MPS_SERVER_MIB, 0) if mps_control.is_mps(machine.name_of(pid)) else mib


def _check(code: int) -> None:
    if code:
        raise CannotMove(f"its GPU cannot be read (NVML error {code})")
