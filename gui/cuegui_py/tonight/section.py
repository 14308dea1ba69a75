"""One heading of the page, with a row for each of its first alerts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from cuegui_py import theme
from cuegui_py.live.alerts import Alert
from cuegui_py.tonight.remedies import Remedy
from cuegui_py.widgets.basics import STRETCH, Label, column, heading, named, row

_AT_FIRST, _AT_MOST = 5, 40
"""How many rows a section has, before and after it is asked for more."""
_SIGN = 14
_LONGEST_TEXT = 500


class Entry(NamedTuple):
    """An alert as its row shows it. One that is no more than advice has no `acknowledge`."""

    alert: Alert
    text: str
    remedy: Remedy | None
    open: Callable[[], object] | None
    acknowledge: Remedy | None


class Row(QFrame):
    """One alert, with its buttons."""

    def __init__(self) -> None:
        super().__init__()
        named(self, "alert")
        self.entry: Entry | None = None
        self.sign, self.subject, self.state, self.text = (
            QLabel(),
            heading(),
            Label(),
            Label(wraps=True),
        )
        self.remedy, self.open, self.acknowledge = QPushButton(), QPushButton("Open"), QPushButton()
        self.remedy.clicked.connect(
            lambda: self.entry and self.entry.remedy and self.entry.remedy.act()
        )
        self.open.clicked.connect(lambda: self.entry and self.entry.open and self.entry.open())
        self.acknowledge.clicked.connect(
            lambda: self.entry and self.entry.acknowledge and self.entry.acknowledge.act()
        )
        top, layout = QHBoxLayout(), QVBoxLayout(self)
        for widget in (self.sign, self.subject, self.state):
            top.addWidget(widget)
        top.addStretch(1)
        for button in (self.remedy, self.open, self.acknowledge):
            top.addWidget(button)
        layout.setContentsMargins(10, 6, 8, 8)
        layout.setSpacing(2)
        top.setSpacing(6)
        layout.addLayout(top)
        layout.addWidget(self.text)

    def show_entry(self, entry: Entry) -> None:
        self.entry, state = entry, entry.alert.state
        self.sign.setPixmap(theme.sign(state, _SIGN, self.devicePixelRatioF()))
        self.subject.say(entry.alert.subject)
        self.state.say(state, theme.tone_of(state))
        self.text.say(entry.text[:_LONGEST_TEXT])
        self.open.setVisible(entry.open is not None)
        for button, remedy in (self.remedy, entry.remedy), (self.acknowledge, entry.acknowledge):
            button.setText(remedy.label if remedy else "")
            button.setVisible(remedy is not None)


class Section(QWidget):
    """Shows alerts of one sort. While the pointer is over it, no row changes its place."""

    def __init__(self, title: str, if_none: str, changed: Callable[[], object]) -> None:
        super().__init__()
        self.title, self.rows = title, dict[str, Row]()
        self._heading, self._if_none = heading(title), Label(if_none, "quiet")
        self._most = _AT_FIRST
        self.more = QPushButton()
        self.more.clicked.connect(self._unfold)
        self.more.clicked.connect(lambda: changed())
        self._layout = QVBoxLayout(listed := QWidget())
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(4)
        top = row(self._heading, self._if_none, STRETCH, self.more, margins=(2, 4))
        QVBoxLayout(self).addWidget(column(top, listed))

    def first_of(self, alerts: Sequence[Alert]) -> Sequence[Alert]:
        """Returns those of the alerts that get a row, and has the heading count them all."""
        hidden = max(len(alerts) - self._most, 0)
        self._heading.say(f"{self.title} ({len(alerts):,})" if alerts else self.title)
        self._if_none.setVisible(not alerts)
        self.more.setVisible(len(alerts) > _AT_FIRST)
        is_folded = self._most == _AT_FIRST
        self.more.setText(
            f"Show {min(hidden, _AT_MOST - _AT_FIRST)} more" if is_folded else "Show fewer"
        )
        return alerts[: self._most]

    def show_entries(self, entries: Sequence[Entry]) -> None:
        wanted = {entry.alert.id: entry for entry in entries}
        for id in self.rows.keys() - wanted.keys():
            self._layout.removeWidget(gone := self.rows.pop(id))
            gone.hide()
            gone.deleteLater()
        for place, (id, entry) in enumerate(wanted.items()):
            if id not in self.rows:
                self.rows[id] = Row()
                self._layout.addWidget(self.rows[id])
            self.rows[id].show_entry(entry)
            if self._layout.indexOf(self.rows[id]) != place and not self.underMouse():
                self._layout.insertWidget(place, self.rows[id])

    def _unfold(self) -> None:
        self._most = _AT_MOST if self._most == _AT_FIRST else _AT_FIRST
