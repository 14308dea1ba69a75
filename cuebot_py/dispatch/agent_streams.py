"""The connected agents: their outboxes, and the readings and logs that bypass the engine."""

import asyncio
import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cuebot_py.core.farm import Effects
from cuefarm.errors import Error
from cuefarm.model.agent_messages import LogPart, LogRead, Orders, Readings

_LOG_READ_SECONDS = 10.0


class Link:
    def __init__(self, id: int, host: str) -> None:
        self.id = id
        self.host = host
        self.cards: set[str] = set()
        """Those that it offers, and so may speak of."""
        self.readings = Readings()
        self.reads_logs = True
        self._outbox: asyncio.Queue[Orders | Error] = asyncio.Queue()
        self._read_ids = itertools.count(1)
        self._reads: dict[int, asyncio.Future[LogPart]] = {}

    def send(self, message: Orders | Error) -> None:
        """An error ends the link."""
        self._outbox.put_nowait(message)

    async def next_orders(self) -> Orders:
        if isinstance(message := await self._outbox.get(), Error):
            raise message
        return message

    async def read_log(self, log_name: str, user: str, offset: int, length: int | None) -> LogPart:
        read_id = next(self._read_ids)
        reply = self._reads[read_id] = asyncio.Future[LogPart]()
        self.send(Orders(log_reads=[LogRead(read_id, log_name, offset, length, user)]))
        try:
            return await asyncio.wait_for(reply, _LOG_READ_SECONDS)
        except TimeoutError:
            return LogPart(read_id, error="no answer came")
        finally:
            del self._reads[read_id]

    def deliver(self, part: LogPart) -> None:
        if (reply := self._reads.get(part.read_id)) and not reply.done():
            reply.set_result(part)


class Links:
    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._open: dict[int, Link] = {}
        self._accepted: dict[str, Link] = {}
        """By host. The engine accepts a link by giving it orders."""
        self._readings: dict[str, Readings] = {}
        """Those links'."""

    @contextmanager
    def open(self, host: str) -> Iterator[Link]:
        link = Link(next(self._ids), host)
        self._open[link.id] = link
        try:
            yield link
        finally:
            del self._open[link.id]
            if self._accepted.get(host) is link:
                del self._accepted[host], self._readings[host]

    def get(self, link_id: int) -> Link | None:
        return self._open.get(link_id)

    def of_host(self, host: str) -> Link | None:
        return self._accepted.get(host)

    @property
    def readings(self) -> Mapping[str, Readings]:
        """By host. A copy, so that another thread may read it."""
        return self._readings.copy()

    def note_readings(self, link: Link, readings: Readings) -> None:
        link.readings = readings
        if self._accepted.get(link.host) is link:
            self._readings[link.host] = readings

    def carry_out(self, effects: Effects) -> None:
        for link_id, error in effects.dismissals.items():
            if link := self._open.get(link_id):
                link.send(error)
        for link_id, orders in effects.orders.items():
            if link_id not in effects.dismissals and (link := self._open.get(link_id)):
                self._accepted[link.host], self._readings[link.host] = link, link.readings
                link.send(orders)

    def dismiss_all(self, error: Error) -> None:
        for link in self._open.values():
            link.send(error)
