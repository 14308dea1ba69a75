"""Keeps the child processes that inspect pictures. They start when needed, and end when idle."""

import asyncio
import importlib.util
import logging
import sys
import time
from asyncio.subprocess import PIPE, Process

from cuefarm.model.pictures import Inspection
from rqd_py.children import own_environment
from rqd_py.keeper.platforms import machine
from rqd_py.pictures.messages import Question, answer_from, question_line, unchecked

_MOST_AT_ONCE = 8
_IDLE_SECONDS = 3600
_START_SECONDS = 60
_ONE_THREAD = {"OPENIMAGEIO_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
"""A process that forks must have no threads, and a spare arena would add to its limit on memory."""

_log = logging.getLogger(__name__)


def is_installed() -> bool:
    return all(map(importlib.util.find_spec, ("OpenImageIO", "numpy", "PIL")))


class Inspectors:
    """A few inspectors, each of which takes one question at a time."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(min(len(machine.usable_cpus()), _MOST_AT_ONCE))
        self._idle: dict[Process, asyncio.TimerHandle] = {}

    async def ask(self, question: Question) -> Inspection:
        """Returns what an inspector finds, or that the picture is unchecked if it fails."""
        async with self._turns:
            child = None
            try:
                child = self._take_idle() or await _start()
                assert child.stdin
                assert child.stdout
                child.stdin.write(question_line(question))
                asked_at = time.monotonic()
                async with asyncio.timeout(question.seconds + _START_SECONDS):
                    line = await child.stdout.readuntil()
                if time.monotonic() - asked_at < question.seconds:  # or the check may still run
                    loop = asyncio.get_running_loop()
                    self._idle[child] = loop.call_later(_IDLE_SECONDS, self._retire, child)
                return answer_from(line)
            except (OSError, EOFError, asyncio.LimitOverrunError) as error:
                _log.warning("An inspector of pictures failed: %r.", error)
                return unchecked(question.file, "the check could not run; see the agent's log")
            finally:
                if child and child not in self._idle:
                    await _end(child)

    async def close(self) -> None:
        while child := self._take_idle():
            await _end(child)

    def _take_idle(self) -> Process | None:
        while self._idle:
            child, timer = self._idle.popitem()
            timer.cancel()
            if child.returncode is None:
                return child
        return None

    def _retire(self, child: Process) -> None:
        del self._idle[child]
        assert child.stdin
        child.stdin.close()


async def _start() -> Process:
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-X", "utf8", "-m", "rqd_py.pictures"),
        stdin=PIPE,
        stdout=PIPE,
        env=own_environment() | _ONE_THREAD,
        **machine.detached(),
    )


async def _end(child: Process) -> None:
    if child.returncode is None:
        machine.kill_detached(child.pid)
    await child.wait()
