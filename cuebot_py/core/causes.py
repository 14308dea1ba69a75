"""The cause of a frame's death in one line, from its exit status and its last words."""

import re
import signal
import zlib

KILLED = "it was killed by a wrangler"

_COMPLAINT = re.compile(
    r"error|fatal|exception|fail|cannot|can't|could not|unable|denied|not found|no such|missing"
    r"|invalid|out of memory|abort|fault",
    re.IGNORECASE,
)
_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f-\x9f]")
_FIGURES = re.compile(r"0x[0-9a-f]+|[0-9]+", re.IGNORECASE)
_LONGEST = 200


def cause_of(exit_code: int | None, reason: str | None, log_tail: str | None) -> str:
    if reason:
        return reason
    lines = (_NOISE.sub("", line).strip() for line in (log_tail or "").splitlines())
    printed = [line for line in lines if line and not line.startswith("[cuefarm]")]
    if complaint := next(filter(_COMPLAINT.search, reversed(printed)), None):
        return complaint[:_LONGEST]
    if exit_code is not None and -exit_code in signal.valid_signals():
        return f"signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return printed[-1][:_LONGEST] if printed else f"exit code {exit_code}, and it printed nothing"


def pattern_of(cause: str) -> str:
    """Causes that differ only in frame numbers, times and addresses are one."""
    return _FIGURES.sub("#", cause)


def group_id(exit_code: int | None, pattern: str) -> str:
    return f"{zlib.crc32(f'{exit_code} {pattern}'.encode()):08x}"[:6]
