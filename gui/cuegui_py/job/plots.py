"""Plots a layer's frame times and memory, and marks the frames that are far from the rest."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from cuegui_py import words
from cuegui_py.live.clock import every
from cuegui_py.live.frames import CODES
from cuegui_py.verbs.fields import booked_mib
from cuegui_py.widgets.basics import STRETCH, choice, fill, refill, row
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.plot import Plot

_REDRAW_MS = 2000
_LEAST_FOR_OUTLIERS = 5
_DEVIATIONS = 6
"""How many median absolute deviations make an outlier: about four standard deviations."""
_NAMED = 3
_MARKED = 200
_PAINTING_MS = 40
"""The pause between drawing one plot and the next, in which input is answered."""


def outliers(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Returns which values are far too high, or far too low, as a black frame's time is."""
    if len(values) < _LEAST_FOR_OUTLIERS:
        return np.zeros(len(values), bool)
    median = np.median(values)
    distances = np.abs(values - median)
    return np.asarray(distances > max(_DEVIATIONS * np.median(distances), median / 2))


class Plots(QWidget):
    """The plots of one layer's times and peak memory. A click on a dot chooses its frame."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job = context.job
        self._is_stale = True
        self.layer = choice((), self._draw)
        self.memory_of = choice(["Memory", "GPU memory"], self._draw)
        self.time = Plot(context, "Frame time", words.duration)
        self.memory = Plot(context, "Peak memory", words.size)
        self.memory.add_line("booked", "warn", dashed=True)
        for plot in (self.time, self.memory):
            plot.add_dots("usual", "busy", "o", 5)
            plot.add_dots("outliers", "bad", "d", 12)
            plot.clicked.connect(self._choose)
        fill(self, row(self.layer, self.memory_of, STRETCH), self.time, self.memory)
        context.job.opened.connect(self._on_job)
        context.job.changed.connect(self._on_change)
        every(_REDRAW_MS, self, lambda: self._draw() if self._is_stale else None)

    def showEvent(self, event: QShowEvent) -> None:
        QTimer.singleShot(_PAINTING_MS, self, self._draw)

    def _on_job(self) -> None:
        done = [layer.frames["succeeded"] for layer in self._job.layers.values()]
        refill(self.layer, self._job.layers, int(np.argmax(done)) if done else 0)
        self._draw()

    def _on_change(self) -> None:
        self._is_stale = True

    def _draw(self) -> None:
        layer = self._job.layers.get(self.layer.currentText())
        if layer and self.isVisible():
            self._is_stale, on_cards = False, self.memory_of.currentIndex()
            booked = layer.gpu_memory_mib if on_cards else booked_mib(layer)
            figure = "max_gpu_memory_mib" if on_cards else "max_memory_mib"
            self._plot(self.time, layer.name, "run_seconds", words.duration, 0)
            second = partial(self._plot, self.memory, layer.name, figure, words.size, booked or 0)
            QTimer.singleShot(_PAINTING_MS, self, second)

    def _plot(
        self, plot: Plot, layer: str, figure: str, format: Callable[[float], str], booked: int
    ) -> None:
        frames = self._job.frames
        if not (span := frames.spans.get(layer)):
            return
        ends, values = frames.number[span][[0, -1]], frames.figures[figure][span]
        known = (frames.state[span] == CODES["succeeded"]) & ~np.isnan(values)
        numbers, values = frames.number[span][known], values[known]
        odd = outliers(values)
        plot.draw("usual", numbers[~odd], values[~odd])
        median = float(np.median(values)) if len(values) else 0
        worst = np.flatnonzero(odd)[np.argsort(-np.abs(values[odd] - median))]
        plot.draw("outliers", numbers[worst[:_MARKED]], values[worst[:_MARKED]])
        if plot is self.memory:
            plot.draw("booked", ends, [booked or np.nan] * 2)
        plot.frame(ends[0], ends[1], max(float(values.max(initial=0)), booked))
        if not len(values):
            plot.caption.say("Nothing was measured yet: no frame has succeeded, or none used it.")
            return
        named = ", ".join(f"{numbers[n]} ({format(float(values[n]))})" for n in worst[:_NAMED])
        found = f"◆ {words.counted(int(odd.sum()), 'outlier')}: {named}" if named else "No outlier."
        plot.caption.say(f"Median {format(median)}.  {found}")

    def _choose(self, number: int) -> None:
        self._job.choose(int(self._job.frames.find(self.layer.currentText(), [number])[0]))
