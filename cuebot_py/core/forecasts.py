"""Keeps what the latest forecast says of each job, and tells of one that becomes late."""

from datetime import datetime

from cuebot_py.core.events import ForecastMade
from cuebot_py.core.farm import Farm, told_job
from cuebot_py.core.jobs import Job
from cuefarm.model.forecast import Forecast, is_late
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.values.units import format_duration

_SAFE_AGAIN = 0.8
"""A late job stays so until its chance is back to this, or a close call would raise many alerts."""
_WORTH_SAVING = 0.02
"""A finish that moves by less than this part of the time left keeps its row."""


def take_forecasts(farm: Farm, event: ForecastMade) -> None:
    for forecast in event.forecasts:
        job = farm.jobs.get(forecast.id)
        if not job or job.finished or job.spec.due != forecast.due:  # it has changed meanwhile
            continue
        late = is_late(forecast.on_time) or (job.is_late and (forecast.on_time or 0) < _SAFE_AGAIN)
        if late and not job.is_late:
            farm.record("late", _alert(job, forecast, farm.now), job_id=job.id)
        is_news = (late, forecast.stuck) != (job.is_late, job.is_stuck)
        if is_news or _has_moved(job.expected_at, forecast.finish_p50, farm.now):
            job.expected_at, job.is_late, job.is_stuck = forecast.finish_p50, late, forecast.stuck
            farm.changes.jobs[job] = None


def _has_moved(old: datetime | None, new: datetime | None, now: datetime) -> bool:
    return abs(new - old) > (new - now) * _WORTH_SAVING if old and new else old != new


def _alert(job: Job, forecast: Forecast, now: datetime) -> str:
    """Words the alert. It has lengths of time and no clock times, since readers' zones differ."""
    assert forecast.due
    miss = "is past its due time" if forecast.due < now else "is likely to miss its due time"
    if forecast.finish_p50 and (over := (forecast.finish_p50 - forecast.due).total_seconds()) > 0:
        miss += f", and should finish {format_duration(over)} after it"
    remedy = forecast.remedy
    if forecast.finish_p50 and not remedy:  # for a job with no time, there is no search
        remedy = f"`cuefarm forecast {job.id[:SHORT_ID]}` looks for a remedy."
    return " ".join(filter(None, [f"{told_job(job)} {miss}.", forecast.bottleneck, remedy]))
