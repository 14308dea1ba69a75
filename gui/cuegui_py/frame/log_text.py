"""The text of a log's excerpt, which keeps its place when the excerpt is replaced."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import (
    QFont,
    QPaintEvent,
    QSyntaxHighlighter,
    QTextCharFormat,
    QTextCursor,
    QTextFormat,
)
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit

from cuegui_py import theme
from cuegui_py.live.logs import Excerpt, gravity_of, is_note
from cuegui_py.widgets.basics import draw_advice

_TONES: dict[str, theme.Tone] = {"error": "bad", "warning": "warn", "note": "quiet"}


class LogText(QPlainTextEdit):
    """Shows an excerpt of a log, with errors and warnings in colour."""

    scrolled = Signal()
    """Emitted when the wrangler scrolls, and not when an excerpt is put in place."""

    def __init__(self) -> None:
        super().__init__(readOnly=True, undoRedoEnabled=False)
        self.excerpt: Excerpt | None = None
        self._advice = ""
        self._is_placing = False
        self.setFont(theme.fixed_font())
        self.setAccessibleName("Log")
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse
            | Qt.TextInteractionFlag.TextSelectableByKeyboard
        )
        self.highlighter = _Highlighter(self.document())
        self.verticalScrollBar().valueChanged.connect(self._on_scroll)

    @property
    def top(self) -> int:
        """The offset of the first line on screen."""
        return self.excerpt.offsets[self.firstVisibleBlock().blockNumber()] if self.excerpt else 0

    def show_nothing(self, advice: str) -> None:
        self.excerpt, self._advice = None, advice
        self.setPlainText("")
        self.viewport().update()

    def show_excerpt(self, excerpt: Excerpt, top: int | None, *, mark: bool = False) -> None:
        """Shows an excerpt with the line at offset `top` first, or marked and in the middle.

        With None, it shows the end.
        """
        self._is_placing, self._advice = True, "The log is empty."
        if excerpt.unavailable:
            self._advice = f"The log cannot be read: {excerpt.unavailable}."
        sideways, bar = self.horizontalScrollBar().value(), self.verticalScrollBar()
        self.excerpt = excerpt
        self.setExtraSelections([])
        self.setPlainText("\n".join(excerpt.lines))
        if top is None:
            bar.setValue(bar.maximum())
        elif mark:
            self._mark(excerpt.line_at(top))
        else:
            bar.setValue(excerpt.line_at(top))
        self.horizontalScrollBar().setValue(sideways)
        self._is_placing = False

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.excerpt and self.excerpt.lines:
            super().paintEvent(event)
        else:
            draw_advice(self.viewport(), self._advice)

    def _mark(self, line: int) -> None:
        found = QTextEdit.ExtraSelection()
        found.cursor = QTextCursor(self.document().findBlockByNumber(line))
        found.format.setBackground(theme.colour("selected"))
        found.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        self.setExtraSelections([found])
        self.setTextCursor(found.cursor)
        self.centerCursor()

    def _on_scroll(self) -> None:
        if self.excerpt and not self._is_placing:
            self.scrolled.emit()


class _Highlighter(QSyntaxHighlighter):
    """Colours the lines that have errors, warnings or Cuefarm's own notes."""

    def highlightBlock(self, text: str) -> None:
        if kind := gravity_of(text) or ("note" if is_note(text) else None):
            style = QTextCharFormat()
            style.setForeground(theme.colour(_TONES[kind]))
            if kind == "error":
                style.setFontWeight(QFont.Weight.Bold)
            self.setFormat(0, self.currentBlock().length(), style)
