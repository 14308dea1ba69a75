"""Runs the agent process, which carries orders to the keeper, and results and readings back.

It keeps no state that matters. After any restart, what it knows comes from the keeper.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from cuefarm.client.config import Config
from cuefarm.errors import Refused
from cuefarm.model.agent_messages import (
    Inventory,
    LogRead,
    Orders,
    Outcome,
    Readings,
    Reclaim,
    Report,
    Result,
)
from cuefarm.model.capabilities import GPU_PARKING, OPENJD, OWNER_PARKING, PICTURES, PROVIDED
from cuefarm.system.folders import own_folder
from cuefarm.values.units import MILLI, counted, format_size
from rqd_py.card_watch import CardWatch
from rqd_py.dispatcher_stream import DispatcherStream
from rqd_py.gpus.work import WorkWatch
from rqd_py.hardware import Hardware
from rqd_py.keeper.messages import KEEPER_FOLDER, Ending, Request
from rqd_py.keeper.platforms import files, machine
from rqd_py.keeper.platforms.shared import Feature
from rqd_py.keeper_client import (
    KeeperClient,
    KeeperGone,
    KeeperOutdated,
    moves_of,
    result_of,
    usage_of,
)
from rqd_py.ledger import Ledger
from rqd_py.logs import delete_logs, read_log
from rqd_py.memory_watch import MemoryWatch
from rqd_py.mps_faults import MpsFaults
from rqd_py.openjd import commands as openjd_commands
from rqd_py.owned_folders import remove_folders
from rqd_py.pictures import inspectors
from rqd_py.pictures.checks import PictureChecks
from rqd_py.settings import Settings
from rqd_py.state import SKIP_REMEDY, check_spool, place_of
from rqd_py.tasks import task_for

_BUSY_SAMPLE_SECONDS = 1.0
_IDLE_CHECK_SECONDS = 0.5
_FAREWELL_SECONDS = 10.0

_log = logging.getLogger(__name__)


def run_agent(settings: Settings, config: Config) -> None:
    """Runs the agent until a signal stops it, or until it has left the farm.

    After a signal, the frames that are running carry on.
    """

    async def until_signalled(identity: str) -> None:
        agent = Agent(settings, config, identity)
        running = asyncio.create_task(agent.run())
        machine.on_signals(asyncio.get_running_loop(), running.cancel, agent.leave_soon)
        with suppress(asyncio.CancelledError):
            await running

    skip = settings.skip_corrupt_state
    with own_folder(settings.data, "agent", None if skip else SKIP_REMEDY, files.lock) as identity:
        check_spool(settings.data, skip_corrupt=skip)
        asyncio.run(until_signalled(identity))


class Agent:
    """Connects the dispatcher's stream with the keeper, and watches the host's hardware."""

    def __init__(self, settings: Settings, config: Config, identity: str) -> None:
        self._settings = settings
        self._identity = f"{identity}.{place_of(settings.data)}"
        self._hardware = Hardware(settings)
        self._inventory = Inventory(0, 0)
        self._stream = DispatcherStream(config)
        self._keeper = KeeperClient(settings.data / KEEPER_FOLDER)
        self._watch = CardWatch(self._hardware.monitor)
        self._work = WorkWatch(self._hardware.monitor)
        self._claims: dict[str, Collection[str]] = {}
        """The cards of each running attempt that has any."""
        self._memory = MemoryWatch(settings.sysroot, self._hardware.memory.amount)
        self._mps_faults = MpsFaults()
        self._failures: list[Ending] = []
        """The endings of failed GPU frames that are not yet reported.

        They wait until the cards have been read again, since a card's fault must be told first.
        """
        self._has_failures = asyncio.Event()
        self._ledger = Ledger((), ())
        self._pictures = PictureChecks(settings)
        self._errands: set[asyncio.Task[None]] = set()
        self._idle_limit = settings.exit_when_idle_seconds
        self._busy_at = time.monotonic()
        self._must_leave = asyncio.Event()
        self._is_leaving = False

    def leave_soon(self) -> None:
        """Begins to leave the farm.

        The dispatcher moves the frames elsewhere, at no cost in retries.
        """
        _log.info("Handing back the frames, in order to leave the farm.")
        self._must_leave.set()

    async def run(self) -> None:
        try:
            self._inventory = await self._survey()
            _log.info("%s offers %s.", self._settings.name, _describe(self._inventory))
            while not self._is_leaving:
                try:
                    await self._serve()
                except KeeperGone as trouble:
                    _log.warning("%s", trouble)
                except KeeperOutdated:
                    _log.info("Replacing the keeper of an earlier release.")
                    await self._keeper.retire()
                except (Refused, TimeoutError):  # how a farewell ends, heard or not
                    if not self._is_leaving:
                        raise
            _log.info("Left the farm.")
        finally:
            await self._hardware.monitor.close()
            await self._pictures.close()
            await self._keeper.detach()
            if running := len(self._ledger.running):
                _log.info("Leaving %s running for the next agent.", counted(running, "frame"))
            else:
                self._keeper.wait_for_exit()

    async def _serve(self) -> None:
        """Serves the dispatcher for as long as one keeper lasts.

        The next keeper needs a new greeting, since launches may have been lost.
        """
        known = await self._keeper.attach()
        ended = {ending.attempt_id: ending for ending in known.ended}
        self._pictures.recover(known.running.keys() | ended)
        self._ledger = Ledger([*known.running, *ended], ())
        for ending in ended.values():
            self._enter(ending)
        for made in moves_of(known.running):
            self._ledger.note_move(made)
        self._failures, self._mps_faults = [], MpsFaults()
        self._claims = {id: meter.claims for id, meter in known.running.items() if meter.claims}
        self._watch.samples(self._booked_cards())
        # So that the greeting says what memory is not bookable.
        self._watch.review(known.running | known.slots)
        stream = self._stream.run(self._greeting, self._obey)
        works = stream, self._listen(), self._sample(), self._report(), self._leave_when_idle()
        measuring = self._work.follow(self._booked_cards, self._keeper.send)
        duties = [*map(asyncio.create_task, [*works, measuring, self._pictures.run(self._record)])]
        try:
            await asyncio.gather(*duties)
        finally:
            for duty in duties:
                duty.cancel()
            await asyncio.wait(duties)

    def _readings(self) -> Readings:
        return Readings(self._watch.readings, dict(self._ledger.running))

    def _greeting(self) -> Report:
        host = self._settings.name, self._identity, machine.boot_id()
        inventory = self._keeper.within_reach(self._inventory)
        report = self._ledger.greeting(*host, inventory, self._capabilities(), machine.NAME)
        report.readings, report.leaving = self._readings(), self._is_leaving
        return report

    def _capabilities(self) -> tuple[str, ...]:
        optional = {
            GPU_PARKING: not self._hardware.parking_trouble,
            OPENJD: Feature.OPENJD not in machine.LACKS and openjd_commands.is_installed(),
            PICTURES: inspectors.is_installed(),
            OWNER_PARKING: self._settings.park_for_owner,
        }
        return self._keeper.able_to([*PROVIDED, *filter(optional.get, optional)])

    async def _obey(self, orders: Orders) -> None:
        if self._is_leaving:
            return
        for warning in orders.warnings:
            _log.warning("%s", warning)
        orders = self._ledger.accept(orders)
        if orders.acknowledged:
            self._busy_at = time.monotonic()
            self._pictures.forget(orders.acknowledged)
        tasks = []
        if orders.launches:
            tasks = await asyncio.to_thread(
                lambda: [
                    task_for(launch, self._settings, self._hardware) for launch in orders.launches
                ]
            )
            self._pictures.expect(orders.launches, tasks)
        self._claims |= {task.attempt_id: task.claims for task in tasks if task.claims}
        in_order = sorted(orders.moves, key=lambda move: move.number)
        to_make = (move for move in in_order if not self._pictures.is_checking(move.attempt_id))
        moves = {move.attempt_id: move.number for move in to_make}
        self._keeper.send(Request(tasks, orders.stops, orders.acknowledged, moves=moves))
        for read in orders.log_reads:
            self._run_errand(self._read_log(read))
        if folders := orders.expired_logs:
            self._run_errand(asyncio.to_thread(delete_logs, self._settings.log_root, folders))
        if owned := orders.expired_folders:
            self._run_errand(asyncio.to_thread(remove_folders, owned, self._settings))

    def _run_errand(self, errand: Coroutine[None, None, None]) -> None:
        """Runs a coroutine in the background."""
        self._errands.add(task := asyncio.create_task(errand))  # the loop holds it only weakly
        task.add_done_callback(self._errands.discard)

    async def _read_log(self, read: LogRead) -> None:
        part = await asyncio.to_thread(read_log, self._settings.log_root, read)
        self._stream.draft().log_parts.append(part)

    async def _listen(self) -> NoReturn:
        """Takes the keeper's news: records usage, moves and results, and asks for evictions."""
        while True:
            news = await self._keeper.next_news()
            self._ledger.running |= {id: usage_of(meter) for id, meter in news.running.items()}
            for made in filter(self._ledger.note_move, moves_of(news.running)):
                self._stream.draft().moves.append(made)
            self._mps_faults.follow(news)
            if news.sampled:
                self._keeper.send(Request(evict=self._watch.review(news.running | news.slots)))
            if news.running:
                self._keeper.send(Request(evict=self._memory.eviction(news.running)))
            for ending in news.ended:
                if kill := self._memory.killed_for_memory(ending):
                    ending = replace(ending, outcome="evicted", reason=kill.reason, eviction=kill)
                if ending.outcome == "failed" and ending.meter.claims:
                    self._failures.append(ending)
                    self._has_failures.set()
                else:
                    self._record(ending)
            self._part_with_old_keeper()

    def _record(self, ending: Ending) -> None:
        self._mps_faults.forget(ending.attempt_id)
        self._claims.pop(ending.attempt_id, None)
        if result := self._enter(ending):
            self._part_with_old_keeper()  # first, or the result would bring it another frame
            self._stream.draft().results.append(result)

    def _enter(self, ending: Ending) -> Result | None:
        """Enters an ending's result in the ledger, unless the attempt must go on for now."""
        if self._pictures.hold(ending):
            return None
        result = self._pictures.completed(result_of(ending))
        if result.slot_open and result.outcome is not Outcome.SUCCEEDED:
            # A slot that has made a bad picture makes no more. The ending comes again as it closes.
            self._keeper.send(Request(stop=[ending.attempt_id]))
            return None
        self._ledger.record(result)
        return result

    def _part_with_old_keeper(self) -> None:
        """Raises if the keeper can be replaced now. The next one finds the results in the spool."""
        if self._keeper.is_outdated and not self._ledger.running:
            raise KeeperOutdated

    async def _sample(self) -> NoReturn:
        """Surveys the hardware, sends the keeper the cards' samples, and reports GPU failures.

        It is apart from `_report`, so that a card that hangs never makes the host look silent.
        """
        interval = self._settings.report_seconds
        sampled_at = time.monotonic()
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._has_failures.wait(), min(interval, _BUSY_SAMPLE_SECONDS)
                )
            self._has_failures.clear()
            if self._ledger.running or time.monotonic() - sampled_at >= interval:
                sampled_at, failures, self._failures = time.monotonic(), self._failures, []
                if (inventory := await self._survey()) != self._inventory:
                    self._inventory = inventory
                    self._stream.draft().inventory = self._keeper.within_reach(inventory)
                if self._hardware.monitor.readings:
                    self._keeper.send(Request(samples=self._watch.samples(self._booked_cards())))
                xid_cards = self._hardware.monitor.xid_cards
                for ending in await self._mps_faults.judge(failures, xid_cards):
                    self._record(ending)

    def _booked_cards(self) -> set[str]:
        return {uuid for claims in self._claims.values() for uuid in claims}

    async def _survey(self) -> Inventory:
        inventory = await self._hardware.survey()
        if self._must_leave.is_set():
            return replace(inventory, reclaim=Reclaim("its agent is leaving", for_good=True))
        return inventory

    async def _leave_when_idle(self) -> NoReturn:
        """Says farewell to the dispatcher, once the host is idle and due to leave.

        Raises TimeoutError if the dispatcher has not ended the stream soon after.
        """
        if self._idle_limit is None:
            await self._must_leave.wait()
        while not self._is_leaving:
            await asyncio.sleep(_IDLE_CHECK_SECONDS)
            limit = 0 if self._must_leave.is_set() else self._idle_limit or 0
            if not (self._ledger.running or self._ledger.results):
                self._is_leaving = time.monotonic() - self._busy_at >= limit
        self._stream.draft().leaving = True
        await asyncio.sleep(_FAREWELL_SECONDS)
        raise TimeoutError

    async def _report(self) -> NoReturn:
        while True:
            await asyncio.sleep(self._settings.report_seconds)
            self._stream.draft().readings = self._readings()


def _describe(inventory: Inventory) -> str:
    cores = counted(inventory.millicores / MILLI, "core")
    cards = counted(len(inventory.cards), "GPU") if inventory.cards else "no GPU"
    return f"{cores}, {format_size(inventory.memory_mib)} of memory and {cards}"
