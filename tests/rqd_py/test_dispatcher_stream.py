import asyncio
import time

import grpc
import pytest

from cuefarm.client.config import Config
from cuefarm.errors import Error
from cuefarm.model.agent_messages import Hello, Report
from cuefarm.model.route import Route
from cuefarm.wire import agent_pb2_grpc
from rqd_py.dispatcher_stream import DispatcherStream
from tests.support.rig import inventory


class HangsUp(agent_pb2_grpc.AgentLinkServicer):
    """Notes the time of each hello. It hangs up on the first, and refuses the second for good."""

    def __init__(self):
        self.times = []

    async def Join(self, reports, context):  # noqa: N802
        self.times.append((await anext(reports)).hello.made_at)
        if len(self.times) > 1:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "That is enough.")


def test_each_hello_has_a_later_time_on_the_clock_that_a_restarted_agent_shares():
    async def dial():
        server = grpc.aio.server()
        agent_pb2_grpc.add_AgentLinkServicer_to_server(dispatcher, server)
        route = Route((f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",))
        await server.start()
        try:
            await DispatcherStream(Config(route, "token")).run(lambda: greeting, obey=None)
        finally:
            await server.stop(None)

    dispatcher, greeting = HangsUp(), Report(Hello("a", "a", inventory("a")))
    start = time.monotonic()
    with pytest.raises(Error, match="enough"):
        asyncio.run(dial())
    first, second = dispatcher.times
    assert start <= first < second <= time.monotonic()
