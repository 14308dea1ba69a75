"""The server's end of one process in which the policy runs."""

import asyncio
import logging
import pickle
import socket
import sys
from pathlib import Path

from cuebot_py.house_rules.messages import LENGTH, Failed, Reply, Request, packed
from cuebot_py.startup.children import Child

_LOAD_SECONDS = 10
_CALL_SECONDS = 5
_LAYERS_A_SECOND = 400
"""A large job gets more time, since reading and checking its layers counts too."""
_READ_BYTES = 65_536
_LOGGED_BYTES = 1000
_PRINT_PAUSE_SECONDS = 0.02

_log = logging.getLogger(__name__)


class Worker:
    """A process that loads the policy once, and then answers one request at a time."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            command = [sys.executable, "-P", "-u", "-m", "cuebot_py.house_rules", str(path)]
            self._child = Child(command, theirs.fileno())
        self._printing = asyncio.create_task(self._log_prints())
        self.is_usable = False
        """Whether it has loaded the policy, and owes no reply."""

    @property
    def has_ended(self) -> bool:
        return self._printing.done()

    async def load(self) -> Reply:
        reply = await self._exchange(b"", _LOAD_SECONDS)
        self.is_usable = not isinstance(reply, Failed)
        return reply

    async def ask(self, request: Request) -> Reply:
        seconds = _CALL_SECONDS + len(request.job.layers) // _LAYERS_A_SECOND
        return await self._exchange(await asyncio.to_thread(packed, request), seconds)

    def end(self) -> None:
        self._printing.cancel()
        self._child.end()
        self._socket.close()

    async def _exchange(self, data: bytes, seconds: int) -> Reply:
        self.is_usable = False
        try:
            async with asyncio.timeout(seconds):
                try:
                    await asyncio.get_running_loop().sock_sendall(self._socket, data)
                    body = await self._receive(*LENGTH.unpack(await self._receive(LENGTH.size)))
                except ConnectionError:
                    status = await self._child.status()
                    await asyncio.wait([self._printing], timeout=0.5)  # its last words
                    return Failed(f"{self._name}: its process ended, with status {status}")
        except TimeoutError:
            return Failed(f"{self._name}: it took over {seconds} s")
        try:
            reply: Reply = await asyncio.to_thread(pickle.loads, body)
        except (ImportError, AttributeError, pickle.UnpicklingError) as error:
            return Failed(f"{self._name}: it gave a value of a class of its own", str(error))
        self.is_usable = True
        return reply

    async def _receive(self, size: int) -> bytearray:
        data, loop = bytearray(), asyncio.get_running_loop()
        while len(data) < size:
            if not (more := await loop.sock_recv(self._socket, min(size - len(data), _READ_BYTES))):
                raise ConnectionResetError
            data += more
        return data

    async def _log_prints(self) -> None:
        """Logs what the policy prints. A flood is slowed down and cut short."""
        prints = await self._child.errors()
        while data := await prints.read(_READ_BYTES):
            if len(data) > 2 * _LOGGED_BYTES:
                data = data[:_LOGGED_BYTES] + b" ... " + data[-_LOGGED_BYTES:]
            if text := data.decode(errors="replace").strip():
                _log.info("The policy printed: %s", text)
            await asyncio.sleep(_PRINT_PAUSE_SECONDS)
