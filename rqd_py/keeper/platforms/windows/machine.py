"""Reads the machine and its processes through Windows' own calls."""

import ctypes
import functools
import os
import signal
import subprocess
import winreg
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_int64, c_size_t, c_uint64, sizeof
from ctypes.wintypes import DWORD, HANDLE
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rqd_py.keeper.platforms.shared import Feature, Service
from rqd_py.keeper.platforms.windows import counters, exit_codes, job_objects
from rqd_py.keeper.platforms.windows.win32 import (
    ACCESS_DENIED,
    TICKS_PER_SECOND,
    checked,
    kernel32,
    ntdll,
)

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

NAME = "windows"
LACKS = {
    Feature.CAPS: "Windows has neither CUDA MPS nor limits for cgroups",
    Feature.GPU_PARKING: "NVIDIA's driver for Windows cannot move a process off its card",
    Feature.GPU_TRIAL: "its CUDA program runs only on Linux",
    Feature.OPENJD: "a session of Open Job Description is served through sh",
    Feature.FILE_MODES: "on Windows a new file takes its rights from its folder",
    Feature.DENYING_GPUS: "Windows has no device files",
    Feature.RDMA: "Windows does not say which NIC is near a card",
}
NVML_HIDES_MEMORY = True

exit_words = exit_codes.exit_words
is_crash = exit_codes.is_crash
gpu_memory_by_process = counters.gpu_memory_by_process

TO_READ = 0x0010_1000
"""The rights to wait for a process and to ask about it."""
_TIME_OF_DAY = 3
_ALL_GROUPS = 0xFFFF


class Process(NamedTuple):
    """A process, as its handle describes it."""

    pid: int
    parent: int
    start_ticks: int
    """When it started. This tells it from a later process with the same pid."""
    cpu_seconds: float
    memory_bytes: int
    """Its working set."""
    peak_bytes: int
    alive: bool


class _ProcessMemory(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS."""

    _fields_ = (
        ("size", DWORD),
        ("faults", DWORD),
        ("peak_working_set", c_size_t),
        ("working_set", c_size_t),
        ("pools", c_size_t * 4),
        ("committed", c_size_t),
        ("peak_committed", c_size_t),
    )


class _MemoryStatus(ctypes.Structure):
    """MEMORYSTATUSEX."""

    _fields_ = (
        ("size", DWORD),
        ("load", DWORD),
        ("total", c_uint64),
        ("available", c_uint64),
        ("others", c_uint64 * 5),
    )


def describe(pid: int, handle: HANDLE) -> Process:
    """Reads a process, which may have ended, from a handle with the rights `TO_READ`."""
    created, _, in_kernel, in_user = times = [c_int64() for _ in range(4)]
    kernel32.GetProcessTimes(handle, *map(byref, times))
    basics = (c_size_t * 6)()  # PROCESS_BASIC_INFORMATION, which ends in the parent
    ntdll.NtQueryInformationProcess(handle, 0, basics, sizeof(basics), None)
    memory = memory_of(handle)
    return Process(
        pid=pid,
        parent=basics[-1],
        start_ticks=created.value,
        cpu_seconds=(in_kernel.value + in_user.value) / TICKS_PER_SECOND,
        memory_bytes=memory.working_set,
        peak_bytes=memory.peak_working_set,
        alive=is_running(handle),
    )


def memory_of(handle: HANDLE) -> _ProcessMemory:
    memory = _ProcessMemory(sizeof(_ProcessMemory))
    kernel32.K32GetProcessMemoryInfo(handle, byref(memory), memory.size)
    return memory


def is_running(handle: HANDLE) -> bool:
    return bool(kernel32.WaitForSingleObject(handle, 0))


def read_process(pid: int) -> Process | None:
    with suppress(OSError), _opened(pid) as handle:
        return describe(pid, handle)
    return None


def exists(pid: int) -> bool:
    try:
        with _opened(pid):
            return True
    except OSError as error:
        return error.winerror == ACCESS_DENIED


def proportional_bytes(process: Process) -> int:
    """Returns all that a process has resident. Without fork, little but libraries is shared."""
    return process.memory_bytes


def name_of(pid: int) -> str:
    """Returns the name of a process's program in lower case, or none if it is gone."""
    path = ctypes.create_unicode_buffer(1024)
    with suppress(OSError), _opened(pid) as handle:
        kernel32.QueryFullProcessImageNameW(handle, 0, path, byref(DWORD(len(path))))
    return os.path.basename(path.value).lower()


def seconds_since_boot() -> float:
    return int(kernel32.GetTickCount64()) / 1000


@functools.cache
def boot_id() -> str:
    """Returns the time of the boot, less what changes of the clock have since added to it."""
    times = (c_int64 * 6)()  # SYSTEM_TIMEOFDAY_INFORMATION
    ntdll.NtQuerySystemInformation(_TIME_OF_DAY, times, sizeof(times), None)
    return str(times[0] - times[4])


def machine_id() -> bytes:
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SOFTWARE\Microsoft\Cryptography") as key:
        return str(winreg.QueryValueEx(key, "MachineGuid")[0]).encode()


def memory_mib() -> int:
    return memory_left(Path())[1] >> 20


def memory_left(root: Path) -> tuple[int, int]:
    status = _MemoryStatus(sizeof(_MemoryStatus))
    checked(kernel32.GlobalMemoryStatusEx(byref(status)))
    return status.available, status.total


def configured_cpus() -> int:
    return int(kernel32.GetActiveProcessorCount(_ALL_GROUPS))


def usable_cpus() -> list[int]:
    """Returns the CPUs that this process may run on. Windows numbers a core's threads in a row."""
    if job_objects.has_processor_groups():
        return list(range(configured_cpus()))
    own, system = c_size_t(), c_size_t()
    process = HANDLE(kernel32.GetCurrentProcess())
    checked(kernel32.GetProcessAffinityMask(process, byref(own), byref(system)))
    return [cpu for cpu in range(own.value.bit_length()) if own.value >> cpu & 1]


def detached() -> dict[str, Any]:
    """Returns the options of `Popen` for a child with a hidden console of its own.

    It starts in Windows' folder, since Python imports from there, and anyone may write in C:\\.
    """
    away = subprocess.CREATE_BREAKAWAY_FROM_JOB if job_objects.may_break_away() else 0
    return {"cwd": os.environ["SYSTEMROOT"], "creationflags": subprocess.CREATE_NO_WINDOW | away}


def kill_detached(pid: int) -> None:
    with suppress(OSError):
        os.kill(pid, signal.SIGTERM)


def on_signals(
    loop: "AbstractEventLoop", stop: Callable[[], object], leave: Callable[[], object]
) -> None:
    """Has Ctrl-C and Ctrl-Break stop the agent. No signal makes it leave the farm."""
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))


def service() -> Service | None:
    from rqd_py.keeper.platforms.windows.installer import Installer  # which no frame needs

    return Installer()


@contextmanager
def _opened(pid: int) -> Iterator[HANDLE]:
    handle = HANDLE(checked(kernel32.OpenProcess(TO_READ, False, DWORD(pid))))
    try:
        yield handle
    finally:
        kernel32.CloseHandle(handle)
