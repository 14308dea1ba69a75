"""Passes a command's output on to its log, and has it searched for its layer's patterns."""

import os
import select
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from rqd_py.keeper.messages import Task
from rqd_py.keeper.patterns import Findings, Search

_READ_BYTES = 1 << 16
_PIPE_BYTES = 1 << 20
"""The most that a frame can make its pipe hold."""


class Searcher:
    """Stands between a command and its log. It is made before the command is forked."""

    def __init__(self, task: Task, findings: Findings, slot_pipe: int | None = None) -> None:
        """Given the pipe of a slot, it also searches what the slot's other processes print."""
        self._search = Search(task, findings, _time_limit).search
        self._is_in_slot = slot_pipe is not None
        if slot_pipe is None:
            self._reader, self._writer = os.pipe()
        else:  # opened anew, so that it blocks when full
            self._reader, self._writer = slot_pipe, os.open(f"/proc/self/fd/{slot_pipe}", os.O_RDWR)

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


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError in a search that backtracks. It counts CPU time, which parking halts."""
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _interrupt(*_: object) -> NoReturn:
    raise TimeoutError
