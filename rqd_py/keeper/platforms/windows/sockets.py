"""The socket between an agent and its keeper, on the loopback, since Python has no other here.

Anyone on the machine can reach that. So the keeper's folder has a file with the port and a secret,
which an agent sends first. The file also names the keeper's process, so that an agent never talks
to a stranger who has taken a dead keeper's port.
"""

import hmac
import json
import os
import select
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from rqd_py.keeper.platforms.windows import files, machine

Socket = socket.socket

_LOOPBACK = "127.0.0.1"
_ADDRESS_NAME = "keeper.json"
_GREETING_SECONDS = 1.0
_FLOOD_BYTES = 1 << 15
_LOOK_SECONDS = 0.025
"""How often it looks at the frames' pipes, on which Windows has no way to wait."""


class Listener:
    """The keeper's hold on its folder. It raises BlockingIOError if another keeper has that."""

    socket: Socket

    def __init__(self, folder: Path) -> None:
        self._folder, self._secret = folder, os.urandom(16).hex()
        files.lock(os.open(folder / "keeper.lock", os.O_RDWR | os.O_CREAT))

    def open(self) -> Socket:
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        self.socket.bind((_LOOPBACK, 0))
        self.socket.listen()
        own = machine.read_process(os.getpid())
        assert own
        address = {"port": self.socket.getsockname()[1], "secret": self._secret}
        address |= {"pid": own.pid, "start_ticks": own.start_ticks}
        (self._folder / _ADDRESS_NAME).write_text(json.dumps(address))
        return self.socket

    def accept(self) -> Socket | None:
        """Returns a new connection, unless it lacks the secret."""
        with suppress(OSError), self.socket.accept()[0] as connection:
            connection.settimeout(_GREETING_SECONDS)
            if hmac.compare_digest(connection.recv(len(self._secret)), self._secret.encode()):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return Socket(fileno=connection.detach())
        return None

    def wait(
        self, agents: Mapping[Socket, bool], pipes: Mapping[int, Callable[[], int]], seconds: float
    ) -> list[Socket]:
        sending = [agent for agent, has_unsent in agents.items() if has_unsent]
        deadline = time.monotonic() + seconds
        while True:
            left = max(deadline - time.monotonic(), 0)
            most = max((copy_output() for copy_output in pipes.values()), default=0)
            rest = 0 if most > _FLOOD_BYTES else min(left, _LOOK_SECONDS) if pipes else left
            readable, writable, _ = select.select([self.socket, *agents], sending, [], rest)
            if readable or writable or time.monotonic() >= deadline:
                return readable


def connect(folder: Path) -> Socket:
    if not (address := _address(folder)):
        raise ConnectionRefusedError
    with socket.create_connection((_LOOPBACK, address[0]), _GREETING_SECONDS) as connection:
        connection.sendall(address[1].encode())
        return Socket(fileno=connection.detach())


def has_keeper(folder: Path) -> bool:
    return _address(folder) is not None


def _address(folder: Path) -> tuple[int, str] | None:
    """Returns the port and the secret of a folder's keeper, if that is alive."""
    with suppress(OSError, ValueError, KeyError):  # it may be half written
        address = json.loads((folder / _ADDRESS_NAME).read_text())
        keeper = machine.read_process(address["pid"])
        if keeper and keeper.alive and keeper.start_ticks == address["start_ticks"]:
            return address["port"], address["secret"]
    return None
