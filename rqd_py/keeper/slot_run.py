"""Looks after an attempt that runs in a slot, and after the slot for as long as it has it.

    Stage      What happens                                    Next
    setup      The attempt makes a new slot.                   frame, or teardown if it fails
    frame      Its command runs, and its leftovers are ended.  idle if all is well, or else teardown
    idle       Its ending is told, and the dispatcher decides. teardown, unless the slot is taken
    teardown   The layer's teardown runs.                      ending
    ending     All the slot's processes are ended.             Its ending is told, if still wanted

So the slot's processes count as the attempt's own when it is measured, parked or capped.
"""

import copy
import os
import time
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto

from rqd_py.keeper.log import shown_command
from rqd_py.keeper.messages import Ending, Task
from rqd_py.keeper.platforms import Child, LogPipe, Processes, machine
from rqd_py.keeper.platforms.shared import Exit
from rqd_py.keeper.run import Run, cpus_for
from rqd_py.keeper.slot import Slot
from rqd_py.keeper.spawn import SKIPPED
from rqd_py.keeper.spool import Spool

_IDLE_SECONDS = 120.0
"""How long a slot waits for an agent or a dispatcher that is away."""
_TEARDOWN_SECONDS = 60.0


class _Stage(Enum):
    SETUP = auto()
    FRAME = auto()
    IDLE = auto()
    TEARDOWN = auto()
    ENDING = auto()


class SlotRun(Run):
    """An attempt in a slot, which is new or was taken over from the attempt before."""

    def __init__(self, attempt_id: str, kill_grace_seconds: float, slot: Slot) -> None:
        super().__init__(attempt_id, kill_grace_seconds)
        self.slot, self.processes = slot, slot.processes
        self._stage = _Stage.FRAME if slot.setup_log else _Stage.SETUP
        self._needs_teardown = bool(slot.setup_log and slot.plan.teardown)
        self._must_close = False
        self._deadline = 0.0
        """When its idle time, or its teardown's, is over."""
        self._ending: Ending | None = None
        self._teardown: Child | None = None

    @property
    def is_idle(self) -> bool:
        return self._stage is _Stage.IDLE and not self._must_close

    @property
    def is_changing(self) -> bool:
        if self.is_idle:
            return time.monotonic() >= self._deadline or bool(self.slot.trouble)
        return self.ending or self._is_frame_due

    @property
    def pipe(self) -> LogPipe | None:
        """None while it is idle, since what the slot prints then belongs in the next log."""
        return None if self.is_idle else self._unsearched or self.processes.pipe

    def dismiss(self) -> None:
        self._must_close = True
        super().dismiss()

    def hand_over(self) -> Slot | None:
        """Gives up an idle slot after a census, or begins to close it if it cannot go on."""
        self.slot.look()
        self._must_close = True
        if self.slot.trouble:
            return None
        slot, self.slot = self.slot, Slot(self.slot.plan)
        self.processes, self._stage = Processes(self.attempt_id), _Stage.ENDING
        return slot

    def reaped(self, ended: Exit) -> None:
        if ended.code and self.slot.is_server(ended.pid) and not self._is_closing:
            how = machine.exit_words(ended.code)
            self.slot.trouble = f"a process that its setup left running {how}"
        super().reaped(ended)

    def copy_output(self) -> int:
        return super().copy_output() + self._copy(self._unsearched)

    def advance(self, spool: Spool) -> Ending | None:
        if not self.ending:
            self._start_frame(spool)
            return None
        if self._stage in (_Stage.SETUP, _Stage.FRAME):
            if not self._end_frame():
                return None
            assert self._ending
            if self._outcome == "succeeded" and self._can_stay_open():
                self._stage = _Stage.IDLE
                self._deadline = time.monotonic() + _IDLE_SECONDS
                return replace(self._ending, slot_open=True)
        if self._stage not in (_Stage.TEARDOWN, _Stage.ENDING):
            self._start_teardown()
        if self._stage is _Stage.TEARDOWN and self.processes.first_pid:
            if time.monotonic() < self._deadline:
                return None
            self.note(f"The teardown is ended, after {self._teardown_seconds:g} s.")
        self._stage = _Stage.ENDING
        if not self.processes.end(self._grace, self.note):
            return None
        if remark := self.processes.clear_scratch():
            self.note(f"The slot is closed, and {remark}.")
        self.copy_output()
        self.slot.close()
        self._close()
        return self._ending

    @property
    def _teardown_seconds(self) -> float:
        return self.slot.plan.teardown_seconds or _TEARDOWN_SECONDS

    @property
    def _is_closing(self) -> bool:
        return self._stage in (_Stage.TEARDOWN, _Stage.ENDING) or self.processes.is_ending

    @property
    def _is_frame_due(self) -> bool:
        """Whether the setup has succeeded, and nothing keeps the frame from following it."""
        has_ended = self.has_started and not self.processes.first_pid
        return self._stage is _Stage.SETUP and has_ended and not self.meter.paused

    @property
    def _unsearched(self) -> LogPipe | None:
        """The slot's pipe, while no command is there to search it and pass it on."""
        has_reader = self.processes.first_pid or not self.ending
        return None if has_reader else self.slot.searched_pipe

    def _prepare(
        self, task: Task, runs: Iterable[Run], spool: Spool, log: dict[str, object]
    ) -> None:
        slot, processes = self.slot, self.processes
        if self._stage is _Stage.SETUP:
            processes.cpus = cpus_for(task, runs)
            processes.prepare(task, spool)
        spool.add(self.attempt_id, **processes.record, **log)
        if self._stage is _Stage.SETUP:
            self._child, self._needs_teardown = slot.setup(task), bool(slot.plan.teardown)
            self.note(f"It sets up a new slot: {shown_command(slot.plan.setup)}")
        else:
            self._child, self._earlier_cpu_seconds = slot.frame(task), processes.cpu_seconds()
            assert self._log  # with no copy first, since what the slot has printed follows this
            self._log.note(f"Its slot is already set up. The setup's log is {slot.setup_log}.")

    def _command_exited(self, exit_code: int) -> None:
        if self._teardown:
            complaint = self._teardown.report.read()[0]
            if complaint or (exit_code and self._stage is _Stage.TEARDOWN):
                cause = complaint or f"it {machine.exit_words(exit_code)}"
                self.note(f"The teardown failed: {cause}.")
            return
        assert self._child
        complaint, notes = self._child.report.read()
        if self._stage is _Stage.SETUP:
            self._take_findings()
            self._needs_teardown &= not (complaint or SKIPPED in notes)  # it never ran
            if not (exit_code or SKIPPED in notes):
                return
        was_ending = self.ending
        super()._command_exited(exit_code)
        if exit_code and not (was_ending or self._reason):
            self._reason = self._cause_of_failure(exit_code, complaint)

    def _cause_of_failure(self, exit_code: int, complaint: str | None) -> str | None:
        if self._stage is _Stage.FRAME:
            return complaint or self.slot.trouble
        if complaint:
            return f"its setup failed: {complaint}"
        return f"its setup {machine.exit_words(exit_code)}"

    def _start_frame(self, spool: Spool) -> None:
        assert self.task
        self.slot.note_setup(os.path.basename(self.task.log_path))
        self._untimed_seconds = time.monotonic() - self._started_at
        self.note(f"The setup took {self._untimed_seconds:.1f} s.")
        self._stage, self._child = _Stage.FRAME, self.slot.frame(self.task)
        self.fork()
        self.note_start(spool)

    def _end_frame(self) -> bool:
        """Works on ending the frame, and makes its ending. Returns whether that is done.

        The slot's processes are spared only if the next frame or a teardown may need them.
        """
        if self._outcome == "succeeded" or self._needs_teardown:
            is_gone = self.processes.end_command(self.attempt_id, self._grace, self.note)
        else:
            is_gone = self.processes.end(self._grace, self.note)
        if is_gone:
            self._ending = copy.deepcopy(self._conclude(None))  # the meter goes on, for the slot
        return is_gone

    def _can_stay_open(self) -> bool:
        self.slot.look()
        is_whole = self._log and not self._log.was_cut and not self.meter.paused
        return bool(
            is_whole and self.slot.setup_log and not (self.slot.trouble or self._must_close)
        )

    def _start_teardown(self) -> None:
        assert self.task
        self._stage, self._must_close = _Stage.TEARDOWN, True
        self._deadline = time.monotonic() + self._teardown_seconds
        if self.slot.setup_log:
            self.note(
                f"Its slot closes{f', since {self.slot.trouble}' if self.slot.trouble else ''}."
            )
        if self._needs_teardown:
            try:
                self._teardown = self.slot.teardown(self.task)
                self.processes.fork(self._teardown)
            except OSError as error:
                self.note(f"The teardown could not be started: {error.strerror}.")
