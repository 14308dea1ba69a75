"""Small widgets and layouts. None of them reads its text as markup."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from PySide6.QtCore import QRect, QSize, Qt, QTimer
from PySide6.QtGui import QFontMetrics, QFontMetricsF, QPainter, QPaintEvent, QStaticText
from PySide6.QtWidgets import (
    QApplication,
    QBoxLayout,
    QComboBox,
    QFrame,
    QLabel,
    QLineEdit,
    QSizePolicy,
    QSplitter,
    QTabWidget,
    QToolButton,
    QWidget,
)

from cuegui_py import theme, words

_W = TypeVar("_W", bound=QWidget)

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
STRETCH = None

_SEARCH = "search"
_TYPING_MS = 120


class Label(QLabel):
    """A label of plain text.

    It wraps, or else is cut short, so that no name can make the window wider.
    """

    def __init__(self, text: str = "", tone: str = "", *, wraps: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wraps)
        if wraps:
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.say(text, tone)

    def say(self, text: str, tone: str | None = None) -> None:
        if text != self.text():
            self.setText(text)
            self.setToolTip("" if self.wordWrap() else words.tip(text))
        if tone is not None:
            set_style(self, "tone", tone)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.wordWrap():
            super().paintEvent(event)
        else:
            with QPainter(self) as painter:
                line = _shortened(self.fontMetrics(), self.text(), self.width())
                painter.drawText(self.rect(), LEFT, line)


class Advice(QWidget):
    """A view that shows only a message, in the place of one that has nothing to show."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text

    def paintEvent(self, event: QPaintEvent) -> None:
        draw_advice(self, self._text)


class Choice(QComboBox):
    """A combo box that draws its own arrow, which a style sheet can only give as an image file."""

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            draw_text(painter, self.rect().adjusted(0, 0, -8, 0), "▾", "quiet", RIGHT)


def heading(text: str = "", rank: str = "heading") -> Label:
    label = Label(text)
    label.setProperty("rank", rank)
    return label


def button(text: str, clicked: Callable[[], object], tip: str = "") -> QToolButton:
    made = QToolButton()
    made.setText(text)
    made.setToolTip(tip)
    made.setAccessibleName(tip or text)
    made.clicked.connect(lambda: clicked())
    return made


def named(widget: _W, name: str) -> _W:
    """Names a widget, so that the layout remembers it and the style sheet can pick it out."""
    widget.setObjectName(name)
    return widget


def set_style(widget: QWidget, name: str, value: object) -> None:
    """Sets a property that the style sheet looks at."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def draw_text(
    painter: QPainter,
    rect: QRect,
    text: str,
    tone: theme.Tone | None = None,
    align: Qt.AlignmentFlag = LEFT,
) -> None:
    """Draws the text's first line in the application's font, cut short if it does not fit."""
    if tone:
        painter.setPen(theme.colour(tone))
    prepared, width, height = _prepared(text[:500], rect.width())
    left = rect.left() + (rect.width() - width if align is RIGHT else 0)
    painter.drawStaticText(left, rect.top() + (rect.height() - height) // 2, prepared)


@functools.lru_cache(maxsize=20_000)
def text_width(text: str) -> int:
    """Returns the room in which `draw_text` does not cut a text, which is rounded up."""
    return math.ceil(QFontMetricsF(QApplication.font()).horizontalAdvance(text[:500])) + 1


def _shortened(metrics: QFontMetrics, text: str, room: int) -> str:
    """Cuts a sentence at its end, and a name in its middle, since names differ at their ends."""
    line, cut = text.partition("\n")[0], Qt.TextElideMode
    return metrics.elidedText(line, cut.ElideRight if " " in line else cut.ElideMiddle, room)


@functools.lru_cache(maxsize=5000)
def _prepared(text: str, room: int) -> tuple[QStaticText, int, int]:
    """Returns the text laid out, with its width and height, from a cache.

    Laying text out is most of the cost of drawing it, and most of it stays the same.
    """
    metrics = QFontMetrics(QApplication.font())
    shown = _shortened(metrics, text, room)
    prepared = QStaticText(shown)
    prepared.setTextFormat(Qt.TextFormat.PlainText)
    return prepared, metrics.horizontalAdvance(shown), metrics.height()


def draw_advice(widget: QWidget, text: str) -> None:
    """Draws the message of an empty view in its middle."""
    with QPainter(widget) as painter:
        painter.setPen(theme.colour("quiet"))
        flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
        painter.drawText(widget.rect().adjusted(24, 0, -24, 0), flags, text)


def row(*parts: QWidget | None, margins: tuple[int, int] = (8, 6), gap: int = 8) -> QFrame:
    _lay_out(frame := QFrame(), QBoxLayout.Direction.LeftToRight, parts, margins, gap)
    frame.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
    return frame


def column(*parts: QWidget | None, margins: tuple[int, int] = (0, 0), gap: int = 0) -> QFrame:
    _lay_out(frame := QFrame(), QBoxLayout.Direction.TopToBottom, parts, margins, gap)
    return frame


def fill(widget: QWidget, *parts: QWidget | None, margin: int = 0, gap: int = 0) -> None:
    """Stacks the parts in the widget, from top to bottom."""
    _lay_out(widget, QBoxLayout.Direction.TopToBottom, parts, (margin, margin), gap)


def split(name: str, shares: Mapping[QWidget, int], *, across: bool = False) -> QSplitter:
    splitter = QSplitter(Qt.Orientation.Horizontal if across else Qt.Orientation.Vertical)
    splitter.setObjectName(name)
    splitter.setHandleWidth(1)
    splitter.setChildrenCollapsible(False)
    for widget in shares:
        splitter.addWidget(widget)
    splitter.setSizes([1000 * share for share in shares.values()])
    return splitter


def tabs(name: str, pages: Mapping[str, QWidget]) -> QTabWidget:
    widget = QTabWidget()
    widget.setObjectName(name)
    for title, page in pages.items():
        widget.addTab(page, title)
    return widget


def choice(options: Iterable[str], changed: Callable[[], object], name: str = "") -> QComboBox:
    box = Choice()
    box.setObjectName(name)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
    box.setMaximumWidth(260)
    box.addItems(list(options))
    box.currentIndexChanged.connect(lambda _: changed())
    return box


def refill(box: QComboBox, options: Iterable[str], current: int = 0) -> None:
    """Replaces a combo box's options without emitting any signal."""
    box.blockSignals(True)
    box.clear()
    box.addItems(list(options))
    box.setCurrentIndex(current)
    box.blockSignals(False)


def search_box(hint: str, changed: Callable[[], object], scope: QWidget) -> QLineEdit:
    """Returns a search box that calls `changed` at a pause in the typing.

    `focus_search` goes to it from anywhere in `scope`.
    """
    box = QLineEdit(placeholderText=hint, clearButtonEnabled=True)
    box.setAccessibleName(hint)
    box.setFixedWidth(max(box.fontMetrics().horizontalAdvance(hint) + 50, 140))
    pause = QTimer(box, singleShot=True, interval=_TYPING_MS)
    pause.timeout.connect(changed)
    box.textChanged.connect(lambda _: pause.start())
    scope.setProperty(_SEARCH, box)
    return box


def focus_search(start: QWidget | None) -> None:
    """Goes to the search box whose scope is the nearest around `start`."""
    while start and not (box := start.property(_SEARCH)):
        start = start.parentWidget()
    if start:
        box.setFocus()
        box.selectAll()


def _lay_out(
    widget: QWidget,
    direction: QBoxLayout.Direction,
    parts: Iterable[QWidget | None],
    margins: tuple[int, int],
    gap: int,
) -> None:
    layout = QBoxLayout(direction, widget)
    layout.setContentsMargins(*margins, *margins)
    layout.setSpacing(gap)
    for part in parts:
        if part is STRETCH:
            layout.addStretch(1)
        else:
            layout.addWidget(part)
