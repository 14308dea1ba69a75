"""The cause of a frame's death in one line, from its exit status and its last words."""

import re
import signal
import zlib
from collections.abc import Collection

from cuefarm.values.complaints import gravity_of

KILLED = "it was killed by a wrangler"

_SUMMARY = re.compile(
    r"\b\d+ errors?\b|\bexit(ing|ed)?\b|\b(render|job|task) failed\W*$", re.IGNORECASE
)
_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f-\x9f]")
_FIGURES = re.compile(r"0x[0-9a-f]+|[0-9]+", re.IGNORECASE)
_NAME_WITH_RETURN = re.compile(r"(^|\\r\W|\^M): (not found|command not|no such|bad int)", re.I)
"""How shells and env say that a name ends in a carriage return. Printed raw, it hides the name."""
_LONGEST = 200


def cause_of(exit_code: int | None, reason: str | None, log_tail: str | None) -> str:
    if reason:
        return reason
    # An older agent keeps every redraw of a line.
    drawn = (line.rstrip("\r").rpartition("\r")[2] for line in (log_tail or "").split("\n"))
    lines = (_NOISE.sub("", line).strip() for line in drawn)
    printed = [line for line in lines if line and not line.startswith("[cuefarm]")]
    # A program that aborts has just said why. One that is cut down has not.
    if exit_code and -exit_code in signal.valid_signals() - {signal.SIGABRT}:
        return f"signal {-exit_code} ({signal.strsignal(-exit_code)})"
    errors = [line for line in printed if gravity_of(line) == "error"]
    telling = (
        [line for line in errors if not _SUMMARY.search(line)]
        or errors
        or [line for line in printed if gravity_of(line) != "warning"]
        or printed
    )
    if not telling:
        return f"exit code {exit_code}, and it printed nothing"
    cause = telling[-1][:_LONGEST]
    return (
        f"{cause} (a script may have CRLF line ends)" if _NAME_WITH_RETURN.search(cause) else cause
    )


def pattern_of(cause: str) -> str:
    """Blanks a cause's figures, so that causes that differ only in frame or time are one."""
    return _FIGURES.sub("#", cause)


def common_text(causes: Collection[str]) -> str:
    """Merges causes that have one pattern, with a # only where their figures differ."""
    columns = zip(*map(_FIGURES.findall, causes), strict=False)
    figures = (each[0] if len(set(each)) == 1 else "#" for each in columns)
    return _FIGURES.sub(lambda _: next(figures, "#"), next(iter(causes)))


def group_id(exit_code: int | None, pattern: str) -> str:
    return f"{zlib.crc32(f'{exit_code} {pattern}'.encode()):08x}"[:6]
