"""Manages an attempt's log: what the frame prints, the keeper's notes, and its size limit."""

import errno
import os
import shlex
import time
from collections.abc import Iterable
from contextlib import suppress

from rqd_py.keeper.messages import Task
from rqd_py.keeper.notes import note_line
from rqd_py.keeper.platforms import files

_SHOWN_COMMAND = 2000
_TAIL_BYTES = 8192
_TAIL_LINES = 40
_MOST_SEARCHED_BYTES = 32 << 20
"""How far back the tail is looked for, past lines that were redrawn again and again."""
_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EROFS
_LEAST_ROOM_BYTES = 1 << 16


def shown_command(words: Iterable[str]) -> str:
    return shlex.join(words).replace("\n", "\\n")[:_SHOWN_COMMAND]


class Log:
    """An open log file, with its size limit and when it last grew."""

    def __init__(self, descriptor: int, limit_mib: int | None = None) -> None:
        self.descriptor = descriptor
        self.limit_mib = limit_mib
        self.was_cut = False
        self.gap: OSError | None = None
        """Why some of what the frame printed could not be written."""
        self._size = 0
        self._refusal: OSError | None = None
        self.grew_at = time.monotonic()

    @classmethod
    def create(cls, task: Task) -> "Log":
        """Creates a task's log and writes its heading.

        Raises if it cannot take that line, since the frame would then fail for our fault.
        """
        owner = [] if task.uid is None else [task.uid, task.gids[0]]
        place = _place(task.log_root, task.log_path)
        log = cls(files.create_log(*place, owner, task.log_link), task.log_limit_mib)
        log.note(task.log_heading)
        if trouble := log.disk_trouble():
            log.close()
            raise OSError(trouble.errno, trouble.strerror, task.log_path)
        return log

    @classmethod
    def reopen(cls, root: str, path: str, inode: int | None) -> "Log | None":
        """Opens an earlier keeper's log, or returns None.

        It must be the very file that was made, since its last lines are shown to others.
        """
        try:
            log = cls(files.open_log(*_place(root, path), to_append=True))
        except OSError:
            return None
        if inode not in (None, log.inode):
            log.close()
            return None
        return log

    @property
    def inode(self) -> int:
        return os.fstat(self.descriptor).st_ino

    def append(self, printed: bytes) -> None:
        """Appends what the frame printed. What the disk refuses is dropped, to spare the frame."""
        self.grew_at = time.monotonic()
        try:
            while printed and not self.was_cut:
                written = os.write(self.descriptor, printed)
                self._size, printed = self._size + written, printed[written:]
        except OSError as error:
            self.gap = error
        if self.limit_mib and self._size > self.limit_mib << 20:
            self.enforce_limit()

    def note(self, text: str) -> None:
        """Appends a note on a line of its own. A full disk loses the note, and nothing else."""
        try:
            separator = b"" if self._last(1) in (b"", b"\n") else b"\n"
            os.write(self.descriptor, separator + note_line(text))
        except OSError as error:
            self._refusal = error if error.errno in _DISK_ERRORS else None

    def disk_trouble(self) -> OSError | None:
        """Returns an error if the log's disk is nearly full, or has refused a note.

        A note may still fit into the file's last block when nothing else does.
        """
        with suppress(OSError):
            room = files.free_bytes(self.descriptor)
            if room is not None and room < _LEAST_ROOM_BYTES:
                return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return self._refusal or (self.gap if self.gap and self.gap.errno in _DISK_ERRORS else None)

    def enforce_limit(self) -> None:
        """Notes any growth, and cuts the log at its limit.

        The head stays, since it shows the cause of a flood.
        """
        with suppress(OSError):
            if (size := os.fstat(self.descriptor).st_size) != self._size:
                self._size, self.grew_at = size, time.monotonic()
            if self.limit_mib and size > self.limit_mib << 20:
                self.was_cut = True
                os.ftruncate(self.descriptor, self.limit_mib << 20)

    def tail(self) -> str | None:
        """Returns the last lines, each as it last stood if carriage returns redrew it."""
        count = _TAIL_BYTES
        while True:
            try:
                data = self._last(count)
            except OSError:
                return None
            lines = data.removesuffix(b"\n").rsplit(b"\n", _TAIL_LINES)
            drawn = (line.rstrip(b"\r").rpartition(b"\r")[2] for line in lines[-_TAIL_LINES:])
            kept = b"\n".join(drawn) + b"\n" * data.endswith(b"\n")
            has_enough = len(lines) > _TAIL_LINES or len(kept) >= _TAIL_BYTES
            if has_enough or len(data) < count or count >= _MOST_SEARCHED_BYTES:
                return kept[-_TAIL_BYTES:].decode(errors="replace")
            count *= 8

    def close(self) -> None:
        with suppress(OSError):  # NFS reports failed writes here
            os.close(self.descriptor)

    def _last(self, count: int) -> bytes:
        start = max(os.fstat(self.descriptor).st_size - count, 0)
        return files.read_at(self.descriptor, count, start)


def _place(root: str, path: str) -> tuple[str, str]:
    """Splits a log's path into the log root and the name below it."""
    root = root or path.rpartition("/")[0]  # an older agent names none
    return root or "/", path.removeprefix(root).lstrip("/")
