"""Quantities as people write them, to and from the integers that the farm counts in."""

import math
import re
from fractions import Fraction

from cuefarm.values.faults import invalid

MILLI = 1000
"""Thousandths in a core, and in a card."""

MAX_MIB = 2**30
MAX_CORES = 100_000
MAX_SECONDS = 365 * 86_400
MAX_CAP = 2_000_000

_SIZE = re.compile(r"(\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})\s*(?:([kmgt])(?:i?b|i)?)?", re.I | re.A)
_MIB_PER_UNIT: dict[str, Fraction | int] = {"k": Fraction(1, 1024), "m": 1, "g": 1024, "t": 1024**2}
_DURATION_PART = re.compile(
    r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(days?|hours?|hrs?|minutes?|mins?|seconds?|secs?|[dhms])"
)
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def with_decimal_point(value: object, field: str) -> str:
    """Reads 1,5 as 1.5. But 1,500 is a thousand times more to half the world, so it is refused."""
    text = " ".join(str(value).split())
    if re.search(r"(?<![\d.])[1-9]\d{0,2},\d{3}(?!\d)", text):
        raise invalid(
            field,
            f"{value!r} has a comma that could mean either thousands or a fraction. "
            "Remove it, or write a point.",
        )
    if re.search(r"(?<![\d.])[1-9]\d{0,2}\.\d{3} ?[kms]", text, re.I):  # as in 16.384 MB
        raise invalid(field, f"{value!r} seems to have a point between thousands. Remove it.")
    return re.sub(r"(?<=\d),(?=\d)", ".", text)


def parse_size(value: object, field: str) -> int:
    """Returns a size in MiB, rounded up.

    Every unit is binary: 16G, 16GB and 16 GiB are the same.
    """
    match = _SIZE.fullmatch(with_decimal_point(value, field))
    if not match:
        raise invalid(field, f"{value!r} is not a size. Write it like 512M or 16G.")
    number, unit = match.groups()
    if not unit:
        raise invalid(field, f"{value!r} has no unit. Write {number}M or {number}G.")
    mib = math.ceil(Fraction(number) * _MIB_PER_UNIT[unit.lower()])
    if not 0 < mib <= MAX_MIB:
        raise invalid(field, f"{value!r} is out of range. Give 1M to {format_size(MAX_MIB)}.")
    return mib


def parse_cores(value: object) -> int:
    """Returns a number of cores in millicores."""
    text = with_decimal_point(value, "cores")
    try:
        millicores = round(float(text) * MILLI)
    except (ValueError, OverflowError):
        raise invalid("cores", f"{value!r} is not a number. Write it like 4 or 0.5.") from None
    if not 0 < millicores <= MAX_CORES * MILLI:
        raise invalid("cores", f"{value!r} is out of range. Give 0.001 to {MAX_CORES}.")
    return millicores


def parse_cap(value: object, field: str) -> int:
    """Thousandths of the cores or the cards that something may hold."""
    text = with_decimal_point(value, field)
    try:
        milli = round(float(text) * MILLI)
    except (ValueError, OverflowError):
        milli = -1
    if not 0 <= milli <= MAX_CAP * MILLI:
        raise invalid(field, f"{value!r} must be a number from 0 to {MAX_CAP:,}.")
    return milli


def parse_duration(value: object, field: str, most: int = MAX_SECONDS) -> int:
    """Seconds, rounded up."""
    # A space between digits stays, or "1 30m" would be 130 minutes.
    text = re.sub(r"(?<!\d) | (?!\d)", "", with_decimal_point(value, field).lower())
    if clock := re.fullmatch(r"([0-9]{1,4}):([0-5][0-9]):([0-5][0-9])", text):
        text = "{}h{}m{}s".format(*clock.groups())
    parts = _DURATION_PART.findall(text)
    if not parts or _DURATION_PART.sub("", text):
        raise invalid(field, f"{value!r} is not a duration. Write it like 90s, 2h or 1h30m.")
    seconds = math.ceil(
        sum(Fraction(number) * _SECONDS_PER_UNIT[unit[0]] for number, unit in parts)
    )
    if not 0 < seconds <= most:
        raise invalid(field, f"{value!r} is out of range. Give 1s to {most // 86_400}d.")
    return seconds


def whole_units(milli: int | None) -> float | None:
    return None if milli is None else milli / MILLI


def format_size(mib: int) -> str:
    """Rounds down, so that a card just short of 24G is never shown as having it."""
    for unit in "TG":
        if (tenths := mib * 10 // _MIB_PER_UNIT[unit.lower()]) >= 10:
            return f"{tenths / 10:g}{unit}"
    return f"{mib}M"


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    if seconds % 86_400 == 0:
        return f"{seconds // 86_400:g}d"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def counted(count: float, noun: str) -> str:
    number = f"{count:,}" if isinstance(count, int) else f"{count:g}"
    return f"{number} {noun}{'' if count == 1 else 's'}"
