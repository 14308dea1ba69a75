"""Plays a sequence of pictures, and lets the wrangler scrub through it."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import QRect, Qt, QTimer
from PySide6.QtGui import QKeySequence, QMouseEvent, QPainter, QPaintEvent, QShortcut
from PySide6.QtWidgets import QDialog, QPushButton, QSlider, QWidget

import cuefarm
from cuegui_py import theme
from cuegui_py.frame.pictures import Picture
from cuegui_py.frame.viewer import Viewer
from cuegui_py.job.sequence import PictureSequence, Source, full_picture, read_some
from cuegui_py.live.latest import Latest
from cuegui_py.widgets.basics import Label, choice, fill, heading, row
from cuegui_py.widgets.context import ViewContext

_RATES = (24, 25, 30, 12, 6)
_LONGEST_SIDE = 960
_KEPT = 100
"""The most pictures in memory, which at that size is about 150 MB."""
_BEHIND = 12
"""So many of them are before the frame on show, for scrubbing back."""
_ASKED_AT_ONCE = 24
_MARGIN = 6


class Player(QDialog):
    """A window that shows every frame in turn. It waits for one that is slow to read."""

    def __init__(
        self,
        context: ViewContext,
        parent: QWidget,
        sequence: PictureSequence,
        findings: Mapping[int, cuefarm.PictureInfo],
        frame: int,
    ) -> None:
        super().__init__(parent)
        self._sequence, self._findings, self._frames = sequence, findings, sequence.frames
        self._loading = Latest(self, context.live)
        self._sources: dict[int, Source] = {}
        self._pictures: dict[int, Picture | str] = {}
        """Both are by frame."""
        self._timer = QTimer(self, timerType=Qt.TimerType.PreciseTimer)
        self.viewer = Viewer(
            context.live, heading(f"{sequence.layer}  {sequence.output.rpartition('/')[2]}")
        )
        steady = self.viewer.caution.sizePolicy()
        steady.setRetainSizeWhenHidden(True)  # or the picture would jump at each bad frame
        self.viewer.caution.setSizePolicy(steady)
        marks = [place for place, each in enumerate(self._frames) if each in findings]
        self.slider = _Scrubber(len(self._frames), marks)
        self.slider.setValue(self._frames.index(frame))
        self.play, self.number = QPushButton("Play", autoDefault=False), Label()
        self.play.setMinimumWidth(self.play.fontMetrics().horizontalAdvance("Pause") + 30)
        self.number.setFixedWidth(self.number.fontMetrics().horizontalAdvance("Frame 0000000"))
        self.rate = choice((f"{rate} fps" for rate in _RATES), self._set_rate)
        fill(self, self.viewer, row(self.play, self.slider, self.number, self.rate))
        self.setWindowTitle(f"Pictures of {sequence.layer}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(parent.window().size() * 0.8)
        self.play.clicked.connect(self._toggle)
        QShortcut(QKeySequence("Space"), self, self._toggle)
        self._timer.timeout.connect(self._advance)
        self.slider.valueChanged.connect(self._show)
        self.viewer.look_changed.connect(self._start_again)
        context.live.connection_changed.connect(self._show)
        self.finished.connect(lambda _: self._loading.cancel())
        self.slider.setFocus()
        self._set_rate()
        self.viewer.show_message("Loading…")
        self._show()

    def _set_rate(self) -> None:
        self._timer.setInterval(round(1000 / _RATES[self.rate.currentIndex()]))

    def _toggle(self) -> None:
        (self._timer.stop if self._timer.isActive() else self._timer.start)()
        self.play.setText("Pause" if self._timer.isActive() else "Play")

    def _advance(self) -> None:
        following = (self.slider.value() + 1) % len(self._frames)
        if self._frames[following] in self._pictures and not self.slider.isSliderDown():
            self.slider.setValue(following)

    def _start_again(self) -> None:
        self._pictures.clear()
        self._loading.cancel()
        self._show()

    def _show(self) -> None:
        frame = self._frames[self.slider.value()]
        picture, found = self._pictures.get(frame), self._findings.get(frame)
        caution = (
            f"Found {', '.join(found.problems)}: {found.detail or found.path}" if found else ""
        )
        # Until it is read, the last picture stays, so that scrubbing does not flicker.
        self.number.say(f"Frame {frame}", "quiet" if picture is None else "bad" if found else "")
        if isinstance(picture, Picture):
            self.viewer.show_picture(picture, caution)
        elif picture is not None:
            self.viewer.show_message(picture, caution)
        self._load_more()

    def _wanted(self) -> list[int]:
        """Returns the frames that should be in memory, the most urgent first."""
        here, count = self.slider.value(), len(self._frames)
        steps = [*range(_KEPT - _BEHIND), *range(-1, -_BEHIND - 1, -1)]
        return [*dict.fromkeys(self._frames[(here + step) % count] for step in steps)]

    def _load_more(self) -> None:
        wanted = self._wanted()
        lacking = [frame for frame in wanted if frame not in self._pictures][:_ASKED_AT_ONCE]
        if self._loading.is_waiting or not lacking:
            return
        self._pictures = {x: self._pictures[x] for x in wanted if x in self._pictures}
        self._sources = {x: self._sources[x] for x in lacking if x in self._sources}
        if lacking[0] in self._sources:
            sources = [*self._sources.values()]
            read = partial(full_picture, look=self.viewer.look, longest_side=_LONGEST_SIDE)
            self._loading.work(lambda: read_some(sources, read), self._take, self.viewer.refuse)
        else:
            self._loading.ask(
                lambda farm: self._sequence.sources(farm, lacking),
                self._take_sources,
                self.viewer.refuse,
            )

    def _take_sources(self, sources: Sequence[Source]) -> None:
        self._sources |= {each.frame: each for each in sources}
        self._load_more()

    def _take(self, pictures: dict[int, Picture | str]) -> None:
        self._pictures |= pictures
        self._show()


class _Scrubber(QSlider):
    """A slider that jumps to where it is pressed, and marks the bad frames."""

    def __init__(self, count: int, marks: Sequence[int]) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setMaximum(count - 1)
        self._marks = marks
        self.setAccessibleName("Frame")
        self.setMinimumHeight(22)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            middle = self.height() // 2
            painter.fillRect(
                _MARGIN, middle - 2, self.width() - 2 * _MARGIN, 4, theme.colour("faint")
            )
            for x in {self._x(place) for place in self._marks}:
                painter.fillRect(x - 1, 0, 3, self.height(), theme.colour("bad"))
            handle = QRect(self._x(self.value()) - 4, middle - 7, 9, 14)
            painter.fillRect(handle, theme.colour("busy" if self.hasFocus() else "text"))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(True)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        part = (event.position().x() - _MARGIN) / (self.width() - 2 * _MARGIN)
        self.setValue(round(part * self.maximum()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(False)

    def _x(self, place: int) -> int:
        return _MARGIN + round(place / (self.maximum() or 1) * (self.width() - 2 * _MARGIN))
