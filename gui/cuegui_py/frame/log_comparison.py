"""Shows how the logs of two attempts of the chosen frame differ."""

from PySide6.QtGui import QSyntaxHighlighter
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QWidget

import cuefarm
from cuegui_py import theme, words
from cuegui_py.live.differences import Difference, compare
from cuegui_py.live.logs import Log
from cuegui_py.live.poll import Poll
from cuegui_py.widgets.basics import STRETCH, Label, choice, fill, refill, row
from cuegui_py.widgets.context import ViewContext

_RUNNING_SECONDS = 3
_ENDED_SECONDS = 600
_TONES: dict[str, theme.Tone] = {"-": "bad", "+": "good", "⋯": "quiet"}


class LogComparison(QWidget):
    """The lines that only one of two attempts printed. It starts with the last two."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job = context.job
        self.first, self.second = choice((), self._compare), choice((), self._compare)
        self.ignore_figures = QCheckBox("Ignore numbers")
        self.ignore_figures.setToolTip(
            "Lines that differ only in times or sizes count as the same."
        )
        self.ignore_figures.setChecked(True)
        self.text = QPlainTextEdit(readOnly=True, undoRedoEnabled=False)
        self.text.setFont(theme.fixed_font())
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.text.setAccessibleName("Differences between the logs")
        self.status = Label(tone="quiet")
        self._tools = row(
            Label("-", "bad"),
            self.first,
            Label("+", "good"),
            self.second,
            STRETCH,
            self.ignore_figures,
        )
        fill(self, self._tools, self.text, row(self.status, margins=(8, 3)))
        self._poll: Poll[Difference] = Poll(self, context.live, 0, self._show, self._refuse)
        self._highlighter = _Highlighter(self.text.document())
        self.ignore_figures.toggled.connect(self._compare)
        context.restyled.connect(self._highlighter.rehighlight)
        context.job.frame_chosen.connect(self._start)
        context.job.changed.connect(self._on_change)
        self._start()

    def _attempts(self) -> tuple[int, bool]:
        """Returns how many attempts the chosen frame has had, and whether the last is running."""
        frame = None if self._job.chosen is None else self._job.frames[self._job.chosen]
        if not (frame and frame.last):
            return 0, False
        return frame.last.attempts, frame.last.state == "running"

    def _start(self) -> None:
        self._seen = count, _ = self._attempts()
        for box, chosen in ((self.first, count - 2), (self.second, count - 1)):
            refill(box, (f"Attempt {n + 1}" for n in range(count)), chosen)
        self._tools.setVisible(count > 1)
        self._compare()

    def _on_change(self) -> None:
        if (now := self._attempts())[0] != self._seen[0]:
            self._start()
        elif now != self._seen:
            self._seen = now
            self._compare()

    def _compare(self) -> None:
        job, (count, is_running) = self._job, self._seen
        self.text.setPlainText("")
        self.text.setPlaceholderText(
            "" if count > 1 else "Choose a frame that has run twice or more."
        )
        self.status.say("")
        if count < 2 or not job.id or job.chosen is None:
            self._poll.ask(None)
            return
        first, second = (
            Log(job.id, *job.frames[job.chosen][:2], box.currentIndex() + 1)
            for box in (self.first, self.second)
        )
        ignore_figures = self.ignore_figures.isChecked()
        self._poll.seconds = _RUNNING_SECONDS if is_running else _ENDED_SECONDS
        self._poll.ask(lambda farm: compare(farm, first, second, ignore_figures))

    def _show(self, found: Difference) -> None:
        if (text := "\n".join(found.lines)) != self.text.toPlainText():
            place = self.text.verticalScrollBar().value()
            self.text.setPlainText(text)
            self.text.verticalScrollBar().setValue(place)
        verdict = "No line differs."
        if found.only_first or found.only_second:
            only = words.counted(found.only_first, "line")
            verdict = f"{only} only in the first, and {found.only_second:,} only in the second."
        self.status.say(verdict + " Only their ends were compared." * found.is_partial, "quiet")

    def _refuse(self, error: cuefarm.Error) -> None:
        self.status.say(str(error), "bad")


class _Highlighter(QSyntaxHighlighter):
    """Colours a line by which log has it."""

    def highlightBlock(self, text: str) -> None:
        if tone := _TONES.get(text[:1]):
            self.setFormat(0, self.currentBlock().length(), theme.colour(tone))
