"""Shows the picture that a frame has made."""

from datetime import datetime
from pathlib import PurePath

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.frame.pictures import Picture, load_picture, load_thumbnail, written_at
from cuegui_py.frame.viewer import Viewer
from cuegui_py.live.clock import every
from cuegui_py.live.latest import Latest
from cuegui_py.widgets.basics import choice, fill, refill
from cuegui_py.widgets.context import ViewContext

_WATCH_MS = 2000
_NOT_YET = "The picture comes when the frame has ended."
_CAUTION = "This frame is {}, so the file may be unfinished, or left from an earlier run."


class Preview(QWidget):
    """Shows one of the chosen frame's outputs, and again whenever its file changes."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job, self._reading = context.job, Latest(self, context.live)
        self._subject: object = ()
        self._outputs: list[cuefarm.Output] = []
        self._caution = ""
        self._written_at: datetime | None = None
        self.files = choice((), self._load)
        self.files.setMinimumWidth(70)
        self.viewer = Viewer(context.live, self.files)
        self.viewer.look_changed.connect(self._load)
        fill(self, self.viewer)
        context.job.frame_chosen.connect(self._look)
        context.job.changed.connect(self._look)
        every(_WATCH_MS, self, self._watch)

    def showEvent(self, event: QShowEvent) -> None:
        self._subject = ()  # the file may have come since
        self._look()

    def _look(self) -> None:
        job = self._job
        frame = None if job.chosen is None else job.frames[job.chosen]
        subject = frame and (job.id, *frame[:3], frame.last and frame.last.attempts)
        if subject == self._subject or not self.isVisible():
            return
        self._subject, self._outputs = subject, []
        self._reading.cancel()
        self.viewer.tools.hide()
        if not (frame and (job_id := job.id)):
            self.viewer.show_message("Choose a frame to see its picture.")
        elif not job.layers[frame.layer].outputs:
            self.viewer.show_message(
                "This layer names no outputs. Submit it with outputs, such as "
                "beauty.{frame:04}.exr, to see its pictures here."
            )
        elif frame.state not in words.ENDED_STATES:
            self.viewer.show_message(_NOT_YET)
        else:
            self._caution = "" if frame.state == "succeeded" else _CAUTION.format(frame.state)
            self.viewer.show_message("")
            self._reading.ask(
                lambda farm: farm.job(job_id).outputs(layer=frame.layer, frames=frame.number),
                self._list,
                self.viewer.refuse,
            )

    def _list(self, outputs: list[cuefarm.Output]) -> None:
        self._outputs = outputs
        same = min(max(self.files.currentIndex(), 0), len(outputs) - 1)
        refill(self.files, (PurePath(each.path).name for each in outputs), same)
        self.viewer.tools.show()
        self._load()

    def _load(self) -> None:
        def then(picture: Picture) -> None:
            self.viewer.show_picture(picture, self._caution)

        def otherwise(error: cuefarm.Error) -> None:
            if not (isinstance(error, cuefarm.NotFound) and (job_id := self._job.id)):
                return self.viewer.refuse(error)
            return self._reading.ask(
                lambda farm: _thumbnail(farm.job(job_id), output, error),
                then,
                lambda _: self.viewer.refuse(error),
            )

        def read() -> Picture:
            self._written_at = written_at(output.path)
            return load_picture(output.path, look)

        if self._outputs:
            output, look = self._outputs[self.files.currentIndex()], self.viewer.look
            self.viewer.show_message("Loading…")
            self._reading.work(read, then, otherwise)

    def _watch(self) -> None:
        """Loads the picture again if another job, or anyone, has written over it."""
        if self._outputs and self.isVisible() and not self._reading.is_waiting:
            path = self._outputs[self.files.currentIndex()].path
            self._reading.work(
                lambda: written_at(path),
                lambda written: self._load() if written != self._written_at else None,
                self.viewer.refuse,
            )


def _thumbnail(job: cuefarm.SubmittedJob, output: cuefarm.Output, if_none: Exception) -> Picture:
    for each in list(job.thumbnails(layer=output.layer, frames=output.frame)):
        if each.path == output.path:
            return load_thumbnail(each.jpeg)
    raise if_none
