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
"""How long a client has to send a request, or to take what has been written for it."""

_MAX_HEAD_BYTES = 64 * 1024
_STOP_SECONDS = 1


class HttpServer:
    """Serves from when it is made until `stop`.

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
            timeout_keep_alive=CONNECTION_SECONDS,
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
    """A connection with a time limit on the client's turns. uvicorn has none for a slow client."""

    _cutoff: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._time_client()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._time_client()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._time_client()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._time_client()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._time_client()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._cutoff:
            self._cutoff.cancel()
        super().connection_lost(exc)

    def _time_client(self) -> None:
        """Runs the clock, unless the server owes an answer and is free to write it."""
        cycle = self.cycle
        is_answering = cycle and not (cycle.more_body or cycle.response_complete)
        if not is_answering or self.flow.write_paused:
            self._cutoff = self._cutoff or self.loop.call_later(
                CONNECTION_SECONDS, self.transport.abort
            )
        elif self._cutoff:
            self._cutoff.cancel()
            self._cutoff = None

    def shutdown(self) -> None:
        """Hangs up at once, so that no client can delay the server's stop."""
        self.transport.abort()
