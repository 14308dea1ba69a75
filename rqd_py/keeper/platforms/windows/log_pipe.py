"""Carries what a frame prints to the keeper, which appends it to the log."""

import msvcrt
import os
from ctypes import byref
from ctypes.wintypes import DWORD, HANDLE

from rqd_py.keeper.messages import Task
from rqd_py.keeper.platforms.windows.win32 import checked, kernel32

_PIPE_BYTES = 1 << 20
"""Enough that a frame seldom waits between two looks of the keeper."""


class LogPipe:
    """Both ends of a pipe, as descriptors."""

    def __init__(self, reading_handle: int, writing_handle: int) -> None:
        self.handles = [reading_handle, writing_handle]
        self.descriptor = msvcrt.open_osfhandle(reading_handle, os.O_RDONLY)
        self.writer = msvcrt.open_osfhandle(writing_handle, os.O_WRONLY)

    @classmethod
    def create(cls, task: Task) -> "LogPipe":
        return cls.holding(_PIPE_BYTES)

    @classmethod
    def holding(cls, size: int) -> "LogPipe":
        """Makes a pipe that takes so many bytes before a write waits."""
        reading, writing = HANDLE(), HANDLE()
        checked(kernel32.CreatePipe(byref(reading), byref(writing), None, size))
        return cls(reading.value or 0, writing.value or 0)

    def read(self) -> bytes:
        """Returns what is there now."""
        waiting = DWORD()
        kernel32.PeekNamedPipe(HANDLE(self.handles[0]), None, 0, None, byref(waiting), None)
        return os.read(self.descriptor, waiting.value) if waiting.value else b""

    def close(self) -> None:
        os.close(self.descriptor)
        os.close(self.writer)
