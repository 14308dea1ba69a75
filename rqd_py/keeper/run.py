"""Looks after one attempt on this host, from its first process until its last is gone."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from rqd_py.keeper.card_gauge import CardGauge
from rqd_py.keeper.gauges import MemoryGauge
from rqd_py.keeper.log import Log
from rqd_py.keeper.messages import CardSample, Ending, Eviction, Meter, Task
from rqd_py.keeper.platforms import Child, LogPipe, Processes, machine
from rqd_py.keeper.platforms.shared import Exit
from rqd_py.keeper.spawn import CANNOT_CAP, CANNOT_START, MARKER, SKIPPED
from rqd_py.keeper.spool import Entry, Spool


class Run:
    """One attempt, which the keeper starts, measures, stops and reports on.

    A new one is given `admit`, and when it may start `prepare`, `fork` and `note_start`.
    """

    def __init__(self, attempt_id: str, kill_grace_seconds: float) -> None:
        self.attempt_id = attempt_id
        self.task: Task | None = None
        self.meter = Meter()
        self.cards = CardGauge(self.meter)
        self.processes = Processes(attempt_id)
        self.has_started = False
        self.is_reported = False
        """Whether its ending has been told. Only a run in a slot outlasts that."""
        self.is_forgotten = False
        """Whether the dispatcher has freed its booking, so that nothing more is told of it."""
        self.is_over = False
        self._paused_at: float | None = None
        self._excuse, self._excused_until = "", 0.0
        self._is_unparkable = False
        self._memory = MemoryGauge()
        self._eviction: Eviction | None = None
        self._child: Child | None = None
        self._log: Log | None = None
        self._started_at = time.monotonic()
        """When it would have started, had it never been paused."""
        self._untimed_seconds = 0.0
        self._earlier_cpu_seconds = 0.0
        """What a slot had used before it. Its timeout likewise leaves out a slot's setup."""
        self._timeouts: tuple[int | None, int | None] = None, None
        self._exited_at: float | None = None
        self._grace = kill_grace_seconds
        self._exit_code: int | None = None
        self._outcome: str | None = None
        self._reason: str | None = None

    @classmethod
    def inherit(cls, entry: Entry) -> "Run":
        """Takes over an attempt from an earlier keeper, and stops it as lost.

        Its exit code went to init, so all that can be done is to make sure that it is over.
        """
        run = cls(entry.attempt_id, entry.kill_grace_seconds)
        has_rebooted = entry.boot_id not in (machine.boot_id(), "")
        run.processes = Processes.inherit(entry, has_rebooted)
        run._log = Log.reopen(entry.log_root, entry.log_path, entry.log_inode)
        killed = "the keeper process on its host was killed"
        run.stop("lost", "its host restarted" if has_rebooted else killed)
        return run

    def admit(self, task: Task) -> None:
        """Gives the run its task and its log, or refuses it."""
        self.task, meter = task, self.meter
        meter.claims, meter.booked_memory_mib = task.claims, task.memory_mib
        meter.capped = bool(task.mps_folder)
        self.cards.is_capped = meter.capped or task.limit_cgroup or task.private_mps
        if task.refusal:  # with no log, since a lack of descriptors is one of the reasons
            self.stop("refused", task.refusal)
            return
        try:
            self._log = Log.create(task)
        except OSError as error:
            self._refuse(error)

    def prepare(self, runs: Iterable["Run"], spool: Spool) -> None:
        """Makes all that the first process needs, among these other runs, or refuses the run."""
        if self.task and self._log and not self.ending:
            self._started_at = time.monotonic()
            self.cards.start()
            self._timeouts = self.task.timeout_seconds, self.task.log_timeout_seconds
            log = {"log_path": self.task.log_path, "log_root": self.task.log_root}
            try:
                self._prepare(self.task, runs, spool, log | {"log_inode": self._log.inode})
            except OSError as error:
                self._refuse(error)

    def fork(self) -> None:
        try:
            if self._child:
                self.processes.fork(self._child)
                self.has_started = True
        except OSError as error:
            self._refuse(error)

    def note_start(self, spool: Spool) -> None:
        if (pid := self.processes.first_pid) and (first := machine.read_process(pid)):
            self.processes.members[pid] = first
            with suppress(OSError):  # its cgroup or its marker would still give it away
                spool.add(self.attempt_id, pid=pid, start_ticks=first.start_ticks)

    @property
    def ending(self) -> bool:
        return self._outcome is not None

    @property
    def is_changing(self) -> bool:
        """Whether `advance` has something to do."""
        return self.ending

    @property
    def pipe(self) -> LogPipe | None:
        """The pipe to wait on for what it prints."""
        return self.processes.pipe

    def stop(self, outcome: str, reason: str | None = None) -> None:
        """Begins to end the run, which `advance` carries out.

        The first cause of its end is the one that is reported.
        """
        if not self.ending:
            self._outcome, self._reason = outcome, reason
            self.meter.ending = True

    def dismiss(self) -> None:
        """Begins to end all that is left of it, on the dispatcher's order."""
        self.stop("stopped")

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

    def reaped(self, ended: Exit) -> None:
        """Takes note of a process that has ended."""
        processes = self.processes
        processes.members.pop(ended.pid, None)
        processes.reaped_cpu_seconds += ended.cpu_seconds
        if not processes.has_held_gpu_memory:
            self._note_memory(ended.peak_bytes)
        if ended.pid == processes.first_pid:
            processes.first_pid = None
            self._command_exited(ended.code)

    def copy_output(self) -> int:
        """Moves what the frame has printed to its log, and returns how many bytes that was."""
        return self._copy(self.processes.pipe)

    def check_limits(self) -> None:
        self._take_findings()
        now = time.monotonic()
        timeout, log_timeout = (None, None) if self.meter.paused else self._timeouts
        if timeout and now - self._started_at - self._untimed_seconds > timeout:
            self.stop("failed", f"it ran past its timeout of {timeout} s")
        if self._log:
            self._log.enforce_limit()
            if self._log.was_cut:
                self.stop("failed", f"its log passed the limit of {self._log.limit_mib}M")
            elif log_timeout and now - self._log.grew_at > log_timeout:
                self.stop("failed", f"it logged nothing for its log_timeout of {log_timeout} s")

    def measure(self, samples: list[CardSample] | None) -> None:
        if not self.has_started:
            return
        members, meter = self.processes.members, self.meter
        cpu_seconds = self.processes.cpu_seconds() - self._earlier_cpu_seconds
        meter.cpu_seconds = round(max(meter.cpu_seconds or 0, cpu_seconds), 3)
        meter.run_seconds = round((self._paused_at or time.monotonic()) - self._started_at, 3)
        # Not in mid-move, when a count of its pages could wait for a driver that hangs.
        if meter.parked or not meter.paused:
            meter.memory_mib = (used := self._memory.used_bytes(members.values())) >> 20
            self._note_memory(0 if meter.parked else used)
        if samples is not None:
            self.cards.note_samples(samples, members)

    def advance(self, spool: Spool) -> Ending | None:
        """Works on ending the run, after a census. Returns its ending, when there is one."""
        if not self.processes.end(self._grace, self.note):
            return None
        ending = self._conclude(self.processes.clear_scratch())
        self._close()
        return ending

    def note(self, text: str) -> None:
        """Adds a line to the log, after what the frame has printed so far."""
        self.copy_output()
        if self._log:
            self._log.note(text)

    def _prepare(
        self, task: Task, runs: Iterable["Run"], spool: Spool, log: dict[str, object]
    ) -> None:
        self.processes.cpus = cpus_for(task, runs)
        self.processes.prepare(task, spool, **log)
        task.env.update(self.processes.env | {MARKER: task.attempt_id})
        self._child = self.processes.new_child(task)

    def _command_exited(self, exit_code: int) -> None:
        self._exit_code, self._exited_at = exit_code, time.monotonic()
        if exit_code and self._exited_at < self._excused_until:
            self.recall(f"{self._excuse}, with exit code {exit_code}", False)
        self._take_findings()
        self.stop("failed" if exit_code else "succeeded")  # what it left behind

    def _conclude(self, remark: str | None) -> Ending:
        """Works out the ending, once the frame's processes are gone, and says it in the log."""
        assert self._outcome
        self.cards.finish(self._paused_at or self._exited_at or time.monotonic())
        complaint, notes = self._child.report.read() if self._child else (None, [])
        reason, tail = self._reason or complaint, None
        if self._outcome == "failed" and self._exit_code and machine.is_crash(self._exit_code):
            reason = reason or f"it {machine.exit_words(self._exit_code)}"
        if skipped := SKIPPED in notes:
            remark = "its outputs were already there"
        if complaint and self._outcome == "succeeded":
            self._outcome = "failed"
        elif self._outcome == "failed" and (complaint or "").startswith((CANNOT_CAP, CANNOT_START)):
            self._outcome = "refused"
        if self._outcome == "succeeded" and self.meter.progress is not None:
            self.meter.progress = 1
        self.copy_output()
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

    def _close(self) -> None:
        self.processes.release()
        if self._log:
            self._log.close()
        self.is_over = True

    def _copy(self, pipe: LogPipe | None) -> int:
        printed = pipe.read() if pipe else b""
        if printed and self._log:
            self._log.append(printed)
        return len(printed)

    def _take_findings(self) -> None:
        if findings := self._child and self._child.findings:
            self.meter.progress, self.meter.status = findings.progress, findings.status
            if (failure := findings.failure) and time.monotonic() < self._excused_until:
                self.recall(f"{self._excuse}, and {failure}", False)
            elif failure:
                self.stop("failed", failure)

    def _refuse(self, error: OSError) -> None:
        where = f" ({error.filename})" if error.filename else ""
        self.stop("refused", f"{CANNOT_START}: {error.strerror}{where}")

    def _note_memory(self, used_bytes: int) -> None:
        self.meter.max_memory_mib = max(self.meter.max_memory_mib or 0, -(-used_bytes >> 20))


def cpus_for(task: Task, runs: Iterable[Run], former: Sequence[int] = ()) -> list[int]:
    """Returns the CPUs to pin a task to, or none if too few are free. Its former ones go first."""
    taken = {cpu for run in runs if not run.meter.parked for cpu in run.processes.cpus}
    free = [cpu for cpu in dict.fromkeys([*former, *task.cpus]) if cpu not in taken]
    return free[: task.pinned_cores] if len(free) >= task.pinned_cores else []


def _closing_note(outcome: str, exit_code: int | None, reason: str | None) -> str:
    if reason:
        return f"The frame {outcome if outcome == 'failed' else f'was {outcome}'}: {reason}."
    if outcome == "stopped":
        return "The frame was stopped on the dispatcher's order."
    return f"The frame {machine.exit_words(exit_code or 0)}."
