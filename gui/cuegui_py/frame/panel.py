"""Shows everything about the chosen frame."""

from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py.frame.log import LogView
from cuegui_py.frame.preview import Preview
from cuegui_py.widgets.attempts import Attempts
from cuegui_py.widgets.basics import Label, fill, row, tabs
from cuegui_py.widgets.context import ViewContext


class FramePanel(QWidget):
    """The tabs of the chosen frame: its log, its attempts and its picture."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job = context.job
        self.log, self.preview = LogView(context), Preview(context)
        hidden = ("Job", "Layer", "Frame", "Cores")
        self.attempts = Attempts(context, "attempts", hidden, "It has not run yet.")
        self.tabs = tabs(
            "frame", {"Log": self.log, "Attempts": self.attempts, "Preview": self.preview}
        )
        self.title = Label(tone="quiet")
        self.title.setMaximumWidth(220)
        self.tabs.setCornerWidget(row(self.title))
        fill(self, self.tabs)
        self.attempts.opened.connect(self._show_log)
        context.job.frame_chosen.connect(self._on_frame)
        self._on_frame()

    def _on_frame(self) -> None:
        job_id, chosen = self._job.id, self._job.chosen
        if job_id is None or chosen is None:
            self.title.say("")
            self.attempts.follow(None, "Choose a frame to see its attempts.")
        else:
            layer, number, *_ = frame = self._job.frames[chosen]
            self.title.say(frame.title)
            self.attempts.follow(lambda farm: farm.job(job_id).attempts(layer=layer, frames=number))

    def _show_log(self, attempt: cuefarm.AttemptInfo) -> None:
        self.log.show_attempt(attempt.number)
        self.tabs.setCurrentWidget(self.log)
