"""The connected agents: their outboxes, and the readings and logs that bypass the engine."""

import asyncio
import copy
import itertools
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cuebot_py.core.farm import Effects
from cuefarm.errors import Error
from cuefarm.model.agent_messages import LogPart, LogRead, Orders, Readings

_LOG_READ_SECONDS = 10.0


class AgentStream:
    """One agent's open stream: the orders that wait to go, and its latest readings."""

    def __init__(self, id: int, host: str) -> None:
        self.id = id
        self.host = host
        self.cards: set[str] = set()
        """Those that it offers, and so may speak of."""
        self.readings = Readings()
        self.heard_at = time.monotonic()
        self.reads_logs = True
        self._outbox: asyncio.Queue[Orders | Error] = asyncio.Queue()
        self._read_ids = itertools.count(1)
        self._reads: dict[int, asyncio.Future[LogPart]] = {}

    def send(self, message: Orders | Error) -> None:
        """Queues orders for the agent, or an error that ends the stream."""
        self._outbox.put_nowait(message)

    async def next_orders(self) -> Orders:
        if isinstance(message := await self._outbox.get(), Error):
            raise copy.copy(message)  # or it would be in a cycle with this frame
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


class AgentStreams:
    """All the open streams, and which of them speaks for each host."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._open: dict[int, AgentStream] = {}
        self._accepted: dict[str, AgentStream] = {}
        """By host. The engine accepts a stream by giving it orders."""
        self._readings: dict[str, Readings] = {}
        """Those streams'."""

    @contextmanager
    def open(self, host: str) -> Iterator[AgentStream]:
        stream = AgentStream(next(self._ids), host)
        self._open[stream.id] = stream
        try:
            yield stream
        finally:
            del self._open[stream.id]
            if self._accepted.get(host) is stream:
                del self._accepted[host], self._readings[host]

    def get(self, stream_id: int) -> AgentStream | None:
        return self._open.get(stream_id)

    def of_host(self, host: str) -> AgentStream | None:
        return self._accepted.get(host)

    @property
    def readings(self) -> Mapping[str, Readings]:
        """A copy of the latest readings by host, which another thread may read."""
        return self._readings.copy()

    def note_readings(self, stream: AgentStream, readings: Readings) -> None:
        stream.readings = readings
        if self._accepted.get(stream.host) is stream:
            self._readings[stream.host] = readings

    def carry_out(self, effects: Effects) -> None:
        for stream_id, error in effects.dismissals.items():
            if stream := self._open.get(stream_id):
                stream.send(error)
        for stream_id, orders in effects.orders.items():
            if stream_id not in effects.dismissals and (stream := self._open.get(stream_id)):
                self._accepted[stream.host], self._readings[stream.host] = stream, stream.readings
                stream.send(orders)

    def dismiss_all(self, error: Error) -> None:
        for stream in self._open.values():
            stream.send(error)
