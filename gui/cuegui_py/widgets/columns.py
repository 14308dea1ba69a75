"""A table's columns: what each says of a record, how it sorts, and how it is drawn."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QBrush, QColor, QPainter

from cuegui_py import theme, words
from cuegui_py.widgets.basics import LEFT, RIGHT, draw_text

_R = TypeVar("_R")

PADDING = 8

_SIGN = 12
_BAR = 8
_PALE = {"running": 0.42, "parked": 0.5, "depend": 0.3, "waiting": 0.8}


@dataclass(frozen=True, slots=True)
class Column(Generic[_R]):
    """One column of a table, as functions of a row's record."""

    title: str
    text: Callable[[_R], str | None]
    sample: str = ""
    """A text as wide as a column that draws itself. Others follow their content.

    For them it is the width at which the first release began, from which `layout` tells a drag.
    """
    value: Callable[[_R], Any] | None = None
    """What it sorts by, if not by its text. A value of None goes last."""
    right: bool = False
    tone: Callable[[_R], theme.Tone] | None = None
    tip: Callable[[_R], str] | None = None
    draw: Callable[[QPainter, QRect, _R], None] | None = None
    indent: int | None = None
    """For a column that draws itself and yet follows its text, the room before that text."""
    if_any: bool = False
    """Whether it stays hidden until a row on screen has something in it."""
    spare: int = 0
    """Above 0, it is hidden when the table lacks room, and the highest goes first."""
    is_extra: bool = False
    """Whether it is hidden unless the wrangler asks for it."""


def quantity(
    title: str,
    value: Callable[[_R], float | None],
    format: Callable[[Any], str] = words.number,
    sample: str = "0,000",
) -> Column[_R]:
    """Returns a column of numbers, aligned right and sorted by value."""
    return Column(title, lambda record: format(value(record)), sample, value, right=True)


def time_column(title: str, value: Callable[[_R], datetime | None]) -> Column[_R]:
    return Column(title, lambda record: words.moment(value(record)), "Dec 00 00:00", value)


def state_column(state: Callable[[_R], str], sample: str = "succeeded") -> Column[_R]:
    return Column(
        "State",
        state,
        sample + "WW",
        draw=lambda p, rect, record: draw_state(p, rect, state(record)),
        indent=_SIGN + 6,
    )


def progress_column(counts: Callable[[_R], Mapping[str, int]]) -> Column[_R]:
    return Column(
        "Progress",
        lambda record: words.frame_counts(counts(record)),
        "0" * 16,
        lambda record: words.frames_done(counts(record)) / sum(counts(record).values()),
        draw=lambda painter, rect, record: _draw_progress(painter, rect, counts(record)),
    )


def meter_column(
    title: str,
    amounts: Callable[[_R], tuple[float, float]],
    format: Callable[[float], str] = words.number,
    sample: str = "000 / 000",
) -> Column[_R]:
    """Returns a column that shows a part of a whole, as figures and a bar.

    Above the whole, the bar changes colour.
    """

    def text(record: _R) -> str:
        part, whole = amounts(record)
        return f"{format(part)} / {format(whole)}" if whole else format(part) if part else ""

    def share(record: _R) -> float | None:
        part, whole = amounts(record)
        return part / whole if whole else None

    def draw(painter: QPainter, rect: QRect, record: _R) -> None:
        wide = painter.fontMetrics().horizontalAdvance(sample)
        if (filled := share(record)) is not None:
            bar = _bar_in(rect.translated(wide + 8, 0), rect.width() - wide - 20)
            draw_bar(painter, bar, filled, "warn" if filled > 1 else "busy")
        draw_text(painter, rect.adjusted(0, 0, wide - rect.width(), 0), text(record), "text", RIGHT)

    return Column(title, text, sample + "0" * 10, share, draw=draw)


def draw_cells(
    painter: QPainter, line: QRect, cells: Iterable[tuple[Column[_R], int, int]], record: _R
) -> None:
    """Draws one record's row. Each cell is given as a column, its left edge and its width."""
    top, height = line.top(), line.height()
    for column, left, width in cells:
        rect = QRect(left + PADDING, top, width - 2 * PADDING, height)
        if column.draw:
            column.draw(painter, rect, record)
        elif text := column.text(record):
            tone = column.tone(record) if column.tone else "text"
            draw_text(painter, rect, text, tone, RIGHT if column.right else LEFT)


def draw_heading(painter: QPainter, line: QRect, name: str, summary: str, is_open: bool) -> None:
    title = f"{'▾' if is_open else '▸'}  {name}    "
    draw_text(painter, line.adjusted(PADDING, 0, 0, 0), title, "text")
    after = PADDING + painter.fontMetrics().horizontalAdvance(title)
    draw_text(painter, line.adjusted(after, 0, 0, 0), summary, "quiet")


def draw_state(painter: QPainter, rect: QRect, state: str) -> None:
    sign = theme.sign(state, _SIGN, painter.device().devicePixelRatioF())
    painter.drawPixmap(rect.left(), rect.center().y() - _SIGN // 2 + 1, sign)
    draw_text(painter, rect.adjusted(_SIGN + 6, 0, 0, 0), state, theme.tone_of(state))


def draw_bar(painter: QPainter, rect: QRect, share: float, tone: theme.Tone) -> None:
    painter.fillRect(rect, theme.colour("line"))
    width = round(rect.width() * min(share, 1))
    painter.fillRect(rect.left(), rect.top(), width, rect.height(), theme.colour(tone))


def draw_states(painter: QPainter, rect: QRect, counts: Mapping[str, int]) -> None:
    """Draws the counts of frames as a bar, in which one dead frame of 100,000 still shows."""
    present = [state for state in words.FRAME_STATES if counts.get(state)]
    total, least = sum(counts.values()), 3
    left, room = float(rect.left()), rect.width() - least * len(present)
    for state in present:
        right = left + least + room * counts[state] / total
        part = QRect(round(left), rect.top(), round(right) - round(left), rect.height())
        draw_share(painter, part, state)
        left = right


def draw_share(painter: QPainter, rect: QRect, state: str) -> None:
    """Draws one state's part of a bar, or its swatch in a legend."""
    painter.fillRect(rect, fill_of(state))
    if state in ("dead", "eaten"):
        painter.fillRect(rect, QBrush(theme.colour("base"), Qt.BrushStyle.BDiagPattern))


def fill_of(state: str) -> QColor:
    """Returns the colour of frames in a state. Only those that have ended get a full one."""
    return theme.colour(
        "faint" if state == "waiting" else theme.tone_of(state), _PALE.get(state, 1)
    )


def _draw_progress(painter: QPainter, rect: QRect, counts: Mapping[str, int]) -> None:
    percent = words.frames_done(counts) * 100 // sum(counts.values())
    draw_text(painter, rect, f"{percent}%", "quiet", RIGHT)
    room = rect.width() - painter.fontMetrics().horizontalAdvance("100%") - 6
    draw_states(painter, _bar_in(rect, room), counts)


def _bar_in(rect: QRect, width: int) -> QRect:
    return QRect(rect.left(), rect.center().y() - _BAR // 2 + 1, max(width, 0), _BAR)
