"""Writes quantities and times as a wrangler reads them. What is not known is an empty string."""

import difflib
import functools
import html
import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

import cuefarm
from cuefarm.model.forecast import effect_of
from cuefarm.model.records.hosts import loan_note, shown_state
from cuefarm.model.records.jobs import frames_done, job_counts, parked_apart
from cuefarm.values.units import counted, format_duration, format_size

__all__ = ["counted", "frames_done", "job_counts", "loan_note", "parked_apart", "shown_state"]

FRAME_STATES = ("succeeded", "eaten", "dead", "held", "running", "parked", "waiting", "depend")
"""The states that a frame is shown in, in the order of a progress bar.

To the farm, a parked frame is a running one.
"""

ENDED_STATES = ("succeeded", "dead", "eaten", "held")
"""Those of a frame that is not about to write its outputs."""

_FLAGS = {"unbooked_gpu": "used a GPU that it did not book", "unused_gpu": "never used its GPU"}
_LONGEST_TIP = 2000

_Run = cuefarm.FrameInfo | cuefarm.AttemptInfo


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


def clock(at: datetime | None) -> str:
    """Writes a time to the minute, with its day unless that is today."""
    if at is None:
        return ""
    local = at.astimezone()
    days = abs((local.date() - datetime.now().astimezone().date()).days)
    return f"{local:%b %d %H:%M}" if days > 5 else f"{local:%a %H:%M}" if days else f"{local:%H:%M}"


def effect(forecast: cuefarm.Forecast) -> str:
    return effect_of(forecast) or ""


def frame_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[state]:,} {state}" for state in FRAME_STATES if counts.get(state))


def job_state(job: cuefarm.JobInfo) -> str:
    """Returns the word that says most about a job, which is not always the farm's state."""
    if job.state == "succeeded":
        return ending(job.frames)
    if job.state not in ("queued", "running"):
        return job.state
    if job.parked:
        return "parked"
    is_moving = job.frames["running"] or job.frames["waiting"]
    return "held" if job.frames["held"] and not is_moving else job.state


def ending(counts: Mapping[str, int]) -> str:
    """Returns the state of a job or a layer whose frames are all done with."""
    if not counts["eaten"]:
        return "succeeded"
    return "part eaten" if counts["succeeded"] else "eaten"


def seconds_so_far(run: _Run) -> float | None:
    """Returns how long an attempt that has not ended has run. It stands still while parked."""
    if run.parked or not run.started_at:
        return run.run_seconds
    return seconds_since(run.started_at) - (run.parked_seconds or 0)


def cards_of(run: _Run) -> str:
    return "" if run.parked else ",".join(map(str, run.gpu_indices))


def note(run: _Run) -> str:
    parking = f"parked for {duration(run.parked_seconds)}" if run.parked_seconds else ""
    status = None if run.exit_code == 0 else run.status
    flags = (_FLAGS.get(flag, flag) for flag in run.flags)
    return "; ".join(filter(None, [status, run.reason, *flags, parking]))


def pairs(values: Mapping[str, str]) -> str:
    return "  ".join(f"{name}={value}" for name, value in values.items())


def if_new_show(name: str, known: Collection[str]) -> str:
    """Returns a caution if the name would make a new show, as a slip of the hand does."""
    if name in known:
        return ""
    nearest = difflib.get_close_matches(name, known, n=1)
    others = f" The farm has {', '.join(sorted(known)[:8])}." if known else ""
    advice = f" Did you mean {nearest[0]!r}?" if nearest else others
    return f"There is no show {name!r} yet, so this would make it.{advice}"


@functools.lru_cache(maxsize=50_000)
def natural(text: str) -> str:
    """Returns a key by which render2 sorts before render10, in any case."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.casefold())


def tip(text: str) -> str:
    """Escapes a text for a tooltip, which always guesses whether it has markup."""
    return text and f"<p style='white-space: pre-wrap'>{html.escape(text[:_LONGEST_TIP])}</p>"


def matches(search: str, *texts: str | None) -> bool:
    """Returns whether every word of the search is somewhere in the texts."""
    if not search:
        return True
    haystack = " ".join(filter(None, texts)).casefold()
    return all(word in haystack for word in search.casefold().split())
