"""The agent's one stream to the dispatcher. It dials again, with jitter, until it is back."""

import asyncio
import logging
import random
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, NoReturn, cast

import grpc

from cuefarm.config import Config
from cuefarm.errors import InvalidInput, Refused, Unauthorized
from cuefarm.link import Orders, Report
from cuefarm.wire import agent_pb2 as pb
from cuefarm.wire.agent_pb2_grpc import AgentLinkStub
from cuefarm.wire.codec import decode, encode
from cuefarm.wire.transport import CHANNEL_OPTIONS, error_of, token_metadata

if TYPE_CHECKING:
    from cuefarm.wire.agent_pb2_grpc import AgentLinkAsyncStub

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 4.0

_log = logging.getLogger(__name__)


class Link:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._draft = Report()
        self._has_draft = asyncio.Event()

    def draft(self) -> Report:
        """The next report, to add to. If the stream breaks, the next greeting makes up for it."""
        self._has_draft.set()
        return self._draft

    async def run(
        self, greeting: Callable[[], Report], obey: Callable[[Orders], Awaitable[None]]
    ) -> NoReturn:
        """Raises what trying again cannot cure."""
        pause, trouble = _FIRST_PAUSE_SECONDS, None
        while True:
            try:
                async with self._dial(greeting) as stream:
                    async for orders in stream:
                        if trouble != "":
                            _log.info("Joined the farm at %s.", self._config.address)
                            pause, trouble = _FIRST_PAUSE_SECONDS, ""
                        await obey(decode(orders, Orders))
            except grpc.RpcError as failure:
                error = error_of(failure, self._config.address)
                if isinstance(error, Unauthorized | Refused | InvalidInput):
                    raise error from None
                if str(error) != trouble:
                    trouble = str(error)
                    _log.warning("%s The agent keeps trying, and its frames carry on.", trouble)
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    @asynccontextmanager
    async def _dial(
        self, greeting: Callable[[], Report]
    ) -> AsyncIterator[AsyncIterable[pb.Orders]]:
        closed = False

        async def reports() -> AsyncIterator[pb.Report]:
            yield first
            while await has_draft.wait() and not closed:
                has_draft.clear()
                report, self._draft = self._draft, Report()
                yield encode(report, pb.Report)

        # A new event, so that a broken stream's reader can never take a report from this one.
        has_draft = self._has_draft = asyncio.Event()
        first, self._draft = encode(greeting(), pb.Report), Report()
        try:
            async with grpc.aio.insecure_channel(self._config.address, CHANNEL_OPTIONS) as wire:
                stub = cast("AgentLinkAsyncStub", AgentLinkStub(wire))
                yield stub.Join(reports(), metadata=token_metadata(self._config.token))
        finally:
            closed = True
            has_draft.set()  # or gRPC's task that reads `reports` would wait for ever
