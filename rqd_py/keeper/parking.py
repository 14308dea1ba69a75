"""Parks one frame and lets it go on, as the dispatcher's numbered moves say.

    Out                                         In
    Lock each process that uses CUDA            Wait until the cards have the room
    See that the host has the memory            Pin it to CPUs that are free
    Checkpoint each                             Thaw it
    Freeze the frame                            Restore each process
    See that its memory has left the cards      Unlock each

A frame for which any step fails is ended as recalled. None of this is spooled, since a keeper that
inherits a frame only thaws and ends it.
"""

import math
import time
from pathlib import Path

from rqd_py.keeper.card_contents import CardContents, Steps, Traffic, rest
from rqd_py.keeper.checkpoints import CannotMove
from rqd_py.keeper.messages import Task
from rqd_py.keeper.platforms import census
from rqd_py.keeper.run import Run, cpus_for

_NOT_PARKED = "it could not be parked"
_NOT_RESTORED = "it could not be restored"

_ROUNDS = 5
"""How often it tries, if processes keep beginning to use CUDA while the others leave."""
_FREEZE_SECONDS = 30.0
_ROOM_SECONDS = 300.0
_ROOM_LOOK_SECONDS = 0.5
_PROBATION_SECONDS = 60.0
"""For how long after a restore a failure is put down to it."""


class Parking:
    """Works towards the highest move that one frame has been ordered to make."""

    def __init__(self, run: Run, task: Task, runs: dict[str, Run], traffic: Traffic) -> None:
        self._run, self._task, self._runs, self._traffic = run, task, runs, traffic
        self._wanted = 0
        self._steps: Steps[None] | None = None
        self._contents = self._new_contents()
        self._frozen: set[int] = set()

    @property
    def is_moving(self) -> bool:
        run = self._run
        return self._wanted > run.meter.moves_made and run.has_started and not run.ending

    def order(self, number: int) -> None:
        self._wanted = max(self._wanted, number)

    def advance(self) -> bool:
        """Takes the steps that need no waiting. Returns whether that has completed the move."""
        run, was_moving = self._run, self.is_moving
        if was_moving:
            self._steps = self._steps or self._move()
            next(self._steps, None)
        if self._steps and not self.is_moving:
            self._steps.close()  # which ends a call to the driver, if the frame must stop
            self._steps = None
        return was_moving and run.meter.moves_made == self._wanted

    @property
    def _is_wanted(self) -> bool:
        """Whether the last order was to park."""
        return self._wanted % 2 == 1

    def _move(self) -> Steps[None]:
        run = self._run
        while self._is_wanted != run.meter.parked:
            failure = _NOT_PARKED if self._is_wanted else _NOT_RESTORED
            try:
                yield from self._park() if self._is_wanted else self._go_on()
            except CannotMove as trouble:
                # MPS is the host's way of capping, so the frame might well be parked on another.
                is_unparkable = trouble.lies_in_frame and not run.processes.mps_folder
                run.recall(f"{failure}: {trouble.cause}", is_unparkable)
                return
            except OSError as error:
                run.recall(f"{failure}: {error}", False)
                return
        run.meter.moves_made = self._wanted

    def _park(self) -> Steps[None]:
        run, meter = self._run, self._run.meter
        self._members()
        run.measure(None)
        run.pause()
        run.excuse(f"{_NOT_PARKED}: it failed on the way", math.inf)
        own_mib, self._contents = meter.memory_mib, self._new_contents()
        yield from self._leave_cards() if meter.claims else self._freeze()
        meter.parked, mib = True, self._contents.mib
        meter.memory_before_mib, meter.moved_gpu_memory_mib = own_mib, mib
        run.excuse(f"{_NOT_RESTORED}: it failed while it was parked", math.inf)
        moved = f", and {mib} MiB have moved from its GPU to the host's memory" if mib else ""
        run.note(f"The frame is parked{moved}.")

    def _leave_cards(self) -> Steps[None]:
        """Empties the cards and freezes the frame, again if a process has come onto them since."""
        remainder = None
        for _ in range(_ROUNDS):
            self._members()
            if not (yield from self._contents.move_out()) and remainder:
                raise remainder
            yield from self._freeze()
            if not (remainder := (yield from self._contents.remainder())):
                return
            self._run.processes.thaw()
        raise CannotMove("it kept starting processes on its GPU")

    def _freeze(self) -> Steps[None]:
        deadline = time.monotonic() + _FREEZE_SECONDS
        while True:
            pids = {*self._members()}
            if self._run.processes.freeze():
                self._frozen = pids & {*self._members()}
                return
            if time.monotonic() >= deadline:
                raise CannotMove(f"its processes were not frozen after {_FREEZE_SECONDS:g} s")
            yield

    def _go_on(self) -> Steps[None]:
        """Restores the frame, unless it is to be parked again before its cards have the room."""
        run, deadline = self._run, time.monotonic() + _ROOM_SECONDS
        while (lacking := (yield from self._contents.shortfall())) and not self._is_wanted:
            if time.monotonic() >= deadline:
                raise CannotMove(f"its GPU still lacked {lacking} MiB after {_ROOM_SECONDS:g} s")
            yield from rest(_ROOM_LOOK_SECONDS)
        if self._is_wanted:
            return
        pids = self._members()
        self._pin()
        run.meter.parked = False
        run.processes.thaw()
        if self._contents.has_left:
            run.excuse(f"{_NOT_RESTORED}: it failed on the way", math.inf)
            yield from self._contents.move_in()
        # A frame learns only now of a process that was killed while it was parked.
        is_suspect = self._contents.has_left or not self._frozen <= {*pids}
        run.excuse(f"{_NOT_RESTORED}: it failed soon afterwards", _PROBATION_SECONDS * is_suspect)
        run.note(f"The frame goes on, after {run.resume():.0f} s parked.")

    def _pin(self) -> None:
        """Gives the frame other CPUs if its own were taken, or all of them if too few are free."""
        run = self._run
        if (
            cpus := cpus_for(self._task, self._runs.values(), run.processes.cpus)
        ) != run.processes.cpus:
            run.processes.cpus = cpus
            run.processes.confine_to(cpus or self._task.cpus)

    def _members(self) -> list[int]:
        """Takes a census, and returns the processes that are alive."""
        census.take_census([self._run], self._runs)
        return [pid for pid, member in self._run.processes.members.items() if member.alive]

    def _new_contents(self) -> CardContents:
        return CardContents(self._run, self._traffic, Path(self._task.sysroot))
