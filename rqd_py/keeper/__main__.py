"""Runs the keeper's loop, which serves one agent at a time and ends with no agent and no frame."""

import select
import socket
import sys
import time
from pathlib import Path

from rqd_py.keeper.messages import PULSE_SECONDS, News, request_from, to_line
from rqd_py.keeper.platforms import sockets
from rqd_py.keeper.runs import Runs
from rqd_py.keeper.spool import Spool

_FIRST_AGENT_SECONDS = 10.0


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
    try:
        listener = sockets.Listener(folder)
    except BlockingIOError:
        return  # another keeper has the folder
    runs = Runs(Spool(folder / "spool"))
    with listener.open():
        select.select([listener.socket], [], [], _FIRST_AGENT_SECONDS)
        _serve(listener, runs)


def _serve(listener: sockets.Listener, runs: Runs) -> None:
    agent: _Agent | None = None
    patience: float | None = 0
    while agent or patience is not None:
        seconds = PULSE_SECONDS if patience is None else patience
        talking = {agent.socket: bool(agent.unsent)} if agent else {}
        ready = listener.wait(talking, runs.by_pipe, seconds)
        if listener.socket in ready and (connection := listener.accept()):
            # What the last agent left unread is dropped, so that the new one is told the truth.
            if agent:
                agent.socket.close()
            agent = _Agent(connection, runs.everything())
        agent = _exchange(agent, ready, runs)
        patience = runs.patience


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


if __name__ == "__main__":
    main(Path(sys.argv[1]))
