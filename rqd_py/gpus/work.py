"""Reads how hard the cards work, and for whom, often enough for frames of a few seconds."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from rqd_py.gpus.monitor import Monitor
from rqd_py.gpus.tenants import are_legible
from rqd_py.keeper.messages import CardWork, Request

_POLL_SECONDS = 0.2
"""About the driver's shortest sample period, which is all that a reading of utilisation covers."""
_LONGEST_PERIOD_SECONDS = 1.2
_LONGEST_GAP_SECONDS = 2.0


class WorkWatch:
    """Turns the probe's samples and counters into rates, which the keeper adds up by frame."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._weights: dict[str, tuple[float, list[list[int]]]] = {}
        """When each card last gave samples of its processes, and what they were."""
        self._energy: dict[str, tuple[float, int]] = {}

    async def follow(
        self, cards: Callable[[], Collection[str]], send: Callable[[Request], None]
    ) -> NoReturn:
        """Keeps sending the keeper readings of the cards whose UUIDs `cards` returns."""
        while True:
            due = time.monotonic() + _POLL_SECONDS
            if uuids := cards():
                send(Request(work=await self._poll(uuids)))
            await asyncio.sleep(max(due - time.monotonic(), _POLL_SECONDS / 2))

    async def _poll(self, uuids: Collection[str]) -> list[CardWork]:
        """Reads these cards, apart from any that does not answer or does not list its processes."""
        return [
            CardWork(
                part["uuid"],
                part["at"],
                [[pid, mib or 0] for pid, mib in part["processes"]],
                are_legible(pid for pid, _ in part["processes"]),
                None if part["utilization"] is None else min(part["utilization"] / 100, 1),
                self._weights_of(part),
                self._watts(part),
            )
            for part in await self._monitor.read_work(uuids)
            if part["processes"] is not None
        ]

    def _weights_of(self, part: dict[str, Any]) -> list[list[int]] | None:
        """Returns the latest samples, which stand until the driver's next period is over."""
        if part["samples"] is None:
            return None
        if part["samples"]:
            self._weights[part["uuid"]] = part["at"], part["samples"]
        at, weights = self._weights.get(part["uuid"], (0, []))
        return weights if part["at"] - at < _LONGEST_PERIOD_SECONDS else []

    def _watts(self, part: dict[str, Any]) -> float | None:
        """Returns the mean power since the last poll, or the present power if that is unknown."""
        last = self._energy.pop(part["uuid"], None)
        if (millijoules := part["millijoules"]) is not None:
            self._energy[part["uuid"]] = part["at"], millijoules
            if last and 0 < part["at"] - last[0] < _LONGEST_GAP_SECONDS and millijoules >= last[1]:
                return float((millijoules - last[1]) / 1000 / (part["at"] - last[0]))
        return None if part["milliwatts"] is None else float(part["milliwatts"] / 1000)
