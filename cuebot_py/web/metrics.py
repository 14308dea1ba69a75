"""Serves the metrics to Prometheus. Beyond loopback it wants a token, as all else does."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.monitoring.gauges import Gauge, gauges_of
from cuebot_py.service.authentication import Authenticator
from cuefarm.errors import NotReady, Unauthorized

_TOKEN_CHECK_SECONDS = 30


def metrics_app(dispatcher: Dispatcher, authenticator: Authenticator | None) -> Starlette:
    """Makes the application that serves /metrics. With no authenticator, it wants no token."""

    async def scrape(request: Request) -> Response:
        try:
            if authenticator:
                await _admit(dispatcher, authenticator, request.headers.get("authorization", ""))
        except Unauthorized as error:
            return PlainTextResponse(f"{error}\n", HTTPStatus.UNAUTHORIZED)
        except (NotReady, TimeoutError):
            return PlainTextResponse(
                "The token cannot be checked.\n", HTTPStatus.SERVICE_UNAVAILABLE
            )
        return Response(await _exposition(dispatcher), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def not_found(request: Request, error: Exception) -> Response:
        return PlainTextResponse("Ask for /metrics.\n", HTTPStatus.NOT_FOUND)

    return Starlette(
        routes=[Route("/metrics", scrape)], exception_handlers={HTTPStatus.NOT_FOUND: not_found}
    )


async def _admit(dispatcher: Dispatcher, authenticator: Authenticator, authorization: str) -> None:
    """Refuses all but those who may watch the farm. A standby admits them too."""
    async with asyncio.timeout(_TOKEN_CHECK_SECONDS):  # or scrapes pile up behind a frozen database
        if not dispatcher.farm:  # only the leader hears of revocations as they happen
            with suppress(NotReady):
                await authenticator.reread()
        caller = await authenticator.authenticate(authorization)
    caller.require_call("Watch")


async def _exposition(dispatcher: Dispatcher) -> bytes:
    """Returns all the metrics in Prometheus's text format."""
    leading = {(): float(dispatcher.is_serving)}
    gauges = [Gauge("leading", "1 if this dispatcher serves the farm.", (), leading)]
    if farm := dispatcher.farm:
        gauges += gauges_of(farm, dispatcher.streams.readings)
    text = await asyncio.to_thread(generate_latest, _Snapshot(gauges))
    return generate_latest(dispatcher.counters.registry) + text


class _Snapshot(Collector):
    """Hands gauges that were read on the event loop to prometheus-client, in any thread."""

    def __init__(self, gauges: list[Gauge]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[Metric]:
        for name, meaning, labels, values in self._gauges:
            family = GaugeMetricFamily(f"cuefarm_{name}", meaning, labels=labels)
            for key, value in values.items():
                if value is not None:
                    family.add_metric(key, value)
            yield family
