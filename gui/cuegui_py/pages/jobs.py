"""Shows every job, above the one that is open."""

import getpass
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QToolButton, QWidget

import cuefarm
from cuegui_py import theme, words
from cuegui_py.job.panel import JobPanel
from cuegui_py.live.clock import every
from cuegui_py.live.farm import RECENT, Touched
from cuegui_py.live.job import Place
from cuegui_py.live.reasons import Reasons
from cuegui_py.verbs.jobs import JOBS
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.basics import (
    STRETCH,
    Label,
    button,
    choice,
    column,
    fill,
    named,
    row,
    search_box,
    split,
)
from cuegui_py.widgets.columns import (
    Column,
    draw_share,
    progress_column,
    quantity,
    state_column,
    time_column,
)
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.legend import Legend
from cuegui_py.widgets.rows import Listed
from cuegui_py.widgets.saved_filters import SavedFilters
from cuegui_py.widgets.table import Table

_Job = cuefarm.JobInfo

_GROUPS: dict[str, Callable[[_Job], str] | None] = {
    "No groups": None,
    "By show": lambda job: job.show,
    "By user": lambda job: job.user,
}
_AGES = {
    "Active": timedelta(minutes=5),
    "With the last day's": RECENT,
    "With the last week's": timedelta(days=7),
    "With the last month's": timedelta(days=31),
}
"""How long a job stays listed once it has finished. A failed one stays for a day at least.

A search looks that far back too.
"""
_SEARCHED = operator.attrgetter("name", "show", "shot", "user")
_AGEING_MS = 15_000


def _seconds_left(job: _Job) -> float | None:
    if job.expected_at is None or job.finished or words.job_state(job) == "held":
        return None
    return max(-words.seconds_since(job.expected_at), 0)


def _frames(job: _Job) -> str:
    count = sum(job.frames.values())
    return words.counted(count, "chunk") if job.chunked else f"{count:,}"


def _due(job: _Job) -> str:
    return f"{words.clock(job.due)}{', late' * job.late}"


def _has(job: _Job, search: str) -> bool:
    metadata = words.pairs(job.metadata) if job.metadata else None
    state = words.job_state(job)
    return words.matches(search, *_SEARCHED(job), state, job.id[:8], "late" * job.late, metadata)


def _summary(jobs: list[_Job]) -> str:
    cores, gpus = sum(job.cores_booked for job in jobs), sum(job.gpus_booked for job in jobs)
    return (
        f"{words.counted(len(jobs), 'job')}, {words.number(cores)} cores, {words.number(gpus)} GPUs"
    )


def _count(
    title: str, value: Callable[[_Job], float], spare: int = 0, tone: theme.Tone = "text"
) -> Column[_Job]:
    """Returns a column of numbers that takes no room while they are all 0."""
    column: Column[_Job] = quantity(title, lambda job: value(job) or None)
    return replace(column, if_any=True, spare=spare, tone=lambda job: tone)


def _columns(reasons: Reasons) -> list[Column[_Job]]:
    return [
        Column("Job", lambda job: job.name, "0" * 20),
        Column("Show", lambda job: job.show, "0" * 10, spare=1),
        Column("User", lambda job: job.user, "0" * 7, spare=2),
        state_column(words.job_state),
        progress_column(words.job_counts),
        Column("Frames", _frames, "000,000", lambda job: sum(job.frames.values()), True, spare=4),
        _count("Running", lambda job: words.job_counts(job)["running"], 6),
        _count("Dead", lambda job: job.frames["dead"], tone="bad"),
        _count("Cores", lambda job: job.cores_booked, 7),
        _count("GPUs", lambda job: job.gpus_booked, 5),
        Column(
            "Priority",
            lambda job: "rush" if job.rush else str(job.priority),
            value=lambda job: (job.rush, job.priority),
            right=True,
        ),
        replace(
            quantity(
                "Time left",
                _seconds_left,
                lambda seconds: "soon" if seconds == 0 else words.duration(seconds),
            ),
            if_any=True,
        ),
        Column(
            "Due",
            _due,
            value=lambda job: job.due,
            tone=lambda job: "bad" if job.late else "text",
            if_any=True,
        ),
        _count("Bad pictures", lambda job: job.bad_pictures, tone="bad"),
        replace(time_column("Submitted", lambda job: job.submitted_at), tone=lambda job: "quiet"),
        Column("Shot", lambda job: job.shot, is_extra=True),
        Column("Id", lambda job: job.id[:8], is_extra=True),
        Column(
            "Why it waits or failed",
            lambda job: reasons.of(job).text,
            tip=lambda job: reasons.of(job).detail,
            value=lambda job: (-job.frames["dead"], job.frames["running"] > 0),
            tone=lambda job: "bad" if reasons.of(job).is_grave else "quiet",
        ),
    ]


class JobsPage(QWidget):
    """The page of the jobs' table, with its filters and the open job's panel."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._context, self._live = context, context.live
        self._awaited: str | None = None
        """The id of a job that is open before it has a row, as one that was just submitted is."""
        self._let_in: str | None = None
        """The id of a job that another page led to, which has a row whatever the filters say."""
        self._reasons = Reasons(context.live)
        self._rows = Listed(context.live.jobs)
        self._rows.summarise = _summary
        self.table = Table("jobs", _columns(self._reasons), self._rows, self._advice)
        self.search = search_box("Search jobs", self._filter, self)
        self.mine = named(QCheckBox("My jobs"), "my jobs")
        self.grouping = choice(_GROUPS, self._filter, "job groups")
        self.age = choice(_AGES, self._fetch_old_jobs)
        self.verbs = Verbs(context, self.table, JOBS, self.table.selected_records)
        self.panel = JobPanel(context, self._reasons)
        self.saved = SavedFilters(
            "jobs",
            {"search": self.search, "age": self.age, "groups": self.grouping, "mine": self.mine},
        )
        self.columns = button("Columns ▾", lambda: None)
        self.columns.setMenu(self.table.fitting.menu)
        self.columns.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        filters = self.search, self.age, self.grouping, self.mine, self.saved, self.columns
        advice = Label("Choose a job to see its frames, logs and pictures.", "quiet")
        self._footer = row(advice, STRETCH, Legend(words.FRAME_STATES, draw_share))
        listing = column(row(*filters, STRETCH, *self.verbs.buttons()), self.table, self._footer)
        fill(self, split("jobs and job", {listing: 1, self.panel: 1}))
        self.panel.hide()
        context.job.opened.connect(self._on_job)
        self.mine.toggled.connect(self._filter)
        self.table.selected.connect(self._on_selection)
        self._reasons.learned.connect(lambda job_id: self.table.refresh({job_id}))
        context.live.changed.connect(self._on_changes)
        context.live.ticked.connect(self._look_into_reasons)
        every(_AGEING_MS, self, self._read_filters)
        self._filter()

    def show_job(self, job_id: str, frame: Place | None) -> None:
        if not self.table.select(job_id):
            self._let_in = job_id
            self._rows.closed.clear()
            self.table.rearrange()
        self._awaited = None if self.table.select(job_id) else job_id
        self._context.job.open(job_id, frame)

    def _advice(self) -> str:
        if not self._live.heard_at:
            return "Waiting for the farm…"
        if self.search.text():
            whose = "None of your jobs" if self.mine.isChecked() else "No job"
            days = max(_AGES[self.age.currentText()], RECENT).days
            return (
                f"{whose} matches, of those that are unfinished or ended in the last "
                f"{words.counted(days, 'day')}. Clear the search, or choose older jobs above."
            )
        if self.mine.isChecked():
            return "None of your jobs is active. Untick My jobs, or choose finished ones above."
        return "No job is active. Press Ctrl+N to submit one, or choose finished ones above."

    def _filter(self) -> None:
        self._let_in = None
        self._read_filters()
        self.table.rearrange()

    def _read_filters(self) -> None:
        search, user = self.search.text().strip(), None
        with suppress(KeyError, OSError):
            user = getpass.getuser() if self.mine.isChecked() else None
        now, age = datetime.now(UTC), _AGES[self.age.currentText()]
        limit_if_failed = now - max(age, RECENT)
        limit = limit_if_failed if search else now - age

        def accepts(job: _Job) -> bool:
            ended = job.finished_at
            return job.id == self._let_in or (
                (not ended or ended >= (limit_if_failed if job.state == "failed" else limit))
                and user in (None, job.user)
                and (not search or _has(job, search))
            )

        self._rows.accepts, self._rows.group_by = accepts, _GROUPS[self.grouping.currentText()]
        self.table.refresh()

    def _fetch_old_jobs(self) -> None:
        age = _AGES[self.age.currentText()]
        self._live.keeps_old_jobs = age > RECENT
        self._filter()
        if age > RECENT:
            self._live.ask(
                self,
                lambda farm: farm.jobs(finished_since=datetime.now(UTC) - age),
                self._live.add_old_jobs,
                lambda error: self._context.refused.emit(
                    f"Finished jobs cannot be listed. {error}"
                ),
            )

    def _on_changes(self, touched: Touched) -> None:
        self.table.refresh(None if touched.everything else touched.jobs, moved=touched.everything)
        if self._awaited in touched.jobs and self._awaited == self._context.job.id:
            self.table.select(self._awaited)
            self._awaited = None
        if touched.is_snapshot and self._live.keeps_old_jobs:
            self._fetch_old_jobs()

    def _look_into_reasons(self) -> None:
        if self.isVisible():
            keys = [*self.table.keys_on_screen(), self._context.job.id]
            self._reasons.look_into(filter(None, map(self._rows.record, keys)))

    def _on_job(self) -> None:
        """Gives the list the whole page while no job is open."""
        is_open = self._context.job.id is not None
        if is_open == self.panel.isHidden():
            self.panel.setVisible(is_open)
            self._footer.setVisible(not is_open)
            QTimer.singleShot(0, self, lambda: self.table.scrollTo(self.table.currentIndex()))

    def _on_selection(self) -> None:
        if isinstance(key := self.table.chief_key(), str) and key != self._context.job.id:
            self._context.job.open(key)
