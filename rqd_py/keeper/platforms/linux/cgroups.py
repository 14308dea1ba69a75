"""Makes and reads control groups."""

import functools
import os
from contextlib import suppress
from pathlib import Path

from rqd_py.keeper.platforms.linux.machine import read_bytes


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
                pids += map(int, read_bytes(f"{folder}/cgroup.procs").split())
        return pids

    def kill(self) -> None:
        with suppress(OSError):  # Linux has had this file since 5.14
            Path(self.path, "cgroup.kill").write_text("1")

    def cpu_seconds(self) -> float:
        try:
            return int(read_bytes(f"{self.path}/cpu.stat").split()[1]) / 1e6  # usage_usec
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
