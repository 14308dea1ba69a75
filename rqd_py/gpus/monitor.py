"""The cards as the probe last saw them. One bad card hides no other, and a blip drops none."""

import asyncio
import json
import logging
import sys
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from cuefarm.link import CardOffer, CardReading
from rqd_py.tasks import own_environment

_CALL_SECONDS = 20.0  # without persistence mode, NVML takes seconds to start on a large host
_REST_SECONDS = 60.0
_MISSES_ALLOWED = 2

_log = logging.getLogger(__name__)


class Monitor:
    def __init__(self, call_seconds: float = _CALL_SECONDS) -> None:
        self.readings: dict[str, CardReading] = {}
        """By UUID, of the cards that answered the last poll."""
        self.process_memory_mib: dict[int, int] = {}
        """By process id, over all cards."""
        self._call_seconds = call_seconds
        self._offers: dict[str, CardOffer] = {}
        self._misses = Counter[str]()
        """Polls in a row, for every card ever seen."""
        self._child: asyncio.subprocess.Process | None = None
        self._resting_until: dict[str, float] = {}
        self._troubles: dict[str, str | None] = {}

    @property
    def offers(self) -> tuple[CardOffer, ...]:
        return tuple(sorted(self._offers.values(), key=lambda offer: (offer.index, offer.uuid)))

    async def poll(self) -> None:
        count = (await self._ask("count")).get("count", 0)
        answers = [await self._ask(str(index)) for index in range(count)]
        if not count:
            await self.close()  # a new process gets a fresh start with the driver
        self.readings, process_memory = {}, Counter[int]()
        for answer in answers:
            if "offer" in answer:
                offer = CardOffer(**answer["offer"])
                self._offers[offer.uuid] = offer
                self.readings[offer.uuid] = CardReading(**answer["reading"])
                process_memory.update(dict(answer["processes"]))
        self.process_memory_mib = dict(process_memory)
        lost = [index for index, answer in enumerate(answers) if answer.get("lost")]
        for offer in self.offers:
            answered = offer.uuid in self.readings
            self._misses[offer.uuid] = 0 if answered else self._misses[offer.uuid] + 1
            if not answered and (offer.index in lost or self._misses[offer.uuid] > _MISSES_ALLOWED):
                del self._offers[offer.uuid]

    async def close(self) -> None:
        if child := self._child:
            self._child = None
            # One that is stuck in the driver may never end, so it is not waited for long.
            with suppress(ProcessLookupError, TimeoutError):
                child.kill()
                await asyncio.wait_for(child.communicate(), 1)

    async def _ask(self, question: str) -> dict[str, Any]:
        if time.monotonic() < self._resting_until.get(question, 0):
            return {}
        try:
            async with asyncio.timeout(self._call_seconds):
                answer = await self._exchange(question)
        except (OSError, ValueError) as error:
            await self.close()
            hung = isinstance(error, TimeoutError)
            answer = {"error": "no answer in time" if hung else "the probe ended", "hung": hung}
        # A host that never had a card is not worth a new process every few seconds.
        if answer.get("hung") or (answer.get("no_driver") and not self._misses):
            self._resting_until[question] = time.monotonic() + _REST_SECONDS
        self._log_change(question, answer)
        return answer

    async def _exchange(self, question: str) -> dict[str, Any]:
        self._child = self._child or await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "rqd_py.gpus.probe"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            cwd="/",
            env=own_environment(),
            start_new_session=True,
            limit=1 << 22,
        )
        assert self._child.stdin
        assert self._child.stdout
        self._child.stdin.write(f"{question}\n".encode())
        return dict(json.loads(await self._child.stdout.readline()))

    def _log_change(self, question: str, answer: dict[str, Any]) -> None:
        trouble, subject = answer.get("error"), "NVML" if question == "count" else f"GPU {question}"
        if trouble != self._troubles.get(question):
            if answer.get("no_driver"):
                _log.info("No NVIDIA driver was found, so this host takes only CPU frames.")
            elif trouble:
                _log.warning("%s cannot be read: %s.", subject, trouble)
            else:
                _log.info("%s can be read again.", subject)
        self._troubles[question] = trouble
