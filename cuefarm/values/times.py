"""Moments as users type them, such as 22:00, 2027-01-05 09:00 or +2h."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from cuefarm.values.faults import invalid
from cuefarm.values.units import parse_duration

_YEARS = range(2000, 2200)
_CLOCK = re.compile(
    r"(?:(\d{4}-\d\d-\d\d)[ t]+)?(\d\d?):(\d\d)(?::(\d\d))? ?(?:([ap])m)?", re.ASCII
)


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
        if clock := _CLOCK.fullmatch(text):
            return _on_the_clock(*clock.groups())
        if re.match(r"\d{4}-\d\d-\d\d", text):
            return datetime.fromisoformat(text.upper())
    return None


def _on_the_clock(
    day: str | None, hour: str, minute: str, second: str | None, half: str | None
) -> datetime:
    """Returns a time of day. With no day, that is the next time that the clock shows it."""
    hours = int(hour)
    if half and hours <= 12:
        hours = hours % 12 + (12 if half == "p" else 0)
    now = datetime.now()  # noqa: DTZ005, since tomorrow may have another offset
    at = time(hours, int(minute), int(second or 0))
    moment = datetime.combine(date.fromisoformat(day) if day else now.date(), at)
    # The minute that is under way has not passed.
    has_passed = not day and moment < now.replace(second=0, microsecond=0)
    return moment + timedelta(days=has_passed)
