"""Finds whether a workstation's owner wants it: in their hours, or while they are at it."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from cuefarm.errors import InvalidInput
from rqd_py.keeper.platforms import OwnerInput

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTES_A_DAY = 24 * 60
_DAYS_AHEAD = 14
_HOURS = re.compile(
    r"(?:([a-z]{3,9})(?: ?- ?([a-z]{3,9}))? )?(\d\d?)(?::([0-5]\d))? ?- ?(\d\d?)(?::([0-5]\d))?",
    re.A,
)


@dataclass(frozen=True, slots=True)
class Hours:
    """A span of time on some weekdays, which begins `start` minutes after midnight."""

    days: frozenset[int]
    start: int
    minutes: int

    def include(self, moment: datetime) -> bool:
        """Returns whether a moment is within these hours.

        Hours that pass midnight belong to the day on which they begin.
        """
        since_start = moment.hour * 60 + moment.minute - self.start
        day = moment.weekday() if since_start >= 0 else (moment.weekday() - 1) % len(_DAYS)
        return day in self.days and since_start % _MINUTES_A_DAY < self.minutes


def coming_spans(all_hours: Sequence[Hours], now: datetime) -> list[tuple[datetime, datetime]]:
    """Returns the starts and ends of the hours that have yet to end, for two weeks, in order."""
    # Without a zone, so that each day gets its own offset.
    midnight = now.astimezone().replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    spans = []
    for day in (midnight + timedelta(days=n) for n in range(-1, _DAYS_AHEAD)):
        for hours in (each for each in all_hours if day.weekday() in each.days):
            start = day + timedelta(minutes=hours.start)
            end = start + timedelta(minutes=hours.minutes)
            spans.append((start.astimezone(), end.astimezone()))
    return sorted(span for span in spans if span[1] > now)


def parse_hours(text: str) -> Hours:
    match = _HOURS.fullmatch(" ".join(text.lower().replace("\N{EN DASH}", "-").split()))
    if match:
        names = match[1] or _DAYS[0], match[2] or match[1] or _DAYS[-1]
        days = [n for name in names for n, day in enumerate(_DAYS) if day.startswith(name)]
        start, end = (int(match[n]) * 60 + int(match[n + 1] or 0) for n in (3, 5))
        if len(days) == len(names) and start < _MINUTES_A_DAY >= end and start != end:
            span = range(days[0], days[0] + (days[1] - days[0]) % len(_DAYS) + 1)
            minutes = (end - start) % _MINUTES_A_DAY or _MINUTES_A_DAY
            return Hours(frozenset(day % len(_DAYS) for day in span), start, minutes)
    raise InvalidInput(f"--owner-hours {text!r} is not valid. Write it like 'Mon-Fri 9:00-18:30'.")


class Activity:
    """Measures how long the keyboard and mouse have rested."""

    def __init__(self, root: Path) -> None:
        try:
            self._input = OwnerInput(root)
        except OSError as error:
            raise InvalidInput(f"--owner-idle {error}") from None
        self._seen_at = time.monotonic()  # nothing is known of the time before

    def idle_seconds(self) -> float:
        if self._input.has_come():
            self._seen_at = time.monotonic()
        return time.monotonic() - self._seen_at
