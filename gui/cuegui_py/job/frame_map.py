"""Shows all of a job's frames as cells, as large as will let them fit."""

import bisect
import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPoint, QRect, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QKeySequence, QPainter
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import theme, words
from cuegui_py.verbs.frames import FRAMES, batches
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.basics import STRETCH, draw_text, fill, row
from cuegui_py.widgets.canvas import MARGIN, Canvas
from cuegui_py.widgets.columns import fill_of
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.legend import Legend

_SIDES = (20, 16, 12, 9, 7, 5)
_LEAST_WITH_SIGNS = 9


class _Block(NamedTuple):
    """One layer's cells."""

    top: int
    name: str
    span: slice


class FrameMap(QWidget):
    """The open job's cells, below a legend and the buttons for the selected frames."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self.cells = cells = _Cells(context)
        verbs = Verbs(
            context, cells, FRAMES, lambda: batches(context.job, np.flatnonzero(cells.chosen))
        )
        legend = Legend(_legend_names(None), _swatch)
        context.job.changed.connect(lambda: legend.show_names(_legend_names(context.job.info)))
        fill(self, row(legend, STRETCH, *verbs.buttons()), cells)


class _Cells(Canvas):
    """Draws a cell for each frame, and keeps which are selected."""

    selected = Signal()

    def __init__(self, context: ViewContext) -> None:
        super().__init__("Frame map")
        self._job = job = context.job
        self.chosen = np.zeros(0, bool)
        self._anchor, self._is_choosing = 0, False
        self._side, self._across = _SIDES[0], 1
        self._blocks: list[_Block] = []
        job.opened.connect(self._on_job)
        job.states_changed.connect(self.viewport().update)
        job.frame_chosen.connect(self._on_choice)

    def advice(self) -> str:
        return "" if self._blocks else self._job.trouble or " "

    def arrange(self, width: int, height: int) -> int:
        for self._side in _SIDES:
            self._across = max(width // self._side, 1)
            self._blocks, top = [], 0
            for name, span in self._job.frames.spans.items():
                top += self._heading
                self._blocks.append(_Block(top, name, span))
                top += -((span.start - span.stop) // self._across) * self._side + MARGIN // 2
            if top <= height:
                break
        return top

    def draw(self, painter: QPainter, shown: QRect) -> None:
        frames, side, across = self._job.frames, self._side, self._across
        tiles = _tiles(side, theme.name)
        for block in self._blocks[self._block_at(shown.top()) :]:
            if block.top - self._heading > shown.bottom():
                break
            title = QRect(0, block.top - self._heading, shown.width(), self._heading)
            counts = words.frame_counts(self._job.counts(self._job.layers[block.name]))
            draw_text(painter, title, f"{block.name}    {counts}", "quiet")
            first = max((shown.top() - block.top) // side, 0)
            start = block.span.start + first * across
            stop = min(start + (shown.height() // side + 2) * across, block.span.stop)
            if (rows := -((start - stop) // across)) > 0:
                codes = np.full(rows * across, len(tiles) - 1)
                codes[: stop - start] = frames.state[start:stop] * 2 + self.chosen[start:stop]
                pixels = tiles[codes.reshape(rows, across)].transpose(0, 2, 1, 3).tobytes()
                image = QImage(pixels, across * side, rows * side, QImage.Format.Format_RGB32)
                painter.drawImage(0, block.top + first * side, image)

    def tip_at(self, point: QPoint) -> str:
        if (index := self._index_at(point)) is None:
            return ""
        frame = self._job.frames[index]
        facts = [frame.state, words.duration(frame.seconds), frame.last.host if frame.last else ""]
        return f"{frame.title}\n{', '.join(filter(None, facts))}"

    def press(self, point: QPoint, *, extends: bool, toggles: bool, keeps: bool) -> None:
        index = self._index_at(point)
        if index is not None and not (keeps and self.chosen[index]):
            self._select(index, extends, toggles)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        across, key = self._across, Qt.Key
        steps = {key.Key_Left: -1, key.Key_Right: 1, key.Key_Up: -across, key.Key_Down: across}
        if event.matches(QKeySequence.StandardKey.SelectAll):
            self.chosen[:] = True
            self._announce()
        elif (step := steps.get(key(event.key()))) and self.chosen.size:
            index = min(max((self._job.chosen or 0) + step, 0), len(self.chosen) - 1)
            self._select(index, bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier), False)
            self._reveal(index)
        else:
            super().keyPressEvent(event)

    @property
    def _heading(self) -> int:
        return self.fontMetrics().height() + 8

    def _block_at(self, y: int) -> int:
        return max(bisect.bisect_right(self._blocks, y, key=lambda block: block.top) - 1, 0)

    def _index_at(self, point: QPoint) -> int | None:
        if not self._blocks:
            return None
        block = self._blocks[self._block_at(point.y())]
        line, place = (point.y() - block.top) // self._side, point.x() // self._side
        index = block.span.start + line * self._across + place
        return (
            index if line >= 0 and 0 <= place < self._across and index < block.span.stop else None
        )

    def _select(self, index: int, extends: bool, toggles: bool) -> None:
        if not toggles:
            self.chosen[:] = False
        if extends:
            self.chosen[min(index, self._anchor) : max(index, self._anchor) + 1] = True
        else:
            self.chosen[index], self._anchor = not self.chosen[index], index
        self._is_choosing = True
        self._job.choose(
            index if self.chosen[index] or not self.chosen.any() else int(self.chosen.argmax())
        )
        self._is_choosing = False
        self._announce()

    def _announce(self) -> None:
        self.viewport().update()
        self.selected.emit()

    def _reveal(self, index: int) -> None:
        block = self._blocks[self._job.frames.layer[index]]
        top = block.top + (index - block.span.start) // self._across * self._side
        self.reveal(QRect(0, top, 1, self._side))

    def _on_job(self) -> None:
        self.chosen = np.zeros(len(self._job.frames), bool)
        self.rearrange()

    def _on_choice(self) -> None:
        """Selects the frame that was chosen in another view."""
        if (index := self._job.chosen) is not None and not self._is_choosing:
            self.chosen[:], self._anchor = False, index
            self.chosen[index] = True
            self._announce()


def _legend_names(job: cuefarm.JobInfo | None) -> list[str]:
    """Names `parked` only where it is needed, since a small screen has no room for every state."""
    return [s for s in words.FRAME_STATES if s != "parked" or (job and job.frames_parked)]


def _swatch(painter: QPainter, cell: QRect, state: str) -> None:
    painter.fillRect(cell, fill_of(state))
    if state != "waiting" and (cell.width() >= _LEAST_WITH_SIGNS - 1 or state == "dead"):
        inner = cell.adjusted(*(cell.width() // 6 * each for each in (1, 1, -1, -1)))
        ink: theme.Tone = "base" if fill_of(state).alphaF() == 1 else "text"
        painter.drawPixmap(inner, theme.sign(state, inner.width(), 1, ink))


@functools.cache
def _tiles(side: int, theme_name: str) -> NDArray[np.uint32]:
    """Returns the pixels of each state's cell, plain and then selected, and last an empty one."""
    image = QImage(side, side * (2 * len(words.FRAME_STATES) + 1), QImage.Format.Format_RGB32)
    image.fill(theme.colour("base"))
    gap = 2 if side > 10 else 1
    with QPainter(image) as painter:
        painter.setPen(theme.colour("text"))
        for code, state in enumerate(words.FRAME_STATES):
            for chosen in (0, 1):
                cell = QRect(0, (2 * code + chosen) * side, side - gap, side - gap)
                _swatch(painter, cell, state)
                for inset in range(gap if chosen else 0):
                    painter.drawRect(cell.adjusted(inset, inset, -inset - 1, -inset - 1))
    return np.frombuffer(image.constBits(), np.uint32).reshape(-1, side, side).copy()
