"""The server's event loop, which takes in all of gRPC's news in each turn.

gRPC writes a byte to a socket for each read or write that it has completed, and its reader takes
only one byte in a turn of the loop. The socket holds under 300, and then gRPC waits. With a step in
every turn, it would complete a few dozen a second, and hosts that report would seem silent.
"""

import select
from collections.abc import Callable
from typing import Any, TypeVarTuple

import uvloop

_Ts = TypeVarTuple("_Ts")

_MOST_READS = 2000
"""In one turn, so that a flood of messages does not stop the steps."""


class EventLoop(uvloop.Loop):
    """A loop that calls a reader until it has nothing left to read. Only gRPC adds one."""

    def add_reader(self, fd: Any, callback: Callable[[*_Ts], Any], *args: *_Ts) -> None:
        readable = select.poll()
        readable.register(fd, select.POLLIN)

        def read_all() -> None:
            for _ in range(_MOST_READS):
                callback(*args)
                if not readable.poll(0):
                    return

        super().add_reader(fd, read_all)
