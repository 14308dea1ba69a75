import asyncio
import socket

import uvloop

from cuebot_py.startup.event_loop import _MOST_READS, EventLoop


def reads_in_the_first_turn(waiting):
    """Returns how often a reader that takes one byte, as gRPC's does, runs in one turn."""
    ours, theirs = socket.socketpair()
    taken, first_turn = [], []

    async def read():
        loop = asyncio.get_running_loop()
        has_read = asyncio.Event()

        def take_one():
            taken.append(ours.recv(1))
            loop.call_soon(lambda: first_turn.append(len(taken)))
            has_read.set()

        ours.setblocking(False)
        theirs.sendall(b"1" * waiting)
        loop.add_reader(ours, take_one)
        await has_read.wait()
        loop.remove_reader(ours)

    with ours, theirs:
        uvloop.run(read(), loop_factory=EventLoop)
    return first_turn[0]


def test_a_reader_takes_all_that_waits_in_one_turn():
    assert reads_in_the_first_turn(250) == 250


def test_a_flood_does_not_keep_the_loop_from_its_other_work():
    assert reads_in_the_first_turn(3 * _MOST_READS) == _MOST_READS
