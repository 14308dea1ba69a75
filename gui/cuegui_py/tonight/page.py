"""Lays the alerts out by sort, and writes them as text for the next shift."""

import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QApplication, QCheckBox, QFrame, QPushButton, QScrollArea, QWidget

from cuegui_py import words
from cuegui_py.live.alerts import Alert, Alerts
from cuegui_py.live.clock import every
from cuegui_py.live.health import Health
from cuegui_py.tonight.details import Details
from cuegui_py.tonight.remedies import Button, Remedies
from cuegui_py.tonight.section import Entry, Section
from cuegui_py.widgets.basics import STRETCH, column, fill, heading, row
from cuegui_py.widgets.context import ViewContext

_LATE, _FAILING, _STUCK = "Will be late", "Failing", "Cannot go on"
_PICTURES, _MACHINES, _WASTE = "Bad pictures", "Hosts and cards", "Wasting GPUs"
_IF_NONE = {
    _LATE: "No job with a due time is likely to miss it.",
    _FAILING: "No frame is dead.",
    _STUCK: "Nothing waits for a wrangler.",
    _PICTURES: "None has been found in the layers that check theirs.",
    _MACHINES: "All are well.",
    _WASTE: "No layer that is running could do with less.",
}
_BY_STATE = {"late": _LATE, "stuck": _STUCK, "held": _STUCK, "bad pictures": _PICTURES}
_BY_KIND = {"host": _MACHINES, "card": _MACHINES, "layer": _WASTE}
_LOOK_MS = 500
_STILL_SECONDS = 2
"""How long rows keep their places after the pointer has moved over them, as it does to aim."""


class TonightPage(QWidget):
    """The page of what will be wrong in the morning, each with its remedy."""

    def __init__(self, context: ViewContext, alerts: Alerts, health: Health) -> None:
        super().__init__()
        self._context, self._alerts, self._health = context, alerts, health
        self._details = Details(self, context.live)
        self._remedies = Remedies(context, self, self._details)
        self._shown: list[Alert] = []
        self._still_until: float | None = None
        self.sections = {name: Section(name, self._release) for name in _IF_NONE}
        self.summary = heading(rank="figure")
        self.acknowledged = QCheckBox("Show acknowledged")
        self.copy = QPushButton("Copy for the hand-over")
        listed = [*self.sections.values()]
        halves = [column(*half, STRETCH) for half in (listed[:3], listed[3:])]
        body = row(*halves, margins=(6, 0), gap=0)
        for half in halves:
            half.setMinimumWidth(1)  # or the one with the longer text would be the wider
            body.layout().setStretchFactor(half, 1)  # type: ignore[union-attr]
        self.scroller = QScrollArea(widgetResizable=True)
        self.scroller.setFrameShape(QFrame.Shape.NoFrame)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroller.setWidget(column(body, STRETCH))
        self.scroller.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.scroller.installEventFilter(self)
        top = row(self.summary, STRETCH, self.acknowledged, self.copy, margins=(16, 8), gap=12)
        fill(self, top, self.scroller)
        self.copy.clicked.connect(self._copy)
        self.acknowledged.toggled.connect(self._release)
        live = context.live
        for signal in (
            alerts.changed,
            health.changed,
            self._details.learned,
            context.restyled,
            live.connection_changed,
        ):
            signal.connect(self._show)
        every(_LOOK_MS, self, self._look)

    def showEvent(self, event: QShowEvent) -> None:
        self._release()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.HoverMove:
            self._still_until = time.monotonic() + _STILL_SECONDS
        return False

    def as_text(self) -> str:
        """Returns every alert, whether it has a row or not, as a message for the next shift."""
        totals, now = self._context.live.totals(), datetime.now().astimezone()
        lines = [
            f"The farm at {now:%Y-%m-%d %H:%M %Z}: {totals.running:,} frames running, "
            f"{totals.waiting:,} waiting, {totals.gpus_booked:,.0f} of {totals.gpus:,} GPUs booked."
        ]
        for name, alerts in self._by_section(self._alerts.all):
            lines += ["", f"{name}:" if alerts else f"{name}: {self._if_none(name)}"]
            for alert in alerts:
                known = " (acknowledged)" * self._alerts.is_acknowledged(alert)
                lines.append(f"- {alert.subject}{known}: {self._details.text_of(alert)}")
        return "\n".join(lines) + "\n"

    def _if_none(self, name: str) -> str:
        """Words an empty section, which is no good news if the farm could not be asked."""
        trouble = {_MACHINES: self._health.trouble, _WASTE: self._details.waste_trouble}.get(name)
        return f"Not all is known. {trouble}" if trouble else _IF_NONE[name]

    def _by_section(self, alerts: list[Alert]) -> Iterator[tuple[str, list[Alert]]]:
        sorts: dict[str, list[Alert]] = {name: [] for name in self.sections}
        for alert in [*alerts, *self._details.waste]:
            sorts[_BY_KIND.get(alert.kind) or _BY_STATE.get(alert.state, _FAILING)].append(alert)
        yield from sorts.items()

    def _release(self) -> None:
        self._still_until = None
        self._show()

    def _look(self) -> None:
        if self._still_until and time.monotonic() > self._still_until:
            self._release()
        if self.isVisible():
            self._details.look_into(self._shown)

    def _show(self) -> None:
        if not self.isVisible():
            return
        alerts, unknown = self._alerts.all, self._alerts.open
        self._lay_out(alerts if self.acknowledged.isChecked() else unknown)
        is_known = self._context.live.heard_at is not None
        self.scroller.setVisible(is_known)
        self.copy.setEnabled(is_known)
        known = len(alerts) - len(unknown)
        self.acknowledged.setText(f"Show {known:,} acknowledged" if known else "Show acknowledged")
        if not is_known:
            self.summary.say("Waiting for the farm…", "quiet")
        elif unknown:
            self.summary.say(words.counted(len(unknown), "alert"), "")
        else:
            self.summary.say("Nothing new" if known else "All is well", "good")

    def _lay_out(self, alerts: list[Alert]) -> None:
        if self._still_until:
            for name, its_own in self._by_section(alerts):
                self.sections[name].retire_all_but(its_own)
            return
        self._shown = []
        for name, its_own in self._by_section(alerts):
            first = self.sections[name].first_of(its_own, self._if_none(name))
            self.sections[name].show_entries([*map(self._entry, first)])
            self._shown += first

    def _entry(self, alert: Alert) -> Entry:
        buttons, is_known = self._remedies.of(alert), self._alerts.is_acknowledged(alert)
        if alert.kind != "target":
            buttons.append(Button("Open", partial(self._remedies.open, alert)))
        if alert.kind != "layer":
            act = partial(self._alerts.acknowledge, [alert], not is_known)
            buttons.append(Button("Raise again" if is_known else "Acknowledge", act))
        return Entry(alert, self._details.text_of(alert), buttons)

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.as_text())
        self._context.said.emit("Copied the page as text.")
