"""One step of the farm, as a pure function of its events: rows to save, then things to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from cuebot_py.core import cards, commands, presence
from cuebot_py.core.events import (
    AboutJob,
    Event,
    ExplainJob,
    HostJoined,
    HostLeft,
    HostReported,
    LoadMeasured,
    Receipt,
    TimePassed,
)
from cuebot_py.core.farm import Changes, Effects
from cuebot_py.scheduling.explanation import explain
from cuebot_py.scheduling.scheduler import Scheduler
from cuebot_py.store.restore import restore_farm, restore_jobs
from cuebot_py.store.rows import Rows, changed_rows
from cuefarm.errors import Error
from cuefarm.records import Wait

Answer = Receipt | list[Wait] | Error | None


@dataclass(frozen=True, slots=True)
class Step:
    """Nothing else in it may be acted on until `rows` is committed."""

    rows: Rows
    expired_receipts: list[str]
    effects: Effects
    answers: list[Answer]
    """One for each event."""


class Engine:
    """If a step raises, or its commit is in doubt, the engine must be dropped and loaded anew."""

    def __init__(self, saved: Rows, last_sequence: int) -> None:
        self.farm = restore_farm(saved, last_sequence)
        self.scheduler = Scheduler()

    def absent_jobs(self, events: Sequence[Event]) -> list[str]:
        """The finished jobs that these events name, which `step` needs the rows of."""
        named = (event.job_id for event in events if isinstance(event, AboutJob))
        return sorted({job_id for job_id in named if job_id not in self.farm.jobs})

    def step(self, events: Sequence[Event], now: datetime, recalled: Rows | None = None) -> Step:
        farm = self.farm
        farm.now = now
        if recalled:
            restore_jobs(farm, recalled)
        answers = [self._apply(event) for event in events]
        self.scheduler.place(farm)
        # After placement, so that no frame is explained that is about to start.
        for index, event in enumerate(events):
            if isinstance(event, ExplainJob):
                answers[index] = explain(self.scheduler, farm.jobs[event.job_id])
        farm.retire_finished_jobs()
        step = Step(changed_rows(farm), farm.changes.expired_receipts, farm.effects, answers)
        farm.changes, farm.effects = Changes(), Effects()
        return step

    def _apply(self, event: Event) -> Answer:
        match event:
            case HostJoined():
                presence.host_joined(self.farm, event)
            case HostReported():
                presence.host_reported(self.farm, event)
            case HostLeft():
                presence.host_left(self.farm, event)
            case LoadMeasured():
                cards.take_load(self.farm, event)
            case TimePassed():
                presence.time_passed(self.farm, event.seconds)
                commands.expire_receipts(self.farm)
            case ExplainJob():
                pass
            case _:
                try:
                    return commands.obey(self.farm, event)
                except Error as refusal:
                    return refusal
        return None
