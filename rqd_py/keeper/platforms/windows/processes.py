"""Keeps a frame's processes together in a Job Object."""

import os
import time
from collections.abc import Iterator
from ctypes import byref, c_size_t
from ctypes.wintypes import DWORD, HANDLE

from rqd_py.keeper.messages import Task
from rqd_py.keeper.platforms.shared import Exit
from rqd_py.keeper.platforms.windows import exit_codes, files, job_objects, machine
from rqd_py.keeper.platforms.windows.child import Child
from rqd_py.keeper.platforms.windows.chore import Chore
from rqd_py.keeper.platforms.windows.job_objects import JobObject
from rqd_py.keeper.platforms.windows.log_pipe import LogPipe
from rqd_py.keeper.platforms.windows.win32 import checked, kernel32, ntdll
from rqd_py.keeper.processes import BaseProcesses, Folder, Note
from rqd_py.keeper.spool import Entry, Spool

_SCRATCH_ROOT = os.environ.get("TEMP") or os.path.join(os.environ["SYSTEMROOT"], "Temp")
_TO_MANAGE = machine.TO_READ | 0x0F01
"""The further rights to end, limit, change, examine and suspend a process."""
_CONSOLE = "conhost.exe"
_REMOVAL_SECONDS = 600


class _TmpFolder(Folder):
    """A folder that is one attempt's own. Its owner is the agent's account, as every frame's is."""

    def __init__(self, path: str, owner: list[int]) -> None:
        self.path = path

    def make(self) -> None:
        os.mkdir(self.path)

    def begin_emptying(self) -> Chore:
        return Chore(lambda: files.remove_tree(self.path), _REMOVAL_SECONDS)


class Processes(BaseProcesses):
    """The processes of a booking. In a slot, each command has a further job inside the slot's."""

    def __init__(self, id: str) -> None:
        super().__init__(id, _SCRATCH_ROOT, _TmpFolder)
        self._job: JobObject | None = None
        self._command_job: JobObject | None = None
        self._child: Child | None = None
        self._handles: dict[int, HANDLE] = {}
        """A handle to each process that has been seen, which keeps its pid from being reused."""
        self._frozen: set[int] = set()
        self._force_at: float | None = None
        self._killed: set[int] = set()

    @classmethod
    def inherit(cls, entry: Entry, has_rebooted: bool) -> "Processes":
        """Finds an earlier keeper's folders. Its processes were killed when its jobs closed."""
        processes = cls(entry.slot or entry.attempt_id)
        processes._own_folders(entry)
        return processes

    def prepare(self, task: Task, spool: Spool, **more: object) -> None:
        self._job, self.pipe = JobObject(), LogPipe.create(task)
        self._job.lower_priority()
        if self.cpus:
            self.confine_to(self.cpus)
        self._begin(task, spool, Entry(self.id, boot_id=machine.boot_id()), more)
        if folder := self.env.get("TMPDIR"):
            self.env |= {"TEMP": folder, "TMP": folder}

    def new_child(self, task: Task, searched_pipe: LogPipe | None = None) -> Child:
        assert self.pipe
        return Child(task, self.pipe, self._scratch, searched_pipe)

    def fork(self, child: Child) -> None:
        assert self._job
        if self._command_job:
            self._command_job.close()
        self._command_job = JobObject(kills_on_close=False) if self.is_slot else None
        first, is_in_jobs = child.start(), False
        try:
            handle = HANDLE(checked(kernel32.OpenProcess(_TO_MANAGE, False, first.pid)))
            self._take(first.pid, handle)
            for job in filter(None, (self._job, self._command_job)):
                job.add(handle)
            is_in_jobs = True
        finally:
            child.release(with_task=is_in_jobs)
        self._child, self.first_pid, self.has_commands = child, first.pid, True
        self._force_at = None

    def look(self) -> None:
        """Brings `members` up to date."""
        self._find_new()
        self.members = {pid: machine.describe(pid, each) for pid, each in self._handles.items()}

    def exits(self) -> Iterator[Exit]:
        """Yields each process that has ended, once."""
        self._find_new()
        for pid in [pid for pid, each in self._handles.items() if not machine.is_running(each)]:
            handle, code = self._handles.pop(pid), DWORD()
            kernel32.GetExitCodeProcess(handle, byref(code))
            process = machine.describe(pid, handle)
            kernel32.CloseHandle(handle)
            yield Exit(pid, exit_codes.signed(code.value), process.cpu_seconds, process.peak_bytes)

    def orphans(self) -> set[int]:
        """Returns those whose parent has ended, apart from the hosts of their consoles."""
        alive = {each.pid: each for each in self.alive}
        pids = (pid for pid, each in alive.items() if each.parent not in alive)
        return {pid for pid in pids if machine.name_of(pid) != _CONSOLE}

    def confine_to(self, cpus: list[int]) -> None:
        if self._job and cpus:
            self._job.confine_to(cpus, machine.configured_cpus())

    def cpu_seconds(self) -> float:
        exact = self._job.cpu_seconds() if self._job else 0
        return exact or self.reaped_cpu_seconds + sum(m.cpu_seconds for m in self.members.values())

    def freeze(self) -> bool:
        """Suspends those that the last census found. Returns whether it found none that ran."""
        running = self._handles.keys() - self._frozen
        for pid in running:
            ntdll.NtSuspendProcess(self._handles[pid])
        self._frozen |= running
        return not running

    def thaw(self) -> None:
        for pid in self._frozen & self._handles.keys():
            ntdll.NtResumeProcess(self._handles[pid])
        self._frozen = set()

    def end_command(self, marker: str, grace: float, note: Note) -> bool:
        return self._press(self._command_job, grace)

    def end(self, grace: float, note: Note) -> bool:
        self.is_ending = True
        return self._press(self._job, grace) and not self._handles and self._clear_folders(note)

    def release(self) -> None:
        for each in filter(None, (self._command_job, self._job)):
            each.close()
        if self.pipe:
            self.pipe.close()
        self._command_job = self._job = None

    def _press(self, job: JobObject | None, grace: float) -> bool:
        """Works on ending a job's processes. Returns whether none is left.

        A command that still runs gets Ctrl-Break and the grace period. What it leaves gets neither.
        """
        self.thaw()
        if self.first_pid and self._child:
            if self._force_at is None:
                self._force_at = time.monotonic() + grace
                self._child.ask_to_end()
            if time.monotonic() < self._force_at:
                return False
        if job and (pids := job.pids()):
            self._killed |= {*pids}
            job.kill()
            return False
        # A job stops listing a process that is exiting, while it still holds its memory.
        self._killed &= self._handles.keys()
        return not (self._killed or self.first_pid)

    def _find_new(self) -> None:
        for pid in set(self._job.pids() if self._job else ()) - self._handles.keys():
            handle = HANDLE(kernel32.OpenProcess(_TO_MANAGE, False, pid))
            if handle and self._job and self._job.has(handle) and machine.is_running(handle):
                self._take(pid, handle)
            elif handle:
                kernel32.CloseHandle(handle)

    def _take(self, pid: int, handle: HANDLE) -> None:
        """Keeps a process's handle, and gives it the limits that its job may not be enforcing."""
        self._handles[pid] = handle
        kernel32.SetPriorityClass(handle, job_objects.PRIORITY)
        if self.cpus and not job_objects.has_processor_groups():
            kernel32.SetProcessAffinityMask(handle, c_size_t(job_objects.mask_of(self.cpus)))
