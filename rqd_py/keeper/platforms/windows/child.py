"""Starts a command's first process, which is `first_process.py`, and shares memory with it."""

import mmap
import os
import subprocess
from typing import NamedTuple

from rqd_py.keeper.messages import Request, Task, to_line
from rqd_py.keeper.patterns import Findings
from rqd_py.keeper.platforms.windows.job_objects import PRIORITY
from rqd_py.keeper.platforms.windows.log_pipe import LogPipe
from rqd_py.keeper.platforms.windows.win32 import own_python
from rqd_py.keeper.spawn import REPORT_BYTES, Report


class SharedMemory(NamedTuple):
    """What the keeper and one first process both have."""

    report: mmap.mmap
    findings: mmap.mmap
    stop: mmap.mmap
    """One byte, which the keeper sets to have the command asked to end."""

    @classmethod
    def named(cls, name: str) -> "SharedMemory":
        sizes = REPORT_BYTES, mmap.PAGESIZE, 1
        return cls(*(mmap.mmap(-1, size, f"{name}-{n}") for n, size in enumerate(sizes)))


class Child:
    """A command's first process. It starts nothing until it has been given its task."""

    def __init__(self, task: Task, pipe: LogPipe, scratch: str, searched: LogPipe | None) -> None:
        self._name = f"cuefarm-{os.urandom(8).hex()}"
        self._memory = SharedMemory.named(self._name)
        self.findings = Findings(self._memory.findings) if task.has_patterns else None
        self.report = Report(self._memory.report)
        self._order = to_line(Request([task]))
        self._pipe, self._scratch, self._searched = pipe, scratch, searched

    def start(self) -> "subprocess.Popen[bytes]":
        """Starts it on a hidden console of its own, which is what Ctrl-Break is later sent to."""
        handles = self._searched.handles if self._searched else []
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        # With room for the whole task, so that a slow process never holds the keeper up.
        self._input = LogPipe.holding(len(self._order) + mmap.PAGESIZE)
        try:
            return subprocess.Popen(
                [*own_python("first_process"), self._name, self._scratch, *map(str, handles)],
                stdin=self._input.descriptor,
                stdout=self._pipe.writer,
                stderr=self._pipe.writer,
                startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [*handles]}),
                creationflags=subprocess.CREATE_NO_WINDOW | PRIORITY,
            )
        except OSError:
            self._input.close()
            raise

    def release(self, *, with_task: bool) -> None:
        """Lets it go on, once it is in its job. Without its task, it only ends."""
        if with_task:
            os.write(self._input.writer, self._order)
        self._input.close()

    def ask_to_end(self) -> None:
        self._memory.stop[0] = True
