"""Keeps a frame's processes together with cgroups, sessions and signals."""

import errno
import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from rqd_py.keeper import mps_control
from rqd_py.keeper.messages import Task
from rqd_py.keeper.platforms.linux import caps, devices, machine
from rqd_py.keeper.platforms.linux.cgroups import Cgroup
from rqd_py.keeper.platforms.linux.child import Child, Surroundings
from rqd_py.keeper.platforms.linux.chore import Chore
from rqd_py.keeper.platforms.linux.freezer import Freezer
from rqd_py.keeper.platforms.linux.launchers import LAUNCHERS, Launcher
from rqd_py.keeper.platforms.linux.log_pipe import LogPipe
from rqd_py.keeper.platforms.linux.tmp_folder import TmpFolder
from rqd_py.keeper.processes import BaseProcesses, Note
from rqd_py.keeper.spawn import CANNOT_CAP, MARKER
from rqd_py.keeper.spool import Entry, Spool

_TMPDIR = os.environ.get("TMPDIR", "")
_SCRATCH_ROOT = os.path.abspath(_TMPDIR) if os.path.isdir(_TMPDIR) else "/tmp"
"""Where scratch folders go. `tempfile` would have every child seed its random numbers anew."""


class Processes(BaseProcesses):
    """The processes of a booking, with their cgroups.

    The keeper forks each command's first, unless a launcher starts it.
    """

    def __init__(self, id: str) -> None:
        super().__init__(id, _SCRATCH_ROOT, TmpFolder)
        self.cgroup: Cgroup | None = None
        self.launcher: Launcher | None = None
        self.sessions: list[int] = []
        """Those of the first command and of the latest."""
        self.start_ticks = machine.ticks_now()
        self.inherited = False
        """Whether they come from a keeper that was killed, and so are not ours to reap."""
        self._task: Task | None = None
        self._began_at = self._earlier_cpu_seconds = 0.0
        self._freezer: Freezer | None = None
        self._pipe_to_find: int | None = None
        """The inode of an earlier keeper's pipe, until the processes have been looked at."""
        self._cgroup_name = f"cuefarm-{id}"
        self._devices_cgroup: Cgroup | None = None
        self._force_at = 0.0
        self._last_signal: int | None = None
        self._is_empty = False
        self._first_group: int | None = None
        """The latest command's group, until it is empty and its number could be anyone's."""

    @classmethod
    def inherit(cls, entry: Entry, has_rebooted: bool) -> "Processes":
        """Finds what an earlier keeper started. After a reboot, only the folders are left."""
        processes = cls(entry.slot or entry.attempt_id)
        processes.inherited, name = True, processes._cgroup_name
        processes._own_folders(entry)
        if not has_rebooted:
            cgroup = Cgroup(entry.cgroup) if entry.cgroup else Cgroup.find(name)
            processes.cgroup, processes._devices_cgroup = cgroup, devices.version_1(name)
            processes._freezer = Freezer(cgroup, processes._signal)  # they may have been parked
            processes._pipe_to_find, processes.mps_folder = entry.pipe_inode, entry.mps_folder
            first = machine.read_process(entry.pid) if entry.pid else None
            if first and first.start_ticks == entry.start_ticks:
                processes.members[first.pid] = first
        return processes

    def prepare(self, task: Task, spool: Spool, **more: object) -> None:
        """Makes the cgroups, the pipe and the folders, and a spool entry that also has `more`."""
        self._task, self._began_at = task, time.monotonic()
        if launcher := LAUNCHERS.take(task):
            self.launcher, self.cgroup = launcher, launcher.cgroup
            self._earlier_cpu_seconds = launcher.cgroup.cpu_seconds()
        elif task.use_cgroup:
            self.cgroup = Cgroup.create(self._cgroup_name)
        if task.limit_cgroup and not self.cgroup:
            raise OSError(errno.ENOTSUP, f"{CANNOT_CAP}, for lack of a cgroup")
        if task.denied_devices:
            self._devices_cgroup = devices.deny(task.denied_devices, self.cgroup, self._cgroup_name)
        self.pipe = LogPipe.create(task)
        self.mps_folder = caps.new_mps_folder() if task.private_mps else task.mps_folder
        entry = Entry(
            self.id,
            boot_id=machine.boot_id(),
            cgroup=self.cgroup.path if self.cgroup else None,
            pipe_inode=self.pipe.inode,
            mps_folder=self.mps_folder,
            private_mps=task.private_mps,
        )
        self._begin(task, spool, entry, more)
        if task.private_mps:
            self.env[mps_control.PIPE_VARIABLE] = self.mps_folder

    def new_child(self, task: Task, searched_pipe: LogPipe | None = None) -> Child:
        assert self.pipe
        around = Surroundings(self.pipe, self._cgroups(), self.cpus, self._scratch, searched_pipe)
        return Child(task, around, self.launcher.report if self.launcher else None)

    def fork(self, child: Child) -> None:
        """Starts a command, once the one before it has ended."""
        if self.launcher and self.launcher.start(child.task, child.surroundings):
            self.first_pid = self.launcher.pid
        else:
            child.fork()
            self._first_group = self.first_pid = child.pid
        self.sessions[1:], self.has_commands = [self.first_pid], True

    def without_launcher(self, pids: Iterable[int]) -> set[int]:
        """Leaves out a launcher that is to outlive these processes."""
        return {*pids} - {self.launcher.pid if self.launcher and self.launcher.is_fit else 0}

    def orphans(self) -> set[int]:
        """Returns those whose parent has ended, and so is the keeper, apart from MPS's own."""
        pids = (each.pid for each in self.alive if each.parent == os.getpid())
        return {pid for pid in pids if not mps_control.is_mps(machine.name_of(pid))}

    def confine_to(self, cpus: list[int]) -> None:
        for member in self.alive:
            machine.confine_threads(member.pid, cpus)

    def cpu_seconds(self) -> float:
        exact = self.cgroup.cpu_seconds() - self._earlier_cpu_seconds if self.cgroup else 0
        return exact or self.reaped_cpu_seconds + sum(m.cpu_seconds for m in self.members.values())

    def freeze(self) -> bool:
        """Works on freezing them, after a census. Returns whether they are frozen."""
        self._freezer = self._freezer or Freezer(self.cgroup, self._signal)
        return self._freezer.press(self.members.values())

    def thaw(self) -> None:
        if self._freezer:
            self._freezer.thaw(self.members.values())
            self._freezer = None

    def end_command(self, marker: str, grace: float, note: Note) -> bool:
        """Works on ending the latest command alone. Returns whether none of it is left."""
        if not self._press(self._of_command(marker), grace, note, None) or self._group_lives():
            return False
        self._last_signal = None
        return True

    def end(self, grace: float, note: Note) -> bool:
        """Works on ending them all and removing their folders. Returns whether that is over."""
        self.is_ending = True
        if self._pipe_to_find:
            self.pipe, self._pipe_to_find = LogPipe.find(self._pipe_to_find, self.members), None
        if not self._is_empty and self._press(self.alive, grace, note, self.cgroup):
            # A process that forks and exits in a loop is in no census.
            left = self.without_launcher(self.cgroup.pids()) if self.cgroup else self._group_lives()
            self._is_empty = not left
        return self._is_empty and self._clear_folders(note)

    def release(self) -> None:
        """Removes the cgroups and closes the pipe, once no process is left."""
        if self._task:
            LAUNCHERS.note_end(self._task, time.monotonic() - self._began_at, self.launcher)
        for cgroup in () if self.launcher else self._cgroups():
            cgroup.remove()
        if self.pipe:
            self.pipe.close()

    def _of_command(self, marker: str) -> list[machine.Process]:
        """Returns the processes that the latest command's session or marker points to.

        One that has shed both, and its parent too, is ended only with the slot.
        """
        alive = self.alive
        found = {
            each.pid
            for each in alive
            if each.pid == self.first_pid
            or each.session in self.sessions[-1:]
            or machine.variable_of(each.pid, MARKER) == marker
        }
        while children := {each.pid for each in alive if each.parent in found} - found:
            found |= children
        return [each for each in alive if each.pid in found]

    def _press(
        self, alive: list[machine.Process], grace: float, note: Note, cgroup: Cgroup | None
    ) -> bool:
        """Signals these processes, or all of the cgroup. Returns whether none is known to be left.

        It sends SIGTERM once, so that a trap can clean up, and SIGKILL after the grace period.
        Parked ones are thawed for that, and are not restored, since their cards may be another's.
        """
        self.thaw()
        # A launcher may be about to start the command, which is owed its SIGTERM, or it may hang.
        is_launching = bool(self.launcher and self.first_pid and not (alive or self._last_signal))
        if is_launching:
            self._force_at = self._force_at or time.monotonic() + grace
        is_due = not (self._last_signal or is_launching) or time.monotonic() >= self._force_at
        if is_due and self._end_gpu_work(alive, note):
            if self._last_signal or is_launching:
                self._last_signal = signal.SIGKILL
                if self.launcher:
                    self.launcher.kill()
                if cgroup:
                    cgroup.kill()
                self._signal(signal.SIGKILL, alive)
            else:
                self._last_signal, self._force_at = signal.SIGTERM, time.monotonic() + grace
                self._signal(signal.SIGTERM, alive)
                self._signal(signal.SIGCONT, alive)  # a suspended process handles no signal
        return not (alive or self.first_pid or self.chore)

    def _end_gpu_work(self, alive: list[machine.Process], note: Note) -> bool:
        """Has MPS end a capped frame's work on its cards. Returns whether a signal may now go."""
        if not self.chore:
            # A private daemon gets the first signal too, so it is not asked before the second.
            last = signal.SIGKILL if self._mps_owner is None else signal.SIGTERM
            if not (self.mps_folder and alive) or self._last_signal in (last, signal.SIGKILL):
                return True
            pids = [member.pid for member in alive]
            work = partial(mps_control.terminate_clients, self.mps_folder, pids, self._mps_owner)
            self.chore = Chore(work, mps_control.ANSWER_SECONDS)
        if not self.chore.is_over:
            return False
        trouble, self.chore = self.chore.finish(), None
        if trouble:
            note(f"MPS did not confirm the end of its GPU work before the signal: {trouble}.")
        return True

    def _cgroups(self) -> list[Cgroup]:
        return [cgroup for cgroup in (self.cgroup, self._devices_cgroup) if cgroup]

    def _signal(self, number: int, only: Iterable[machine.Process] | None = None) -> None:
        """Signals the processes by group, which no fork outruns.

        A child that has not yet left the keeper's own group is signalled alone.
        """
        alive = self.alive if only is None else only
        targets = {m.pid if m.group == os.getpgrp() else -m.group for m in alive}
        if self._first_group and self._group_lives():
            targets.add(-self._first_group)
        for target in targets:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(target, number)

    def _group_lives(self) -> bool:
        try:
            if self._first_group:
                os.killpg(self._first_group, 0)
        except (ProcessLookupError, PermissionError):
            self._first_group = self.first_pid
            return False
        return bool(self._first_group)
