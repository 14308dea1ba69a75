"""Translates an agent's stream: its reports are decoded, and its orders encoded."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing

from cuebot_py.rpc.guard import Context
from cuebot_py.service.service import Service
from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import Report
from cuefarm.wire import agent_pb2 as pb
from cuefarm.wire import agent_pb2_grpc
from cuefarm.wire.codec import decode, encode
from cuefarm.wire.transport import MAX_MESSAGE_BYTES


class AgentService(agent_pb2_grpc.AgentLinkServicer):
    """The handlers of the agents' gRPC service."""

    def __init__(self, service: Service) -> None:
        self._service = service

    async def AwaitLead(self, request: pb.Term, context: Context) -> pb.Term:
        return pb.Term(epoch=await self._service.dispatcher.await_lead(request.epoch))

    async def Join(
        self, reports: AsyncIterator[pb.Report], context: Context
    ) -> AsyncIterator[pb.Orders]:
        async with aclosing(self._service.agents.join(_decoded(reports))) as stream:
            async for orders in stream:
                for message in _in_pieces(encode(orders, pb.Orders)):
                    yield message


async def _decoded(reports: AsyncIterator[pb.Report]) -> AsyncIterator[Report]:
    try:
        async for report in reports:
            yield decode(report, Report)
    except ValueError as error:
        raise InvalidInput(f"A report cannot be read ({error}). Upgrade the server.") from None


def _in_pieces(orders: pb.Orders) -> Iterator[pb.Orders]:
    """Splits the orders if need be, since one step's launches can be too many for a message."""
    if orders.ByteSize() > MAX_MESSAGE_BYTES // 4:
        yield from (pb.Orders(launches=[launch]) for launch in orders.launches)
        del orders.launches[:]
    yield orders
