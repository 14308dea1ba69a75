"""Searches what a frame prints for its progress, and for the lines that fail it.

The search runs in the frame's own first process, which passes the output on to the log. So a slow
pattern or a flood of lines costs that frame alone, and the keeper only reads the findings.
"""

import math
import mmap
import os
import re
import select
import signal
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from rqd_py.keeper.log import note_line
from rqd_py.keeper.messages import Task

_SEARCHED_BYTES = 4000
"""How much of each line is searched. A pattern that begins with `.*` takes the square of that."""
_QUOTED_CHARACTERS = 500
_READ_BYTES = 1 << 16
_PIPE_BYTES = 1 << 20
"""The most that a frame can make its pipe hold."""
_SEARCH_SECONDS = 3
"""The CPU time that a pattern may take over one read."""
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_STATUS = struct.Struct("200s")
_FINDINGS = struct.Struct(f"d{_STATUS.size}s?")
"""The progress, the status, and whether the reason for a failure follows."""


class Findings:
    """What the patterns have found, in memory that the frame's first process shares."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, mmap.PAGESIZE)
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
    """Stands between a command and its log. It is made before the command is forked."""

    def __init__(self, task: Task, findings: Findings, slot_pipe: int | None = None) -> None:
        """Given the pipe of a slot, it also searches what the slot's other processes print."""
        self._findings = findings
        self._progress = re.compile(task.progress_pattern) if task.progress_pattern else None
        self._fail = re.compile(task.fail_pattern) if task.fail_pattern else None
        self._status = re.compile(task.status_pattern) if task.status_pattern else None
        self._is_in_slot = slot_pipe is not None
        if slot_pipe is None:
            self._reader, self._writer = os.pipe()
        else:  # opened anew, so that it blocks when full
            self._reader, self._writer = slot_pipe, os.open(f"/proc/self/fd/{slot_pipe}", os.O_RDWR)
        self._unfinished = b""

    def become_output(self) -> None:
        os.dup2(self._writer, 1)
        os.dup2(self._writer, 2)

    def follow(self, command: int) -> int:
        """Searches all that the command prints until it ends, and returns its wait status."""
        os.close(self._writer)
        signal.signal(signal.SIGVTALRM, _interrupt)
        signalled, waker = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)  # for the command's end
        is_open, (ended, status) = True, (0, 0)
        while not ended:
            ended, status = os.waitpid(command, os.WNOHANG if is_open else 0)
            ready = select.select([self._reader, signalled], [], [], 0 if ended else None)[0]
            if signalled in ready:
                os.read(signalled, _READ_BYTES)
            if is_open and self._reader in ready:
                printed = self._pass_on(_PIPE_BYTES if ended else _READ_BYTES)
                self._search(printed)
                is_open = bool(printed)
        self._search(b"\n")
        # What the command left behind may still print. In a slot, the next command passes that on.
        if is_open and not self._is_in_slot and os.fork() == 0:
            while self._pass_on(_READ_BYTES):
                pass
            os._exit(0)
        return status

    def _pass_on(self, most: int) -> bytes:
        printed = rest = os.read(self._reader, most)
        while rest:
            rest = rest[os.write(1, rest) :]
        return printed

    def _search(self, printed: bytes) -> None:
        # The dot makes sure that the last piece is an unfinished line.
        *whole, last = _COLOUR.sub(b"", self._unfinished + printed + b".").splitlines()
        self._unfinished = last[:-1][:_SEARCHED_BYTES]
        lines = [line[:_SEARCHED_BYTES].decode(errors="replace") for line in whole if line]
        if self._status and (
            said := next(filter(None, map(self._status.match, lines[::-1])), None)
        ):
            self._findings.note_status(said[1])
        try:
            with _time_limit():
                failing = next(filter(self._fail.search, lines), "") if self._fail else ""
            reason = failing and f"its fail_pattern matched: {failing.strip()[:_QUOTED_CHARACTERS]}"
        except TimeoutError:
            reason = _too_slow("fail_pattern")
        if reason:
            self._fail = None
            self._findings.note_failure(reason)
        try:
            with _time_limit():  # a bar that redraws itself never finishes its line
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


@contextmanager
def _time_limit() -> Iterator[None]:
    """Raises TimeoutError in a search that backtracks. It counts CPU time, which parking halts."""
    signal.setitimer(signal.ITIMER_VIRTUAL, _SEARCH_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _too_slow(field: str) -> str:
    return f"its {field} took over {_SEARCH_SECONDS} s to search a part of the log; simplify it"


def _interrupt(*_: object) -> NoReturn:
    raise TimeoutError
