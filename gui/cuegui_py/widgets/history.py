"""Shows who did what, with comments, for a job, a host or the whole farm."""

from collections.abc import Callable

import cuefarm
from cuegui_py.live.farm import Touched
from cuegui_py.live.poll import Poll
from cuegui_py.widgets.columns import Column, time_column
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.table import Answers

ENTRIES = 300

_Entry = cuefarm.HistoryEntry
_COLUMNS: list[Column[_Entry]] = [
    time_column("When", lambda entry: entry.at),
    Column("Who", lambda entry: entry.user or "the farm", "0" * 9),
    Column(
        "What",
        lambda entry: f"“{entry.text}”" if entry.kind == "comment" else entry.text,
        tone=lambda entry: "warn" if entry.kind == "comment" else "text",
    ),
]
_HOST: Column[_Entry] = Column("Host", lambda entry: entry.host, "0" * 12)


class History(Answers[_Entry]):
    """Polls for history and lists it, the newest first."""

    def __init__(self, context: ViewContext, name: str, *, with_hosts: bool = False) -> None:
        columns = [*_COLUMNS[:2], _HOST, *_COLUMNS[2:]] if with_hosts else _COLUMNS
        super().__init__(name, columns, lambda entry: entry.number, "Nothing has happened yet.")
        self._subject: str | None = None
        self._poll: Poll[list[_Entry]] = Poll(
            self,
            context.live,
            30,
            lambda entries: self.show_records(entries[::-1]),
            self.show_nothing,
        )
        context.live.changed.connect(self._on_changes)

    def follow(
        self,
        subject: str | None,
        read: Callable[[cuefarm.Farm], list[_Entry]] | None,
        advice: str = "",
    ) -> None:
        """Shows the entries that `read` fetches, and fetches again when the subject has news.

        `subject` is a job's id or a host's name, or None for everything.
        """
        self._subject = subject
        self.show_nothing(advice)
        self._poll.ask(read)

    def _on_changes(self, touched: Touched) -> None:
        if any(self._subject in (None, each.job_id, each.host) for each in touched.history):
            self._poll.hurry()
