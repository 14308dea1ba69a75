"""An agent's stream: its reports become events, and the dispatcher's orders go back."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Iterator

from cuebot_py.core.events import HostReported
from cuebot_py.dispatch.agent_streams import AgentStream
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.rpc.guard import Context
from cuebot_py.service.access import CALLER
from cuebot_py.service.authentication import Authenticator
from cuefarm.errors import NOT_READY, Error, InvalidInput, NotReady
from cuefarm.model.agent_messages import (
    SILENCE_SECONDS,
    CardReading,
    Readings,
    Report,
    Result,
    check_inventory,
)
from cuefarm.values.checks import check_name
from cuefarm.values.units import MAX_SECONDS
from cuefarm.wire import agent_pb2 as pb
from cuefarm.wire import agent_pb2_grpc
from cuefarm.wire.codec import decode, encode
from cuefarm.wire.transport import MAX_MESSAGE_BYTES

_MAX_RESULT_TEXT = 16_384
_MOST_SECONDS = 10_000 * MAX_SECONDS


class AgentService(agent_pb2_grpc.AgentLinkServicer):
    def __init__(self, dispatcher: Dispatcher, authenticator: Authenticator) -> None:
        self._dispatcher = dispatcher
        self._authenticator = authenticator

    async def AwaitLead(self, request: pb.Term, context: Context) -> pb.Term:
        return pb.Term(epoch=await self._dispatcher.await_lead(request.epoch))

    async def Join(
        self, reports: AsyncIterator[pb.Report], context: Context
    ) -> AsyncIterator[pb.Orders]:
        first = await _next_report(reports)
        if not first.hello:
            raise InvalidInput("An agent's first report must be a hello. Upgrade the agent.")
        check_name(first.hello.name, "host name")
        check_name(first.hello.identity, "identity")
        check_name(first.hello.boot or "unknown", "boot")
        CALLER.get().require_own_host(first.hello.name)
        check_inventory(first.hello.inventory)
        with self._dispatcher.join(first.hello, _card_readings(first)) as stream:
            self._take(stream, first)
            listener = asyncio.create_task(self._listen(stream, reports))
            try:
                while True:
                    for message in _in_pieces(encode(await stream.next_orders(), pb.Orders)):
                        yield message
            finally:
                listener.cancel()

    async def _listen(self, stream: AgentStream, reports: AsyncIterator[pb.Report]) -> None:
        try:
            while True:
                self._take(stream, await _next_report(reports))
        except Error as error:
            stream.send(error)

    def _take(self, stream: AgentStream, report: Report) -> None:
        self._authenticator.token_with(CALLER.get().digest)  # it may have been revoked since
        if inventory := report.inventory or (report.hello and report.hello.inventory):
            check_inventory(inventory)
            stream.cards = {card.uuid for card in inventory.cards}
        cards = {
            uuid: each for uuid, each in _card_readings(report).items() if uuid in stream.cards
        }
        if report.readings:
            self._dispatcher.take_readings(stream, Readings(cards, report.readings.attempts))
        for part in report.log_parts:
            stream.deliver(part)
        if (urgent := bool(report.results or report.inventory or report.leaving)) or cards:
            results = tuple(map(storable, report.results))
            news = results, report.inventory, cards, report.leaving
            self._dispatcher.tell(HostReported(stream.id, *news), urgent=urgent)


def _card_readings(report: Report) -> dict[str, CardReading]:
    return report.readings.cards if report.readings else {}


def _in_pieces(orders: pb.Orders) -> Iterator[pb.Orders]:
    """One step's launches can be more than a message may hold."""
    if orders.ByteSize() > MAX_MESSAGE_BYTES // 4:
        yield from (pb.Orders(launches=[launch]) for launch in orders.launches)
        del orders.launches[:]
    yield orders


async def _next_report(reports: AsyncIterator[pb.Report]) -> Report:
    try:
        async with asyncio.timeout(SILENCE_SECONDS):
            return decode(await anext(reports), Report)
    except (TimeoutError, StopAsyncIteration):
        raise NotReady(f"{NOT_READY} to wait any longer for this host's report.") from None
    except ValueError as error:
        raise InvalidInput(f"A report cannot be read ({error}). Upgrade the server.") from None


def storable(result: Result) -> Result:
    """Whatever a frame printed, its result must not be what PostgreSQL refuses."""
    usage = result.usage
    times = {name: getattr(usage, name) for name in ("run_seconds", "cpu_seconds", "gpu_seconds")}
    absurd = {name: None for name, n in times.items() if n and not 0 < n <= _MOST_SECONDS}
    if not (absurd or usage.flags or result.reason or result.log_tail):
        return result

    def text(value: str | None) -> str | None:
        return value and value[-_MAX_RESULT_TEXT:].replace("\0", "\N{REPLACEMENT CHARACTER}")

    flags = tuple(flag for flag in usage.flags[:10] if flag.isidentifier())
    usage = dataclasses.replace(usage, flags=flags, **absurd)
    reason, log_tail = text(result.reason), text(result.log_tail)
    return dataclasses.replace(result, reason=reason, log_tail=log_tail, usage=usage)
