"""Asks the farm for the particulars of the alerts that are on the page, and for its waste."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.live.alerts import Alert
from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.poll import Poll
from cuegui_py.live.reasons import Reasons

_POLL_SECONDS = 15
_MOST_WASTE = 5
_FRAMES_NAMED = 4


class BadPictures(NamedTuple):
    """A job's bad pictures, and whether all their frames already wait or run again."""

    found: Sequence[cuefarm.PictureInfo] = ()
    are_retried: bool = False


class Details(QObject):
    """Why each job on the page is late, fails or is stuck, and which of its pictures are bad."""

    learned = Signal()

    def __init__(self, page: QWidget, live: LiveFarm) -> None:
        super().__init__(page)
        self.forecasts: dict[str, cuefarm.Forecast] = {}
        self.pictures: dict[str, BadPictures] = {}
        self.waste: list[Alert] = []
        """The layers that waste the most and can be mended. They count as no alert."""
        self.waste_trouble = ""
        """Why the waste is not known, if it is not."""
        self._live, self._reasons = live, Reasons(live)
        self._late: list[str] = []
        self._pictured: dict[str, int] = {}
        self._forecasts: Poll[dict[str, cuefarm.Forecast]] = Poll(
            page, live, _POLL_SECONDS, self._take_forecasts
        )
        self._pictures: Poll[dict[str, BadPictures]] = Poll(
            page, live, _POLL_SECONDS, self._take_pictures
        )
        Poll(page, live, _POLL_SECONDS, self._take_waste, self._lack_waste).ask(_waste)
        self._reasons.learned.connect(self.learned)
        live.commanded.connect(self._forget_remedies)

    def look_into(self, shown: Sequence[Alert]) -> None:
        """Has the particulars of these alerts kept up to date, and those of no others."""
        jobs = self._live.jobs
        of_jobs = [(x.state, jobs[x.key]) for x in shown if x.kind == "job" and x.key in jobs]
        self._reasons.look_into(
            job for state, job in of_jobs if state in ("failed", "dead", "stuck")
        )
        if (late := [job.id for state, job in of_jobs if state == "late"]) != self._late:
            self._late = late
            self._forecasts.ask((lambda farm: _forecasts(farm, late)) if late else None)
        pictured = {job.id: job.bad_pictures for state, job in of_jobs if state == "bad pictures"}
        if pictured != self._pictured:
            self._pictured = pictured
            self._pictures.ask(lambda farm: {id: _bad_pictures(farm.job(id)) for id in pictured})

    def text_of(self, alert: Alert) -> str:
        """Returns an alert's text, with all that has been learned of it."""
        job = self._live.jobs.get(alert.key) if alert.kind == "job" else None
        more: list[str | None] = []
        if job and alert.state == "late" and (forecast := self.forecasts.get(job.id)):
            more = [forecast.bottleneck, forecast.remedy]
        elif job and alert.state == "bad pictures":
            bad = self.pictures.get(job.id, BadPictures())
            more = [_findings(bad.found), "Being rendered again." * bad.are_retried]
        elif job and alert.state != "held" and (alert.state == "stuck") != bool(job.frames["dead"]):
            more = [self._reasons.of(job).text]
        return " ".join(filter(None, [alert.text, *more])).replace("`", "")

    def _take_forecasts(self, forecasts: dict[str, cuefarm.Forecast]) -> None:
        self.forecasts = forecasts
        self.learned.emit()

    def _take_pictures(self, pictures: dict[str, BadPictures]) -> None:
        self.pictures = pictures
        self.learned.emit()

    def _take_waste(self, listed: list[cuefarm.WasteInfo]) -> None:
        jobs = self._live.jobs
        mendable = (
            each
            for each in listed
            if each.advice and (job := jobs.get(each.job_id or "")) and not job.finished
        )
        self.waste, self.waste_trouble = [*map(_waste_alert, mendable)][:_MOST_WASTE], ""
        self.learned.emit()

    def _lack_waste(self, error: cuefarm.Error) -> None:
        self.waste, self.waste_trouble = [], str(error)
        self.learned.emit()

    def _forget_remedies(self) -> None:
        """Drops what was advised for late jobs, which a wrangler's command may have followed."""
        self._take_forecasts({})


def _forecasts(farm: cuefarm.Farm, late: list[str]) -> dict[str, cuefarm.Forecast]:
    found = {each.id: each for each in farm.forecast() if each.id in late}
    # Among many late jobs, only the first get a remedy without being asked about alone.
    for id in [id for id, each in found.items() if each.finish_p50 and not each.remedy][:2]:
        found |= {each.id: each for each in farm.forecast(id)}
    return found


def by_layer(pictures: Sequence[cuefarm.PictureInfo]) -> dict[str, list[int]]:
    """Returns the numbers of these pictures' frames, by layer."""
    layers = dict.fromkeys(each.layer for each in pictures)
    return {layer: sorted({x.frame for x in pictures if x.layer == layer}) for layer in layers}


def _bad_pictures(job: cuefarm.SubmittedJob) -> BadPictures:
    found = job.pictures(bad=True)
    frames = (
        x for name, its in by_layer(found).items() for x in job.frames(layer=name, frames=its)
    )
    return BadPictures(
        found, bool(found) and not any(each.state in words.ENDED_STATES for each in frames)
    )


def _waste(farm: cuefarm.Farm) -> list[cuefarm.WasteInfo]:
    return farm.waste(since=datetime.now(UTC).date() - timedelta(days=1))


def _waste_alert(info: cuefarm.WasteInfo) -> Alert:
    text = f"{words.duration(info.gpu_hours_wasted * 3600)} of GPU time unused. {info.advice}"
    return Alert("waste", "layer", f"{info.job_id} {info.layer}", f"{info.job} {info.layer}", text)


def _findings(pictures: Sequence[cuefarm.PictureInfo]) -> str:
    named = [f"{x.layer} {x.frame}: {', '.join(x.problems)}" for x in pictures[:_FRAMES_NAMED]]
    return "; ".join([*named, *["and more"] * bool(pictures[_FRAMES_NAMED:])]) + "." * bool(named)
