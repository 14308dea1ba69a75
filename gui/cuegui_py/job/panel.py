"""Shows everything about the job that is open."""

from PySide6.QtWidgets import QStackedWidget

from cuegui_py import words
from cuegui_py.frame.panel import FramePanel
from cuegui_py.job.failures import Failures
from cuegui_py.job.frame_map import FrameMap
from cuegui_py.job.frame_table import FrameTable
from cuegui_py.job.graph import Dependencies
from cuegui_py.job.layers import Layers
from cuegui_py.job.plots import Plots
from cuegui_py.widgets.basics import STRETCH, Advice, Label, column, heading, row, split, tabs
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.history import ENTRIES, History


class JobPanel(QStackedWidget):
    """The tabs of the open job, beside the panel of its chosen frame."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job = context.job
        self.frames, self.map, self.layers = FrameTable(context), FrameMap(context), Layers(context)
        self.dependencies, self.plots = Dependencies(context), Plots(context)
        self.failures, self.history = Failures(context), History(context, "job history")
        self.frame = FramePanel(context)
        views = {
            "Frames": self.frames,
            "Map": self.map,
            "Layers": self.layers,
            "Dependencies": self.dependencies,
            "Plots": self.plots,
            "Failures": self.failures,
            "History": self.history,
        }
        self.tabs = tabs("job", views)
        self.title, self.summary = heading(), Label(tone="quiet")
        body = split("job and frame", {self.tabs: 3, self.frame: 2}, across=True)
        self.addWidget(Advice("Choose a job to see its frames, logs and pictures."))
        self.addWidget(column(row(self.title, self.summary, STRETCH, margins=(10, 6)), body))
        self.layers.table.opened.connect(lambda layer: self._show_frames(layer.name, None))
        self.failures.table.opened.connect(lambda cause: self._show_frames(cause.layer, "dead"))
        context.job.opened.connect(self._on_job)
        context.job.changed.connect(self._describe)

    def _on_job(self) -> None:
        job_id = self._job.id
        self.setCurrentIndex(1 if job_id else 0)
        if job_id and self._job.info:
            self.history.follow(job_id, lambda farm: farm.job(job_id).history(ENTRIES))
        else:
            self.history.follow(None, None)
        self._describe()

    def _describe(self) -> None:
        job = self._job.info
        facts = [self._job.trouble or "Opening…"]
        if job:
            who = "/".join(filter(None, [job.show, job.shot]))
            counts = words.frame_counts(words.job_counts(job))
            facts = [words.job_state(job), f"{who}, by {job.user}", counts]
        self.title.say(job.name if job else "")
        self.summary.say("   ·   ".join(facts))
        dead = job.frames["dead"] if job else 0
        title = f"Failures ({dead:,})" if dead else "Failures"
        if self.tabs.tabText(place := self.tabs.indexOf(self.failures)) != title:
            self.tabs.setTabText(place, title)

    def _show_frames(self, layer: str, state: str | None) -> None:
        self.frames.show_only(layer, state)
        self.tabs.setCurrentWidget(self.frames)
