"""Reads the machine and its processes from /proc and /sys, and makes Linux's own system calls."""

import ctypes
import functools
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rqd_py.keeper.host_limits import figure
from rqd_py.keeper.platforms.shared import Feature, Service

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

NAME = "linux"
LACKS: dict[Feature, str] = {}
"""Why no host of this system has a feature."""
NVML_HIDES_MEMORY = False
"""Whether NVML usually lists a card's processes without their memory."""

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_PR_SET_CHILD_SUBREAPER = 36


class Process(NamedTuple):
    """A process, as /proc/PID/stat describes it."""

    pid: int
    parent: int
    group: int
    session: int
    start_ticks: int
    """When it started, since boot. This tells it from a later process with the same pid."""
    cpu_seconds: float
    """Its CPU time, with that of the children that it has waited for."""
    memory_bytes: int
    alive: bool


def read_process(pid: int) -> Process | None:
    try:
        stat = read_bytes(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        return Process(
            pid=pid,
            parent=int(stat[1]),
            group=int(stat[2]),
            session=int(stat[3]),
            start_ticks=int(stat[19]),
            cpu_seconds=sum(map(int, stat[11:15])) / _TICKS_PER_SECOND,
            memory_bytes=int(stat[21]) * _PAGE_BYTES,
            # A process whose first thread has ended shows as a zombie while the others work on.
            alive=stat[0] not in b"ZX" or int(stat[17]) > 1,
        )
    except (OSError, IndexError):
        return None


def exists(pid: int) -> bool:
    try:
        return pid > 0 and os.getpgid(pid) >= 0
    except (OSError, OverflowError):
        return False


def gpu_memory_by_process() -> dict[int, int] | None:
    """Returns None, since Linux has no count of GPU memory but the driver's."""
    return None


def exit_words(exit_code: int) -> str:
    if exit_code < 0:
        return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return f"exited with code {exit_code}"


def is_crash(exit_code: int) -> bool:
    """Returns whether a code must be named as the reason. The dispatcher names signals itself."""
    return False


def proportional_bytes(process: Process) -> int:
    """Returns a process's memory, with each shared page divided among those that share it.

    Where the kernel will not say, it is all that the process has resident.
    """
    try:
        return (
            int(read_bytes(f"/proc/{process.pid}/smaps_rollup").split(b"\nPss:")[1].split()[0])
            << 10
        )
    except (ProcessLookupError, FileNotFoundError):
        return process.memory_bytes if read_process(process.pid) else 0
    except (OSError, IndexError):
        return process.memory_bytes


def is_halted(pid: int) -> bool:
    """Returns whether each thread of a process is stopped, gone, or in a wait that no signal ends.

    The last kind stops before it runs again, and may be waiting for a child that is stopped.
    """
    for thread in _threads(pid):
        with suppress(OSError, IndexError):
            stat = read_bytes(f"/proc/{pid}/task/{thread}/stat")
            if stat.rpartition(b")")[2].split()[0] not in b"TtDZX":
                return False
    return True


def _threads(pid: int) -> list[int]:
    try:
        return [*map(int, os.listdir(f"/proc/{pid}/task"))]
    except OSError:
        return []


def all_processes() -> list[Process]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [process for pid in pids if (process := read_process(pid))]


def own_children() -> set[int] | None:
    """Returns the pids of this process's children, given that it has one thread.

    Returns None if the kernel was built without the file that lists them.
    """
    try:
        return set(map(int, read_bytes("/proc/thread-self/children").split()))
    except OSError:
        return None


def name_of(pid: int) -> str:
    """Returns the first 15 characters of a process's name, or none if it is gone."""
    try:
        return os.fsdecode(read_bytes(f"/proc/{pid}/comm")).strip()
    except OSError:
        return ""


def variable_of(pid: int, name: str) -> str | None:
    """Returns a variable from the environment that the process started with."""
    with suppress(OSError):
        for entry in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
            key, _, value = os.fsdecode(entry).partition("=")
            if key == name:
                return value
    return None


def seconds_since_boot() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def ticks_now() -> int:
    return int(seconds_since_boot() * _TICKS_PER_SECOND)


@functools.cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def machine_id() -> bytes:
    return Path("/etc/machine-id").read_bytes()


def adopt_orphans() -> None:
    """Makes this process, instead of init, the parent of any descendant whose parent ends."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def memory_mib() -> int:
    return os.sysconf("SC_PHYS_PAGES") * _PAGE_BYTES >> 20


def memory_left(root: Path) -> tuple[int, int]:
    """Returns the memory that is available, and the whole of it, in one unit."""
    return figure(root / "proc/meminfo", "MemAvailable:"), figure(
        root / "proc/meminfo", "MemTotal:"
    )


def configured_cpus() -> int:
    return os.sysconf("SC_NPROCESSORS_CONF")


def usable_cpus() -> list[int]:
    """Returns the CPUs that this process may run on, sorted by socket and then by core."""

    def position(cpu: int) -> tuple[int, ...]:
        topology = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
        try:
            names = ("physical_package_id", "core_id")
            return *(int((topology / name).read_text()) for name in names), cpu
        except (OSError, ValueError):
            return 0, 0, cpu

    return sorted(os.sched_getaffinity(0), key=position)


def confine_to(cpus: list[int]) -> None:
    os.sched_setaffinity(0, cpus)


def confine_threads(pid: int, cpus: list[int]) -> None:
    """Confines another process, as far as this one is allowed to."""
    for thread in _threads(pid):
        with suppress(OSError):
            os.sched_setaffinity(thread, cpus)


def detached() -> dict[str, Any]:
    """Returns the options of `Popen` for a child that no terminal or folder can affect."""
    return {"cwd": "/", "start_new_session": True}


def kill_detached(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def on_signals(
    loop: "AbstractEventLoop", stop: Callable[[], object], leave: Callable[[], object]
) -> None:
    """Has signals stop the agent, or make it leave the farm."""
    loop.add_signal_handler(signal.SIGUSR1, leave)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, stop)


def service() -> Service | None:
    """Returns None, since an admin installs systemd's unit."""
    return None


def read_bytes(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
