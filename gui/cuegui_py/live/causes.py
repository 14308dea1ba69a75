"""Keeps why each dead frame of the open job died."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py.live.clock import every
from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.frames import CODES, numbers_in
from cuegui_py.live.job import LiveJob
from cuegui_py.live.poll import Poll

_Found = list[tuple[cuefarm.Failure, NDArray[np.int64]]]

_POLL_SECONDS = 30
_REVIEW_MS = 500


class Causes(QObject):
    """The open job's failures, which are asked for while `owner` is on screen."""

    changed = Signal()

    def __init__(self, owner: QWidget, live: LiveFarm, job: LiveJob) -> None:
        super().__init__(owner)
        self._job = job
        self.failures: list[cuefarm.Failure] = []
        self.trouble = ""
        self._places = np.zeros(0, int)
        """For each frame, the place of its failure in `failures`, or -1."""
        self._dead = b""
        self._poll: Poll[_Found] = Poll(owner, live, _POLL_SECONDS, self._take, self._fail)
        job.opened.connect(self._on_job)
        every(_REVIEW_MS, self, self._review)

    def places(self) -> NDArray[np.int_]:
        """Returns the place in `failures` of each frame's cause, or -1 if it is not dead."""
        return np.where(self._job.frames.state == CODES["dead"], self._places, -1)

    def of(self, index: int) -> str:
        is_dead = self._job.frames.state[index] == CODES["dead"]
        place = self._places[index]
        return self.failures[place].cause if is_dead and place >= 0 else ""

    def _on_job(self) -> None:
        self._dead = b""
        self._poll.ask(None)
        self._take([])
        self._review()

    def _review(self) -> None:
        """Asks anew if other frames are dead than were, and not at all while none is."""
        dead, job_id = (
            np.flatnonzero(self._job.frames.state == CODES["dead"]).tobytes(),
            self._job.id,
        )
        if dead and self._dead:
            if dead != self._dead:
                self._poll.hurry()
        elif dead and job_id:
            self._poll.ask(lambda farm: _failures(farm, job_id))
        elif self._dead:
            self._poll.ask(None)
            self._take([])
        self._dead = dead

    def _take(self, found: _Found) -> None:
        frames = self._job.frames
        self.failures, self.trouble = [failure for failure, _ in found], ""
        self._places = np.full(len(frames), -1)
        for place, (failure, numbers) in enumerate(found):
            self._places[frames.find(failure.layer, numbers)] = place
        self.changed.emit()

    def _fail(self, error: cuefarm.Error) -> None:
        self.trouble = str(error)
        self.changed.emit()


def _failures(farm: cuefarm.Farm, job_id: str) -> _Found:
    # Part by part, since scattered frames can make a text that is too long to be read as one.
    return [
        (failure, np.concatenate([numbers_in(part) for part in failure.frames.split(",")]))
        for failure in farm.job(job_id).failures()
    ]
