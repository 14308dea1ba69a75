"""The server process: puts the database, the dispatcher and gRPC together, and takes them apart."""

import asyncio
import gc
import ipaddress
import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
import sqlalchemy as sa
import uvloop

from cuebot_py.dispatcher import Dispatcher
from cuebot_py.prometheus import poll_prometheus
from cuebot_py.rpc.agent_service import AgentService
from cuebot_py.rpc.farm_service import FarmService
from cuebot_py.rpc.guard import Guard
from cuebot_py.store.database import migrate, open_database, parse_url
from cuebot_py.store.embedded import EmbeddedPostgres
from cuebot_py.store.writer import Writer
from cuefarm.config import CONFIG_NAME, Config, read_config_file, split_address, write_config_file
from cuefarm.errors import Error
from cuefarm.folders import own_folder
from cuefarm.wire.agent_pb2_grpc import add_AgentLinkServicer_to_server
from cuefarm.wire.farm_pb2_grpc import add_FarmServicer_to_server
from cuefarm.wire.transport import SERVER_OPTIONS

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STOP_SECONDS = 15
_ANY_ADDRESS = ("0.0.0.0", "[::]")

_log = logging.getLogger(__name__)


def run_server(data: Path, listen: str, database_url: str | None) -> None:
    host, port = split_address(listen)
    url = parse_url(database_url) if database_url else None
    for number in _STOP_SIGNALS:  # until the event loop takes over, so that start-up unwinds too
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        identity = stack.enter_context(own_folder(data, "server", None))
        _check_port(host, port)
        revive: Callable[[], None] = lambda: None  # noqa: E731
        if url is None:
            postgres = EmbeddedPostgres(data / "postgres")
            stack.callback(postgres.stop)
            url, revive = postgres.url, postgres.ensure_running
        revive()
        database = open_database(url)
        stack.callback(database.dispose)
        migrate(database)
        overdue = threading.Timer(_STOP_SECONDS, _abandon)
        stack.callback(overdue.cancel)
        dispatcher = Dispatcher(Writer(database, identity), revive)
        _tune_python()
        uvloop.run(_serve(database, dispatcher, overdue, data, host, port))


async def _serve(
    database: sa.Engine,
    dispatcher: Dispatcher,
    overdue: threading.Timer,
    data: Path,
    host: str,
    port: int,
) -> None:
    config_path = data / CONFIG_NAME
    earlier = read_config_file(config_path) if config_path.exists() else {}
    token = earlier.get("token", "").strip() or secrets.token_urlsafe(32)
    server = grpc.aio.server(options=SERVER_OPTIONS, interceptors=[Guard(token)])
    add_FarmServicer_to_server(FarmService(dispatcher, database), server)
    add_AgentLinkServicer_to_server(AgentService(dispatcher), server)
    port = server.add_insecure_port(f"{host}:{port}")
    address = f"{socket.gethostname() if host in _ANY_ADDRESS else host}:{port}"

    def stop() -> None:
        if not overdue.is_alive():
            overdue.start()
        dispatching.cancel()

    dispatching = asyncio.create_task(dispatcher.run())
    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop)
    polling = asyncio.create_task(poll_prometheus(dispatcher))
    await server.start()
    try:
        write_config_file(config_path, Config(address, token))
        _log.info("Listening on %s. Clients and agents need %s.", address, config_path)
        with suppress(asyncio.CancelledError):
            await dispatching
    finally:
        polling.cancel()
        await server.stop(grace=0.2)


def _tune_python() -> None:
    """A full collection of a large farm takes a third of a second, so it is made rare. And a
    listing's thread waits for the interpreter after each reply from the database."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 100)
    sys.setswitchinterval(0.001)


def _abandon() -> None:
    """A thread that waits on a frozen database cannot be interrupted. A crash is safe."""
    _log.warning("Stopping without the database, which does not answer.")
    os._exit(1)


def _check_port(host: str, port: int) -> None:
    """gRPC would say only that it failed to bind, and not why."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), port)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise Error(f"Cannot listen on {host}:{port}: {cause}. Change --listen.") from None
    if not ipaddress.ip_address(address[0]).is_loopback:
        _log.warning("Traffic is not encrypted: whoever can read it can run commands on the farm.")
