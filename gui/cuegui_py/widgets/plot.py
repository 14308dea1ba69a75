"""Draws plots in the theme's colours.

pyqtgraph reads labels as markup, so no label may have a user's text.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph
from numpy.typing import ArrayLike
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from cuegui_py import theme, words
from cuegui_py.widgets.basics import STRETCH, Label, fill, heading, row
from cuegui_py.widgets.context import ViewContext

_MOST_POINTS = 500


class Plot(QWidget):
    """A titled plot of named lines and dots."""

    clicked = Signal(int)
    """Emitted with a dot's x when it is clicked."""

    def __init__(
        self,
        context: ViewContext,
        title: str,
        format: Callable[[float], str],
        *,
        over_time: bool = False,
    ) -> None:
        super().__init__()
        self.caption = Label(tone="quiet")
        axes = {"bottom": pyqtgraph.DateAxisItem()} if over_time else {}
        self._view = pyqtgraph.PlotWidget(axisItems=axes, enableMenu=False)
        self._view.setMinimumHeight(70)
        self._view.setMouseEnabled(False, False)
        self._view.hideButtons()
        self._view.showGrid(y=True, alpha=0.12)
        self._view.getPlotItem().setContentsMargins(0, 6, 12, 0)
        left = self._view.getAxis("left")
        left.tickStrings = lambda values, *_: [format(v) if v >= 0 else "" for v in values]
        left.setWidth(self.fontMetrics().horizontalAdvance("000m00s") + 6)
        if format is words.size:
            left.setScale(1 / 1024)  # so that the ticks fall on whole G
        left.setStyle(maxTickLevel=0)
        if not over_time:
            self._view.getAxis("bottom").tickStrings = lambda values, *_: [
                f"{value:.0f}" if value == round(value) else "" for value in values
            ]
        self._series: dict[str, tuple[Any, Callable[[], object]]] = {}
        self._header = row(heading(title), self.caption, STRETCH)
        fill(self, self._header, self._view)
        context.restyled.connect(self._restyle)
        self._restyle()

    def add_line(
        self, name: str, tone: theme.Tone, *, dashed: bool = False, width: int = 1
    ) -> None:
        line = pyqtgraph.PlotCurveItem(connect="finite", antialias=True)
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        self._add(name, line, lambda: line.setPen(theme.colour(tone), width=width, style=style))
        if name:
            self._name(f"{'- -' if dashed else '—'} {name}", tone)

    def add_dots(self, name: str, tone: theme.Tone, symbol: str, size: int) -> None:
        dots = pyqtgraph.ScatterPlotItem(symbol=symbol, size=size, pen=None)
        dots.sigClicked.connect(lambda _, points, *__: self.clicked.emit(int(points[0].pos().x())))
        self._add(name, dots, lambda: dots.setBrush(theme.colour(tone)))

    def draw(self, name: str, x: ArrayLike, y: ArrayLike) -> None:
        """Replaces the points of a series. More than a screen can show are thinned out."""
        xs, ys = np.asarray(x, float), np.asarray(y, float)
        stride = -(-len(xs) // _MOST_POINTS) or 1
        self._series[name][0].setData(xs[::-stride][::-1], ys[::-stride][::-1])

    def frame(self, left: float, right: float, top: float) -> None:
        """Sets the ranges of the axes, with y from 0."""
        self._view.setRange(xRange=(left, max(right, left + 1)), padding=0.02)
        self._view.setRange(yRange=(0, top * 1.08 or 1), padding=0.02)

    def show_axes(self, has_points: bool) -> None:
        """Hides the axes' figures while there is nothing that they could be about."""
        for side in ("left", "bottom"):
            self._view.getAxis(side).setStyle(showValues=has_points)

    def _add(self, name: str, item: Any, colour: Callable[[], object]) -> None:
        self._series[name] = item, colour
        self._view.addItem(item)
        colour()

    def _name(self, text: str, tone: theme.Tone) -> None:
        if layout := self._header.layout():
            layout.addWidget(Label(text, tone))

    def _restyle(self) -> None:
        self._view.setBackground(theme.colour("base"))
        for side in ("left", "bottom"):
            self._view.getAxis(side).setPen(theme.colour("faint"))
            self._view.getAxis(side).setTextPen(theme.colour("quiet"))
            self._view.getAxis(side).setTickPen(theme.colour("quiet"))
        for _, colour in self._series.values():
            colour()
