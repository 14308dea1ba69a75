"""Shows everything about the chosen frame."""

from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py.frame.log import LogView
from cuegui_py.frame.log_comparison import LogComparison
from cuegui_py.frame.preview import Preview
from cuegui_py.live.clock import every
from cuegui_py.widgets.attempts import Attempts, describe
from cuegui_py.widgets.basics import Label, column, fill, row, tabs
from cuegui_py.widgets.context import ViewContext

_KNOWN = ("Job", "Layer", "Frame", "Cores")
_FIGURES_MS = 500


class FramePanel(QWidget):
    """The tabs of the chosen frame: its log, attempts and picture, and how its logs differ."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job = context.job
        self.log, self.preview = LogView(context), Preview(context)
        self.attempts = Attempts(context, "attempts", _KNOWN, "It has not run yet.")
        self.comparison = LogComparison(context)
        self.figures = Label(tone="quiet", wraps=True)
        self.attempts_tab = column(self.attempts, row(self.figures))
        views = {
            "Log": self.log,
            "Attempts": self.attempts_tab,
            "Preview": self.preview,
            "Compare": self.comparison,
        }
        self.tabs = tabs("frame", views)
        self.title = Label(tone="quiet")
        self.title.setMaximumWidth(220)
        self.tabs.setCornerWidget(row(self.title))
        fill(self, self.tabs)
        self.attempts.opened.connect(self._show_log)
        self.attempts.selected.connect(self._follow_attempt)
        context.job.frame_chosen.connect(self._on_frame)
        every(_FIGURES_MS, self, self._show_figures)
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

    def _follow_attempt(self) -> None:
        if attempt := self.attempts.rows.record(self.attempts.chief_key()):
            self.log.show_attempt(attempt.number)
        self._show_figures()

    def _show_figures(self) -> None:
        """Gives all the figures of the selected attempt, or else of the first that is listed."""
        key = self.attempts.chief_key() or next(iter(self.attempts.keys), None)
        attempt = self.attempts.rows.record(key)
        self.figures.say(describe(attempt, _KNOWN[:3]) if attempt else "")

    def _show_log(self, attempt: cuefarm.AttemptInfo) -> None:
        self.log.show_attempt(attempt.number)
        self.tabs.setCurrentWidget(self.log)
