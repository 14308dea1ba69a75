"""Shows every host, above the frames and the history of the chosen one."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import theme, words
from cuegui_py.live.farm import Touched
from cuegui_py.live.health import Health, is_failing, is_slow
from cuegui_py.verbs.machines import HOSTS
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.attempts import Attempts
from cuegui_py.widgets.basics import (
    STRETCH,
    Label,
    choice,
    column,
    fill,
    row,
    search_box,
    split,
    tabs,
)
from cuegui_py.widgets.columns import Column, meter_column, quantity, state_column
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.history import ENTRIES, History
from cuegui_py.widgets.rows import Listed
from cuegui_py.widgets.table import Table

_Host = cuefarm.HostInfo
_ENDED = 50
_CHOOSE = "Choose a host to see its frames and its history."


def host_state(host: _Host) -> str:
    """Returns the one word that says most about a host's state."""
    if host.state != "up":
        return words.shown_state(host)
    others = {"draining": host.draining, "locked": host.locked, "reclaimed": host.reclaimed}
    return next(filter(others.get, others), "up")


def _note(host: _Host) -> str:
    hidden_lock = "locked" if host.locked and host.state != "up" else ""
    return "; ".join(filter(None, [host.fault, host.reclaimed, words.loan_note(host), hidden_lock]))


def _tone_of_note(host: _Host) -> theme.Tone:
    return "warn" if host.fault or host.reclaimed or host.locked or host.loan_trouble else "quiet"


def _lately(health: cuefarm.HostHealth | None) -> str:
    if not health:
        return "It has finished no frame in the last day."
    attempts = words.counted(health.attempts, "attempt")
    text = f"Of its last {attempts}, {health.failure_rate:.0%} failed."
    if health.others_failure_rate is not None:
        text += f" On the same layers, {health.others_failure_rate:.0%} failed elsewhere."
    return text + (
        f" It ran them at {health.speed:.0%} of the others' speed." if health.speed else ""
    )


def _columns(health: Health) -> list[Column[_Host]]:
    def lately(
        title: str, field: str, is_bad: Callable[[cuefarm.HostHealth], bool]
    ) -> Column[_Host]:
        def tone(host: _Host) -> theme.Tone:
            return "bad" if is_bad(health.by_host[host.name]) else "text"

        column: Column[_Host] = quantity(
            title, lambda host: getattr(health.by_host.get(host.name), field, None), words.percent
        )
        return replace(column, tone=tone, tip=lambda host: _lately(health.by_host.get(host.name)))

    return [
        Column("Host", lambda host: host.name, "0" * 16),
        state_column(host_state, "quarantined"),
        Column("Pool", lambda host: host.pool, "0" * 10),
        meter_column("Cores booked", lambda host: (host.cores_booked, host.cores)),
        meter_column(
            "Memory booked",
            lambda h: (h.memory_booked_mib, h.memory_mib),
            words.size,
            "000.0G / 000.0G",
        ),
        meter_column("GPUs booked", lambda host: (host.gpus_booked, host.gpus)),
        quantity("Frames", lambda host: host.frames or None),
        lately("Failures", "failure_rate", is_failing),
        lately("Speed", "speed", is_slow),
        Column("System", lambda host: host.os or "", "windows", tone=lambda host: "quiet"),
        Column("Tags", lambda host: ", ".join(host.tags), "0" * 20, tone=lambda host: "quiet"),
        Column("Note", _note, tone=_tone_of_note),
    ]


class HostsPage(QWidget):
    """The page of the hosts' table, with its filters and the chosen host's tabs."""

    def __init__(self, context: ViewContext, health: Health) -> None:
        super().__init__()
        self._live = context.live
        self._rows = Listed(context.live.hosts, self._accepts)
        self._rows.summarise = lambda hosts: words.counted(len(hosts), "host")
        self._words, self._shown = "", ""
        self.table = Table("hosts", _columns(health), self._rows, self._advice)
        self.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.search = search_box("Host, pool, tag or state", self._filter, self)
        self.grouping = choice(["No groups", "By pool"], self._filter, "host groups")
        self.verbs = Verbs(context, self.table, HOSTS, self.table.selected_records)
        self.frames = Attempts(context, "host frames", ("Host",), "Nothing has run on it yet.")
        self.history = History(context, "host history")
        self.title = Label(tone="quiet")
        details = tabs("host", {"Frames": self.frames, "History": self.history})
        details.setCornerWidget(row(self.title))
        listing = column(
            row(self.search, self.grouping, STRETCH, *self.verbs.buttons()), self.table
        )
        fill(self, split("hosts and host", {listing: 2, details: 1}))
        self.frames.show_nothing(_CHOOSE)
        self.history.show_nothing(_CHOOSE)
        self.table.selected.connect(self._on_selection)
        self.frames.opened.connect(
            lambda a: context.job_wanted.emit(a.job_id, (a.layer, a.frame, a.number))
        )
        health.changed.connect(self.table.refresh)
        context.live.changed.connect(self._on_changes)

    def show_host(self, name: str) -> None:
        if not self.table.select(name):
            self.search.clear()
            self._rows.closed.clear()
            self._filter()
            self.table.select(name)

    def _advice(self) -> str:
        if not self._live.heard_at:
            return "Waiting for the farm…"
        if self._live.hosts:
            return "No host matches. Clear the search."
        return "The farm has no host. Start `cuefarm agent` on one."

    def _accepts(self, host: _Host) -> bool:
        return words.matches(self._words, host.name, host.pool, host_state(host), *host.tags)

    def _filter(self) -> None:
        self._words = self.search.text().strip()
        self._rows.group_by = (lambda host: host.pool) if self.grouping.currentIndex() else None
        self.table.rearrange()

    def _on_changes(self, touched: Touched) -> None:
        self.table.refresh(None if touched.everything else touched.hosts, moved=touched.everything)
        if self._shown and self._shown not in self._live.hosts:
            self._shown = ""
            self.title.say("")
            self.frames.follow(None, _CHOOSE)
            self.history.follow(None, None, _CHOOSE)

    def _on_selection(self) -> None:
        if isinstance(name := self.table.chief_key(), str) and name != self._shown:
            self._shown = name
            self.title.say(name)
            self.frames.follow(lambda farm: farm.host(name).attempts(ended=_ENDED))
            self.history.follow(name, lambda farm: farm.host(name).history(ENTRIES))
