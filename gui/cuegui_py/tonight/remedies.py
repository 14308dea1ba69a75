"""Decides what the buttons of each alert do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.live.alerts import Alert
from cuegui_py.tonight.details import BadPictures, Details, by_layer
from cuegui_py.verbs.advice import ADVICE, FOLLOW, Advice, commands_in
from cuegui_py.verbs.jobs import EDIT_LAYER, JOBS, LAYERS, Part
from cuegui_py.verbs.machines import CARDS, HOSTS
from cuegui_py.verbs.verb import Kind, Verb, begin
from cuegui_py.widgets.context import ViewContext

_OF_HOSTS = {
    "quarantined": "End the quarantine",
    "down": "Remove",
    "failing": "Drain",
    "slow": "Drain",
}
_OF_CARDS = {"quarantined": "End the quarantine", "hot": "Lock"}
_LONGEST_TROUBLE = 300


class Button(NamedTuple):
    """A button's label, and what a click does."""

    label: str
    act: Callable[[], object]


class _Pictures(NamedTuple):
    job: cuefarm.JobInfo
    bad: Sequence[cuefarm.PictureInfo]


def _render_again(farm: cuefarm.Farm, target: _Pictures) -> int:
    job = farm.job(target.job.id)
    return sum(job.retry(layer=name, frames=its) for name, its in by_layer(target.bad).items())


_RENDER_AGAIN: Verb[_Pictures] = Verb(
    "Render again",
    "Retrying",
    _render_again,
    warning=lambda each: f"This writes over {words.counted(len(each[0].bad), 'bad picture')}.",
)
_PICTURES: Kind[_Pictures] = Kind("job", lambda target: target.job.name, [_RENDER_AGAIN])


def _failing_layers(job: cuefarm.SubmittedJob) -> list[str]:
    return [failure.layer for failure in job.failures()]


def _misfitting_layers(job: cuefarm.SubmittedJob) -> list[str]:
    return [wait.layer for wait in job.why() if wait.never_fits]


class Remedies:
    """Gives each alert its remedy, and goes to its subject."""

    def __init__(self, context: ViewContext, page: QWidget, details: Details) -> None:
        self._context, self._live, self._page, self._details = context, context.live, page, details

    def of(self, alert: Alert) -> list[Button]:
        remedies = [*filter(None, [self._chief(alert)])]
        # Retrying alone would have such frames fail again.
        if alert.state in ("dead", "failed") and "memory" in self._details.text_of(alert).lower():
            remedies.insert(0, Button("Resources…", partial(self._mend, alert, _failing_layers)))
        return remedies

    def open(self, alert: Alert) -> None:
        context = self._context
        if alert.kind in ("host", "card"):
            (context.host_wanted if alert.kind == "host" else context.card_wanted).emit(alert.key)
        elif alert.state == "late":
            context.forecast_wanted.emit(alert.key, None)
        elif alert.state == "bad pictures":
            first = next(iter(self._details.pictures.get(alert.key, BadPictures()).found), None)
            context.pictures_wanted.emit(alert.key, first and (first.layer, first.frame))
        else:
            context.job_wanted.emit(alert.key.partition(" ")[0], None)

    def _chief(self, alert: Alert) -> Button | None:
        if alert.kind == "job" and (job := self._live.jobs.get(alert.key)):
            return self._of_job(alert, job)
        if alert.kind == "host" and (host := self._live.hosts.get(alert.key)):
            return self._verb(HOSTS, _OF_HOSTS.get(alert.state), host)
        if alert.kind == "card" and (card := self._live.cards.by_uuid.get(alert.key)):
            if blamed := {"idle": card.frames, "wrong frame": card.intruders}.get(alert.state):
                frame = blamed[0]
                show = self._context.job_wanted.emit
                return Button(
                    "See its frame", partial(show, frame.job_id, (frame.layer, frame.frame))
                )
            return self._verb(CARDS, _OF_CARDS.get(alert.state), card)
        return self._advice(alert, alert.text) if alert.kind == "layer" else None

    def _of_job(self, alert: Alert, job: cuefarm.JobInfo) -> Button | None:
        if alert.state == "late":
            return self._of_late_job(alert, job)
        bad = self._details.pictures.get(job.id, BadPictures())
        if alert.state == "bad pictures" and bad.found and not bad.are_retried:
            return self._verb(_PICTURES, _RENDER_AGAIN.label, _Pictures(job, bad.found))
        if alert.state == "stuck":
            return Button("Mend…", partial(self._mend, alert, _misfitting_layers))
        if alert.state == "held":
            return Button("Decide…", partial(self.open, alert))
        return self._verb(JOBS, "Retry dead", job) if alert.state in ("dead", "failed") else None

    def _of_late_job(self, alert: Alert, job: cuefarm.JobInfo) -> Button | None:
        forecast = self._details.forecasts.get(job.id)
        commands = commands_in(forecast.remedy if forecast else None)
        if len(commands) == 1 and (priority := commands[0].fields.get("priority")):
            # Others may be pushed late, which the wrangler should see first.
            return Button("What if…", partial(self._context.forecast_wanted.emit, job.id, priority))
        if job.state == "paused":
            return self._verb(JOBS, "Resume", job)
        advised = self._advice(alert, forecast.remedy or "") if forecast else None
        return advised or self._verb(JOBS, "Priority and caps", job)

    def _mend(self, alert: Alert, blamed: Callable[[cuefarm.SubmittedJob], list[str]]) -> None:
        """Opens the form of the first layer that is to blame or, with none, the job."""
        # The form covers the row, so it repeats which job this is, and what is wrong.
        job_id, trouble = alert.key, self._details.text_of(alert)[:_LONGEST_TROUBLE]
        after = "" if alert.state == "stuck" else "\nAfter this change, press Retry dead."
        verb = replace(EDIT_LAYER, advice=f"{trouble}{after}\n{EDIT_LAYER.advice}")
        kind = replace(LAYERS, name=lambda part: f"{LAYERS.name(part)} of {alert.subject}")

        def find(farm: cuefarm.Farm) -> cuefarm.LayerInfo | None:
            names = blamed(job := farm.job(job_id))[:1]
            return next((layer for layer in job.layers() if layer.name in names), None)

        def then(layer: cuefarm.LayerInfo | None) -> None:
            if layer:
                begin(self._context, self._page, kind, verb, [Part(job_id, layer)])
            else:
                self._context.job_wanted.emit(job_id, None)

        self._live.ask(self._page, find, then, lambda error: self._context.refused.emit(str(error)))

    def _advice(self, alert: Alert, text: str) -> Button | None:
        act = partial(
            begin, self._context, self._page, ADVICE, FOLLOW, [Advice(alert.subject, text)]
        )
        return Button("Apply…", act) if commands_in(text) else None

    def _verb(self, kind: Kind[Any], label: str | None, target: object) -> Button | None:
        for verb in kind.verbs:
            if verb.label == label and verb.applies(target):
                act = partial(begin, self._context, self._page, kind, verb, [target])
                return Button(f"{label}…" if verb.fields or verb.warning else verb.label, act)
        return None
