"""The Unix socket between an agent and its keeper, and all else that the keeper waits on."""

import os
import select
import signal
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from rqd_py.keeper.messages import SOCKET_NAME
from rqd_py.keeper.platforms.linux import files, machine

Socket = socket.socket

_TRICKLE_BYTES = 1 << 15
_TRICKLE_MILLISECONDS = 5
"""How long small writes are left to add up, so that a frame's every line is not a wake-up."""


class Listener:
    """The keeper's hold on its folder. It raises BlockingIOError if another keeper has that."""

    socket: Socket

    def __init__(self, folder: Path) -> None:
        self._folder, self._descriptor = folder, _open(folder)
        files.lock(self._descriptor)
        machine.adopt_orphans()
        self._deaths = _watch_children()

    def open(self) -> Socket:
        """Begins to listen."""
        (self._folder / SOCKET_NAME).unlink(missing_ok=True)
        self.socket = socket.create_server(_short_path(self._descriptor), family=socket.AF_UNIX)
        return self.socket

    def accept(self) -> Socket | None:
        return self.socket.accept()[0]

    def wait(
        self, agents: Mapping[Socket, bool], pipes: Mapping[int, Callable[[], int]], seconds: float
    ) -> list[Socket]:
        """Waits for a socket or for a child's end, and returns the readable sockets.

        `agents` says whether each has something to send. Meanwhile it calls the function of each
        pipe that has output. It uses poll, since select fails on a descriptor above 1023.
        """
        sockets = {each.fileno(): each for each in [self.socket, self._deaths, *agents]}
        sockets_only, everything = select.poll(), select.poll()
        for descriptor, each in sockets.items():
            for poll in (sockets_only, everything):
                poll.register(
                    descriptor, select.POLLIN | (select.POLLOUT if agents.get(each) else 0)
                )
        for descriptor in pipes:
            everything.register(descriptor, select.POLLIN)
        deadline = time.monotonic() + seconds
        while True:
            events = everything.poll(max(deadline - time.monotonic(), 0) * 1000)
            most = max((pipes[each]() for each, _ in events if each in pipes), default=0)
            events = sockets_only.poll(_TRICKLE_MILLISECONDS if 0 < most < _TRICKLE_BYTES else 0)
            if events or time.monotonic() >= deadline:
                break
        ready = [sockets[each] for each, event in events if event != select.POLLOUT]
        if self._deaths in ready:
            self._deaths.recv(4096)
        return ready


def connect(folder: Path) -> Socket:
    """Returns a connection to a folder's keeper, or raises OSError if none is listening."""
    descriptor = _open(folder)
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            connection.connect(_short_path(descriptor))
            return connection.dup()
    finally:
        os.close(descriptor)


def has_keeper(folder: Path) -> bool:
    descriptor = _open(folder)
    try:
        files.lock(descriptor)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def _open(folder: Path) -> int:
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)


def _short_path(folder_descriptor: int) -> str:
    """Returns a path to the socket, which may have only 107 bytes, however long the folder's is."""
    return f"/proc/self/fd/{folder_descriptor}/{SOCKET_NAME}"


def _watch_children() -> Socket:
    """Sets up the keeper's signals, and returns a socket that is readable when a child ends."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    # Python ignores the last two, which frames would inherit. A handler ends at their exec.
    for number in (signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, lambda number, frame: None)
    # Frames would inherit whatever nohup or a shell's & had made the agent ignore.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    return reader
