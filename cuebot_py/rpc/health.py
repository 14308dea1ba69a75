"""gRPC's standard health service. Only the leader serves, and any that runs is alive."""

import asyncio
from typing import NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from cuebot_py.dispatch.dispatcher import Dispatcher

_POLL_SECONDS = 0.2
_STATUS = health_pb2.HealthCheckResponse


class Health:
    """gRPC's health service, which says SERVING while this dispatcher leads."""

    def __init__(self, server: grpc.aio.Server) -> None:
        self._servicer = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)

    async def follow(self, dispatcher: Dispatcher) -> NoReturn:
        await self._servicer.set("liveness", _STATUS.SERVING)
        told = None
        while True:
            if told != dispatcher.is_serving:
                told = dispatcher.is_serving
                for name in ("", "cuefarm.v1.Farm", "cuefarm.v1.AgentLink"):
                    await self._servicer.set(name, _STATUS.SERVING if told else _STATUS.NOT_SERVING)
            await asyncio.sleep(_POLL_SECONDS)
