"""The agent's end of the keeper's socket. It finds the keeper that is running, or starts one."""

import asyncio
import logging
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cuefarm.errors import Error
from cuefarm.model.agent_messages import Inventory, MoveMade, Outcome, Result, Shortage, Usage
from cuefarm.model.capabilities import (
    FAIL_PATTERN,
    FRESH_OUTPUTS,
    GPU_PARKING,
    OPENJD,
    PARKING,
    SKIP_EXISTING,
    SLOTS,
)
from rqd_py.children import own_environment
from rqd_py.gpus.out_of_memory import ran_out_of_gpu_memory
from rqd_py.gpus.tenants import flags_of
from rqd_py.keeper.messages import (
    CAPS_VERSION,
    PARKING_VERSION,
    PATTERNS_VERSION,
    PULSE_SECONDS,
    SLOTS_VERSION,
    VERSION,
    Ending,
    Meter,
    News,
    Request,
    Task,
    news_from,
    to_line,
)
from rqd_py.keeper.platforms import machine, sockets

_MAX_LINE_BYTES = 1 << 28
_RETRY_SECONDS = 0.02
_EXIT_SECONDS = 5.0
_SILENCE_SECONDS = 5 * PULSE_SECONDS
_FIRST_ABLE = {
    FRESH_OUTPUTS: 1,
    PARKING: PARKING_VERSION,
    GPU_PARKING: PARKING_VERSION,
    FAIL_PATTERN: PATTERNS_VERSION,
    SKIP_EXISTING: PATTERNS_VERSION,
    SLOTS: SLOTS_VERSION,
    OPENJD: SLOTS_VERSION,
}
"""The version of the first keeper that has each capability which depends on the keeper."""
_TOO_OLD = (
    "the keeper there is from an earlier release, and lacks what this frame needs; it is replaced "
    "once that host's frames have ended"
)

_log = logging.getLogger(__name__)


class KeeperGone(Exception):
    """The keeper was killed, or is stuck. The next one knows from the spool what it had started."""


class KeeperOutdated(Exception):
    """The keeper is from an earlier release and has no frame left, so it can be replaced."""


class KeeperClient:
    """Sends requests to the keeper of one data folder, and reads its news."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = folder
        self._child: subprocess.Popen[bytes] | None = None
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._version = VERSION

    @property
    def is_outdated(self) -> bool:
        return self._version < VERSION

    def able_to(self, capabilities: Iterable[str]) -> tuple[str, ...]:
        """Returns those of the host's capabilities that it has with its present keeper."""
        return tuple(each for each in capabilities if _FIRST_ABLE.get(each, 0) <= self._version)

    def within_reach(self, inventory: Inventory) -> Inventory:
        """Returns the inventory without what the present keeper could not carry out."""
        return inventory if self._version >= CAPS_VERSION else replace(inventory, cap_method=None)

    async def attach(self) -> News:
        """Connects to the keeper, starting one if need be, and returns everything that it knows."""
        started = False
        while True:
            with suppress(OSError, KeeperGone):
                await self.detach()
                keeper = sockets.connect(self._folder)
                self._streams = await asyncio.open_connection(sock=keeper, limit=_MAX_LINE_BYTES)
                news = await self._first_news()
                self._version = news.version
                return news
            if self._child is None or self._child.poll() is not None:
                if started and self._child and self._child.returncode > 0:
                    raise Error(f"The keeper cannot start. See {self._folder / 'keeper.log'}.")
                self._child, started = self._start(), True
            await asyncio.sleep(_RETRY_SECONDS)

    async def detach(self) -> None:
        if self._streams:
            writer, self._streams = self._streams[1], None
            writer.close()
            with suppress(OSError, TimeoutError):
                await asyncio.wait_for(writer.wait_closed(), _EXIT_SECONDS)

    async def retire(self) -> None:
        """Hangs up on a keeper that has no frame, and waits briefly for it to end."""
        await self.detach()
        for _ in range(int(_EXIT_SECONDS / _RETRY_SECONDS)):
            if not sockets.has_keeper(self._folder):
                return
            await asyncio.sleep(_RETRY_SECONDS)

    def wait_for_exit(self) -> None:
        """Waits briefly for a keeper that this agent started, which ends once it has no frame."""
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_EXIT_SECONDS)

    def send(self, request: Request) -> None:
        if self._streams and request != Request():
            tasks = [self._unless_beyond_keeper(task) for task in request.start]
            self._streams[1].write(to_line(replace(request, start=tasks)))

    async def next_news(self) -> News:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                return await self._read()
        except TimeoutError:
            raise KeeperGone("The keeper is stuck, so this host leaves the farm for now.") from None

    def _unless_beyond_keeper(self, task: Task) -> Task:
        """Returns the task, marked as refused if the keeper would pass over a part of it."""
        return replace(task, refusal=_TOO_OLD) if task.least_version > self._version else task

    async def _first_news(self) -> News:
        warning = "Waiting for the keeper in %s. Check the log folder's disk, or kill the keeper."
        loop = asyncio.get_running_loop()
        reminder = loop.call_later(_EXIT_SECONDS, _log.warning, warning, self._folder)
        try:
            return await self._read()
        finally:
            reminder.cancel()

    async def _read(self) -> News:
        assert self._streams
        try:
            return news_from(await self._streams[0].readuntil())
        except (asyncio.IncompleteReadError, ConnectionError):
            raise KeeperGone("The keeper was killed. Its frames will run again.") from None

    def _start(self) -> subprocess.Popen[bytes]:
        with (self._folder / "keeper.log").open("ab") as log:
            return subprocess.Popen(
                # UTF-8 whatever the locale, so that commands and paths arrive intact.
                [sys.executable, "-X", "utf8", "-m", "rqd_py.keeper", self._folder],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=own_environment(),
                **machine.detached(),
            )


def usage_of(meter: Meter, *, ended: bool = False) -> Usage:
    return Usage(
        run_seconds=meter.run_seconds,
        cpu_seconds=meter.cpu_seconds,
        max_memory_mib=meter.max_memory_mib,
        max_gpu_memory_mib=meter.max_gpu_memory_mib,
        flags=flags_of(meter, ended=ended),
        gpu_seconds=meter.gpu_seconds,
        gpu_joules=meter.gpu_joules,
        gpu_time_source=meter.gpu_time_source,
        progress=meter.progress,
        status=meter.status,
    )


def moves_of(meters: dict[str, Meter]) -> list[MoveMade]:
    """Returns the last move of each attempt that has made any."""
    return [
        MoveMade(id, meter.moves_made, meter.memory_before_mib, meter.moved_gpu_memory_mib)
        if meter.moves_made % 2
        else MoveMade(id, meter.moves_made)
        for id, meter in meters.items()
        if meter.moves_made
    ]


def result_of(ending: Ending) -> Result:
    # A path that is not UTF-8 can be named in a reason, and protobuf would refuse it.
    reason = ending.reason and ending.reason.encode(errors="replace").decode()
    outcome, usage = Outcome(ending.outcome), usage_of(ending.meter, ended=True)
    eviction = ending.eviction
    shortage = Shortage(eviction.used_mib, eviction.on_card) if eviction else None
    return Result(
        ending.attempt_id,
        outcome,
        ending.exit_code,
        reason,
        usage,
        ending.log_tail,
        shortage,
        out_of_gpu_memory=ran_out_of_gpu_memory(ending),
        unparkable=ending.unparkable,
        skipped=ending.skipped,
        slot_open=ending.slot_open,
    )
