"""Shows the farm as a whole: how busy it has been, who has it, and what has happened."""

from collections import deque
from datetime import UTC, datetime, timedelta

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.live.clock import every
from cuegui_py.live.farm import Touched
from cuegui_py.live.poll import Poll
from cuegui_py.pages.settings import settings_tabs
from cuegui_py.widgets.basics import STRETCH, Label, choice, column, fill, heading, row, split, tabs
from cuegui_py.widgets.columns import Column, quantity
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.history import ENTRIES, History
from cuegui_py.widgets.plot import Plot
from cuegui_py.widgets.table import Answers

_SPANS = {"Last hour": 3600, "Last 10 minutes": 600, "Last 12 hours": 12 * 3600}
_SAMPLES_KEPT = 10_000
_GAP_SECONDS = 30
"""A line breaks where the dispatcher took no sample for so long."""
_REVIEW_MS = 1000
_PAINTING_MS = 60
_USAGE_DAYS = 7
_USAGE: list[Column[cuefarm.UsageInfo]] = [
    Column("Show", lambda usage: usage.show, "0" * 10),
    Column("User", lambda usage: usage.user, "0" * 10),
    quantity("GPU-hours booked", lambda usage: usage.gpu_hours_booked),
    quantity("Used", lambda usage: usage.gpu_hours_used, sample="00,000.00"),
    quantity("Core-hours booked", lambda usage: usage.core_hours_booked),
    quantity("Used", lambda usage: usage.core_hours_used, sample="00,000.00"),
    quantity("GPU-hours borrowed", lambda usage: usage.gpu_hours_borrowed or None),
    quantity("Core-hours borrowed", lambda usage: usage.core_hours_borrowed or None),
    Column("", lambda usage: ""),
]
_FIGURES = ("GPUs booked", "Cores booked", "Hosts up", "Frames running", "Frames waiting")


class FarmPage(QWidget):
    """The page of the farm's totals, plots, settings, usage and history."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._live = context.live
        self._points: deque[list[float]] = deque(maxlen=_SAMPLES_KEPT)
        self.figures = {name: heading(rank="figure") for name in _FIGURES}
        self.span = choice(_SPANS, self._plot, "farm span")
        self.use = Plot(context, "Utilisation", "{:.0f}%".format, over_time=True)
        self.running = Plot(context, "Frames running", words.number, over_time=True)
        self.waiting = Plot(context, "Frames waiting", words.number, over_time=True)
        self.use.add_line("GPUs booked", "busy", width=2)
        self.use.add_line("GPUs used", "good", width=2)
        self.use.add_line("cores booked", "later", dashed=True)
        self.running.add_line("", "busy", width=2)
        self.waiting.add_line("", "warn", width=2)
        self.settings = settings_tabs(context)
        self.usage = Answers("usage", _USAGE, lambda u: (u.show, u.user), "Nothing has run lately.")
        self.history = History(context, "farm history", with_hosts=True)
        self.parts = tabs("farm parts", {**self.settings, f"Last {_USAGE_DAYS} days": self.usage})
        self.news = tabs("farm news", {"History": self.history})
        cards = (
            column(Label(name, "quiet"), label, margins=(14, 2))
            for name, label in self.figures.items()
        )
        plots = split(
            "three farm plots", {self.use: 2, self.running: 1, self.waiting: 1}, across=True
        )
        tables = split("farm tables", {self.parts: 5, self.news: 4}, across=True)
        top = row(*cards, STRETCH, self.span, margins=(4, 8))
        fill(self, top, split("farm", {plots: 2, tables: 3}))
        self._samples: Poll[list[cuefarm.FarmSample]] = Poll(self, context.live, 2.5, self._add)
        Poll(self.usage, context.live, 60, self.usage.show_records, self.usage.show_nothing).ask(
            _usage
        )
        self.history.follow(None, lambda farm: farm.history(ENTRIES))
        self._samples.ask(lambda farm: farm.samples())
        context.live.changed.connect(self._on_changes)
        every(_REVIEW_MS, self, self._review)

    def showEvent(self, event: QShowEvent) -> None:
        QTimer.singleShot(_PAINTING_MS, self, self._review)

    def _on_changes(self, touched: Touched) -> None:
        if not self._live.heard_at:  # it is another farm now
            self._points.clear()
            self._samples.ask(lambda farm: farm.samples())

    def _review(self) -> None:
        if self.isVisible() and self._live.heard_at:
            totals = self._live.totals()
            texts = (
                f"{totals.gpus_booked:,.0f} / {totals.gpus:,}",
                f"{totals.cores_booked:,.0f} / {totals.cores:,.0f}",
                f"{totals.hosts_up:,} / {len(self._live.hosts):,}",
                f"{totals.running:,}",
                f"{totals.waiting:,}",
            )
            for label, text in zip(self.figures.values(), texts, strict=True):
                label.say(text)

    def _add(self, samples: list[cuefarm.FarmSample]) -> None:
        if samples:
            for point in map(_point, samples):
                if self._points and point[0] - self._points[-1][0] > _GAP_SECONDS:
                    self._points.append([point[0], *[np.nan] * len(point[1:])])
                self._points.append(point)
            self._samples.ask(lambda farm: farm.samples(after=samples[-1].at))
            self._plot()

    def _plot(self) -> None:
        if self._points:
            points = np.array(self._points)
            points = points[points[:, 0] >= points[-1, 0] - _SPANS[self.span.currentText()]]
            times, *shares, running, waiting = points.T
            for name, share in zip(
                ("GPUs booked", "GPUs used", "cores booked"), shares, strict=True
            ):
                self.use.draw(name, times, share)
            self.use.frame(times[0], times[-1], 100)
            for plot, counts in (self.running, running), (self.waiting, waiting):
                plot.draw("", times, counts)
                plot.frame(times[0], times[-1], np.nanmax(counts))


def _point(sample: cuefarm.FarmSample) -> list[float]:
    def percent(part: float | None, whole: float) -> float:
        return 100 * part / whole if whole and part is not None else np.nan

    return [
        sample.at.timestamp(),
        percent(sample.gpus_booked, sample.gpus),
        percent(sample.gpus_used, sample.gpus),
        percent(sample.cores_booked, sample.cores),
        sample.frames_running,
        sample.frames_waiting,
    ]


def _usage(farm: cuefarm.Farm) -> list[cuefarm.UsageInfo]:
    first = datetime.now(UTC).date() - timedelta(days=_USAGE_DAYS - 1)
    return farm.usage(("show", "user"), since=first)
