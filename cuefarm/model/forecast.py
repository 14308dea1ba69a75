"""What the farm expects of a job. The fields are also the keys of `cuefarm forecast --json`."""

from dataclasses import dataclass
from datetime import UTC, datetime

from cuefarm.model.spec import MAX_PRIORITY
from cuefarm.values.checks import check_whole
from cuefarm.values.faults import invalid
from cuefarm.values.units import format_duration

MAX_ADDED_HOSTS = 100_000
LIKELY_LATE = 0.5
"""A job whose chance of meeting its `due` is below this is late."""
_NOTICEABLE = 0.02
"""A finish that moves by less than this part of the time left is as it was."""


@dataclass(frozen=True, slots=True)
class Forecast:
    """When an unfinished job should finish. What is not known is None."""

    id: str
    name: str
    finish_p50: datetime | None
    """It is as likely to finish before this as after."""
    finish_p90: datetime | None
    """It finishes by then nine times in ten."""
    due: datetime | None
    on_time: float | None
    """The chance, from 0 to 1, that it finishes by `due`."""
    bottleneck: str | None = None
    """For a job that is likely to be late, what holds it up the most."""
    remedy: str | None = None
    """For such a job, the smallest change that was found to save it."""
    note: str | None = None
    """What the forecast had to guess, or why it gives no time."""
    coarse: bool = False
    """The queue was so long that frames were played in bundles."""
    unchanged_p50: datetime | None = None
    unchanged_on_time: float | None = None
    """In a what-if, `finish_p50` and `on_time` as they are without the change."""
    stuck: bool = False
    """It cannot finish unless something changes. The `note` says why."""


def is_late(on_time: float | None) -> bool:
    return on_time is not None and on_time < LIKELY_LATE


def check_what_if(job: str | None, priority: int | None, add_hosts: int | None) -> None:
    if priority is not None:
        check_whole(priority, "priority", -MAX_PRIORITY, MAX_PRIORITY)
        if job is None:
            raise invalid("priority", "needs a job to have it. Name one.")
    if add_hosts is not None:
        check_whole(add_hosts, "add_hosts", 0, MAX_ADDED_HOSTS)


def effect_of(forecast: Forecast) -> str | None:
    """Words what a what-if does to a job."""
    after, before = forecast.finish_p50, forecast.unchanged_p50
    if not (after and before):
        return None
    seconds = (after - before).total_seconds()
    words = f"{format_duration(abs(seconds))} {'later' if seconds > 0 else 'sooner'}"
    if is_late(forecast.on_time) != is_late(forecast.unchanged_on_time):
        return f"{words}, {'pushed past its due time' if is_late(forecast.on_time) else 'saved'}"
    left = (before - datetime.now(UTC)).total_seconds()
    return words if abs(seconds) > max(left * _NOTICEABLE, 1) else "none"
