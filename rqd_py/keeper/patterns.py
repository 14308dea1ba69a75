"""Searches what a frame prints for its progress, and for the lines that fail it.

The search runs in the frame's own first process, which passes the output on to the log. So a slow
pattern or a flood of lines costs that frame alone, and the keeper only reads the findings.
"""

import math
import mmap
import os
import re
import struct
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from rqd_py.keeper.messages import Task
from rqd_py.keeper.notes import note_line

TimeLimit = Callable[[float], AbstractContextManager[None]]
"""Raises TimeoutError in a block that takes over so many seconds of CPU time."""

_SEARCHED_BYTES = 4000
"""How much of each line is searched. A pattern that begins with `.*` takes the square of that."""
_QUOTED_CHARACTERS = 500
_SEARCH_SECONDS = 3
"""The CPU time that a pattern may take over one read."""
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_STATUS = struct.Struct("200s")
_FINDINGS = struct.Struct(f"d{_STATUS.size}s?")
"""The progress, the status, and whether the reason for a failure follows."""


class Findings:
    """What the patterns have found, in memory that the frame's first process shares."""

    def __init__(self, memory: mmap.mmap) -> None:
        self._memory = memory
        self.note_progress(math.nan)

    @property
    def progress(self) -> float | None:
        progress = float(_FINDINGS.unpack_from(self._memory)[0])
        return None if math.isnan(progress) else progress

    @property
    def status(self) -> str | None:
        status: bytes = _FINDINGS.unpack_from(self._memory)[1]
        return status.rstrip(b"\0").decode(errors="ignore") or None

    @property
    def failure(self) -> str | None:
        if not _FINDINGS.unpack_from(self._memory)[2]:
            return None
        return self._memory[_FINDINGS.size :].rstrip(b"\0").decode(errors="replace")

    def note_progress(self, progress: float) -> None:
        struct.pack_into("d", self._memory, 0, progress)

    def note_status(self, status: str) -> None:
        _STATUS.pack_into(self._memory, struct.calcsize("d"), status.encode())

    def note_failure(self, reason: str) -> None:
        self._memory.seek(_FINDINGS.size)
        self._memory.write(reason.encode(errors="replace"))
        self._memory[_FINDINGS.size - 1] = True  # last, since the keeper may read at any moment


class Search:
    """Searches a command's output, piece by piece."""

    def __init__(self, task: Task, findings: Findings, time_limit: TimeLimit) -> None:
        self._findings, self._time_limit = findings, time_limit
        self._progress = re.compile(task.progress_pattern) if task.progress_pattern else None
        self._fail = re.compile(task.fail_pattern) if task.fail_pattern else None
        self._status = re.compile(task.status_pattern) if task.status_pattern else None
        self._unfinished = b""

    def search(self, printed: bytes) -> None:
        # The dot makes sure that the last piece is an unfinished line.
        *whole, last = _COLOUR.sub(b"", self._unfinished + printed + b".").splitlines()
        self._unfinished = last[:-1][:_SEARCHED_BYTES]
        lines = [line[:_SEARCHED_BYTES].decode(errors="replace") for line in whole if line]
        if self._status and (
            said := next(filter(None, map(self._status.match, lines[::-1])), None)
        ):
            self._findings.note_status(said[1])
        try:
            with self._time_limit(_SEARCH_SECONDS):
                failing = next(filter(self._fail.search, lines), "") if self._fail else ""
            reason = failing and f"its fail_pattern matched: {failing.strip()[:_QUOTED_CHARACTERS]}"
        except TimeoutError:
            reason = _too_slow("fail_pattern")
        if reason:
            self._fail = None
            self._findings.note_failure(reason)
        try:
            with self._time_limit(_SEARCH_SECONDS):
                # A bar that redraws itself never finishes its line.
                self._look_for_progress([*lines, self._unfinished.decode(errors="replace")])
        except TimeoutError:
            self._progress, trouble = None, _too_slow("progress_pattern")
            os.write(1, b"\n" + note_line(f"No more progress is shown, as {trouble}."))

    def _look_for_progress(self, lines: list[str]) -> None:
        matches = map(self._progress.search, reversed(lines)) if self._progress else ()
        for match in filter(None, matches):
            with suppress(ValueError, TypeError, ZeroDivisionError):  # it caught no numbers
                done, total, *_ = *map(float, match.groups()), 100
                self._findings.note_progress(min(max(done / total, 0), 1))
                return


def _too_slow(field: str) -> str:
    return f"its {field} took over {_SEARCH_SECONDS} s to search a part of the log; simplify it"
