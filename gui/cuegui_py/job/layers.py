"""Shows a job's layers, with what their waiting frames wait for."""

from dataclasses import replace

from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.live.job import LiveJob
from cuegui_py.live.poll import Poll
from cuegui_py.verbs.fields import booked_mib
from cuegui_py.verbs.jobs import LAYERS, Part
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.basics import STRETCH, Label, fill, row
from cuegui_py.widgets.columns import Column, progress_column, quantity, state_column
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.rows import Listed
from cuegui_py.widgets.table import Table

_Layer = cuefarm.LayerInfo
_LONGEST_DETAIL = 400


def layer_state(layer: _Layer) -> str:
    present = (s for s in ("running", "dead", "held", "waiting", "depend") if layer.frames[s])
    if not (state := next(present, None)):
        return words.ending(layer.frames)
    return "paused" if layer.paused else "parked" if layer.parked else state


def _gpus(layer: _Layer) -> str:
    part = layer.gpu_share
    share = "" if part is None else f" at {part:.0%}" if part else " by memory"
    if layer.gpu_share_auto:
        share += " (auto)"
    memory = f", {words.size(layer.gpu_memory_mib)}" if layer.gpu_memory_mib else ""
    return f"{layer.gpus}{share}{memory}" if layer.gpus else ""


def _range(layer: _Layer) -> str:
    return f"{layer.range} by {layer.chunk}" if layer.chunk > 1 else layer.range


def _columns(job: LiveJob) -> list[Column[_Layer]]:
    return [
        Column("Layer", lambda layer: layer.name, "0" * 10),
        state_column(layer_state),
        progress_column(job.counts),
        Column("Frames", _range, "0" * 14),
        Column(
            "Cores",
            lambda layer: "all" if layer.whole_host else words.number(layer.cores or 1),
            value=lambda layer: layer.cores,
            right=True,
        ),
        quantity("Memory", booked_mib, words.size),
        replace(quantity("Mean time", lambda x: x.mean_seconds, words.duration), spare=1),
        Column("GPUs", _gpus, "0" * 12),
    ]


class Layers(QWidget):
    """The table of the open job's layers, above the selected one's command and waits."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job = job = context.job
        self._waits: list[cuefarm.Wait] = []
        self.table = Table("layers", _columns(job), Listed(job.layers), lambda: job.trouble)
        self.detail = Label(tone="quiet", wraps=True)
        self.verbs = Verbs(
            context,
            self.table,
            LAYERS,
            lambda: [Part(job.id or "", layer) for layer in self.table.selected_records()],
        )
        self._why: Poll[list[cuefarm.Wait]] = Poll(self, context.live, 5, self._on_waits)
        fill(self, row(STRETCH, *self.verbs.buttons()), self.table, row(self.detail))
        self.table.selected.connect(self._describe)
        job.opened.connect(self._on_job)
        job.changed.connect(self.table.refresh)
        job.changed.connect(self._describe)

    def _on_job(self) -> None:
        job_id, self._waits = self._job.id, []
        self.table.reset_rows()
        self.table.select(next(iter(self._job.layers), None))
        self._why.ask((lambda farm: farm.job(job_id).why()) if job_id else None)
        self._describe()

    def _on_waits(self, waits: list[cuefarm.Wait]) -> None:
        self._waits = waits
        self._describe()

    def _describe(self) -> None:
        lines = []
        for layer in self.table.selected_records()[:1]:
            lines += [f"$ {' '.join(layer.command)}"]
            lessons = layer.gpu_lessons or ""
            # A wait for a card repeats the lessons, which have a line of their own.
            lines += [
                f"{wait.frames:,} waiting: {wait.reason.replace(lessons, '')}"
                for wait in self._waits
                if wait.layer == layer.name
            ]
            lines += [f"GPU share: {lessons}"] if lessons else []
        self.detail.say("\n".join(" ".join(line[:_LONGEST_DETAIL].split()) for line in lines))
