"""Runs an ASGI application under uvicorn, on the dispatcher's own event loop."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from cuebot_py.startup.tls import Certificate

CONNECTION_SECONDS = 30
"""How long a client has to send its request and take the answer."""

_MAX_HEAD_BYTES = 64 * 1024
_STOP_SECONDS = 1


class HttpServer:
    """Serves one request on each connection, from when it is made until `stop`.

    It leaves the process's signals and log handlers alone.
    """

    def __init__(
        self, app: ASGIApp, sockets: list[socket.socket], certificate: Certificate | None
    ) -> None:
        config = uvicorn.Config(
            app,
            http=_TimedConnection,
            ws="none",
            lifespan="off",
            workers=1,  # or it would read WEB_CONCURRENCY
            ssl_context_factory=(lambda *_: certificate.context()) if certificate else None,
            h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
            timeout_graceful_shutdown=_STOP_SECONDS,
            headers=[("Connection", "close")],  # so that the time limit cuts off no later request
            server_header=False,
            proxy_headers=False,
            log_config=None,
            log_level="error",  # or anyone could fill the log with warnings of bad requests
            access_log=False,
        )
        config.load()  # here, so that a failure stops the server's start
        self._server = _ServerWithoutSignals(config)
        self._serving = asyncio.create_task(self._server.serve(sockets))

    async def stop(self) -> None:
        self._server.should_exit = True
        await self._serving


class _ServerWithoutSignals(uvicorn.Server):
    """uvicorn's server, which would otherwise take SIGINT and SIGTERM for itself."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class _TimedConnection(H11Protocol):
    """A connection with a time limit. uvicorn has none for a client that sends or reads slowly."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._cutoff = asyncio.get_running_loop().call_later(CONNECTION_SECONDS, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._cutoff.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """Hangs up at once, so that no client can delay the server's stop."""
        self.transport.abort()
