"""A process of the server's own that answers requests. Both its ends are here.

Each message is pickled. A worker answers one request at a time, and each message then follows its
length, or else it answers each in a thread and on a connection of its own.
"""

import asyncio
import faulthandler
import fcntl
import logging
import os
import pickle
import socket
import struct
import sys
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cuebot_py.startup.children import LOW_PRIORITY, Child

_LENGTH = struct.Struct("!Q")
_READ_BYTES = 65_536
_LOGGED_BYTES = 1000
_PRINT_PAUSE_SECONDS = 0.02

_log = logging.getLogger(__name__)


class Worker:
    """The server's end of a process that runs a module, which must call a `serve` function."""

    def __init__(
        self, who: str, module: str, *arguments: str, niceness: int = LOW_PRIORITY
    ) -> None:
        """`who` names it in the log, where what it prints goes."""
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            command = [sys.executable, "-P", "-u", "-m", module, *arguments]
            try:
                self._child = Child(command, theirs.fileno(), niceness=niceness, detached=False)
            except OSError:
                self._socket.close()
                raise
        self._printing = asyncio.create_task(self._log_prints(who))

    @property
    def has_ended(self) -> bool:
        return self._printing.done()

    async def exchange(self, request: object) -> Any:
        """Returns the reply to a request or, for None, the greeting.

        It raises `ChildProcessError` if the process has ended. After any failure, end it.
        """
        data = b"" if request is None else await asyncio.to_thread(_packed, request)
        try:
            await asyncio.get_running_loop().sock_sendall(self._socket, data)
            body = await self._receive(*_LENGTH.unpack(await self._receive(_LENGTH.size)))
        except ConnectionError:
            status = await self._child.status()
            await asyncio.wait([self._printing], timeout=0.5)  # its last words
            raise ChildProcessError(f"its process ended, with status {status}") from None
        return await asyncio.to_thread(pickle.loads, body)

    def exchange_among_others(self, request: object, seconds: float) -> Any:
        """Returns the reply of a process that calls `serve_in_threads`. It blocks until then.

        It raises `OSError` if the process ends, fails on the request, or is silent for `seconds`.
        """
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                socket.send_fds(self._socket, [b"."], [theirs.fileno()])
            ours.settimeout(seconds)
            _send_on(ours, request)
            return _only_message(ours)

    def end(self) -> None:
        self._printing.cancel()
        self._child.end()
        self._socket.close()

    async def _receive(self, size: int) -> bytearray:
        data, loop = bytearray(), asyncio.get_running_loop()
        while len(data) < size:
            if not (more := await loop.sock_recv(self._socket, min(size - len(data), _READ_BYTES))):
                raise ConnectionResetError
            data += more
        return data

    async def _log_prints(self, who: str) -> None:
        """Logs what the process prints. A flood is slowed down and cut short."""
        prints = await self._child.errors()
        while data := await prints.read(_READ_BYTES):
            if len(data) > 2 * _LOGGED_BYTES:
                data = data[:_LOGGED_BYTES] + b" ... " + data[-_LOGGED_BYTES:]
            if text := data.decode(errors="replace").strip():
                _log.info("%s printed: %s", who, text)
            await asyncio.sleep(_PRINT_PAUSE_SECONDS)


def serve(answer: Callable[[Any], object], greet: Callable[[], object] | None = None) -> None:
    """Answers the server's requests, one at a time, until it hangs up."""
    _give_up_terminal()
    server = _take_socket()
    if greet:
        server.sendall(_packed(greet()))
    with server, server.makefile("rb") as requests:
        while head := requests.read(_LENGTH.size):
            server.sendall(_packed(answer(pickle.loads(requests.read(*_LENGTH.unpack(head))))))


def serve_in_threads(answer: Callable[[Any], object]) -> None:
    """Answers the server's requests side by side, until it hangs up."""

    def answer_one(descriptor: int) -> None:
        with socket.socket(fileno=descriptor) as caller, suppress(ConnectionError):
            _send_on(caller, answer(_only_message(caller)))

    _give_up_terminal()
    with _take_socket() as server:
        while descriptors := socket.recv_fds(server, 1, 1)[1]:
            threading.Thread(target=answer_one, args=descriptors, daemon=True).start()


def _give_up_terminal() -> None:
    """Makes this process, and those that it starts, fail rather than ask on the server's terminal.

    Asking would stop the whole process group, even the shell that ends it with the server.
    """
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        fcntl.ioctl(terminal, termios.TIOCNOTTY)


def _take_socket() -> socket.socket:
    """Returns the socket to the server, which this process was given as its output."""
    server = socket.socket(fileno=os.dup(1))
    os.dup2(2, 1)
    faulthandler.enable()
    return server


def _only_message(connection: socket.socket) -> Any:
    """Waits for the one message that a request's own connection carries each way."""
    with connection.makefile("rb") as stream:
        try:
            return pickle.load(stream)
        except (EOFError, pickle.UnpicklingError):
            raise ConnectionResetError("it hung up") from None


def _send_on(connection: socket.socket, message: object) -> None:
    """Pickles straight into the connection, so that a snapshot of the farm is not copied."""
    with connection.makefile("wb") as stream:
        pickle.dump(message, stream)


def _packed(message: object) -> bytes:
    data = pickle.dumps(message)
    return _LENGTH.pack(len(data)) + data
