"""Carries what a frame prints to the keeper, which appends it to the log.

If the log itself were the frame's output, `> /dev/stderr` would open it again and empty it. The
frame's end of the pipe is open for reading too. So a frame whose keeper has died gets no SIGPIPE,
and what it has printed waits for the next keeper.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from rqd_py.keeper.messages import Task

_READ_BYTES = 1 << 20
"""The most that a frame can make its pipe hold, so one read empties it."""


class LogPipe:
    """The keeper's end of a frame's standard output and error."""

    def __init__(self, path: str) -> None:
        # As a writer too, it is not woken for ever once the frame has closed its end.
        self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    @classmethod
    def create(cls, task: Task) -> "LogPipe":
        reader, writer = os.pipe()
        try:
            if task.uid is not None:  # or its owner could not open /dev/stderr
                os.fchown(reader, task.uid, task.gids[0])
            return cls(f"/proc/self/fd/{reader}")
        finally:
            os.close(reader)
            os.close(writer)

    @classmethod
    def find(cls, inode: int, pids: Iterable[int]) -> "LogPipe | None":
        """Opens an earlier keeper's pipe, through any of these processes that still has it."""
        for pid in pids:
            with suppress(OSError):
                for name in sorted(os.listdir(folder := f"/proc/{pid}/fd"), key=int):
                    if os.readlink(f"{folder}/{name}") == f"pipe:[{inode}]":
                        return cls._if_same(f"{folder}/{name}", inode)
        return None

    @classmethod
    def _if_same(cls, path: str, inode: int) -> "LogPipe | None":
        """Opens a descriptor of another process, unless that has just put another file there."""
        handle = os.open(path, os.O_PATH)
        try:
            own = f"/proc/self/fd/{handle}"
            return cls(own) if os.readlink(own) == f"pipe:[{inode}]" else None
        finally:
            os.close(handle)

    @property
    def inode(self) -> int:
        return os.fstat(self.descriptor).st_ino

    def open_for_frame(self) -> int:
        """Returns a descriptor to print to. It is opened anew, so that it blocks when full."""
        return os.open(f"/proc/self/fd/{self.descriptor}", os.O_RDWR)

    def become_output(self) -> None:
        """Makes it this process's standard output and error."""
        own = self.open_for_frame()
        os.dup2(own, 1)
        os.dup2(own, 2)
        os.close(own)

    def read(self) -> bytes:
        try:
            return os.read(self.descriptor, _READ_BYTES)
        except BlockingIOError:
            return b""

    def close(self) -> None:
        os.close(self.descriptor)
