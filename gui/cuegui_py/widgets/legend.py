"""A line of swatches with their names."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QRect, QSize
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from cuegui_py.widgets.basics import draw_text

_SIDE = 13
_ROOM = _SIDE + 16


class Legend(QWidget):
    """Names the colours of a map. `swatch` draws the sample for each name."""

    def __init__(
        self, names: Sequence[str], swatch: Callable[[QPainter, QRect, str], None]
    ) -> None:
        super().__init__()
        self._names, self._swatch = names, swatch

    def show_names(self, names: Sequence[str]) -> None:
        if names != self._names:
            self._names = names
            self.updateGeometry()
            self.update()

    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        width = sum(metrics.horizontalAdvance(name) + _ROOM for name in self._names)
        return QSize(width, max(metrics.height(), _SIDE))

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draws as many of the entries as fit."""
        left = 0
        with QPainter(self) as painter:
            for name in self._names:
                width = self.fontMetrics().horizontalAdvance(name) + _ROOM
                if left + width <= self.width():
                    self._swatch(
                        painter, QRect(left, (self.height() - _SIDE) // 2, _SIDE, _SIDE), name
                    )
                    draw_text(
                        painter, QRect(left + _SIDE + 4, 0, width, self.height()), name, "quiet"
                    )
                left += width
