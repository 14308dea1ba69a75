"""Moments as users type them, such as 22:00, 2027-01-05 09:00 or +2h."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from cuefarm.errors import MistakeWarning
from cuefarm.values.faults import invalid
from cuefarm.values.units import parse_duration

_YEARS = range(2000, 2200)
_CLOCK = re.compile(
    r"(?:(?P<day>\d{4}[-/]\d\d?[-/]\d\d?)[ t]+)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?)? ?(?:(?P<half>[ap])\.?m\.?)?",
    re.ASCII,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[^+]\d\d(?!(:?\d\d)?[.,]0*[1-9]))")
"""The start of a time in ISO 8601, with any sign between the day and the hour.

Python would read the 30 of 09.30 as a part of a second, and a day's +01:00 as one o'clock.
"""


def parse_time(value: object, field: str) -> datetime:
    """Returns a moment in UTC. One that names no zone is in this machine's."""
    moment = value
    if isinstance(value, str):
        moment = _read(" ".join(value.lower().split()), field)
    elif isinstance(value, timedelta):
        moment = _read(f"+{value.total_seconds():f}s", field)
    if not isinstance(moment, datetime):
        raise invalid(
            field, f"{value!r:.60} is not a time. Write it like 22:00, 2027-01-05 09:00 or +2h."
        )
    return check_time(moment, field).astimezone(UTC)


def check_time(moment: datetime, field: str) -> datetime:
    if moment.year not in _YEARS:
        raise invalid(field, f"is in the year {moment.year}. Check the date.")
    return moment


def format_time(moment: datetime) -> str:
    """Writes a moment in this machine's zone, as it can be typed again."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _read(text: str, field: str) -> datetime | None:
    if text == "now" or text.startswith("+"):
        seconds = 0 if text == "now" else parse_duration(text[1:], field)
        return datetime.now(UTC) + timedelta(seconds=seconds)
    with suppress(ValueError):
        if (clock := _CLOCK.fullmatch(text)) and (clock["minute"] or clock["half"]):
            return _on_the_clock(**clock.groupdict())
        if _ISO.match(text):
            return datetime.fromisoformat(text.upper())
    return None


def _on_the_clock(
    day: str | None, hour: str, minute: str | None, second: str | None, half: str | None
) -> datetime:
    """Returns a time of day. With no day, that is the next time that the clock shows it."""
    hours = int(hour)
    if half == "a" and hours > 12:
        message = f"Hour {hours} is not in the morning, so the time's am is ignored."
        warnings.warn(message, MistakeWarning, stacklevel=2)
    if half and hours <= 12:
        hours = hours % 12 + (12 if half == "p" else 0)
    now = datetime.now()  # noqa: DTZ005, since tomorrow may have another offset
    at = time(hours, int(minute or 0), int(second or 0))
    on = date(*map(int, re.split("[-/]", day))) if day else now.date()
    moment = datetime.combine(on, at)
    # The minute that is under way has not passed.
    has_passed = not day and moment < now.replace(second=0, microsecond=0)
    return moment + timedelta(days=has_passed)
