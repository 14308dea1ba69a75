"""One step of the farm, as a pure function of its events: rows to save, then things to do."""

import functools
import math
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, TypeVar

from cuebot_py.core import cards, commands, forecasts, free_seats, loans, presence, slots
from cuebot_py.core import events as ev
from cuebot_py.core.black_holes import look_for_black_holes
from cuebot_py.core.events import Event, Receipt, Request, Submitted
from cuebot_py.core.farm import Changes, Effects
from cuebot_py.core.job_commands import may_move_frames
from cuebot_py.core.jobs import Job, Layer
from cuebot_py.core.samples import sample_of
from cuebot_py.core.submission import copy_of, draft_job
from cuebot_py.core.work import Compute, Line, Locks, Stopwatch, Work, at_once, off_loop
from cuebot_py.scheduling.explanation import explain, foresee, warnings_for
from cuebot_py.scheduling.scheduler import Scheduler
from cuebot_py.store.restore import enter_jobs, load_jobs, restore_farm
from cuebot_py.store.rows import Rows, changed_rows
from cuefarm.errors import Error, pruned
from cuefarm.model.records.jobs import Wait
from cuefarm.model.spec import JobSpec

_T = TypeVar("_T")

Answer = Receipt | Submitted | list[Wait] | JobSpec | Error

_LOADING = "loading"
_NEW_RULES = "new rules"
_POSITIONS = "positions"


class Outside(NamedTuple):
    """What a step uses of the world. With the defaults, it finishes every request that it takes."""

    read_jobs: Callable[[Sequence[str], Sequence[str]], Rows]
    """Reads saved jobs, as `Writer.load_jobs` does. It must see all that earlier steps saved."""
    compute: Compute = at_once
    clock: Callable[[], float] = lambda: 0.0
    new_token: Callable[[], str] | None = None
    """Makes up a borrowed host's token, and returns its digest. Without it, none is borrowed."""


@dataclass(frozen=True, slots=True)
class Step:
    """The result of one step. Nothing else in it may be acted on until `rows` is committed."""

    rows: Rows
    expired_receipts: list[str]
    effects: Effects
    answers: list[tuple[Request, Answer]]
    """The requests that have ended, which may have come in earlier steps."""
    seconds: dict[str, float]
    """What its time went on."""


class Engine:
    """The farm and its scheduler, which `step` moves on by one batch of events.

    If a step raises, or its commit is in doubt, the engine must be dropped and loaded anew.
    """

    def __init__(
        self, saved: Rows, last_sequence: int, last_entry: int, effort: float = math.inf
    ) -> None:
        self.farm = restore_farm(saved, last_sequence, last_entry)
        self.scheduler = Scheduler(effort)
        self._commands = Line[Request]()
        self._questions = Line[Request]()
        """They run after placement, so that no frame is explained that is about to start."""
        self._locks = Locks()
        self._under_way: dict[int, Future[None]] = {}
        """The ends of the requests that have begun, by their `id`."""

    @property
    def unfinished(self) -> list[Request]:
        return [*self._commands, *self._questions]

    @property
    def has_requests_ready(self) -> bool:
        """Whether another step could take a request further."""
        return self._commands.is_behind or self._questions.is_behind

    @property
    def is_loading(self) -> bool:
        """Whether saved jobs are being read, so that none may be pruned."""
        return self._locks.is_taken(_LOADING)

    def step(self, events: Sequence[Event], now: datetime, outside: Outside) -> Step:
        farm, watch = self.farm, Stopwatch(outside.clock)
        farm.now = now
        for event in events:
            self._take(event, outside)
        watch.charge("the hosts' reports")
        answers = []
        for request, result in self._commands.run(outside.compute, watch):
            if isinstance(result, Generator):
                self._questions.add(request, result)
            else:
                answers.append((request, result))
        if farm.changes.attempts or any(isinstance(event, ev.TimePassed) for event in events):
            look_for_black_holes(farm)
        if farm.providers or farm.loans:
            self._borrow(events, outside)
            watch.charge("borrowed hosts")
        farm.settle()
        watch.charge("dependencies")
        self.scheduler.place(farm, outside.clock)
        slots.close_idle(farm, is_decided=not self.scheduler.is_behind)
        watch.charge("placement")
        answers += self._questions.run(outside.compute, watch)
        for request, _ in answers:
            if end := self._under_way.pop(id(request), None):
                end.set_result(None)
        farm.retire_finished_jobs(self._needs())
        rows, changes, effects = changed_rows(farm), farm.changes, farm.effects
        farm.changes, farm.effects = Changes(), Effects()
        watch.charge("making rows")
        return Step(rows, changes.expired_receipts, effects, answers, watch.seconds)

    def _borrow(self, events: Sequence[Event], outside: Outside) -> None:
        """Reviews the loans at a tick. Placement follows, and so learns of what this changes."""
        loans.note_work(self.farm)
        if outside.new_token and any(isinstance(event, ev.TimePassed) for event in events):
            self.scheduler.borrowing.review(
                self.farm, outside.new_token, is_placed=not self.scheduler.is_behind
            )

    def _take(self, event: Event, outside: Outside) -> None:
        match event:
            case ev.HostJoined():
                presence.host_joined(self.farm, event)
            case ev.HostReported():
                presence.host_reported(self.farm, event, self._most_memory)
            case ev.HostLeft():
                presence.host_left(self.farm, event)
            case ev.LoadMeasured():
                cards.take_load(self.farm, event)
            case ev.SeatsRead():
                free_seats.take_reading(self.farm, event)
            case ev.ProvidersRead():
                loans.take_providers(self.farm, event.providers)
            case ev.ProviderAnswered():
                loans.take_answer(self.farm, event)
            case ev.HostsChecked():
                loans.take_check(self.farm, event)
            case ev.AlertRaised():
                self.farm.record("alert", event.text)
            case ev.ForecastMade():
                forecasts.take_forecasts(self.farm, event)
            case ev.SampleDue():
                self.farm.changes.sample = sample_of(self.farm)
            case ev.TimePassed():
                presence.time_passed(self.farm, event.seconds)
                commands.expire_receipts(self.farm)
            case _:
                work, key = self._serve(event, outside), _lock_of(event)
                work = self._locks.alone(key, work) if key else work
                self._commands.add(event, self._in_turn(event, work))

    def _in_turn(self, request: Request, work: Work[_T]) -> Work[_T]:
        """Keeps an edit of frames apart from all other requests, which may hold positions."""

        def after_the_others() -> Work[_T]:
            for end in [*self._under_way.values()]:  # noqa: UP028, since a list takes no reply
                yield end
            return (yield from work)

        if may_move_frames(request):
            return (yield from self._locks.alone(_POSITIONS, after_the_others()))
        yield from self._locks.until_free(_POSITIONS)
        self._under_way[id(request)] = Future()
        return (yield from work)

    def _most_memory(self, layer: Layer, on_card: bool) -> int:
        return self.scheduler.most_memory(self.farm, layer, on_card)

    def _serve(self, request: Request, outside: Outside) -> Work[Answer | Work[Answer]]:
        """Returns a request's answer, or the work that is left for after placement."""
        farm, scheduler = self.farm, self.scheduler
        if _redoes_dependants(request) or self._absent(request):
            yield from self._locks.alone(_LOADING, self._load(request, outside))
        if isinstance(request, ev.ExplainJob):
            return explain(farm, scheduler, farm.jobs[request.job_id])
        if isinstance(request, ev.ReadJob):
            job = farm.jobs[request.job_id]
            return (yield from copy_of(job, farm.now)) if request.as_copy else job.spec
        if isinstance(request, ev.CheckJob):
            draft = yield from draft_job(farm, "", request.spec, request.frames)
            return foresee(farm, scheduler, draft)
        receipt = yield from commands.obey(farm, request)
        is_new_job = isinstance(request, ev.SubmitJob | ev.ResubmitJob | ev.Repeat)
        return self._with_warnings(receipt) if is_new_job else receipt

    def _with_warnings(self, receipt: Receipt) -> Work[Answer]:
        job = self.farm.jobs.get(receipt.job_id or "")
        waits = (yield from warnings_for(self.farm, self.scheduler, job)) if job else []
        return Submitted(receipt, waits)

    def _absent(self, request: Request) -> list[str]:
        return sorted({id for id in ev.jobs_named_by(request) if id not in self.farm.jobs})

    def _load(self, request: Request, outside: Outside) -> Work[None]:
        """Brings the finished jobs that a request needs back into memory."""
        absent, present = self._absent(request), dict(self.farm.jobs)
        redone = ev.jobs_named_by(request) if _redoes_dependants(request) else []
        if absent or redone:
            loaded = yield from off_loop(
                lambda: load_jobs(outside.read_jobs(absent, redone), present)
            )
            enter_jobs(self.farm, loaded)
        for job_id in self._absent(request):  # since the caller looked it up
            raise pruned(job_id)

    def _needs(self) -> Callable[[Job], bool]:
        """Returns a test of whether a finished job must stay in memory for a request."""
        unfinished = self.unfinished
        # What is being read would be out of date if a job could change and leave meanwhile.
        is_editing = self._locks.is_taken(_POSITIONS)
        if self.is_loading or is_editing or any(map(_redoes_dependants, unfinished)):
            return lambda job: True
        named = functools.cache(lambda: {id for x in unfinished for id in ev.jobs_named_by(x)})
        return lambda job: job.id in named()


def _redoes_dependants(request: Request) -> bool:
    return isinstance(request, ev.RetryFrames) and request.dependants


def _lock_of(request: Request) -> str | None:
    """Returns a key that requests share if one could undo what the other has checked."""
    if isinstance(request, ev.AddDependencies):
        return _NEW_RULES  # two could close a cycle between them
    if isinstance(request, ev.JobCommand):
        return request.job_id
    return f"submit {request.request_id}" if isinstance(request, ev.SubmitJob) else None
