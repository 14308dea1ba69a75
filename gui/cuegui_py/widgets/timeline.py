"""Draws jobs' forecasts as bars on one scale of time, each against its due time."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta

from PySide6.QtCore import QRect
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import theme, words
from cuegui_py.widgets.basics import draw_text

_STEPS = [60 * n for n in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 10_080, 43_200)]
_LEAST_SECONDS = 120
_FARTHEST = 3
"""The scale ends at so many times the median job's time, so that one endless job squeezes none."""
_PIXELS_A_TICK = 90


class Timeline:
    """The scale, which runs from now until most of the jobs have finished or are due."""

    def __init__(self) -> None:
        self._start, self._seconds = datetime.now(UTC), float(_LEAST_SECONDS)

    def fit(self, forecasts: Iterable[cuefarm.Forecast]) -> None:
        self._start = now = datetime.now(UTC)
        moments = (filter(None, (x.finish_p90, x.due, x.unchanged_p50)) for x in forecasts)
        ends = sorted(
            filter(None, ((max(each, default=now) - now).total_seconds() for each in moments))
        )
        farthest = min(ends[-1], ends[len(ends) * 3 // 4] * _FARTHEST) if ends else 0
        self._seconds = max(farthest * 1.04, _LEAST_SECONDS)

    def ticks(self, rect: QRect) -> Iterator[tuple[int, datetime]]:
        """Yields round times of the clock, each with its x."""
        least = self._seconds * _PIXELS_A_TICK / max(rect.width(), 1)
        step = timedelta(seconds=next((each for each in _STEPS if each >= least), least))
        local = self._start.astimezone()
        midnight = local.replace(hour=0, minute=0, second=0, microsecond=0)
        at = midnight + step * ((local - midnight) // step + 1)
        while (at - self._start).total_seconds() < self._seconds:
            yield self._x(rect, at), at
            at += step

    def draw(self, painter: QPainter, rect: QRect, forecast: cuefarm.Forecast) -> None:
        """Draws a bar to the median, a paler one to the 90th percentile, and a mark at `due`."""
        for x, _ in self.ticks(rect):
            painter.fillRect(x, rect.top(), 1, rect.height(), theme.colour("line", 0.6))
        middle, tone = rect.center().y(), tone_of(forecast)
        for end, opacity in (forecast.finish_p90, 0.3), (forecast.finish_p50, 1):
            if end:
                width = max(self._x(rect, end) - rect.left(), 2)
                painter.fillRect(rect.left(), middle - 4, width, 9, theme.colour(tone, opacity))
        if not forecast.finish_p50:
            draw_text(
                painter, rect, "cannot finish" if forecast.stuck else "not known yet", "quiet"
            )
        if forecast.unchanged_p50:
            width = self._x(rect, forecast.unchanged_p50) - rect.left()
            painter.fillRect(rect.left(), middle + 7, width, 2, theme.colour("quiet"))
        if forecast.due and self._x(rect, forecast.due) < rect.right():
            x = self._x(rect, forecast.due)
            painter.fillRect(x - 1, rect.top() + 2, 3, rect.height() - 4, theme.colour("text"))

    def _x(self, rect: QRect, at: datetime) -> int:
        part = (at - self._start).total_seconds() / self._seconds
        return rect.left() + round(min(max(part, 0), 1) * (rect.width() - 1))


class Scale(QWidget):
    """The times above a timeline. `place` gives the left and the width of its bars."""

    def __init__(self, timeline: Timeline, place: Callable[[], tuple[int, int]]) -> None:
        super().__init__()
        self._timeline, self._place = timeline, place

    def paintEvent(self, event: QPaintEvent) -> None:
        left, width = self._place()
        with QPainter(self) as painter:
            for x, at in self._timeline.ticks(QRect(left, 0, width, self.height())):
                half = self.fontMetrics().horizontalAdvance(text := words.clock(at)) // 2 + 1
                if left <= x - half and x + half <= self.width():
                    draw_text(
                        painter, QRect(x - half, 0, 2 * half + 2, self.height()), text, "quiet"
                    )


def tone_of(forecast: cuefarm.Forecast) -> theme.Tone:
    if forecast.on_time is None:
        return "busy"
    return "good" if forecast.on_time >= 0.8 else "warn" if forecast.on_time >= 0.5 else "bad"
