"""Shows when each job should finish, and what a change would do before it is made."""

from dataclasses import replace
from datetime import UTC, datetime

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLineEdit, QPushButton, QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.live.poll import Poll
from cuegui_py.verbs.advice import ADVICE, FOLLOW, Advice, commands_in
from cuegui_py.verbs.fields import whole_number
from cuegui_py.verbs.verb import Kind, Verb, begin
from cuegui_py.widgets.basics import STRETCH, Label, fill, heading, row
from cuegui_py.widgets.columns import PADDING, Column, quantity
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.table import Answers
from cuegui_py.widgets.timeline import Scale, Timeline, tone_of

_Forecast = cuefarm.Forecast
_POLL_SECONDS = 10
_NEVER = datetime.max.replace(tzinfo=UTC)
_KEY = (
    "A bar ends when the job should finish, and its pale part at worst. The mark is its due time."
)
_COARSE = "The queue is long, so these times are coarse."


def _columns(context: ViewContext, timeline: Timeline) -> list[Column[_Forecast]]:
    def priority(forecast: _Forecast) -> int | None:
        return job.priority if (job := context.live.jobs.get(forecast.id)) else None

    def show(forecast: _Forecast) -> str:
        return job.show if (job := context.live.jobs.get(forecast.id)) else ""

    def time(title: str, field: str) -> Column[_Forecast]:
        return Column(
            title,
            lambda x: words.clock(getattr(x, field)),
            "Wed 00:00",
            lambda x: getattr(x, field),
        )

    return [
        Column("Job", lambda each: each.name, "0" * 22),
        Column("Show", show, "0" * 10),
        quantity("Priority", priority),
        time("Finish", "finish_p50"),
        time("At worst", "finish_p90"),
        time("Due", "due"),
        replace(quantity("On time", lambda each: each.on_time, words.percent), tone=tone_of),
        Column(
            "What if",
            words.effect,
            "00m00s later, pushed past its due time",
            _moved,
            tone=lambda each: (
                "quiet" if not _moved(each) else "warn" if (_moved(each) or 0) > 0 else "good"
            ),
        ),
        Column(
            "", lambda each: "", value=lambda each: each.finish_p50, draw=timeline.draw, tip=_about
        ),
    ]


def _moved(forecast: _Forecast) -> float | None:
    """Returns by how many seconds a what-if delays a job, if that is worth telling."""
    after, before = forecast.finish_p50, forecast.unchanged_p50
    has_moved = words.effect(forecast) != "none"
    return (after - before).total_seconds() if after and before and has_moved else None


def _about(forecast: _Forecast) -> str:
    parts = dict.fromkeys(filter(None, (forecast.bottleneck, forecast.remedy, forecast.note)))
    return " ".join(parts).replace("`", "")


def _set_priority(farm: cuefarm.Farm, target: tuple[_Forecast, int]) -> None:
    farm.job(target[0].id).edit(priority=target[1])


_SET_PRIORITY: Verb[tuple[_Forecast, int]] = Verb("Apply", "Changed", _set_priority)
_PRIORITIES: Kind[tuple[_Forecast, int]] = Kind("job", lambda each: each[0].name, [_SET_PRIORITY])


class ForecastPage(QWidget):
    """The page of the timeline, with a what-if for the chosen job."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._context, self._timeline = context, Timeline()
        self._tried: tuple[_Forecast, int] | None = None
        """The job and the priority of the what-if that is on show, if it has those."""
        self._is_what_if = False
        self._wanted: tuple[str, str | None] | None = None
        columns = _columns(context, self._timeline)
        self.table = Answers("forecast", columns, lambda each: each.id, "No job is unfinished.")
        self.title, self.about = heading(), Label(wraps=True)
        self.priority, self.hosts = (
            QLineEdit(placeholderText="as it is"),
            QLineEdit(placeholderText="0"),
        )
        self.ask, self.apply = QPushButton("What if?"), QPushButton("Apply the priority")
        self.back, self.remedy = (
            QPushButton("Back to the real forecast"),
            QPushButton("Apply the remedy…"),
        )
        for box, name in (self.priority, "Priority"), (self.hosts, "More hosts"):
            box.setAccessibleName(name)
            box.setFixedWidth(box.fontMetrics().horizontalAdvance("as it is") + 30)
            box.returnPressed.connect(self._try)
        self.key = Label(_KEY, "quiet")
        tools = row(
            *(self.title, Label("Priority", "quiet"), self.priority, Label("More hosts", "quiet")),
            *(self.hosts, self.ask, self.apply, self.back, STRETCH, self.remedy),
        )
        header = self.table.horizontalHeader()
        self._scale = Scale(self._timeline, self._place_of_bars)
        self._scale.setParent(header)
        header.installEventFilter(self)
        header.sectionResized.connect(self._place_scale)
        self.table.horizontalScrollBar().valueChanged.connect(self._place_scale)
        self.about.setMinimumHeight(2 * self.about.fontMetrics().height())
        fill(self, tools, row(self.about, margins=(8, 0)), self.table, row(self.key))
        self._poll: Poll[list[_Forecast]] = Poll(
            self, context.live, _POLL_SECONDS, self._show, self._refuse
        )
        self.table.selected.connect(self._describe)
        self.table.opened.connect(lambda each: context.job_wanted.emit(each.id, None))
        self.ask.clicked.connect(self._try)
        self.back.clicked.connect(self._go_back)
        self.apply.clicked.connect(self._apply)
        self.remedy.clicked.connect(self._follow_remedy)
        self.table.show_nothing("Working it out…")
        self._go_back()

    def show_job(self, job_id: str, priority: str | None) -> None:
        self._wanted = job_id, priority
        self._go_back()
        self._choose_wanted()

    def showEvent(self, event: QShowEvent) -> None:
        """Drops the jobs that have ended since it was last on show, and asks again."""
        jobs, shown = self._context.live.jobs, [*self.table.records.values()]
        left = [x for x in shown if x.id in jobs and not jobs[x.id].finished]
        if len(left) < len(shown):
            self.table.show_records(left)
        self._poll.hurry()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place_scale()
        return False

    def _place_scale(self) -> None:
        header, last = self.table.horizontalHeader(), len(self.table.columns) - 1
        left, width = header.sectionViewportPosition(last), header.sectionSize(last)
        self._scale.setGeometry(left, 0, width, header.height())

    def _place_of_bars(self) -> tuple[int, int]:
        return PADDING, self._scale.width() - 2 * PADDING

    def _chosen(self) -> _Forecast | None:
        return self.table.records.get(self.table.chief_key())

    def _show(self, forecasts: list[_Forecast]) -> None:
        def place(each: _Forecast) -> tuple[bool, bool, datetime]:
            is_moved = self._is_what_if and _moved(each) is not None
            return not is_moved, tone_of(each) not in ("bad", "warn"), each.finish_p50 or _NEVER

        self._timeline.fit(forecasts)
        self.table.setColumnHidden(len(self.table.columns) - 2, not self._is_what_if)
        self.table.show_records(sorted(forecasts, key=place))
        self._place_scale()
        self._scale.update()
        when = f"Worked out at {words.clock(datetime.now(UTC))}."
        notes = [
            when,
            _KEY,
            "A thin line ends where it would without the change." * self._is_what_if,
        ]
        self.key.say(" ".join(filter(None, [*notes, _COARSE * any(x.coarse for x in forecasts)])))
        self.ask.setEnabled(True)
        self.apply.setEnabled(True)
        self._choose_wanted()
        self._describe()

    def _refuse(self, error: cuefarm.Error) -> None:
        if self._is_what_if:
            self._go_back()
            self._context.refused.emit(str(error))
        else:
            self.table.show_nothing(error)

    def _choose_wanted(self) -> None:
        if self._wanted and self._wanted[0] in self.table.records:
            (job_id, priority), self._wanted = self._wanted, None
            self.table.select(job_id)
            if priority:
                self.priority.setText(priority)
                self._try()

    def _describe(self) -> None:
        chosen = self._chosen()
        subject = self._tried[0] if self._tried else chosen
        self.title.say(subject.name if subject else "All jobs")
        self.priority.setEnabled(subject is not None)
        self.remedy.setVisible(bool(chosen and commands_in(chosen.remedy)))
        if self._is_what_if:
            about = _about(chosen) if chosen else ""
            self.about.say(f"This is a what-if. Nothing has been changed. {about}", "warn")
        elif chosen:
            self.about.say(_about(chosen), "bad" if chosen.bottleneck else "quiet")
        else:
            self.about.say("Choose a job to see what holds it up, or to try a priority.", "quiet")

    def _try(self) -> None:
        chosen = self._tried[0] if self._tried else self._chosen()
        try:
            typed = self.priority.text().strip() if chosen else ""
            priority = whole_number(typed, "priority") if typed else None
            hosts = whole_number(self.hosts.text().strip() or "0", "more hosts")
            if priority is None and not hosts:
                raise cuefarm.InvalidInput("Type a priority for the chosen job, or more hosts.")
        except cuefarm.InvalidInput as error:
            self._context.refused.emit(str(error))
            return
        self._tried = (chosen, priority) if chosen and priority is not None else None
        self._set_what_if(True)
        self.ask.setEnabled(False)
        self.apply.setEnabled(False)  # until the wrangler has seen what it would do
        job_id = chosen.id if chosen else None
        self._poll.ask(lambda farm: farm.forecast(job_id, priority=priority, add_hosts=hosts))

    def _go_back(self) -> None:
        self._tried = None
        self.priority.clear()
        self.hosts.clear()
        self.ask.setEnabled(True)
        self._set_what_if(False)
        self._poll.ask(lambda farm: farm.forecast())

    def _set_what_if(self, is_what_if: bool) -> None:
        self._is_what_if = is_what_if
        self.back.setVisible(is_what_if)
        self.apply.setVisible(self._tried is not None)
        self.apply.setText(f"Apply priority {self._tried[1]}" if self._tried else "")
        self._describe()

    def _apply(self) -> None:
        if self._tried:
            begin(self._context, self, _PRIORITIES, _SET_PRIORITY, [self._tried])
            self._go_back()

    def _follow_remedy(self) -> None:
        if (chosen := self._chosen()) and chosen.remedy:
            begin(self._context, self, ADVICE, FOLLOW, [Advice(chosen.name, chosen.remedy)])
