"""One step of the farm, as a pure function of its events: rows to save, then things to do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from cuebot_py.core import cards, commands, presence
from cuebot_py.core import events as ev
from cuebot_py.core.black_holes import look_for_black_holes
from cuebot_py.core.events import Event, Receipt, Submitted
from cuebot_py.core.farm import Changes, Effects
from cuebot_py.core.jobs import Layer
from cuebot_py.core.submission import draft_job
from cuebot_py.scheduling.explanation import explain, foresee, never_fits
from cuebot_py.scheduling.scheduler import Scheduler
from cuebot_py.scheduling.shape import Shape
from cuebot_py.store.restore import restore_farm, restore_jobs
from cuebot_py.store.rows import Rows, changed_rows
from cuefarm.errors import Error, pruned
from cuefarm.model.records import Wait

Answer = Receipt | Submitted | list[Wait] | Error | None


@dataclass(frozen=True, slots=True)
class Step:
    """The result of one step. Nothing else in it may be acted on until `rows` is committed."""

    rows: Rows
    expired_receipts: list[str]
    effects: Effects
    answers: list[Answer]
    """One for each event."""


class Engine:
    """The farm and its scheduler, which `step` moves on by one batch of events.

    If a step raises, or its commit is in doubt, the engine must be dropped and loaded anew.
    """

    def __init__(
        self, saved: Rows, last_sequence: int, last_entry: int, effort: float = math.inf
    ) -> None:
        self.farm = restore_farm(saved, last_sequence, last_entry)
        self.scheduler = Scheduler(effort)

    def absent_jobs(self, events: Sequence[Event]) -> tuple[list[str], list[str]]:
        """Returns the ids of the jobs to load for `step`, and of those whose dependants to load."""
        named = {job_id for event in events for job_id in ev.jobs_named_by(event)}
        redone = {e.job_id for e in events if isinstance(e, ev.RetryFrames) and e.dependants}
        return sorted(id for id in named if id not in self.farm.jobs), sorted(redone)

    def step(self, events: Sequence[Event], now: datetime, loaded_jobs: Rows | None = None) -> Step:
        farm = self.farm
        farm.now = now
        if loaded_jobs:
            restore_jobs(farm, loaded_jobs)
        answers = [self._apply(event) for event in events]
        if farm.changes.attempts or any(isinstance(event, ev.TimePassed) for event in events):
            look_for_black_holes(farm)
        farm.settle()
        self.scheduler.place(farm)
        # After placement, so that no frame is explained that is about to start.
        answers = [self._look(*pair) for pair in zip(events, answers, strict=True)]
        farm.retire_finished_jobs()
        step = Step(changed_rows(farm), farm.changes.expired_receipts, farm.effects, answers)
        farm.changes, farm.effects = Changes(), Effects()
        return step

    def _apply(self, event: Event) -> Answer:
        for job_id in ev.jobs_named_by(event):
            if job_id not in self.farm.jobs:  # since the caller looked it up
                return pruned(job_id)
        match event:
            case ev.HostJoined():
                presence.host_joined(self.farm, event)
            case ev.HostReported():
                presence.host_reported(self.farm, event, self._most_memory)
            case ev.HostLeft():
                presence.host_left(self.farm, event)
            case ev.LoadMeasured():
                cards.take_load(self.farm, event)
            case ev.TimePassed():
                presence.time_passed(self.farm, event.seconds)
                commands.expire_receipts(self.farm)
            case ev.Command():
                try:
                    return commands.obey(self.farm, event)
                except Error as refusal:
                    return refusal
        return None

    def _most_memory(self, layer: Layer) -> int:
        return self.scheduler.most_memory(self.farm, layer)

    def _look(self, event: Event, answer: Answer) -> Answer:
        """Answers a question, or adds warnings to a submission's receipt. Changes nothing."""
        farm, scheduler = self.farm, self.scheduler
        if isinstance(answer, Error):
            return answer
        if isinstance(event, ev.ExplainJob):
            return explain(farm, scheduler, farm.jobs[event.job_id])
        if isinstance(event, ev.CheckJob):
            try:
                job = draft_job(farm, "", event.spec, event.frames)
            except Error as refusal:
                return refusal
            return foresee(farm, scheduler, job)
        if isinstance(event, ev.SubmitJob | ev.ResubmitJob) and isinstance(answer, Receipt):
            layers = new.layers if (new := farm.jobs.get(answer.job_id or "")) else []
            # One layer speaks for all of its shape, and a shape that has started needs no look.
            shapes = {Shape.of(layer): layer for layer in reversed(layers) if not layer.running}
            waits = (never_fits(farm, scheduler, layer) for layer in reversed(shapes.values()))
            return Submitted(answer, list(filter(None, waits)))
        return answer
