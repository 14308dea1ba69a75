"""Keeps the agent's one stream to the dispatcher that leads, dialling again whenever it breaks.

A leader that freezes, or is cut off, closes no stream. So the agent leaves a question open with
each of the others, which is answered when that one takes over. This costs an idle farm nothing.
"""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

import grpc

from cuefarm.client.config import Config
from cuefarm.errors import Error, InvalidInput, Refused, Unauthorized
from cuefarm.model.agent_messages import Orders, Report
from cuefarm.wire import agent_pb2 as pb
from cuefarm.wire.agent_pb2_grpc import AgentLinkStub
from cuefarm.wire.codec import decode, encode
from cuefarm.wire.transport import (
    MAX_REQUEST_BYTES,
    call_metadata,
    channel_options,
    credentials,
    error_of,
)

if TYPE_CHECKING:
    from cuefarm.wire.agent_pb2_grpc import AgentLinkAsyncStub

_T = TypeVar("_T")
_Greeting = Callable[[], Report]
_Obey = Callable[[Orders], Awaitable[None]]

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 4.0

_log = logging.getLogger(__name__)


class DispatcherStream:
    """Sends reports to the leader and receives its orders, and reconnects with jitter."""

    def __init__(self, config: Config) -> None:
        self._route = config.route
        self._token = config.token
        self._draft = Report()
        self._has_draft = asyncio.Event()
        self._obeying = asyncio.Lock()
        self._pause = _FIRST_PAUSE_SECONDS
        self._troubles: set[str] = set()
        """The errors that were logged since it last joined, so that each is logged once."""

    def draft(self) -> Report:
        """Returns the next report, for the caller to add to, and has it sent soon.

        If the stream breaks, the next greeting makes up for it.
        """
        self._has_draft.set()
        return self._draft

    async def run(self, greeting: _Greeting, obey: _Obey) -> NoReturn:
        """Follows whichever dispatcher leads, and raises only what trying again cannot cure."""
        addresses = self._route.addresses
        while True:
            if len(addresses) == 1:
                await self._follow(addresses[0], greeting, obey)
            else:
                leader, epoch = await self._first(self._await_lead(each, 0) for each in addresses)
                rivals = (self._await_lead(each, epoch) for each in addresses if each != leader)
                await self._first([self._follow(leader, greeting, obey), *rivals])
            await asyncio.sleep(random.uniform(self._pause / 2, self._pause))
            self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _follow(self, address: str, greeting: _Greeting, obey: _Obey) -> None:
        """Joins one dispatcher, and obeys its orders until the stream ends."""
        has_joined = False
        try:
            async with self._dial(address, greeting) as stream:
                async for orders in stream:
                    if not has_joined:
                        _log.info("Joined the farm at %s.", address)
                        has_joined, self._pause, self._troubles = True, _FIRST_PAUSE_SECONDS, set()
                    async with self._obeying:
                        await obey(decode(orders, Orders))
        except grpc.RpcError as failure:
            error = error_of(failure, address)
            if isinstance(error, Unauthorized | Refused | InvalidInput):
                raise error from None
            self._complain(error)

    async def _await_lead(self, address: str, after_epoch: int) -> tuple[str, int]:
        """Waits until this dispatcher leads in a later epoch.

        Returns its address and that epoch.
        """
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                async with self._stub(address) as stub:
                    return address, (await stub.AwaitLead(pb.Term(epoch=after_epoch))).epoch
            except grpc.RpcError as failure:
                if not after_epoch:  # a standby's troubles are not this host's
                    self._complain(error_of(failure, address))
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _first(self, works: Iterable[Coroutine[Any, Any, _T]]) -> _T:
        """Returns the result of whichever coroutine ends first, and cancels the others."""
        tasks = [asyncio.create_task(work) for work in works]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            # Orders that the ledger has accepted must reach the keeper before the stream is cut.
            async with self._obeying:
                for task in tasks:
                    task.cancel()
            return done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _complain(self, error: Error) -> None:
        if str(error) not in self._troubles:
            self._troubles.add(str(error))
            _log.warning("%s The agent keeps trying, and its frames carry on.", error)

    @asynccontextmanager
    async def _dial(
        self, address: str, greeting: _Greeting
    ) -> AsyncIterator[AsyncIterable[pb.Orders]]:
        closed = False

        async def reports() -> AsyncIterator[pb.Report]:
            for piece in first:
                yield piece
            while await has_draft.wait() and not closed:
                has_draft.clear()
                report, self._draft = self._draft, Report()
                for piece in in_pieces(encode(report, pb.Report)):
                    yield piece

        # A new event, so that a broken stream's reader can never take a report from this one.
        has_draft = asyncio.Event()
        self._has_draft = has_draft
        first, self._draft = in_pieces(encode(greeting(), pb.Report)), Report()
        first[0].hello.made_at = time.monotonic()
        try:
            async with self._stub(address) as stub:
                yield stub.Join(reports(), metadata=call_metadata(self._token))
        finally:
            closed = True
            has_draft.set()  # or gRPC's task that reads `reports` would wait for ever

    @asynccontextmanager
    async def _stub(self, address: str) -> AsyncIterator["AgentLinkAsyncStub"]:
        route, options = self._route, channel_options(self._route, is_agent=True)
        async with (
            grpc.aio.secure_channel(address, credentials(route), options)
            if route.tls
            else grpc.aio.insecure_channel(address, options)
        ) as channel:
            yield cast("AgentLinkAsyncStub", AgentLinkStub(channel))


def in_pieces(report: pb.Report) -> list[pb.Report]:
    """Splits a report if need be, since results with thumbnails can be too many for a message."""
    if len(report.results) < 2 or report.ByteSize() <= MAX_REQUEST_BYTES:
        return [report]
    results = [pb.Report(results=[result]) for result in report.results]
    del report.results[:]
    return [report, *results]
