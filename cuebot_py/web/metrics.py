"""The HTTP endpoint that Prometheus scrapes. Beyond loopback it wants a token, as all else does."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, suppress

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.monitoring.gauges import Gauge, gauges_of
from cuebot_py.service.authentication import Authenticator
from cuefarm.errors import NotReady, Unauthorized

_PATIENCE_SECONDS = 30


class Metrics:
    def __init__(self, dispatcher: Dispatcher, authenticator: Authenticator | None) -> None:
        self._dispatcher = dispatcher
        self._authenticator = authenticator

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One request. prometheus-client's own server can check no token."""
        gone = OSError, EOFError, asyncio.LimitOverrunError
        with closing(writer), suppress(*gone):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                head = (await reader.readuntil(b"\r\n\r\n")).decode(errors="replace")
                status, body = await self._answer(*head.split("\r\n"))
                lines = (
                    f"HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE_PLAIN_0_0_4}\r\n"
                    f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
                )
                writer.write(lines.encode() + body)
                await writer.drain()

    async def _answer(self, request: str, *lines: str) -> tuple[str, bytes]:
        if not request.startswith(("GET /metrics ", "GET /metrics?")):
            return "404 Not Found", b"Ask for /metrics.\n"
        headers = {
            name.lower(): rest.strip() for name, _, rest in (x.partition(":") for x in lines)
        }
        try:
            await self._admit(headers.get("authorization", ""))
        except Unauthorized as error:
            return "401 Unauthorized", f"{error}\n".encode()
        except NotReady:
            return "503 Service Unavailable", b"The token cannot be checked.\n"
        dispatcher = self._dispatcher
        leading = {(): float(dispatcher.is_serving)}
        gauges = [Gauge("leading", "1 if this dispatcher serves the farm.", (), leading)]
        if farm := dispatcher.farm:
            gauges += gauges_of(farm, dispatcher.streams.readings)
        text = await asyncio.to_thread(generate_latest, _Snapshot(gauges))
        return "200 OK", generate_latest(dispatcher.counters.registry) + text

    async def _admit(self, authorization: str) -> None:
        if self._authenticator:
            if not self._dispatcher.farm:  # only the leader hears of revocations as they happen
                with suppress(NotReady):
                    await self._authenticator.reread()
            caller = await self._authenticator.authenticate(authorization)
            caller.require_call("Watch")


class _Snapshot(Collector):
    def __init__(self, gauges: list[Gauge]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[Metric]:
        for name, meaning, labels, values in self._gauges:
            family = GaugeMetricFamily(f"cuefarm_{name}", meaning, labels=labels)
            for key, value in values.items():
                if value is not None:
                    family.add_metric(key, value)
            yield family
