"""Everything that the agent and the keeper need from /proc, /sys and Linux's own system calls."""

import ctypes
import functools
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
        stat = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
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


def proportional_bytes(process: Process) -> int:
    """Returns a process's memory, with each shared page divided among those that share it.

    Where the kernel will not say, it is all that the process has resident.
    """
    try:
        return int(_read(f"/proc/{process.pid}/smaps_rollup").split(b"\nPss:")[1].split()[0]) << 10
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
            stat = _read(f"/proc/{pid}/task/{thread}/stat")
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
        return set(map(int, _read("/proc/thread-self/children").split()))
    except OSError:
        return None


def name_of(pid: int) -> str:
    """Returns the first 15 characters of a process's name, or none if it is gone."""
    try:
        return os.fsdecode(_read(f"/proc/{pid}/comm")).strip()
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


def adopt_orphans() -> None:
    """Makes this process, instead of init, the parent of any descendant whose parent ends."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def short_path(folder_descriptor: int, name: str) -> str:
    """Returns a short path to a file in an open folder.

    A socket's path may have only 107 bytes, and a data folder's may have more.
    """
    return f"/proc/self/fd/{folder_descriptor}/{name}"


def memory_mib() -> int:
    return os.sysconf("SC_PHYS_PAGES") * _PAGE_BYTES >> 20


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


class Cgroup:
    """A control group. No process leaves one by forking, however it hides."""

    def __init__(self, path: str | Path) -> None:
        self.path = str(path)
        self._procs = os.fsencode(f"{path}/cgroup.procs")

    @classmethod
    def create(cls, name: str) -> "Cgroup | None":
        """Makes a cgroup below this process's own, or returns None if frames cannot have one."""
        if (parent := _cgroup_for_frames()) is None:
            return None
        try:
            (cgroup := cls(f"{parent}/{name}")).make()
        except OSError:
            return None
        return cgroup

    @classmethod
    def find(cls, name: str) -> "Cgroup | None":
        parent = own_cgroup()
        return cls(parent / name) if parent and (parent / name).is_dir() else None

    def make(self) -> None:
        with suppress(FileExistsError):
            os.mkdir(self.path)

    def enter(self) -> None:
        """Moves this process in. It is for a child on its way to exec, which closes the file."""
        os.write(os.open(self._procs, os.O_WRONLY), b"0")

    def pids(self) -> list[int]:
        pids: list[int] = []
        for folder in self._folders():
            with suppress(OSError):
                pids += map(int, _read(f"{folder}/cgroup.procs").split())
        return pids

    def kill(self) -> None:
        with suppress(OSError):  # Linux has had this file since 5.14
            Path(self.path, "cgroup.kill").write_text("1")

    def cpu_seconds(self) -> float:
        try:
            return int(_read(f"{self.path}/cpu.stat").split()[1]) / 1e6  # usage_usec
        except (OSError, IndexError):
            return 0

    def remove(self) -> None:
        for folder in self._folders():
            with suppress(OSError):
                os.rmdir(folder)

    def _folders(self) -> list[str]:
        """Returns the folders of the cgroups below this one, and last of all its own."""
        with suppress(OSError):
            if os.stat(self.path).st_nlink == 2:  # each subfolder would add a hard link
                return [self.path]
        return [folder for folder, _, _ in os.walk(self.path, topdown=False)]


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


@functools.cache
def own_cgroup(controller: str = "") -> Path | None:
    """Returns the folder of this process's cgroup: version 2's, or a version 1 controller's."""
    try:
        groups = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
        own = next(path for _, controllers, path in groups if controller in controllers.split(","))
        for line in Path("/proc/self/mountinfo").read_text().splitlines():
            (*_, top, point), (kind, _, options) = line.split()[:5], line.split()[-3:]
            wanted = kind == "cgroup" and controller in options.split(",")
            # A container may have only its own part of the tree mounted.
            if (wanted if controller else kind == "cgroup2") and Path(own).is_relative_to(top):
                return Path(point, Path(own).relative_to(top))
    except (OSError, StopIteration):
        pass
    return None


@functools.cache
def _cgroup_for_frames() -> Path | None:
    """Returns this process's cgroup, if a trial shows that a child can enter a new one below it."""
    if not (parent := own_cgroup()):
        return None
    trial = Cgroup(parent / f"cuefarm-trial-{os.getpid()}")
    try:
        trial.make()
    except OSError:
        return None
    try:
        if (child := os.fork()) == 0:
            try:
                trial.enter()
                os._exit(0)
            finally:
                os._exit(1)
        return None if os.waitpid(child, 0)[1] else parent
    finally:
        trial.remove()
