"""One heading of the page, with a row for each of its first alerts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from cuegui_py import theme
from cuegui_py.live.alerts import Alert
from cuegui_py.tonight.remedies import Button
from cuegui_py.widgets.basics import STRETCH, Label, column, heading, named, row

_AT_FIRST, _AT_MOST = 5, 40
"""How many rows a section has, before and after it is asked for more."""
_SIGN = 14
_LONGEST_TEXT = 500


class Entry(NamedTuple):
    """An alert as its row shows it."""

    alert: Alert
    text: str
    buttons: list[Button]


class Row(QFrame):
    """One alert, with its buttons."""

    def __init__(self) -> None:
        super().__init__()
        named(self, "alert")
        self.sign, self.subject, self.state = QLabel(), heading(), Label()
        self.text = Label(wraps=True)
        self.buttons: dict[str, QPushButton] = {}
        self._acts: dict[str, Callable[[], object]] = {}
        self._top, layout = QHBoxLayout(), QVBoxLayout(self)
        for label in (self.sign, self.subject, self.state):
            self._top.addWidget(label)
        self._top.addStretch(1)
        self._top.setSpacing(6)
        layout.setContentsMargins(10, 6, 8, 8)
        layout.setSpacing(2)
        layout.addLayout(self._top)
        layout.addWidget(self.text)

    def retire(self) -> None:
        """Greys the row, and keeps the focus from passing to another alert's remedy."""
        for button in self.buttons.values():
            button.clearFocus()
        self.setEnabled(False)

    def show_entry(self, entry: Entry) -> None:
        self.setEnabled(True)
        state, self._acts = entry.alert.state, dict(entry.buttons)
        self.sign.setPixmap(theme.sign(state, _SIGN, self.devicePixelRatioF()))
        self.subject.say(entry.alert.subject)
        self.state.say(state, theme.tone_of(state))
        self.text.say(entry.text[:_LONGEST_TEXT])
        if [*self.buttons] != [*self._acts]:
            for button in self.buttons.values():
                button.hide()
                button.deleteLater()
            self.buttons = {label: QPushButton(label) for label in self._acts}
            for label, button in self.buttons.items():
                button.clicked.connect(lambda *_, label=label: self._acts[label]())
                self._top.addWidget(button)


class Section(QWidget):
    """Shows alerts of one sort."""

    def __init__(self, title: str, changed: Callable[[], object]) -> None:
        super().__init__()
        self.title, self.rows = title, dict[str, Row]()
        self._heading, self._if_none = heading(title), Label(tone="quiet")
        self._most = _AT_FIRST
        self.more = QPushButton()
        self.more.clicked.connect(self._unfold)
        self.more.clicked.connect(lambda: changed())
        self._layout = QVBoxLayout(listed := QWidget())
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(4)
        top = row(self._heading, self._if_none, STRETCH, self.more, margins=(2, 4))
        QVBoxLayout(self).addWidget(column(top, listed))

    def first_of(self, alerts: Sequence[Alert], if_none: str) -> Sequence[Alert]:
        """Returns those of the alerts that get a row, and has the heading count them all."""
        hidden = max(len(alerts) - self._most, 0)
        self._heading.say(f"{self.title} ({len(alerts):,})" if alerts else self.title)
        self._if_none.say(if_none)
        self._if_none.setVisible(not alerts)
        self.more.setVisible(len(alerts) > _AT_FIRST)
        is_folded = self._most == _AT_FIRST
        self.more.setText(
            f"Show {min(hidden, _AT_MOST - _AT_FIRST)} more" if is_folded else "Show fewer"
        )
        return alerts[: self._most]

    def retire_all_but(self, alerts: Sequence[Alert]) -> None:
        """Greys the rows of other alerts than these, and moves nothing."""
        for id in self.rows.keys() - {alert.id for alert in alerts}:
            self.rows[id].retire()

    def show_entries(self, entries: Sequence[Entry]) -> None:
        wanted = {entry.alert.id: entry for entry in entries}
        for id in self.rows.keys() - wanted.keys():
            self._layout.removeWidget(gone := self.rows.pop(id))
            gone.retire()
            gone.hide()
            gone.deleteLater()
        for place, (id, entry) in enumerate(wanted.items()):
            if id not in self.rows:
                self.rows[id] = Row()
                self._layout.addWidget(self.rows[id])
            self.rows[id].show_entry(entry)
            if self._layout.indexOf(self.rows[id]) != place:
                self._layout.insertWidget(place, self.rows[id])

    def _unfold(self) -> None:
        self._most = _AT_MOST if self._most == _AT_FIRST else _AT_FIRST
