"""The server process: puts the database, the dispatcher and gRPC together, and takes them apart."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import NoReturn

import grpc
import sqlalchemy as sa
import uvloop

from cuebot_py.core.events import Event, ProvidersRead
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.dispatch.notifications.links import WebPage
from cuebot_py.dispatch.providers.file import read_providers
from cuebot_py.house_rules.policy import Policy
from cuebot_py.monitoring.bad_pictures import count_bad_pictures
from cuebot_py.monitoring.card_load import poll_prometheus
from cuebot_py.monitoring.free_seats import not_yet_read, poll_seats, seat_commands
from cuebot_py.rpc.agent_service import AgentService
from cuebot_py.rpc.farm_service import FarmService
from cuebot_py.rpc.guard import Guard
from cuebot_py.rpc.health import Health
from cuebot_py.service.authentication import Authenticator
from cuebot_py.service.quotas import Quotas
from cuebot_py.service.service import Service
from cuebot_py.startup.event_loop import EventLoop
from cuebot_py.startup.garbage_collection import collect_in_small_steps
from cuebot_py.startup.listening import (
    Endpoint,
    check_http_url,
    check_tls_options,
    endpoint,
    listen,
    open_sockets,
    page_address,
)
from cuebot_py.startup.settings import Settings
from cuebot_py.store.database import at_start, open_database, parse_url
from cuebot_py.store.embedded import EmbeddedPostgres
from cuebot_py.store.enrolment import enrol_route, enrol_token, farm_route
from cuebot_py.store.schema import migrate
from cuebot_py.store.writer import Writer
from cuefarm.cli.daemons import needs_extra
from cuefarm.client.config import CONFIG_NAME, Config, config_text, read_config_file
from cuefarm.errors import Error, InvalidInput
from cuefarm.model.route import DEFAULT_HTTP_PORT, DEFAULT_PORT, Route
from cuefarm.system.files import write_secret
from cuefarm.system.folders import own_folder
from cuefarm.values.units import parse_duration
from cuefarm.wire.agent_pb2_grpc import add_AgentLinkServicer_to_server
from cuefarm.wire.farm_pb2_grpc import add_FarmServicer_to_server
from cuefarm.wire.transport import SERVER_OPTIONS

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STOP_SECONDS = 15
_GRACE_SECONDS = 0.2
_ENROLMENT_SECONDS = 10
_METRICS_PORT = 9450

_log = logging.getLogger(__name__)


def run_server(settings: Settings) -> None:
    check_tls_options(settings)
    check_http_url(settings)
    url = parse_url(settings.database) if settings.database else None
    if settings.policy:
        asyncio.run(Policy(settings.policy).check())
    for number in _STOP_SIGNALS:  # until the event loop takes over, so that start-up unwinds too
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        identity = stack.enter_context(own_folder(settings.data, "server", None))
        server = _Server(settings, identity)
        stack.callback(server.overdue.cancel)
        revive: Callable[[], None] = lambda: None  # noqa: E731
        if url is None:
            postgres = EmbeddedPostgres(settings.data / "postgres")
            stack.callback(postgres.stop)
            url, revive = postgres.url, postgres.ensure_running
        revive()
        database = open_database(url)
        stack.callback(database.dispose)
        migrate(database, alone=not settings.database)
        writers_own = open_database(url)  # so that no number of slow listings can keep it waiting
        stack.callback(writers_own.dispose)
        providers = ProvidersRead(tuple(each.provider for each in server.lenders.values()))
        first_events: list[Event] = [providers, *not_yet_read(server.seat_commands)]
        dispatcher = Dispatcher(Writer(writers_own, server.holder), revive, first_events)
        sys.setswitchinterval(0.001)  # a thread waits this long after each reply of the database
        uvloop.run(server.serve(database, dispatcher), loop_factory=EventLoop)


class _Server:
    def __init__(self, settings: Settings, identity: str) -> None:
        self.overdue = threading.Timer(_STOP_SECONDS, _abandon)
        # A restart takes its own lease back at once. A copy of its data folder must not.
        self.holder = f"{identity}/{socket.gethostname()}/{settings.data.stat().st_ino}"
        self.seat_commands = seat_commands(settings.free_seats)
        self.lenders = read_providers(settings.providers) if settings.providers else {}
        self._seat_seconds = parse_duration(settings.free_seats_every, "--free-seats-every")
        self._settings = settings
        self._token_name = f"server-{identity[:8]}"
        self._config_path = settings.data / CONFIG_NAME
        self._written = ""
        self._endpoint = endpoint(settings, settings.listen, "--listen", DEFAULT_PORT)
        self._metrics = settings.metrics and endpoint(
            settings, settings.metrics, "--metrics", _METRICS_PORT
        )
        self._http = settings.http and endpoint(
            settings, settings.http, "--http", DEFAULT_HTTP_PORT
        )
        self._opencue = None
        if settings.opencue:
            with needs_extra("opencue"):
                from cuebot_py.opencue.opening import Opening
            self._opencue = Opening(settings, settings.opencue)
        elif settings.opencue_allow or settings.opencue_rqd_logs:
            option = "--opencue-allow" if settings.opencue_allow else "--opencue-rqd-logs"
            raise InvalidInput(f"{option} is for the port that --opencue opens. Give both.")

    async def serve(self, database: sa.Engine, dispatcher: Dispatcher) -> None:
        settings, authenticator = self._settings, Authenticator(dispatcher.keyring, database)
        quotas = Quotas(settings.max_rate, settings.max_watchers)
        guard = Guard(dispatcher, authenticator, quotas)
        server = grpc.aio.server(options=SERVER_OPTIONS, interceptors=[guard])
        route = listen(server, self._endpoint, settings.advertise)
        dispatcher.provider_calls.set_up(self.lenders, settings.data / "borrowed", route)
        policy = Policy(settings.policy) if settings.policy else None
        service = Service(dispatcher, database, authenticator, route, policy)
        add_FarmServicer_to_server(FarmService(service), server)
        add_AgentLinkServicer_to_server(AgentService(service), server)
        token = self._own_token(database)
        stops: list[Callable[[], Awaitable[None]]] = [partial(server.stop, _GRACE_SECONDS)]
        if self._metrics:
            stops.append(_serve_metrics(self._metrics, dispatcher, authenticator))
        if self._http:
            stops.append(_serve_page(self._http, settings, service, authenticator, quotas))

        def stop() -> None:
            if not self.overdue.is_alive():
                self.overdue.start()
            dispatching.cancel()

        dispatching = asyncio.create_task(dispatcher.run())
        for number in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, stop)
        duties = (
            Health(server).follow(dispatcher),
            poll_prometheus(dispatcher),
            service.forecaster.keep_up(),
            collect_in_small_steps(lambda: dispatcher.farm.size if dispatcher.farm else 0),
        )
        tasks = [*map(asyncio.create_task, duties)]
        tasks.append(asyncio.create_task(count_bad_pictures(dispatcher, database)))
        for limit, command in self.seat_commands.items():
            polling = poll_seats(dispatcher, limit, command, self._seat_seconds)
            tasks.append(asyncio.create_task(polling))
        await server.start()
        try:
            if self._opencue:
                opencue = await self._opencue.start(service)
                stops.append(partial(opencue.stop, _GRACE_SECONDS))
            self._enrol(database, route, token)
            tasks.append(asyncio.create_task(self._stay_enrolled(database, route, token)))
            how = " with TLS" if route.tls else ""
            _log.info(
                "Listening on %s%s. An admin's token is in %s.", route, how, self._config_path
            )
            if policy:
                _log.info("The house rules are in %s.", policy.path)
            with suppress(asyncio.CancelledError):
                await dispatching
        finally:
            for task in tasks:
                task.cancel()
            service.close()
            await asyncio.gather(*(stop_serving() for stop_serving in stops))
            if policy:
                policy.end_idle_workers()

    def _own_token(self, database: sa.Engine) -> str:
        earlier = read_config_file(self._config_path) if self._config_path.exists() else {}
        with at_start(database) as connection:
            return enrol_token(connection, self._token_name, earlier.get("token", "").strip())

    def _enrol(self, database: sa.Engine, own: Route, token: str) -> None:
        """Records this dispatcher's address, and writes client.toml.

        That also lists the other dispatchers, so that it works on a standby.
        """
        with at_start(database) as connection:
            enrol_route(connection, self.holder, own)
            text = config_text(Config(farm_route(connection, own), token))
        if text != self._written:
            write_secret(self._config_path, text.encode())
            self._written = text

    async def _stay_enrolled(self, database: sa.Engine, own: Route, token: str) -> NoReturn:
        while True:
            await asyncio.sleep(_ENROLMENT_SECONDS)
            with suppress(Error, OSError):  # the dispatcher reports an outage
                await asyncio.to_thread(self._enrol, database, own, token)


def _serve_metrics(
    at: Endpoint, dispatcher: Dispatcher, authenticator: Authenticator
) -> Callable[[], Awaitable[None]]:
    """Starts to serve the metrics, and returns the function that stops it."""
    with needs_extra("server"):  # only now, since they would slow every start
        from cuebot_py.web.http_server import HttpServer
        from cuebot_py.web.metrics import metrics_app
    app = metrics_app(dispatcher, None if at.is_loopback else authenticator)
    sockets = open_sockets(at, "--metrics")
    server = HttpServer(app, sockets, at.certificate)
    scheme, port = "https" if at.certificate else "http", sockets[0].getsockname()[1]
    _log.info("Metrics are at %s://%s:%d/metrics", scheme, at.public_host, port)
    return server.stop


def _serve_page(
    at: Endpoint, settings: Settings, service: Service, authenticator: Authenticator, quotas: Quotas
) -> Callable[[], Awaitable[None]]:
    """Starts to serve the page and the API, and returns the function that stops it."""
    with needs_extra("server"):
        from cuebot_py.web.app import web_app
        from cuebot_py.web.http_server import HttpServer
    sockets = open_sockets(at, "--http")
    page = WebPage(page_address(settings, at, sockets[0].getsockname()[1]))
    service.dispatcher.notifier.page = page
    app = web_app(service, authenticator, quotas, page.address if settings.http_url else None)
    server = HttpServer(app, sockets, at.certificate)
    _log.info("The page is at %s", page.address)
    return server.stop


def _abandon() -> None:
    """Ends the process at once.

    A thread that waits on a frozen database cannot be interrupted. A crash is safe.
    """
    _log.warning("Stopping without the database, which does not answer.")
    os._exit(1)
