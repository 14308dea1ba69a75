"""Shows everything about the job that is open."""

from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py.frame.panel import FramePanel
from cuegui_py.job.details import Details
from cuegui_py.job.failures import Failures
from cuegui_py.job.frame_map import FrameMap
from cuegui_py.job.frame_table import FrameTable
from cuegui_py.job.graph import Dependencies
from cuegui_py.job.header import JobHeader
from cuegui_py.job.layers import Layers
from cuegui_py.job.pictures import Pictures
from cuegui_py.job.plots import Plots
from cuegui_py.live.causes import Causes
from cuegui_py.live.reasons import Reasons
from cuegui_py.widgets.basics import fill, split, tabs
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.history import ENTRIES, History


class JobPanel(QWidget):
    """The tabs of the open job, beside the panel of its chosen frame."""

    def __init__(self, context: ViewContext, reasons: Reasons) -> None:
        super().__init__()
        self._job = context.job
        causes = Causes(self, context.live, context.job)
        self.frames = FrameTable(context, causes)
        self.map, self.layers = FrameMap(context), Layers(context)
        self.dependencies, self.plots = Dependencies(context), Plots(context)
        self.failures, self.history = Failures(context, causes), History(context, "job history")
        self.details, self.frame = Details(context), FramePanel(context)
        self.pictures = Pictures(context)
        views = {
            "Frames": self.frames,
            "Map": self.map,
            "Pictures": self.pictures,
            "Layers": self.layers,
            "Dependencies": self.dependencies,
            "Plots": self.plots,
            "Failures": self.failures,
            "History": self.history,
            "Details": self.details,
        }
        self.tabs = tabs("job", views)
        self.header = JobHeader(context, reasons)
        body = split("job and frame", {self.tabs: 3, self.frame: 2}, across=True)
        fill(self, self.header, body)
        self.layers.table.opened.connect(lambda layer: self._show_frames(layer.name, None))
        self.failures.table.opened.connect(lambda cause: self._show_frames(cause.layer, cause))
        context.job.opened.connect(self._on_job)
        context.job.changed.connect(self._describe)

    def _on_job(self) -> None:
        job_id = self._job.id
        if job_id and self._job.info:
            self.history.follow(job_id, lambda farm: farm.job(job_id).history(ENTRIES))
        else:
            self.history.follow(None, None)
        self._describe()

    def _describe(self) -> None:
        job = self._job.info
        dead = job.frames["dead"] if job else 0
        title = f"Failures ({dead:,})" if dead else "Failures"
        if self.tabs.tabText(place := self.tabs.indexOf(self.failures)) != title:
            self.tabs.setTabText(place, title)

    def _show_frames(self, layer: str, cause: cuefarm.Failure | None) -> None:
        self.frames.show_only(layer, cause)
        self.tabs.setCurrentWidget(self.frames)
