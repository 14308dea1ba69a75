"""Writes quantities and times as a wrangler reads them. What is not known is an empty string."""

import html
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from cuefarm.values.units import counted, format_duration, format_size

__all__ = ["counted"]

FRAME_STATES = ("succeeded", "eaten", "dead", "held", "running", "waiting", "depend")
"""The states of a frame, in the order of a progress bar."""

_FLAGS = {"unbooked_gpu": "used a GPU that it did not book", "unused_gpu": "never used its GPU"}
_LONGEST_TIP = 2000


def size(mib: float | None) -> str:
    return "" if mib is None else format_size(int(mib))


def duration(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(max(seconds, 0))


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.2f}".rstrip("0").rstrip(".")


def percent(part: float | None) -> str:
    return "" if part is None else f"{part:.0%}"


def byte_size(count: int) -> str:
    return size(count >> 20) if count >> 20 else f"{-(-count // 1024)}K"


def seconds_since(moment: datetime) -> float:
    return (datetime.now(UTC) - moment).total_seconds()


def moment(at: datetime | None) -> str:
    if at is None:
        return ""
    local = at.astimezone()
    today = local.date() == datetime.now().astimezone().date()
    return f"{local:%H:%M:%S}" if today else f"{local:%b %d %H:%M}"


def frame_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[state]:,} {state}" for state in FRAME_STATES if counts.get(state))


def frames_done(counts: Mapping[str, int]) -> int:
    return counts["succeeded"] + counts["eaten"]


def note(reason: str | None, flags: Iterable[str]) -> str:
    return "; ".join(filter(None, [reason, *(_FLAGS.get(flag, flag) for flag in flags)]))


def tip(text: str) -> str:
    """Escapes a text for a tooltip, which always guesses whether it has markup."""
    return text and f"<p style='white-space: pre-wrap'>{html.escape(text[:_LONGEST_TIP])}</p>"


def matches(search: str, *texts: str | None) -> bool:
    """Returns whether every word of the search is somewhere in the texts."""
    if not search:
        return True
    haystack = " ".join(filter(None, texts)).casefold()
    return all(word in haystack for word in search.casefold().split())
