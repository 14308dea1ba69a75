"""Runs the trial's frames as an agent would, through a keeper of their own and with no farm."""

import asyncio
import itertools
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from cuefarm.model.agent_messages import (
    CUDA_VARIABLE,
    MPS_MEMORY_VARIABLE,
    CardOffer,
    CardReading,
    Launch,
    MoveMade,
    Result,
)
from rqd_py.gpus.work import WorkWatch
from rqd_py.hardware import Hardware
from rqd_py.keeper.messages import KEEPER_FOLDER, Request
from rqd_py.keeper.mps_control import PIPE_VARIABLE
from rqd_py.keeper_client import KeeperClient, KeeperGone, moves_of, result_of
from rqd_py.settings import Settings
from rqd_py.tasks import task_for

_TIMEOUT_SECONDS = 60
_CLEANUP_SECONDS = 30


@dataclass(slots=True)
class Frame:
    """One run of the CUDA program."""

    id: str
    log: Path
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    outcome: Result | None = None
    cards_used: list[str] = field(default_factory=list)
    last_move: MoveMade | None = None

    async def result(self) -> Result:
        await self.ended.wait()
        assert self.outcome
        return self.outcome

    def printed(self, label: str) -> str | None:
        """Returns what the program has printed after this label, if it has."""
        with suppress(OSError):
            if found := re.search(rf"^{label}: (.*)$", self.log.read_text(errors="replace"), re.M):
                return found[1]
        return None

    async def await_allocation(self) -> None:
        await self.await_that(lambda: self.printed("allocated"))

    async def await_that(self, condition: Callable[[], object]) -> None:
        """Waits until the condition holds, or the frame has ended."""
        while not (self.ended.is_set() or condition()):
            await asyncio.sleep(0.05)


class Frames:
    """Starts, parks and stops frames, and collects their results."""

    def __init__(self, settings: Settings, hardware: Hardware, folder: Path) -> None:
        passed = (*settings.pass_env, "LD_LIBRARY_PATH")  # as containers need for the driver
        self._settings = replace(
            settings, log_root=folder, allow_root=True, pass_env=passed, path_map={}, frame_tmp=None
        )
        self.folder = folder
        self._hardware = hardware
        self._keeper = KeeperClient(folder / KEEPER_FOLDER)
        self._numbers = itertools.count(1)
        self._running: dict[str, Frame] = {}

    def start(self, card: CardOffer, command: list[str], cap_mib: int | None = None) -> Frame:
        id = f"trial-{self._settings.log_root.name[-8:]}-{next(self._numbers)}"
        # The folder that does not exist keeps it away from a daemon of the site's.
        env = {CUDA_VARIABLE: card.uuid, PIPE_VARIABLE: "/nonexistent", "CUE_ATTEMPT": "1"}
        launch = Launch(
            attempt_id=id,
            command=tuple(command),
            env=env | ({MPS_MEMORY_VARIABLE: f"{card.uuid}={cap_mib}M"} if cap_mib else {}),
            user="root",  # any other user's agent runs all frames as itself
            cwd="/",
            cwd_stated=True,
            pinned_cores=0,
            log_name=f"{id}.log",
            claims={card.uuid: cap_mib or card.memory_mib},
            memory_mib=0,
            timeout_seconds=_TIMEOUT_SECONDS,
            log_timeout_seconds=None,
            required_files=(),
            cap_gpu_memory=bool(cap_mib),
        )
        self._running[id] = Frame(id, self._settings.log_root / launch.log_name)
        self._keeper.send(Request([task_for(launch, self._settings, self._hardware)]))
        return self._running[id]

    def stop(self, frame: Frame) -> None:
        self._keeper.send(Request(stop=[frame.id]))

    async def move(self, frame: Frame, number: int) -> MoveMade | None:
        """Orders a move, and returns it once it is made, or None if the frame ends instead."""
        frame.last_move = None
        self._keeper.send(Request(moves={frame.id: number}))
        await frame.await_that(lambda: frame.last_move and frame.last_move.number == number)
        return None if frame.ended.is_set() else frame.last_move

    async def used_mib(self, card: CardOffer) -> int:
        await (monitor := self._hardware.monitor).poll()
        return monitor.readings.get(card.uuid, CardReading()).memory_used_mib or 0

    async def serve(self, work: Callable[[], Awaitable[None]]) -> None:
        """Runs the keeper for as long as the work lasts, and leaves no frame behind."""
        await self._keeper.attach()
        duties = [asyncio.ensure_future(each) for each in (work(), self._listen(), self._measure())]
        try:
            done, _ = await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for duty in duties:
                duty.cancel()
            await asyncio.wait(duties)
            self._keeper.send(Request(stop=[*self._running]))
            with suppress(KeeperGone, TimeoutError):
                async with asyncio.timeout(_CLEANUP_SECONDS):
                    while self._running:
                        await self._take_news()
            await self._keeper.detach()
            self._keeper.wait_for_exit()

    async def _listen(self) -> NoReturn:
        while True:
            await self._take_news()

    async def _take_news(self) -> None:
        news = await self._keeper.next_news()
        for made in moves_of(news.running):
            self._running[made.attempt_id].last_move = made
        for ending in news.ended:
            frame = self._running.pop(ending.attempt_id)
            frame.outcome, frame.cards_used = result_of(ending), ending.meter.cards_used
            frame.ended.set()

    async def _measure(self) -> NoReturn:
        """Reads every card, so that a frame on the wrong one is seen."""
        watch = WorkWatch(monitor := self._hardware.monitor)
        await watch.follow(lambda: monitor.readings.keys(), self._keeper.send)


async def with_frames(
    settings: Settings, hardware: Hardware, work: Callable[[Frames], Awaitable[None]]
) -> None:
    """Does the work with a keeper in a temporary folder, apart from any agent on this host."""
    with TemporaryDirectory(prefix="cuefarm-trial-") as folder:
        frames = Frames(settings, hardware, Path(folder))
        await frames.serve(lambda: work(frames))
