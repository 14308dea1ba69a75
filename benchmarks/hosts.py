"""Simulates hosts in a process of their own, each with the real agent's stream.

They run nothing. A line on standard input sets their pace, and is answered with what they have seen
since the last: `instant` ends each frame as it arrives, and a number ends so many a second.
"""

import asyncio
import gc
import json
import random
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

import uvloop

from cuefarm.client.config import load_config
from cuefarm.model.agent_messages import (
    CardOffer,
    CardReading,
    Inventory,
    Launch,
    MoveMade,
    Orders,
    Outcome,
    Readings,
    Report,
    Result,
    Usage,
)
from rqd_py.dispatcher_stream import DispatcherStream
from rqd_py.ledger import Ledger

if TYPE_CHECKING:
    from benchmarks.harness import Bench

CARDS = 8
ENDLESS = "BENCH_ENDLESS"
"""A frame that has this variable ends only when it is stopped."""
_REPORT_SECONDS = 10
_USAGE = Usage(run_seconds=60, cpu_seconds=200, max_memory_mib=200)


@dataclass
class Seen:
    """What the simulated hosts have seen since their pace was last set."""

    launched: int = 0
    acknowledged: int = 0
    running: int = 0
    rebooking_seconds: list[float] = field(default_factory=list)
    """The times from a result that emptied a card until the next launch on it, or until now."""
    first_launch_at: float | None = None
    longest_gap: float = 0
    """The most seconds that passed with no launch on any host."""
    at: float = 0


class Hosts:
    """Starts the process of the simulated hosts, and controls it from the benchmark."""

    def __init__(self, bench: "Bench", count: int) -> None:
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self.process = bench.start(__name__, str(count), stderr=subprocess.DEVNULL, **pipes)

    def pace(self, pace: int | str) -> Seen:
        """Sets how fast frames end, and returns what the hosts have seen since the last call."""
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.write(f"{pace}\n".encode())
        self.process.stdin.flush()
        return Seen(**json.loads(self.process.stdout.readline()))


class _Crowd:
    """Runs all the hosts in their process, and ends random frames at the pace that is set."""

    def __init__(self) -> None:
        self.seen = Seen()
        self.pace = "0"
        self.running: list[tuple[_Host, Launch]] = []
        self.emptied_at: dict[str, float] = {}
        self._gap_began = time.time()

    def end_gap(self) -> None:
        began, self._gap_began = self._gap_began, time.time()
        self.seen.longest_gap = max(self.seen.longest_gap, self._gap_began - began)

    async def run(self, count: int) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_pace())
            for number in range(count):
                tasks.create_task(_Host(self, f"host{number:05}").run())
                await asyncio.sleep(0.001)
            while line := (await asyncio.to_thread(sys.stdin.readline)).strip():
                self.end_gap()
                seen, self.seen, self.pace = self.seen, Seen(), line
                seen.at, seen.running = time.time(), len(self.running)
                overdue = (seen.at - at for at in self.emptied_at.values() if at < seen.at - 1)
                seen.rebooking_seconds += overdue
                print(json.dumps(asdict(seen)), flush=True)
            sys.exit()

    async def _keep_pace(self) -> None:
        owed, then = 0.0, time.monotonic()
        while True:
            await asyncio.sleep(0.005)
            elapsed, then = time.monotonic() - then, time.monotonic()
            running = self.running
            owed = len(running) if self.pace == "instant" else owed + int(self.pace) * elapsed
            for _ in range(min(int(owed), len(running))):
                chosen = random.randrange(len(running))
                running[chosen], running[-1] = running[-1], running[chosen]
                host, launch = running.pop()
                host.end(launch)
            owed %= 1


class _Host:
    """One host, which accepts launches and reports readings as an agent does."""

    def __init__(self, crowd: _Crowd, name: str) -> None:
        self._crowd, self._name = crowd, name
        cards = tuple(CardOffer(f"{name}-{n}", n, "A100", 80 * 1024) for n in range(CARDS))
        self._inventory = Inventory(64_000, 512 * 1024, (), cards, "/simulated")
        self._tenants = {card.uuid: 0 for card in cards}
        self._endless: dict[str, Launch] = {}
        self._stream, self._ledger = DispatcherStream(_CONFIG), Ledger((), ())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._stream.run(self._greeting, self._obey))
            await asyncio.sleep(random.uniform(0, _REPORT_SECONDS))
            while True:
                cards = {
                    uuid: CardReading(random.randint(80, 100) if n else 0, 20_000 * n, 60, 250, 0)
                    for uuid, n in self._tenants.items()
                }
                usage = dict.fromkeys(self._ledger.running, _USAGE)
                self._stream.draft().readings = Readings(cards, usage)
                await asyncio.sleep(_REPORT_SECONDS)

    def end(self, launch: Launch) -> None:
        for uuid in launch.claims:
            self._tenants[uuid] -= 1
            if not self._tenants[uuid] and self._crowd.pace != "instant":
                self._crowd.emptied_at[uuid] = time.time()
        self._ledger.record(result := Result(launch.attempt_id, Outcome.SUCCEEDED, 0, None, _USAGE))
        self._stream.draft().results.append(result)

    def _greeting(self) -> Report:
        return self._ledger.greeting(self._name, self._name, "boot", self._inventory)

    async def _obey(self, orders: Orders) -> None:
        crowd, orders, now = self._crowd, self._ledger.accept(orders), time.time()
        crowd.seen.acknowledged += len(orders.acknowledged)
        crowd.seen.launched += len(orders.launches)
        for move in orders.moves:
            self._ledger.note_move(made := MoveMade(move.attempt_id, move.number))
            self._stream.draft().moves.append(made)
        for id in orders.stops:
            if endless := self._endless.pop(id, None):
                self.end(endless)
        for launch in orders.launches:
            crowd.end_gap()
            crowd.seen.first_launch_at = crowd.seen.first_launch_at or now
            for uuid in launch.claims:
                self._tenants[uuid] += 1
                if emptied_at := crowd.emptied_at.pop(uuid, None):
                    crowd.seen.rebooking_seconds.append(now - emptied_at)
            if ENDLESS in launch.env:
                self._endless[launch.attempt_id] = launch
            elif crowd.pace == "instant":
                self.end(launch)
            else:
                crowd.running.append((self, launch))


if __name__ == "__main__":
    _CONFIG = load_config()
    gc.set_threshold(50_000, 10, 10_000)  # its pauses would count as the dispatcher's
    uvloop.run(_Crowd().run(int(sys.argv[1])))
