"""Quantities as people write them, to and from the integers that the farm counts in."""

import math
import re
from fractions import Fraction

from cuefarm.errors import InvalidInput

MILLI = 1000
"""Thousandths in a core, and in a card."""

MAX_MIB = 2**30
MAX_CORES = 100_000

_SIZE = re.compile(r"(\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})\s*(?:([kmgt])(?:i?b|i)?)?", re.I | re.A)
_MIB_PER_UNIT: dict[str, Fraction | int] = {"k": Fraction(1, 1024), "m": 1, "g": 1024, "t": 1024**2}


def parse_size(value: object, field: str) -> int:
    """MiB, rounded up. Every unit is binary: 16G, 16GB and 16 GiB are the same."""
    match = _SIZE.fullmatch(str(value).strip())
    if not match:
        raise InvalidInput(f"{field} {value!r} is not a size. Write it like 512M or 16G.")
    number, unit = match.groups()
    if not unit:
        raise InvalidInput(f"{field} {value!r} has no unit. Write {number}M or {number}G.")
    mib = math.ceil(Fraction(number) * _MIB_PER_UNIT[unit.lower()])
    if not 0 < mib <= MAX_MIB:
        raise InvalidInput(f"{field} {value!r} is out of range. Give 1M to {format_size(MAX_MIB)}.")
    return mib


def parse_cores(value: object) -> int:
    """Millicores."""
    try:
        millicores = round(float(str(value)) * MILLI)
    except (ValueError, OverflowError):
        raise InvalidInput(f"cores {value!r} is not a number. Write it like 4 or 0.5.") from None
    if not 0 < millicores <= MAX_CORES * MILLI:
        raise InvalidInput(f"cores {value!r} is out of range. Give 0.001 to {MAX_CORES}.")
    return millicores


def format_size(mib: int) -> str:
    """Rounds down, so that a card just short of 24G is never shown as having it."""
    for unit in "TG":
        if (tenths := mib * 10 // _MIB_PER_UNIT[unit.lower()]) >= 10:
            return f"{tenths / 10:g}{unit}"
    return f"{mib}M"


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def counted(count: float, noun: str) -> str:
    number = f"{count:,}" if isinstance(count, int) else f"{count:g}"
    return f"{number} {noun}{'' if count == 1 else 's'}"
