"""Starts each of this host's attempts at most once, and keeps it until it is forgotten."""

import time
from collections.abc import Callable
from dataclasses import replace

from rqd_py.keeper.card_contents import Traffic
from rqd_py.keeper.card_gauge import divide_work
from rqd_py.keeper.messages import VERSION, CardSample, CardWork, Ending, News, Request, Task
from rqd_py.keeper.parking import Parking
from rqd_py.keeper.platforms import census
from rqd_py.keeper.processes import SLOT_PREFIX
from rqd_py.keeper.run import Run
from rqd_py.keeper.slot import Slot
from rqd_py.keeper.slot_run import SlotRun
from rqd_py.keeper.spool import Entry, Spool

_MEASURE_SECONDS = 1.0
_LOG_CHECK_SECONDS = 0.2
_CHANGING_SECONDS = 0.05
_REWRITE_SECONDS = 1.0
_NO_ROOM = "the agent has reached its limit on open files; raise it with ulimit -n"


class Runs:
    """All the attempts that the keeper knows: those that run, and the endings of the others."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._room = census.make_room_for_frames()
        self._running: dict[str, Run] = {}
        self._waiting: dict[Run, list[Run]] = {}
        """The runs that have yet to start, each with the closing slots whose room it may need."""
        self._parkings: dict[str, Parking] = {}
        """For those of the runs that have ever been told to move."""
        self._traffic = Traffic()
        self._ended: dict[str, Ending] = {}
        self._unwritten: dict[str, Ending | None] = {}
        """What the spool has yet to take: an attempt's ending, or None if it is to be forgotten."""
        self._written_at = 0.0
        self._samples: list[CardSample] | None = None
        self._pids_on_cards: set[int] = set()
        self._measured_at = 0.0
        self._has_children = False
        self._inherit()

    @property
    def patience(self) -> float | None:
        """How many seconds may pass until the next `tend`, or None if the keeper is free to end."""
        is_moving = any(parking.is_moving for parking in self._parkings.values())
        if self._running and not (
            is_moving or any(run.is_changing for run in self._running.values())
        ):
            return _LOG_CHECK_SECONDS
        if self._running or self._has_children:
            return _CHANGING_SECONDS
        return _REWRITE_SECONDS if any(self._unwritten.values()) else None

    @property
    def by_pipe(self) -> dict[int, Callable[[], int]]:
        """What copies each run's output, by the descriptor that is readable when it has printed."""
        runs = self._running.values()
        return {pipe.descriptor: run.copy_output for run in runs if (pipe := run.pipe)}

    def everything(self) -> News:
        news = News(ended=[*self._ended.values()], version=VERSION)
        for run in self._running.values():
            _tell_use(run, news)
        return news

    def obey(self, request: Request) -> None:
        """Carries out a request. Its tasks take the idle slots before the rest of it closes any."""
        new = [run for task in request.start if (run := self._admit(task, request.forget))]
        for attempt_id in request.forget:
            self._forget(attempt_id)
        self._start(new)
        for attempt_id in request.stop:
            if run := self._running.get(attempt_id):
                run.dismiss()
        for attempt_id, number in request.moves.items():
            if (run := self._running.get(attempt_id)) and run.task:
                parking = Parking(run, run.task, self._running, self._traffic)
                self._parkings.setdefault(attempt_id, parking).order(number)
        for eviction in request.evict:
            if run := self._running.get(eviction.attempt_id):
                run.evict(eviction)
        if request.samples is not None:
            self._samples = request.samples
        if request.work:
            self._divide(request.work)

    def tend(self) -> News:
        """Reaps, checks, moves, measures and closes the runs, and returns the agent's news."""
        self._reap()
        if self._unwritten and time.monotonic() - self._written_at >= _REWRITE_SECONDS:
            self._written_at = time.monotonic()
            for unwritten in list(self._unwritten.items()):
                self._write(*unwritten)
        for run in self._running.values():
            run.check_limits()
        news = News(sampled=self._samples is not None)
        moved = [parking for parking in self._parkings.values() if parking.advance()]
        is_due = time.monotonic() - self._measured_at >= _MEASURE_SECONDS
        measuring = news.sampled or is_due or bool(moved)
        wanted = {run: run.is_changing for run in self._running.values()}
        wanted = {run: changes for run, changes in wanted.items() if measuring or changes}
        census.take_census(wanted, self._running)
        for run, is_changing in wanted.items():
            run.measure(self._samples)
            if is_changing:
                self._advance(run, news)
            if measuring and not run.is_over:
                _tell_use(run, news)
        if self._waiting:
            self._fork_those_with_room()
        if measuring:
            self._measured_at, self._samples = time.monotonic(), None
        if self._has_children and not self._running:
            census.kill_leftovers()
        return news

    def _inherit(self) -> None:
        """Takes over what an earlier keeper left. Its slots are ended, with no teardown."""
        entries = {entry.attempt_id: entry for entry in self._spool.load()}
        # Live processes count even if their file is gone, or their cards would be booked again.
        unlisted = {id: Entry(id) for id in census.marked_attempts(self._spool.folder)}
        slots_in_use = {x.slot for x in entries.values() if not x.ending and x.slot != x.attempt_id}
        for id, entry in (unlisted | entries).items():
            if entry.ending:
                self._ended[id] = replace(entry.ending, slot_open=False)
            elif id not in slots_in_use:
                run = self._running[id] = Run.inherit(entry)
                run.is_reported = run.is_forgotten = id.startswith(SLOT_PREFIX)

    def _admit(self, task: Task, acknowledged: list[str]) -> Run | None:
        """Makes a task's run, unless it is known already."""
        id, grace = task.attempt_id, task.kill_grace_seconds
        if id in self._running or id in self._ended:
            return None
        if len(self._running) >= self._room:
            task = replace(task, refusal=_NO_ROOM)
        if task.slot and not task.refusal:
            slot = self._take_idle_slot(task.slot.key, acknowledged) or Slot(task.slot)
            run: Run = SlotRun(id, grace, slot)
        else:
            run = Run(id, grace)
        run.admit(task)
        self._running[id] = run
        return run

    def _take_idle_slot(self, key: str, acknowledged: list[str]) -> Slot | None:
        """Takes a slot whose last result is acknowledged. The others are yet to be decided."""
        self._reap()
        for run in map(self._running.get, acknowledged):
            if isinstance(run, SlotRun) and run.is_idle and run.slot.plan.key == key:
                census.take_census([run], self._running)
                if slot := run.hand_over():
                    return slot
        return None

    def _forget(self, attempt_id: str) -> None:
        if self._ended.pop(attempt_id, None):
            self._write(attempt_id, None)
            if run := self._running.get(attempt_id):
                run.is_forgotten = True
                run.dismiss()

    def _start(self, new: list[Run]) -> None:
        """Starts the runs, or has them wait for the slots whose bookings are already freed."""
        closing = [x for x in self._running.values() if x.is_forgotten and x.processes.is_slot]
        for run in new:
            self._waiting[run] = [] if run.processes.has_commands else closing
            if self._waiting[run]:
                run.note("It waits for a slot on this host to close.")
        self._fork_those_with_room()

    def _fork_those_with_room(self) -> None:
        """The forks come together: after each, any page that the keeper writes to is copied."""
        due = [run for run, slots in self._waiting.items() if all(x.is_over for x in slots)]
        for run in due:
            del self._waiting[run]
            run.prepare(self._running.values(), self._spool)
        for run in due:
            run.fork()
        for run in due:
            run.note_start(self._spool)

    def _divide(self, readings: list[CardWork]) -> None:
        """Divides the cards' work among the runs. Only a new process on a card needs a census."""
        runs = [run for run in self._running.values() if run.meter.claims and run.has_started]
        pids = {pid for work in readings for pid in work.pids}
        if pids - self._pids_on_cards:
            census.take_census(runs, self._running)
        self._pids_on_cards = pids
        awake = (run for run in runs if not run.meter.paused)
        divide_work(readings, {run.cards: run.processes.members for run in awake})

    def _reap(self) -> None:
        self._has_children = census.reap(self._running.values())

    def _advance(self, run: Run, news: News) -> None:
        if (ending := run.advance(self._spool)) and not run.is_forgotten:
            run.is_reported, self._ended[run.attempt_id] = True, ending
            self._write(run.attempt_id, ending)
            news.ended.append(ending)
        if run.is_over:
            del self._running[run.attempt_id]
            self._parkings.pop(run.attempt_id, None)
            if run.processes.is_slot:
                self._write(run.processes.id, None)

    def _write(self, attempt_id: str, ending: Ending | None) -> None:
        """Writes an ending to the spool, or with None removes the attempt from it.

        If the disk refuses, it is tried again later, and the keeper stays alive for an ending.
        """
        self._unwritten.pop(attempt_id, None)
        try:
            if ending:
                self._spool.add(attempt_id, ending=ending)
            else:
                self._spool.remove(attempt_id)
        except FileNotFoundError:  # the data folder is gone, so no agent will ever ask
            pass
        except OSError:
            self._unwritten[attempt_id] = ending


def _tell_use(run: Run, news: News) -> None:
    (news.slots if run.is_reported else news.running)[run.attempt_id] = run.meter
