"""A table of attempts: those of a frame, or those on a host or a card."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cuefarm
from cuegui_py import words
from cuegui_py.live.poll import Poll
from cuegui_py.widgets.columns import Column, quantity, state_column, time_column
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.table import Answers

_Attempt = cuefarm.AttemptInfo
_POLL_SECONDS = 1.5


def _seconds(attempt: _Attempt) -> float | None:
    return attempt.run_seconds if attempt.ended_at else words.seconds_so_far(attempt)


def _spare(rank: int, column: Column[_Attempt]) -> Column[_Attempt]:
    return replace(column, spare=rank, if_any=True)


_ALL: list[Column[_Attempt]] = [
    quantity("Attempt", lambda a: a.number, sample="0"),
    Column("Job", lambda a: a.job, "0" * 18),
    Column("Layer", lambda a: f"{a.layer}  {words.pairs(a.parameters)}".strip(), "0" * 8),
    quantity("Frame", lambda a: a.frame, str, "00000"),
    state_column(lambda a: a.outcome or ("parked" if a.parked else "running")),
    _spare(2, quantity("Exit", lambda a: a.exit_code, sample="000")),
    Column("Host", lambda a: a.host, "0" * 11),
    _spare(8, quantity("Cores", lambda a: None if a.parked else a.cores, sample="00")),
    _spare(5, Column("GPUs", words.cards_of, "0,0")),
    quantity("Time", _seconds, words.duration, "00m00s"),
    _spare(3, quantity("Memory", lambda a: a.max_memory_mib, words.size)),
    _spare(4, quantity("Booked", lambda a: a.memory_mib, words.size)),
    _spare(6, quantity("GPU memory", lambda a: a.max_gpu_memory_mib, words.size)),
    _spare(7, quantity("GPU busy", lambda a: a.gpu_duty, words.percent, "000%")),
    _spare(1, time_column("Started", lambda a: a.started_at)),
    Column("Note", words.note, "0" * 4, tone=lambda a: "warn"),
]


def describe(attempt: _Attempt, without: Sequence[str]) -> str:
    """Returns all of an attempt's figures as a text, for a table that has room for only some."""
    texts = ((c.title, c.text(attempt)) for c in _ALL if c.title not in without)
    return "   ·   ".join(
        f"{title} {text}".replace(" ", "\xa0", title.count(" ") + 1)
        for title, text in texts
        if text
    )


class Attempts(Answers[_Attempt]):
    """Polls for attempts and lists them, the running and the newest first."""

    def __init__(
        self, context: ViewContext, name: str, without: Sequence[str], if_none: str
    ) -> None:
        columns = [column for column in _ALL if column.title not in without]
        super().__init__(name, columns, lambda a: (a.job_id, a.layer, a.frame, a.number), if_none)
        self._poll: Poll[list[_Attempt]] = Poll(
            self, context.live, _POLL_SECONDS, self._show_newest_first, self.show_nothing
        )

    def follow(
        self, read: Callable[[cuefarm.Farm], list[_Attempt]] | None, advice: str = ""
    ) -> None:
        self.show_nothing(advice)
        self._poll.ask(read)

    def _show_newest_first(self, attempts: list[_Attempt]) -> None:
        self.show_records(
            sorted(attempts, key=lambda a: (not a.ended_at, a.started_at), reverse=True)
        )
