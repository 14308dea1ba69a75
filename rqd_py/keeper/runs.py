"""Starts each of this host's attempts at most once, and keeps it until it is forgotten."""

import os
import time
from dataclasses import replace

from rqd_py.keeper.card_contents import Traffic
from rqd_py.keeper.card_gauge import divide_work
from rqd_py.keeper.census import kill_leftovers, marked_attempts, take_census
from rqd_py.keeper.messages import VERSION, CardSample, CardWork, Ending, News, Request, Task
from rqd_py.keeper.parking import Parking
from rqd_py.keeper.run import Run, cpus_for
from rqd_py.keeper.spawn import make_room_for_frames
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
        self._room = make_room_for_frames()
        self._running: dict[str, Run] = {}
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
        entries = {entry.attempt_id: entry for entry in spool.load()}
        # Live processes count even if their file is gone, or their cards would be booked again.
        unlisted = {id: Entry(id) for id in marked_attempts(spool.folder)}
        for entry in (unlisted | entries).values():
            if entry.ending:
                self._ended[entry.attempt_id] = entry.ending
            else:
                self._running[entry.attempt_id] = Run.inherit(entry)

    @property
    def patience(self) -> float | None:
        """How many seconds may pass until the next `tend`, or None if the keeper is free to end."""
        is_moving = any(parking.is_moving for parking in self._parkings.values())
        if self._running and not (is_moving or any(run.ending for run in self._running.values())):
            return _LOG_CHECK_SECONDS
        if self._running or self._has_children:
            return _CHANGING_SECONDS
        return _REWRITE_SECONDS if any(self._unwritten.values()) else None

    @property
    def by_pipe(self) -> dict[int, Run]:
        """The runs, by the descriptor that is readable when they have printed."""
        return {run.pipe.descriptor: run for run in self._running.values() if run.pipe}

    def everything(self) -> News:
        meters = {id: run.meter for id, run in self._running.items()}
        return News(meters, [*self._ended.values()], version=VERSION)

    def obey(self, request: Request) -> None:
        self._start(request.start)
        for attempt_id in request.stop:
            if run := self._running.get(attempt_id):
                run.stop("stopped")
        for attempt_id, number in request.moves.items():
            if (run := self._running.get(attempt_id)) and run.task:
                new = Parking(run, run.task, self._running, self._traffic)
                self._parkings.setdefault(attempt_id, new).order(number)
        for attempt_id in request.forget:
            if self._ended.pop(attempt_id, None):
                self._write(attempt_id, None)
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
        wanted = [run for run in self._running.values() if measuring or run.ending]
        take_census(wanted, self._running)
        for run in wanted:
            run.measure(self._samples)
            if run.ending and run.press() and run.clear_folders():
                news.ended.append(self._close(run))
            elif measuring:
                news.running[run.attempt_id] = run.meter
        if measuring:
            self._measured_at, self._samples = time.monotonic(), None
        if self._has_children and not self._running:
            kill_leftovers()
        return news

    def _start(self, tasks: list[Task]) -> None:
        """Starts those of the tasks that are new.

        The forks come together: after each, any page that the keeper writes to is copied.
        """
        prepared = []
        for task in tasks:
            if task.attempt_id not in self._running and task.attempt_id not in self._ended:
                if len(self._running) >= self._room:
                    task = replace(task, refusal=_NO_ROOM)
                cpus = cpus_for(task, self._running.values())
                prepared.append(run := Run.prepare(task, cpus, self._spool))
                self._running[task.attempt_id] = run
        for run in prepared:
            run.fork()
        for run in prepared:
            run.note_start(self._spool)

    def _divide(self, readings: list[CardWork]) -> None:
        """Divides the cards' work among the runs. Only a new process on a card needs a census."""
        runs = [run for run in self._running.values() if run.meter.claims and run.session]
        pids = {pid for work in readings for pid in work.pids}
        if pids - self._pids_on_cards:
            take_census(runs, self._running)
        self._pids_on_cards = pids
        divide_work(readings, {run.cards: run.members for run in runs if not run.meter.paused})

    def _reap(self) -> None:
        try:
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                for run in self._running.values():
                    if child[0] in run.members or child[0] == run.first_pid:
                        run.reaped(*child)
                    elif run.chore and child[0] == run.chore.pid:
                        run.chore.pid = None
            self._has_children = True
        except ChildProcessError:
            self._has_children = False

    def _close(self, run: Run) -> Ending:
        ending = run.close()
        self._ended[run.attempt_id] = ending
        del self._running[run.attempt_id]
        self._parkings.pop(run.attempt_id, None)
        self._write(run.attempt_id, ending)
        return ending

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
