"""One simulated host. It speaks through the real agent's stream and ledger."""

import asyncio
import os
import random
import time
from collections import deque
from dataclasses import replace

from cuefarm.client.config import Config
from cuefarm.model.agent_messages import (
    CardOffer,
    CardReading,
    Inventory,
    LogPart,
    LogRead,
    Move,
    MoveMade,
    Orders,
    Outcome,
    Readings,
    Report,
    Usage,
)
from cuefarm.model.capabilities import GPU_PARKING, PICTURES, PROVIDED
from rqd_py.dispatcher_stream import DispatcherStream
from rqd_py.ledger import Ledger
from rqd_py.simulated.render import Render

_STRAY_MIB = 3000


class SimulatedHost:
    """Obeys orders with pretended renders, and reports made-up readings of its cards."""

    def __init__(
        self, name: str, inventory: Inventory, config: Config, logs_kept: int, slowness: float
    ) -> None:
        self._slowness = slowness
        self._name = name
        self._boot = os.urandom(8).hex()
        self._inventory = inventory
        self._logs_kept = logs_kept
        self._stream = DispatcherStream(config)
        self._ledger = Ledger((), ())
        self._running: dict[str, tuple[Render, asyncio.TimerHandle]] = {}
        self._by_log: dict[str, Render] = {}
        self._ended: deque[str] = deque()

    async def run(self, report_seconds: float) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._stream.run(self._greeting, self._obey))
            await asyncio.sleep(random.uniform(0, report_seconds))
            while True:
                self._stream.draft().readings = self._readings()
                await asyncio.sleep(report_seconds)

    def _greeting(self) -> Report:
        host = self._name, self._name, self._boot
        report = self._ledger.greeting(*host, self._inventory, (*PROVIDED, GPU_PARKING, PICTURES))
        report.readings = self._readings()
        return report

    async def _obey(self, orders: Orders) -> None:
        orders = self._ledger.accept(orders)
        for launch in orders.launches:
            render = Render(launch, time.monotonic(), self._slowness)
            self._by_log[launch.log_name] = render
            self._let_run(render)
        for move in orders.moves:
            self._move(move)
        for attempt_id in orders.stops:
            self._end(attempt_id, True)
        for read in orders.log_reads:
            self._stream.draft().log_parts.append(self._read_log(read))

    def _let_run(self, render: Render) -> None:
        id, left = render.launch.attempt_id, render.seconds - render.elapsed(time.monotonic())
        self._running[id] = (
            render,
            asyncio.get_running_loop().call_later(left, self._end, id, False),
        )

    def _move(self, move: Move) -> None:
        """Parks a render or lets it go on, at once."""
        (render, timer), made = (
            self._running[move.attempt_id],
            MoveMade(move.attempt_id, move.number),
        )
        if move.number % 2:
            on_cards = sum(map(render.memory_on, render.launch.claims))
            made = replace(made, memory_mib=render.memory_mib, gpu_memory_mib=on_cards)
            if not render.parked_at:
                timer.cancel()
                render.park(time.monotonic())
        elif render.parked_at:
            render.go_on(time.monotonic())
            self._let_run(render)
        self._ledger.note_move(made)
        report = self._stream.draft()
        report.moves.append(made)
        report.readings = self._readings()

    def _end(self, attempt_id: str, stopped: bool) -> None:
        if attempt_id in self._running:
            render, timer = self._running.pop(attempt_id)
            timer.cancel()
            self._ended.append(render.launch.log_name)
            if len(self._ended) > self._logs_kept:
                del self._by_log[self._ended.popleft()]
            if render.quirk == "break":
                faults = dict.fromkeys(render.launch.claims, "Xid 79: it has fallen off the bus")
                self._inventory = replace(self._inventory, faults=self._inventory.faults | faults)
                self._stream.draft().inventory = self._inventory
            result = render.end(time.monotonic(), stopped=stopped)
            if render.launch.pictures and result.outcome is Outcome.SUCCEEDED:
                from rqd_py.simulated.pictures import inspections_of  # which needs an extra

                result = replace(result, pictures=inspections_of(render.launch))
            self._ledger.record(result)
            self._stream.draft().results.append(result)

    def _read_log(self, read: LogRead) -> LogPart:
        if not (render := self._by_log.get(read.log_name)):
            return LogPart(read.read_id, error="a simulated host keeps only its latest logs")
        log = render.log(time.monotonic()).encode()
        return LogPart(read.read_id, log[read.offset :][: read.length], size=len(log))

    def _readings(self) -> Readings:
        now = time.monotonic()
        usage: dict[str, Usage] = {id: each.usage(now) for id, (each, _) in self._running.items()}
        return Readings({card.uuid: self._reading(card) for card in self._inventory.cards}, usage)

    def _reading(self, card: CardOffer) -> CardReading:
        renders = [render for render, _ in self._running.values() if not render.parked_at]
        tenants = [each for each in renders if card.uuid in each.launch.claims]
        intruders = tuple(
            each.launch.attempt_id
            for each in renders
            if each.quirk == "stray" and card.uuid == self._card_after(each)
        )
        load = sum(each.load() for each in tenants) + 30 * len(intruders)
        load = min(round(load * random.uniform(0.94, 1.04)), 100)
        used = sum(each.memory_on(card.uuid) for each in tenants) + _STRAY_MIB * len(intruders)
        return CardReading(
            utilization=load,
            memory_used_mib=min(used, card.memory_mib),
            temperature_c=34 + card.index + load * 2 // 5,
            power_w=25 + load * 3,
            memory_unbooked_mib=_STRAY_MIB * len(intruders),
            intruders=intruders,
        )

    def _card_after(self, render: Render) -> str | None:
        """Returns the first card that the render did not book, which a `stray` one also uses."""
        return next(
            (c.uuid for c in self._inventory.cards if c.uuid not in render.launch.claims), None
        )
