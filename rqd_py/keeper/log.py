"""An attempt's log. The frame writes to it directly, and the keeper only adds notes and caps it."""

import os
import time
from contextlib import suppress
from pathlib import Path

from rqd_py.keeper.messages import Task

_TAIL_BYTES = 8192
_TAIL_LINES = 40
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW


def note_line(text: str) -> bytes:
    return f"[cuefarm] {text}\n".encode(errors="replace")


class Log:
    def __init__(self, descriptor: int, limit_mib: int | None = None) -> None:
        self.descriptor = descriptor
        self.limit_mib = limit_mib
        self.was_cut = False
        self._size = 0
        self.grew_at = time.monotonic()

    @classmethod
    def create(cls, task: Task) -> "Log":
        path = Path(task.log_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # so as never to write through a link that someone planted
        log = cls(os.open(path, _FLAGS | os.O_CREAT | os.O_EXCL, 0o644), task.log_limit_mib)
        if task.uid is not None:
            with suppress(OSError):  # shared storage may not take root for root
                os.fchown(log.descriptor, task.uid, task.gids[0])
        log.note(task.log_heading)
        return log

    @classmethod
    def reopen(cls, path: str) -> "Log | None":
        try:
            return cls(os.open(path, _FLAGS))
        except OSError:
            return None

    def note(self, text: str) -> None:
        """On a line of its own. A full disk loses the note, and nothing else."""
        with suppress(OSError):
            separator = b"" if self._last(1) in (b"", b"\n") else b"\n"
            os.write(self.descriptor, separator + note_line(text))

    def enforce_limit(self) -> None:
        """Keeps the head, which is where the cause of a flood is."""
        with suppress(OSError):
            if (size := os.fstat(self.descriptor).st_size) != self._size:
                self._size, self.grew_at = size, time.monotonic()
            if self.limit_mib and size > self.limit_mib << 20:
                self.was_cut = True
                os.ftruncate(self.descriptor, self.limit_mib << 20)

    def tail(self) -> str | None:
        try:
            lines = self._last(_TAIL_BYTES).splitlines(keepends=True)
        except OSError:
            return None
        return b"".join(lines[-_TAIL_LINES:]).decode(errors="replace")

    def close(self) -> None:
        with suppress(OSError):  # NFS reports failed writes here
            os.close(self.descriptor)

    def _last(self, count: int) -> bytes:
        return os.pread(self.descriptor, count, max(os.fstat(self.descriptor).st_size - count, 0))
