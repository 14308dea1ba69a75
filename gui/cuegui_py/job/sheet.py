"""Draws a contact sheet, and fetches the pictures that are on screen."""

import time
from collections.abc import Mapping, Sequence

from PySide6.QtCore import QPoint, QRect, Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter, QPen

import cuefarm
from cuegui_py import theme
from cuegui_py.frame.pictures import Picture
from cuegui_py.job.sequence import PictureSequence, Source, read_some, small_picture
from cuegui_py.live.clock import every
from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.latest import Latest
from cuegui_py.widgets.basics import RIGHT, draw_text
from cuegui_py.widgets.canvas import Canvas

_LEAST_WIDTH = 120
_GAP = 8
_LOOK_MS = 150
_FRESH_SECONDS = 4
_Key = Qt.Key


class Sheet(Canvas):
    """A tile for each of some frames of a sequence, with the bad ones marked."""

    chosen = Signal(int)
    opened = Signal(int)
    """Both are emitted with a frame's number."""

    def __init__(self, live: LiveFarm) -> None:
        super().__init__("contact sheet")
        self.if_none = ""
        self.frames: Sequence[int] = ()
        self.findings: Mapping[int, cuefarm.PictureInfo] = {}
        self.pictures: dict[int, Picture | str] = {}
        self.current: int | None = None
        """The number of the chosen frame."""
        self._sequence: PictureSequence | None = None
        self._fetched_at: dict[int, float] = {}
        self._live, self._loading = live, Latest(self, live)
        self._columns = self._width = self._height = self._down = 1
        every(_LOOK_MS, self, self._fetch)

    def show_frames(self, sequence: PictureSequence | None, frames: Sequence[int]) -> None:
        if sequence != self._sequence:
            self._loading.cancel()
            self.pictures, self._fetched_at, self.current = {}, {}, None
        self._sequence, self.frames = sequence, frames
        self.rearrange()

    def choose(self, frame: int) -> None:
        if frame in self.frames:
            self.current = frame
            self.reveal(self.rect_of(self.frames.index(frame)))
            self.viewport().update()

    def rect_of(self, place: int) -> QRect:
        line, column = divmod(place, self._columns)
        return QRect(
            column * (self._width + _GAP), line * self._down, self._width, self._down - _GAP
        )

    def advice(self) -> str:
        return "" if self.frames else self.if_none

    def arrange(self, width: int, height: int) -> int:
        self._columns = max((width + _GAP) // (_LEAST_WIDTH + _GAP), 1)
        self._width = max((width + _GAP) // self._columns - _GAP, 1)
        self._height = self._width * 9 // 16
        self._down = self._height + self.fontMetrics().height() + _GAP + 4
        return -(-len(self.frames) // self._columns) * self._down

    def draw(self, painter: QPainter, shown: QRect) -> None:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        for place in self._places_in(shown):
            frame, tile = self.frames[place], self.rect_of(place)
            box, caption = (
                QRect(tile.left(), tile.top(), self._width, self._height),
                tile.adjusted(2, self._height, -2, 0),
            )
            if frame == self.current:
                painter.fillRect(tile.adjusted(-4, -4, 4, 2), theme.colour("selected"))
            painter.fillRect(box, theme.colour("raised"))
            if isinstance(picture := self.pictures.get(frame), Picture):
                target = QRect(
                    QPoint(),
                    picture.image.size().scaled(box.size(), Qt.AspectRatioMode.KeepAspectRatio),
                )
                target.moveCenter(box.center())
                painter.drawImage(target, picture.image)
            found = self.findings.get(frame)
            draw_text(painter, caption, str(frame), "bad" if found else "quiet")
            if found:
                painter.setPen(QPen(theme.colour("bad"), 3))
                painter.drawRect(box)
                room = caption.adjusted(
                    painter.fontMetrics().horizontalAdvance(f"{frame} "), 0, 0, 0
                )
                draw_text(painter, room, ", ".join(found.problems), "bad", RIGHT)

    def tip_at(self, point: QPoint) -> str:
        if (frame := self._frame_at(point)) is None:
            return ""
        if found := self.findings.get(frame):
            problems = f"{', '.join(found.problems)}, from {found.host}"
            return "\n".join(filter(None, [found.path, problems, found.detail]))
        return picture if isinstance(picture := self.pictures.get(frame), str) else ""

    def press(self, point: QPoint, *, extends: bool, toggles: bool, keeps: bool) -> None:
        if (frame := self._frame_at(point)) is not None:
            self.chosen.emit(frame)

    def open_at(self, point: QPoint) -> None:
        if (frame := self._frame_at(point)) is not None:
            self.opened.emit(frame)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        steps = {
            _Key.Key_Left: -1,
            _Key.Key_Right: 1,
            _Key.Key_Up: -self._columns,
            _Key.Key_Down: self._columns,
        }
        place = self.frames.index(self.current) if self.current in self.frames else 0
        if self.frames and (step := steps.get(_Key(event.key()))):
            self.chosen.emit(self.frames[min(max(place + step, 0), len(self.frames) - 1)])
        elif self.frames and event.key() in (_Key.Key_Return, _Key.Key_Enter, _Key.Key_Space):
            self.opened.emit(self.frames[place])
        else:
            super().keyPressEvent(event)

    def _places_in(self, rect: QRect) -> range:
        first, last = max(rect.top() // self._down, 0), rect.bottom() // self._down + 1
        return range(first * self._columns, min(last * self._columns, len(self.frames)))

    def _frame_at(self, point: QPoint) -> int | None:
        places = self._places_in(QRect(point, point))
        return next((self.frames[x] for x in places if self.rect_of(x).contains(point)), None)

    def _fetch(self) -> None:
        """Fetches the pictures on screen that it lacks, or has had for a while."""
        sequence, stale = self._sequence, time.monotonic() - _FRESH_SECONDS
        if (
            not (sequence and self.isVisible() and self._live.is_current)
            or self._loading.is_waiting
        ):
            return
        shown = [self.frames[place] for place in self._places_in(self.shown())]
        self.pictures = {frame: self.pictures[frame] for frame in shown if frame in self.pictures}
        self._fetched_at = {frame: self._fetched_at.get(frame, 0) for frame in shown}
        due = sorted(
            (x for x in shown if self._fetched_at[x] < stale), key=self._fetched_at.__getitem__
        )

        def read(sources: list[Source]) -> None:
            self._loading.work(lambda: read_some(sources, small_picture), self._take, refuse)

        def refuse(error: cuefarm.Error) -> None:
            self._take(dict.fromkeys(due, str(error)))

        if due:
            self._loading.ask(lambda farm: sequence.sources(farm, due), read, refuse)

    def _take(self, pictures: Mapping[int, Picture | str]) -> None:
        self.pictures |= pictures
        self._fetched_at |= dict.fromkeys(pictures, time.monotonic())
        self.viewport().update()
