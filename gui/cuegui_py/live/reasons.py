"""Finds why the jobs on screen wait or failed.

Each answer costs the farm work, so few are asked.
"""

import time
from collections.abc import Iterable
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

import cuefarm
from cuegui_py import words
from cuegui_py.live.farm import LiveFarm

_FRESH_SECONDS = 15.0
_DETAILS = 4


class Reason(NamedTuple):
    """Why a job waits or failed: a line for its row, and the detail for a tooltip."""

    text: str = ""
    is_grave: bool = False
    """Whether it will not pass by itself."""
    detail: str = ""


class Reasons(QObject):
    """Asks for the reasons of one job at a time, and remembers them."""

    learned = Signal(str)

    def __init__(self, live: LiveFarm) -> None:
        super().__init__(live)
        self._live = live
        self._known: dict[str, tuple[Reason, object, float]] = {}
        """Each job's reason, with the job's situation when it was learned, and the time."""
        self._waiting = False
        live.commanded.connect(self._expire)

    def of(self, job: cuefarm.JobInfo) -> Reason:
        reason, situation, _ = self._known.get(job.id, (Reason(), None, 0))
        if situation != _situation(job):
            reason = Reason()
        if job.state == "paused" and not reason.is_grave:
            return Reason("It is paused, and parked too." if job.parked else "It is paused.")
        return reason

    def look_into(self, jobs: Iterable[cuefarm.JobInfo]) -> None:
        """Asks about one of these jobs, the one whose answer is oldest, unless it is fresh."""
        due = {job.id: (self._asked_at(job), job) for job in jobs if _has_reason(job)}
        self._known = {id: known for id, known in self._known.items() if id in due}
        if self._waiting or not due or not self._live.is_current:
            return
        asked_at, job = min(due.values(), key=lambda each: each[0])
        if asked_at and time.monotonic() - asked_at < _FRESH_SECONDS:
            return

        def learn(reason: Reason) -> None:
            self._waiting = False
            self._known[job.id] = reason, _situation(job), time.monotonic()
            self.learned.emit(job.id)

        self._waiting = True
        self._live.ask(self, lambda farm: _reason(farm, job), learn, lambda _: learn(Reason()))

    def _asked_at(self, job: cuefarm.JobInfo) -> float:
        _, situation, at = self._known.get(job.id, (None, None, 0))
        return at if situation == _situation(job) else 0

    def _expire(self) -> None:
        self._known = {id: (known[0], known[1], 0) for id, known in self._known.items()}


def is_stuck(wait: cuefarm.Wait) -> bool:
    """Returns whether a wait cannot end by itself. An older farm says only what never fits."""
    return wait.stuck or wait.never_fits


def _has_reason(job: cuefarm.JobInfo) -> bool:
    return any(_situation(job)) and job.state != "killed"


def _situation(job: cuefarm.JobInfo) -> tuple[bool, ...]:
    """Returns whether a job has dead, held, waiting and parked frames, and is stalled by others.

    When this changes, its known reason is no longer worth showing.
    """
    counts = job.frames
    is_stalled = counts["depend"] > 0 == counts["running"]
    return (
        *(counts[state] > 0 for state in ("dead", "held", "waiting")),
        job.frames_parked > 0,
        is_stalled,
    )


def _reason(farm: cuefarm.Farm, info: cuefarm.JobInfo) -> Reason:
    job = farm.job(info.id)
    if info.frames["dead"] and (failures := job.failures()):
        causes = (f"{each.count:,} of {each.layer}: {each.cause}" for each in failures[:_DETAILS])
        return Reason(failures[0].cause, True, "\n\n".join(causes))
    # Frames that are ready say more than those that wait for them.
    waits = sorted(job.why(), key=lambda w: (not is_stuck(w), w.summary is None))
    if not waits:
        return Reason()
    detail = "\n\n".join(f"{wait.layer}: {wait.reason}" for wait in waits[:_DETAILS])
    if waits[0].never_fits and waits[0].kind in ("paused", "parked", "start_at"):
        return Reason(f"{waits[0].reason} Even then, no host could run it.", True, detail)
    if waits[0].kind == "held":
        held = words.counted(info.frames["held"], "frame")
        return Reason(f"It needs a wrangler: {held} held, whose end is not known.", True, detail)
    if waits[0].kind == "parked" and not info.parked:
        return Reason("Some of it is parked.", False, detail)
    return Reason(waits[0].summary or waits[0].reason, is_stuck(waits[0]), detail)
