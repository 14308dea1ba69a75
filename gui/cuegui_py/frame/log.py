"""Shows a frame's log. Only lines near those on screen are fetched, so its size does not matter."""

from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QSlider, QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.frame.log_text import LogText
from cuegui_py.live import logs
from cuegui_py.live.latest import Latest
from cuegui_py.live.logs import Excerpt, Log, Scan
from cuegui_py.live.poll import Poll
from cuegui_py.widgets.basics import Label, button, choice, fill, refill, row, search_box
from cuegui_py.widgets.context import ViewContext

_T = TypeVar("_T")

_FOLLOW_SECONDS = 0.4
_ENDED_SECONDS = 5.0
_STEPS = 10_000


class LogView(QWidget):
    """The log of one attempt of the chosen frame, which it can follow and search."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job = context.job
        self._log: Log | None = None
        self._reading = Latest(self, context.live)
        self._hit: int | None = None
        self.text = LogText()
        self.attempts = choice((), self._open)
        self.search = search_box("Search", self._end_search, self)
        self.follow = QCheckBox("Follow")
        self.place = QSlider(Qt.Orientation.Horizontal)
        self.place.setMaximum(_STEPS)
        self.place.setPageStep(_STEPS // 20)
        self.place.setTracking(False)
        self.place.setAccessibleName("Place in the log")
        self.status = Label(tone="quiet")
        self._growth: Poll[cuefarm.LogText] = Poll(
            self, context.live, _FOLLOW_SECONDS, self._on_size, self._refuse
        )
        self.buttons = {
            "earlier": button("▲", lambda: self._find_text(True), "The match before"),
            "later": button("▼", lambda: self._find_text(False), "The next match (Enter)"),
            "error": button("Errors", self._find_error, "Go to the error before"),
        }
        tools = row(self.attempts, self.search, *self.buttons.values(), None, self.follow)
        fill(self, tools, self.text, row(self.status, self.place, margins=(8, 3)))
        self.search.returnPressed.connect(self.buttons["later"].click)
        self.follow.clicked.connect(lambda on: self._show(None) if on else None)
        self.place.valueChanged.connect(self._on_place)
        self.text.scrolled.connect(self._on_scroll)
        self.text.copyAvailable.connect(lambda yes: self.follow.setChecked(False) if yes else None)
        context.job.frame_chosen.connect(self._on_frame)
        context.job.changed.connect(self._count_attempts)
        context.restyled.connect(self.text.highlighter.rehighlight)
        self._on_frame()

    def show_attempt(self, number: int) -> None:
        self.attempts.setCurrentIndex(number - 1)

    def _on_frame(self) -> None:
        refill(self.attempts, ())
        self._count_attempts()
        self._open()

    def _count_attempts(self) -> None:
        """Lists any new attempts. A wrangler who was on the latest attempt stays on the latest."""
        job, shown = self._job, self.attempts.count()
        last = None if job.chosen is None else job.frames[job.chosen].last
        if last and last.attempts > shown:
            index = self.attempts.currentIndex()
            index = last.attempts - 1 if index == shown - 1 else index
            if job.attempt and not shown:
                index = min(job.attempt, last.attempts) - 1
            refill(self.attempts, (f"Attempt {n + 1}" for n in range(last.attempts)), index)
            self._open()

    def _open(self) -> None:
        job, attempt, log = self._job, self.attempts.currentIndex() + 1, None
        if job.id and job.chosen is not None and attempt:
            log = Log(job.id, *job.frames[job.chosen][:2], attempt)
        if log is None or log != self._log:
            self._log, self._hit = log, None
            self._reading.cancel()
            idle = "Choose a frame to see its log." if job.chosen is None else "It has not run yet."
            self.text.show_nothing("" if log else idle)
            self.status.say("")
            self.place.hide()
            self.attempts.setVisible(bool(log))
            self.follow.setChecked(True)
            self._growth.seconds = _FOLLOW_SECONDS
            self._growth.ask((lambda farm: logs.measure(farm, log)) if log else None)

    def _on_size(self, now: cuefarm.LogText) -> None:
        """Fetches the log anew if it has grown and its end is shown."""
        self._growth.seconds = _ENDED_SECONDS if now.ended else _FOLLOW_SECONDS
        shown = self.text.excerpt
        if self._reading.is_waiting or self.text.textCursor().hasSelection():
            return
        size = len(now.data) if now.unavailable else now.size
        if not shown or (shown.size, shown.unavailable) != (size, now.unavailable):
            if self.follow.isChecked() or not shown:
                self._show(None)
            elif shown.offsets[-1] >= shown.size:
                self._show(self.text.top)

    def _on_scroll(self) -> None:
        shown, bar = self.text.excerpt, self.text.verticalScrollBar()
        if shown and not self._reading.is_waiting:
            at_bottom, has_more = bar.value() == bar.maximum(), shown.offsets[-1] < shown.size
            self.follow.setChecked(at_bottom and not has_more)
            self._hit = None
            if (bar.value() == 0 and shown.offsets[0] > 0) or (at_bottom and has_more):
                self._show(self.text.top)

    def _on_place(self, step: int) -> None:
        if shown := self.text.excerpt:
            self.follow.setChecked(step == _STEPS)
            self._hit = None
            self._show(None if step == _STEPS else shown.size * step // _STEPS)

    def _show(self, top: int | None, *, mark: bool = False) -> None:
        """Fetches and shows the lines around an offset, or with None the last ones."""

        def then(excerpt: Excerpt) -> None:
            self.text.show_excerpt(excerpt, top, mark=mark)
            self.place.setVisible(excerpt.offsets[-1] - excerpt.offsets[0] < excerpt.size)
            self.place.blockSignals(True)
            self.place.setValue(_STEPS if top is None else top * _STEPS // max(excerpt.size, 1))
            self.place.blockSignals(False)
            if excerpt.unavailable:
                self.status.say(f"Only the stored last lines: {excerpt.unavailable}.", "warn")
            else:
                self.status.say(f"{words.byte_size(excerpt.size)} in all", "quiet")

        self._ask(lambda farm, log: logs.excerpt(farm, log, top), then)

    def _find_text(self, backwards: bool) -> None:
        if self.search.text():
            self._find(logs.pattern_for(self.search.text()), backwards)

    def _find_error(self) -> None:
        self._find(logs.ERRORS, True)

    def _find(self, pattern: bytes, backwards: bool) -> None:
        """Searches from the marked line, else from the screen. At an end it goes round once."""
        if not (shown := self.text.excerpt):
            return
        if self._hit is not None:
            line = shown.line_at(self._hit)
            start = shown.offsets[line if backwards else line + 1]
        else:
            start = shown.size if backwards and self.follow.isChecked() else self.text.top

        def go_on(offset: int, has_wrapped: bool) -> None:
            def then(scan: Scan) -> None:
                if scan.found:
                    self._hit = scan.offset
                    self.follow.setChecked(False)
                    self._show(scan.offset, mark=True)
                elif not scan.at_end:
                    self.status.say(f"Searching, at {words.byte_size(scan.offset)}…", "quiet")
                    go_on(scan.offset, has_wrapped)
                elif has_wrapped and pattern is logs.ERRORS:
                    self._ask(lambda farm, log: logs.excerpt(farm, log, None), self._mark_last)
                elif has_wrapped:
                    self.status.say("Not found.", "warn")
                else:
                    go_on(shown.size if backwards else 0, True)

            self._ask(lambda farm, log: logs.scan(farm, log, pattern, offset, backwards), then)

        go_on(start, start == (shown.size if backwards else 0))

    def _mark_last(self, end: Excerpt) -> None:
        self.follow.setChecked(False)
        self.text.show_excerpt(end, logs.last_words(end), mark=True)
        self.status.say("No line is an error. This is the last that it printed.", "warn")

    def _end_search(self) -> None:
        if not self.search.text() and (shown := self.text.excerpt):
            self._reading.cancel()
            self.status.say(f"{words.byte_size(shown.size)} in all", "quiet")

    def _refuse(self, error: cuefarm.Error) -> None:
        self.status.say(str(error), "bad")

    def _ask(self, read: Callable[[cuefarm.Farm, Log], _T], then: Callable[[_T], object]) -> None:
        if log := self._log:
            self._reading.ask(lambda farm: read(farm, log), then, self._refuse)
