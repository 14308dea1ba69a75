"""The farm's changes, read and encoded once however many watch them.

Each watcher has an outbox with the newest state of whatever it has yet to be sent, so a slow one
gets fewer messages. Items are kept encoded, and a message is made by joining them.
"""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.dispatch.watchers import Changed
from cuebot_py.service.access import checked_as
from cuebot_py.service.feed_queries import ChangesEncoder, FeedQueries
from cuebot_py.service.job_board import JobBoard
from cuebot_py.service.reader import Reader
from cuebot_py.store import reports
from cuefarm.model.records.reports import HistoryEntry

_Job = TypeVar("_Job")

PAUSE_SECONDS = 0.05
"""So that a busy farm's changes come together."""
HEARTBEAT_SECONDS = 0.8

_LONGEST_PAUSE_SECONDS = 0.15
"""It grows with the time that a read takes, so that placement comes first."""
_ENTRIES_PER_MESSAGE = 5000
_SNAPSHOT_BYTES_A_SECOND = 40e6


class _Item(NamedTuple):
    turn: int
    """Of the read that it came from. A snapshot of a later turn has it already."""
    encoded: bytes


class _Snapshot(NamedTuple):
    turn: int = 0
    encoded: bytes = b""
    last_entry: int = 0


_Items = dict[tuple[str, str], _Item]


@dataclass(slots=True, eq=False)
class _Outbox:
    wants_readings: bool
    items: _Items = field(default_factory=dict)
    filled: asyncio.Event = field(default_factory=asyncio.Event)


class FarmFeed(Generic[_Job]):
    """Follows the farm's changes for all the watchers of one transport.

    It reads at most every `pause` seconds. Without `with_hosts` it leaves out hosts and cards,
    which are most of a busy farm's changes.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        reader: Reader,
        board: JobBoard[_Job],
        encoder: ChangesEncoder[_Job],
        pause: float,
        with_hosts: bool,
    ) -> None:
        self._pause, self._with_hosts = pause, with_hosts
        self._dispatcher, self._reader = dispatcher, reader
        self._queries, self._encoder = FeedQueries(board, encoder), encoder
        self._outboxes: set[_Outbox] = set()
        self._following: asyncio.Task[None] | None = None
        self._history: deque[HistoryEntry] = deque(maxlen=_ENTRIES_PER_MESSAGE)
        self._turns = itertools.count(1)
        self._snapshot = _Snapshot()
        self._taking_snapshot = asyncio.Lock()
        self._next_to_send = asyncio.Lock()
        self._snapshots_sent_at = 0.0

    @checked_as("Watch")
    async def messages(
        self, readings: bool, after_entry: int | None, heartbeat: float | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Yields a snapshot, and then whatever changes, as encoded messages.

        With a `heartbeat`, or with readings, a message comes even while nothing changes.
        """
        heartbeat = HEARTBEAT_SECONDS if readings else heartbeat
        with self._open(readings) as (outbox, following):
            taken_at, body, newest = await self._shared_snapshot()
            await self._turn_to_send(len(body))
            sent = newest if after_entry is None else after_entry
            while True:
                newest = max(newest, self._history[-1].number if self._history else 0)
                entries = await self._history_after(sent) if sent < newest else []
                if body or entries or heartbeat:
                    sent = entries[-1].number if entries else sent
                    yield body + self._encoder.history(entries, sent)
                if len(entries) < _ENTRIES_PER_MESSAGE:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(heartbeat):
                            await outbox.filled.wait()
                outbox.filled.clear()
                if following.done():
                    following.result()
                items, outbox.items = outbox.items.values(), {}
                body = b"".join([encoded for turn, encoded in items if turn > taken_at])

    @contextmanager
    def _open(self, wants_readings: bool) -> Iterator[tuple[_Outbox, asyncio.Task[None]]]:
        if not self._following or self._following.done():
            self._history.clear()
            self._following = asyncio.create_task(self._follow())
            # Its failure is each watcher's to raise, and they may all have gone by then.
            self._following.add_done_callback(lambda task: task.cancelled() or task.exception())
        following = self._following
        self._outboxes.add(outbox := _Outbox(wants_readings))
        following.add_done_callback(wake := lambda _: outbox.filled.set())
        try:
            yield outbox, following
        finally:
            following.remove_done_callback(wake)
            self._outboxes.remove(outbox)
            if not self._outboxes:
                self._following.cancel()
                self._following = None

    async def _shared_snapshot(self) -> _Snapshot:
        """Watchers that come together, as they do after a failover, need only one."""
        await asyncio.sleep(0)  # so that `_follow` is listening before anything is read
        came_at = next(self._turns)
        async with self._taking_snapshot:
            if self._snapshot.turn < came_at:
                cards = None if self._with_hosts else ()
                turn, live = next(self._turns), await self._dispatcher.live_cards(cards)
                found = await self._reader.read_apart(
                    self._queries.snapshot, self._with_hosts, live
                )
                self._snapshot = _Snapshot(turn, *found)
            return self._snapshot

    async def _turn_to_send(self, size: int) -> None:
        """Spaces out large snapshots, since sending one holds copies until it has gone.

        No time is set aside ahead, or watchers that give up and come again would keep all waiting.
        """
        async with self._next_to_send:
            await asyncio.sleep(self._snapshots_sent_at - time.monotonic())
            self._snapshots_sent_at = time.monotonic() + size / _SNAPSHOT_BYTES_A_SECOND

    async def _history_after(self, number: int) -> list[HistoryEntry]:
        if self._history and self._history[0].number <= number + 1:
            newer = itertools.takewhile(lambda e: e.number > number, reversed(self._history))
            return list(newer)[::-1]
        return await self._reader.read(reports.history_after, number, _ENTRIES_PER_MESSAGE)

    async def _follow(self) -> None:
        with self._dispatcher.watchers.open() as watcher:
            while True:
                self._dispatcher.require_leading()
                changed = await watcher.next(HEARTBEAT_SECONDS)
                began = time.monotonic()
                await self._hand_out(changed)
                took = time.monotonic() - began
                await asyncio.sleep(max(min(2 * took, _LONGEST_PAUSE_SECONDS), self._pause))

    async def _hand_out(self, changed: Changed) -> None:
        turn, dispatcher = next(self._turns), self._dispatcher
        items: _Items = {}
        if not self._with_hosts:
            changed = Changed(jobs=changed.jobs, history=changed.history)
        if changed.jobs or changed.hosts or changed.cards:
            live = await dispatcher.live_cards(changed.cards)
            names = changed.jobs, changed.hosts, changed.cards
            found = await self._reader.read_apart(self._queries.changes, *names, live)
            items = {key: _Item(turn, encoded) for key, encoded in found.items()}
        measured = changed.measured if any(each.wants_readings for each in self._outboxes) else ()
        latest = (dispatcher.recent.readings(uuid, 1)[0] for uuid in measured)
        readings = {("reading", r.uuid): _Item(turn, self._encoder.reading(r)) for r in latest}
        self._history.extend(changed.history)
        for outbox in self._outboxes:
            outbox.items |= items
            if outbox.wants_readings:
                outbox.items |= readings
            if outbox.items or changed.history:
                outbox.filled.set()
