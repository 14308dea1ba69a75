"""Runs the keeper's loop, which serves one agent at a time and ends with no agent and no frame."""

import fcntl
import os
import select
import signal
import socket
import sys
import time
from pathlib import Path

from rqd_py.keeper import linux
from rqd_py.keeper.messages import PULSE_SECONDS, SOCKET_NAME, News, request_from, to_line
from rqd_py.keeper.runs import Runs
from rqd_py.keeper.spool import Spool

_FIRST_AGENT_SECONDS = 10.0
_TRICKLE_BYTES = 1 << 15
_TRICKLE_MILLISECONDS = 5
"""How long small writes are left to add up, so that a frame's every line is not a wake-up."""


class _Agent:
    """The keeper's connection to an agent. It never blocks, so a frozen agent delays no frame."""

    def __init__(self, connection: socket.socket, everything: News) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.unsent = bytearray(to_line(everything))
        self._unread = bytearray()
        self._told_at = time.monotonic()

    def receive(self) -> list[bytes]:
        if not (data := self.socket.recv(1 << 20)):
            raise ConnectionResetError
        self._unread += data
        whole = self._unread.rfind(b"\n") + 1
        lines = bytes(self._unread[:whole]).splitlines()
        del self._unread[:whole]
        return lines

    def send(self, news: News) -> None:
        due = news.running or news.sampled or time.monotonic() - self._told_at >= PULSE_SECONDS
        if news.ended or (due and not self.unsent):
            self.unsent += to_line(news)
            self._told_at = time.monotonic()
        if self.unsent:
            del self.unsent[: self.socket.send(self.unsent)]


def main(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return  # another keeper has the folder
    linux.adopt_orphans()
    runs = Runs(Spool(folder / "spool"))
    (folder / SOCKET_NAME).unlink(missing_ok=True)
    with socket.create_server(
        linux.short_path(descriptor, SOCKET_NAME), family=socket.AF_UNIX
    ) as listener:
        select.select([listener], [], [], _FIRST_AGENT_SECONDS)
        _serve(listener, runs)


def _serve(listener: socket.socket, runs: Runs) -> None:
    deaths = _watch_children()
    agent: _Agent | None = None
    patience: float | None = 0
    while agent or patience is not None:
        seconds = PULSE_SECONDS if patience is None else patience
        ready = _wait([listener, deaths], agent, runs, seconds)
        if deaths in ready:
            deaths.recv(4096)
        if listener in ready:
            # What the last agent left unread is dropped, so that the new one is told the truth.
            if agent:
                agent.socket.close()
            agent = _Agent(listener.accept()[0], runs.everything())
        agent = _exchange(agent, ready, runs)
        patience = runs.patience


def _wait(
    others: list[socket.socket], agent: _Agent | None, runs: Runs, seconds: float
) -> list[socket.socket]:
    """Waits for the sockets and returns the readable ones. Meanwhile it copies the frames' output.

    It uses poll, since select fails on a descriptor above 1023.
    """
    sockets = {each.fileno(): each for each in [*others, *([agent.socket] if agent else [])]}
    sockets_only, everything = select.poll(), select.poll()
    for descriptor, each in sockets.items():
        writing = agent and each is agent.socket and agent.unsent
        for poll in (sockets_only, everything):
            poll.register(descriptor, select.POLLIN | (select.POLLOUT if writing else 0))
    for descriptor in (pipes := runs.by_pipe):
        everything.register(descriptor, select.POLLIN)
    deadline = time.monotonic() + seconds
    while True:
        events = everything.poll(max(deadline - time.monotonic(), 0) * 1000)
        most = max((pipes[each].copy_output() for each, _ in events if each in pipes), default=0)
        events = sockets_only.poll(_TRICKLE_MILLISECONDS if 0 < most < _TRICKLE_BYTES else 0)
        if events or time.monotonic() >= deadline:
            return [sockets[each] for each, event in events if event != select.POLLOUT]


def _exchange(agent: _Agent | None, ready: list[socket.socket], runs: Runs) -> _Agent | None:
    """Obeys the agent, tends the runs and sends the news. Returns the agent, or None if gone."""
    try:
        for line in agent.receive() if agent and agent.socket in ready else []:
            runs.obey(request_from(line))
        news = runs.tend()
        if agent:
            agent.send(news)
    except BlockingIOError:
        pass
    except ConnectionError:
        assert agent
        agent.socket.close()
        return None
    return agent


def _watch_children() -> socket.socket:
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


if __name__ == "__main__":
    main(Path(sys.argv[1]))
