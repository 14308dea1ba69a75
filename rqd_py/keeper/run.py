"""Looks after one attempt on this host, from its first process until its last is gone."""

import errno
import os
import resource
import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from rqd_py.keeper import caps, devices, linux, mps_control
from rqd_py.keeper.card_gauge import CardGauge
from rqd_py.keeper.chore import Chore
from rqd_py.keeper.freezer import Freezer
from rqd_py.keeper.gauges import MemoryGauge
from rqd_py.keeper.log import Log
from rqd_py.keeper.log_pipe import LogPipe
from rqd_py.keeper.messages import CardSample, Ending, Eviction, Meter, Task
from rqd_py.keeper.spawn import MARKER, SKIPPED, SPOOL_MARKER, Child
from rqd_py.keeper.spool import Entry, Spool
from rqd_py.keeper.tmp_folder import TmpFolder


class Run:
    """One attempt's processes, which the keeper starts, measures, stops and reports on."""

    def __init__(self, attempt_id: str, kill_grace_seconds: float) -> None:
        self.attempt_id = attempt_id
        self.task: Task | None = None
        self.meter = Meter()
        self.cards = CardGauge(self.meter)
        self.cpus: list[int] = []
        self.cgroup: linux.Cgroup | None = None
        self.session: int | None = None
        self.first_pid: int | None = None
        """The pid of the process that the keeper forked, until it is reaped."""
        self.start_ticks = linux.ticks_now()
        self.members: dict[int, linux.Process] = {}
        """Its processes when they were last looked for."""
        self.inherited = False
        """Whether it comes from a keeper that was killed, so its processes are not ours to reap."""
        self.pipe: LogPipe | None = None
        self.chore: Chore | None = None
        """The work that a child of the keeper is doing for it, which its end waits for."""
        self.has_held_gpu_memory = False
        """Whether its cards' contents were ever in its processes, whose own peaks then mislead."""
        self._freezer: Freezer | None = None
        self._paused_at: float | None = None
        self._excuse, self._excused_until = "", 0.0
        self._is_unparkable = False
        self._pipe_to_find: int | None = None
        """The inode of an earlier keeper's pipe, until its processes have been looked at."""
        self._folders: list[TmpFolder] = []
        self._memory = MemoryGauge()
        self._cgroup_name = f"cuefarm-{attempt_id}"
        self._devices_cgroup: linux.Cgroup | None = None
        self._eviction: Eviction | None = None
        self._child: Child | None = None
        self._log: Log | None = None
        self._started_at = time.monotonic()
        """When it would have started, had it never been paused."""
        self._timeouts: tuple[int | None, int | None] = None, None
        self._exited_at: float | None = None
        self._grace = kill_grace_seconds
        self._force_at: float | None = None
        self._last_signal: int | None = None
        self._is_empty = False
        self._mps_folder = ""
        self._mps_owner: list[int] | None = None
        """The owner of that folder, if the daemon is this run's own."""
        self._first_group: int | None = None
        """The first process's group, until it is empty and its number could be anyone's."""
        self._reaped_cpu_seconds = 0.0
        self._exit_code: int | None = None
        self._outcome: str | None = None
        self._reason: str | None = None

    @classmethod
    def prepare(cls, task: Task, cpus: list[int], spool: Spool) -> "Run":
        """Makes a run with its log, cgroup and spool entry, or one that is refused.

        `fork` and `note_start` follow.
        """
        run = cls(task.attempt_id, task.kill_grace_seconds)
        run.meter.claims, run.meter.booked_memory_mib = task.claims, task.memory_mib
        run._mps_folder, run.meter.capped = task.mps_folder, bool(task.mps_folder)
        run.cards.is_capped = run.meter.capped or task.limit_cgroup or task.private_mps
        run._timeouts = task.timeout_seconds, task.log_timeout_seconds
        run.task, run.cpus = task, cpus
        try:
            run._prepare(task, spool)
        except OSError as error:
            run._refuse(error)
        return run

    @classmethod
    def inherit(cls, entry: Entry) -> "Run":
        """Takes over an attempt from an earlier keeper, and stops it as lost.

        Its exit code went to init, so all that can be done is to make sure that it is over.
        """
        run = cls(entry.attempt_id, entry.kill_grace_seconds)
        run.inherited = True
        run._log = Log.reopen(entry.log_root, entry.log_path, entry.log_inode)
        private = entry.mps_folder if entry.private_mps else ""
        run._own_folders(entry.tmp_folder, private, entry.tmp_owner)
        if entry.boot_id not in (linux.boot_id(), ""):
            run.stop("lost", "its host restarted")
            return run
        run.cgroup = (
            linux.Cgroup(entry.cgroup) if entry.cgroup else linux.Cgroup.find(run._cgroup_name)
        )
        run._freezer = Freezer(run.cgroup, run._signal)  # since it may have been parked
        run._devices_cgroup = devices.version_1(run._cgroup_name)
        run._pipe_to_find, run._mps_folder = entry.pipe_inode, entry.mps_folder
        first = linux.read_process(entry.pid) if entry.pid else None
        if first and first.start_ticks == entry.start_ticks:
            run.members[first.pid] = first
        run.stop("lost", "the keeper process on its host was killed")
        return run

    def fork(self) -> None:
        try:
            if self._child:
                self._child.fork()
                self.session = self._first_group = self.first_pid = self._child.pid
        except OSError as error:
            self._refuse(error)

    def note_start(self, spool: Spool) -> None:
        if self.first_pid and (first := linux.read_process(self.first_pid)):
            self.members[first.pid] = first
            with suppress(OSError):  # its cgroup or its marker would still give it away
                spool.add(self.attempt_id, pid=first.pid, start_ticks=first.start_ticks)

    @property
    def ending(self) -> bool:
        return self._force_at is not None

    @property
    def has_mps(self) -> bool:
        return bool(self._mps_folder)

    def stop(self, outcome: str, reason: str | None = None) -> None:
        """Begins to end the run, which `press` carries out.

        The first cause of its end is the one that is reported.
        """
        if not self.ending:
            self._outcome, self._reason = outcome, reason
            self._force_at = time.monotonic() + self._grace
            self.meter.ending = True

    def evict(self, eviction: Eviction) -> None:
        if not self.ending:
            self._eviction = eviction
            self.stop("evicted", eviction.reason)

    def recall(self, reason: str, is_unparkable: bool) -> None:
        """Stops a run that could not be parked or restored, so that it spends no retry."""
        if not self.ending:
            self._is_unparkable = is_unparkable
            self.stop("recalled", reason)

    def excuse(self, reason: str, seconds: float) -> None:
        """Has the run recalled for this reason, if it fails within so many seconds."""
        self._excuse, self._excused_until = reason, time.monotonic() + seconds

    def pause(self) -> None:
        """Halts the run's clocks, and the measuring of its peak memory and its GPU time."""
        self._paused_at, self.meter.paused = time.monotonic(), True

    def resume(self) -> float:
        """Ends the pause, and returns how many seconds it took."""
        assert self._paused_at is not None
        seconds = (now := time.monotonic()) - self._paused_at
        self._paused_at, self.meter.paused = None, False
        self._started_at += seconds
        self.cards.skip(seconds)
        self._memory = MemoryGauge()  # whose last count may have had the cards' contents
        if self._log:
            self._log.grew_at = now
        return seconds

    def freeze(self) -> bool:
        """Works on freezing the run, after a census. Returns whether it is frozen."""
        self._freezer = self._freezer or Freezer(self.cgroup, self._signal)
        return self._freezer.press(self.members.values())

    def thaw(self) -> None:
        if self._freezer:
            self._freezer.thaw(self.members.values())
            self._freezer = None

    def reaped(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        """Takes note of a process that has ended. The end of the first one ends the run."""
        self.members.pop(pid, None)
        self._reaped_cpu_seconds += usage.ru_utime + usage.ru_stime
        if not self.has_held_gpu_memory:
            self._note_memory(usage.ru_maxrss << 10)
        if pid == self.first_pid:
            self.first_pid, self._exit_code = None, os.waitstatus_to_exitcode(status)
            self._exited_at = time.monotonic()
            if self._exit_code and self._exited_at < self._excused_until:
                self.recall(f"{self._excuse}, with exit code {self._exit_code}", False)
            self._take_findings()
            self.stop("failed" if self._exit_code else "succeeded")  # what it left behind

    def copy_output(self) -> int:
        """Moves what the frame has printed to its log, and returns how many bytes that was."""
        printed = self.pipe.read() if self.pipe else b""
        if printed and self._log:
            self._log.append(printed)
        return len(printed)

    def check_limits(self) -> None:
        self._take_findings()
        now = time.monotonic()
        timeout, log_timeout = (None, None) if self.meter.paused else self._timeouts
        if timeout and now - self._started_at > timeout:
            self.stop("failed", f"it ran past its timeout of {timeout} s")
        if self._log:
            self._log.enforce_limit()
            if self._log.was_cut:
                self.stop("failed", f"its log passed the limit of {self._log.limit_mib}M")
            elif log_timeout and now - self._log.grew_at > log_timeout:
                self.stop("failed", f"it logged nothing for its log_timeout of {log_timeout} s")

    def measure(self, samples: list[CardSample] | None) -> None:
        if self.inherited or not self.session:
            return
        members, meter = self.members.values(), self.meter
        counted = self._reaped_cpu_seconds + sum(member.cpu_seconds for member in members)
        exact = self.cgroup.cpu_seconds() if self.cgroup else 0
        meter.cpu_seconds = round(max(meter.cpu_seconds or 0, exact or counted), 3)
        meter.run_seconds = round((self._paused_at or time.monotonic()) - self._started_at, 3)
        # Not in mid-move, when a count of its pages could wait for a driver that hangs.
        if meter.parked or not meter.paused:
            meter.memory_mib = (used := self._memory.used_bytes(members)) >> 20
            self._note_memory(0 if meter.parked else used)
        if samples is not None:
            self.cards.note_samples(samples, self.members)

    def press(self) -> bool:
        """Signals an ending run's processes, and returns whether none is left.

        It sends SIGTERM once, so that a trap can clean up, and SIGKILL after the grace period. A
        parked run is thawed for that, and is not restored, since its cards may be another's.
        """
        assert self._force_at is not None
        if self._is_empty:
            return True
        self.thaw()
        alive = [member for member in self.members.values() if member.alive]
        if self._pipe_to_find:
            self.pipe, self._pipe_to_find = LogPipe.find(self._pipe_to_find, self.members), None
        if not self._last_signal and self._end_gpu_work(alive):
            self._last_signal, self._force_at = signal.SIGTERM, time.monotonic() + self._grace
            self._signal(signal.SIGTERM)
            self._signal(signal.SIGCONT)  # a suspended process handles no signal
        elif self._last_signal and time.monotonic() >= self._force_at and self._end_gpu_work(alive):
            self._last_signal = signal.SIGKILL
            if self.cgroup:
                self.cgroup.kill()
            self._signal(signal.SIGKILL)
        if alive or self.first_pid or self.chore:
            return False
        # A process that forks and exits in a loop is in no census.
        self._is_empty = not (self.cgroup.pids() if self.cgroup else self._first_group_lives())
        return self._is_empty

    def clear_folders(self) -> bool:
        """Works on removing its folders, once no process is left. Returns whether that is over."""
        while self._folders:
            folder = self._folders[-1]
            if self.chore or not folder.remove_if_empty():
                self.chore = self.chore or folder.begin_emptying()
                if not self.chore.is_over:
                    return False
                trouble, self.chore = self.chore.finish() or "it cannot be emptied", None
                if not folder.remove_if_empty():
                    kind = "MPS folder" if folder.path == self._mps_folder else "TMPDIR"
                    self.note(f"Its {kind} {folder.path} remains: {trouble}.")
            self._folders.pop()
        return True

    def close(self) -> Ending:
        """Removes the cgroups and finishes the log once no process is left. Returns the ending."""
        assert self._outcome
        self.cards.finish(self._paused_at or self._exited_at or time.monotonic())
        complaint, notes = self._child.finish() if self._child else (None, [])
        remark = self._child.clear_scratch() if self._child else None
        reason, tail = self._reason or complaint, None
        if skipped := SKIPPED in notes:
            remark = "its outputs were already there"
        if complaint and self._outcome == "succeeded":
            self._outcome = "failed"
        elif complaint and complaint.startswith(caps.CANNOT_CAP) and self._outcome == "failed":
            self._outcome = "refused"
        for cgroup in self._cgroups():
            cgroup.remove()
        if self._outcome == "succeeded" and self.meter.progress is not None:
            self.meter.progress = 1
        if self.pipe:
            self.copy_output()
            self.pipe.close()
        if log := self._log:
            if log.gap and not remark:
                remark = f"a part of its log could not be written ({log.gap.strerror})"
            log.enforce_limit()
            if log.was_cut:
                log.note(f"The log is cut here, at the agent's --log-limit of {log.limit_mib}M.")
            for note in notes:
                log.note(note)
            log.note(_closing_note(self._outcome, self._exit_code, reason))
            if self._outcome == "failed" and not self._reason and (trouble := log.disk_trouble()):
                self._outcome, reason = "lost", f"it failed, as did its log ({trouble.strerror})"
            tail = None if self._outcome == "succeeded" else log.tail()
            log.close()
        return Ending(
            self.attempt_id,
            self._outcome,
            self._exit_code,
            remark if self._outcome == "succeeded" else reason,
            tail,
            self.meter,
            self._eviction,
            self._is_unparkable,
            skipped,
        )

    def note(self, text: str) -> None:
        """Adds a line to the log, after what the frame has printed so far."""
        self.copy_output()
        if self._log:
            self._log.note(text)

    def _take_findings(self) -> None:
        if findings := self._child and self._child.findings:
            self.meter.progress = findings.progress
            if (failure := findings.failure) and time.monotonic() < self._excused_until:
                self.recall(f"{self._excuse}, and {failure}", False)
            elif failure:
                self.stop("failed", failure)

    def _prepare(self, task: Task, spool: Spool) -> None:
        if task.refusal:  # with no log, since a lack of descriptors is one of the reasons
            self.stop("refused", task.refusal)
            return
        self._log = Log.create(task)
        self.cgroup = linux.Cgroup.create(self._cgroup_name) if task.use_cgroup else None
        if task.limit_cgroup and not self.cgroup:
            raise OSError(errno.ENOTSUP, f"{caps.CANNOT_CAP}, for lack of a cgroup")
        if task.denied_devices:
            self._devices_cgroup = devices.deny(task.denied_devices, self.cgroup, self._cgroup_name)
        self.pipe = LogPipe.create(task)
        owner = [] if task.uid is None else [task.uid, task.gids[0]]
        tmp_folder = task.tmp_root and f"{task.tmp_root}/cuefarm-{os.urandom(6).hex()}"
        if task.private_mps:
            self._mps_folder = task.env[mps_control.PIPE_VARIABLE] = caps.new_mps_folder()
        # Before the fork: a process that the spool does not know of could be started twice.
        spool.add(
            task.attempt_id,
            boot_id=linux.boot_id(),
            log_path=task.log_path,
            log_root=task.log_root,
            log_inode=self._log.inode,
            cgroup=self.cgroup and self.cgroup.path,
            kill_grace_seconds=task.kill_grace_seconds,
            pipe_inode=self.pipe.inode,
            tmp_folder=tmp_folder,
            tmp_owner=owner,
            mps_folder=self._mps_folder,
            private_mps=task.private_mps,
        )
        self._own_folders(tmp_folder, self._mps_folder if task.private_mps else "", owner)
        for folder in self._folders:
            folder.make()
        if tmp_folder:
            task.env["TMPDIR"] = tmp_folder
        task.env.update({MARKER: task.attempt_id, SPOOL_MARKER: str(spool.folder)})
        self._child = Child(task, self.pipe, self._cgroups(), self.cpus)

    def _own_folders(self, tmp_folder: str, mps_folder: str, owner: list[int]) -> None:
        """Notes the folders that go with the run. An empty path stands for none."""
        self._folders = [TmpFolder(path, owner) for path in (tmp_folder, mps_folder) if path]
        self._mps_owner = owner if mps_folder else None

    def _refuse(self, error: OSError) -> None:
        where = f" ({error.filename})" if error.filename else ""
        self.stop("refused", f"the agent could not start it: {error.strerror}{where}")

    def _end_gpu_work(self, alive: list[linux.Process]) -> bool:
        """Has MPS end a capped frame's work on its cards. Returns whether a signal may now go."""
        if not self.chore:
            # A private daemon gets the first signal too, so it is not asked before the second.
            last = signal.SIGKILL if self._mps_owner is None else signal.SIGTERM
            if not (self._mps_folder and alive) or self._last_signal in (last, signal.SIGKILL):
                return True
            pids = [member.pid for member in alive]
            work = partial(mps_control.terminate_clients, self._mps_folder, pids, self._mps_owner)
            self.chore = Chore(work, mps_control.ANSWER_SECONDS)
        if not self.chore.is_over:
            return False
        trouble, self.chore = self.chore.finish(), None
        if trouble:
            self.note(f"MPS did not confirm the end of its GPU work before the signal: {trouble}.")
        return True

    def _cgroups(self) -> list[linux.Cgroup]:
        return [cgroup for cgroup in (self.cgroup, self._devices_cgroup) if cgroup]

    def _signal(self, number: int) -> None:
        """Signals the processes by group, which no fork outruns.

        A child that has not yet left the keeper's own group is signalled alone.
        """
        alive = (member for member in self.members.values() if member.alive)
        targets = {m.pid if m.group == os.getpgrp() else -m.group for m in alive}
        if self._first_group and self._first_group_lives():
            targets.add(-self._first_group)
        for target in targets:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(target, number)

    def _first_group_lives(self) -> bool:
        try:
            if self._first_group:
                os.killpg(self._first_group, 0)
        except (ProcessLookupError, PermissionError):
            self._first_group = self.first_pid
            return False
        return bool(self._first_group)

    def _note_memory(self, used_bytes: int) -> None:
        self.meter.max_memory_mib = max(self.meter.max_memory_mib or 0, -(-used_bytes >> 20))


def cpus_for(task: Task, runs: Iterable[Run], former: Sequence[int] = ()) -> list[int]:
    """Returns the CPUs to pin a task to, or none if too few are free. Its former ones go first."""
    taken = {cpu for run in runs if not run.meter.parked for cpu in run.cpus}
    free = [cpu for cpu in dict.fromkeys([*former, *task.cpus]) if cpu not in taken]
    return free[: task.pinned_cores] if len(free) >= task.pinned_cores else []


def _closing_note(outcome: str, exit_code: int | None, reason: str | None) -> str:
    if reason:
        return f"The frame {outcome if outcome == 'failed' else f'was {outcome}'}: {reason}."
    if outcome == "stopped":
        return "The frame was stopped on the dispatcher's order."
    if exit_code is not None and exit_code < 0:
        return f"The frame was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})."
    return f"The frame exited with code {exit_code}."
