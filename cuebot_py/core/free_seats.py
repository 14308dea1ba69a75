"""Works out how many of a limit's seats the farm may use, from what a licence server has free."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

from cuebot_py.core.events import SeatsRead
from cuebot_py.core.farm import Farm, SeatReading
from cuebot_py.core.jobs import Attempt
from cuefarm.model.records.settings import LimitInfo

CHECKOUT_TIME = timedelta(seconds=60)
"""A frame that has run for so long is taken to have its licence."""


def take_reading(farm: Farm, event: SeatsRead) -> None:
    """Lets the farm use the free seats, and those that are not free because it has them.

    A frame that has yet to take its licence is not among the latter, so it uses up a free one.
    """
    usable = 0 if event.free is None else event.free + _seats_held(farm, event)
    reading = SeatReading(event.free, usable, event.trouble)
    if farm.seat_readings.get(event.limit) != reading:
        farm.seat_readings[event.limit] = reading
        farm.changes.seats_read = True


def with_reading(farm: Farm, limit: LimitInfo) -> LimitInfo:
    """Returns a limit's record, with what its command last said if it has one."""
    if not (reading := farm.seat_readings.get(limit.name)):
        return limit
    trouble = reading.trouble and f"its --free-seats command {reading.trouble}"
    usable = farm.usable_seats(limit)
    return replace(limit, seats_free=reading.free, seats_usable=usable, trouble=trouble)


def _seats_held(farm: Farm, event: SeatsRead) -> int:
    """Returns how many seats the licence server is known to count as the farm's."""
    if not (limit := farm.limits.get(event.limit)):
        return 0
    listed, total = Counter(map(_short, event.holders)), 0
    for name, frames in farm.booked.seats[limit.name].items():
        attempts = farm.attempts_on(farm.hosts[name])
        settled = sum(_has_had_time(farm, x) for x in attempts if limit.name in x.layer.spec.limits)
        held = min(max(settled, listed[_short(name)]), 1 if limit.per == "host" else frames)
        listed[_short(name)] -= held  # two agents may differ only in their domains
        total += held
    return total


def _has_had_time(farm: Farm, attempt: Attempt) -> bool:
    return attempt.started_at <= farm.now - CHECKOUT_TIME


def _short(host: str) -> str:
    return host.casefold() if host[:1].isdigit() else host.partition(".")[0].casefold()
