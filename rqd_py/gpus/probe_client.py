"""Puts questions to the probe, each with a time limit. A probe that hangs or dies is replaced."""

import asyncio
import json
import logging
import sys
import time
from contextlib import suppress
from typing import Any

from rqd_py.children import own_environment
from rqd_py.keeper.platforms import machine

CALL_SECONDS = 20.0  # without persistence mode, NVML takes seconds to start on a large host
_REST_SECONDS = 60.0

_log = logging.getLogger(__name__)


class ProbeClient:
    """The agent's end of the probe, which it starts when it is first needed."""

    def __init__(self, call_seconds: float) -> None:
        self._call_seconds = call_seconds
        self._child: asyncio.subprocess.Process | None = None
        self._resting_until: dict[str, float] = {}
        self._answers: dict[str, dict[str, Any]] = {}
        self._had_driver = False
        self._turn = asyncio.Lock()
        self._unanswered = 0
        """How many answers the probe owes, which is over one if an asker was cancelled."""

    async def ask(self, question: str) -> dict[str, Any]:
        """Returns the probe's answer, or one with an `error`.

        A question that hung is not asked again for a while, and gets its last answer meanwhile.
        """
        if time.monotonic() < self._resting_until.get(question, 0):
            return self._answers[question]
        async with self._turn:
            try:
                async with asyncio.timeout(self._call_seconds):
                    answer = await self._exchange(question)
            except (OSError, ValueError) as error:
                await self.close()
                hung = isinstance(error, TimeoutError)
                answer = {"error": "no answer in time" if hung else "the probe ended", "hung": hung}
        self._had_driver |= "count" in answer
        # A host that never had a driver is not worth a new process every few seconds.
        if answer.get("hung") or (answer.get("no_driver") and not self._had_driver):
            self._resting_until[question] = time.monotonic() + _REST_SECONDS
        if answer.get("error") != self._answers.get(question, {}).get("error"):
            _log_change(question, answer)
        self._answers[question] = answer
        return answer

    async def close(self) -> None:
        if child := self._child:
            self._child, self._unanswered = None, 0
            # One that is stuck in the driver may never end, so it is not waited for long.
            with suppress(ProcessLookupError, TimeoutError):
                child.kill()
                await asyncio.wait_for(child.communicate(), 1)

    async def _exchange(self, question: str) -> dict[str, Any]:
        child = self._child = self._child or await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "rqd_py.gpus.probe"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=own_environment(),
            limit=1 << 22,
            **machine.detached(),
        )
        assert child.stdin
        assert child.stdout
        child.stdin.write(f"{question}\n".encode())
        self._unanswered += 1
        while self._unanswered and (line := await child.stdout.readline()):
            self._unanswered = max(self._unanswered - 1, 0)
        return dict(json.loads(line))


def _log_change(question: str, answer: dict[str, Any]) -> None:
    subject = f"GPU {question}" if question.isdigit() else f"NVML's {question}"
    subject = subject.replace("NVML's work", "The work on GPU")
    if answer.get("no_driver"):
        _log.info("No NVIDIA driver was found, so this host takes only CPU frames.")
    elif trouble := answer.get("error"):
        _log.warning("%s cannot be read: %s.", subject, trouble)
    else:
        _log.info("%s can be read again.", subject)
