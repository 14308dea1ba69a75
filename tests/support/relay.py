"""A TCP relay between two of a test's own processes, which can lose what passes through it."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self._target = "127.0.0.1", port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.sprung = threading.Event()
        self._trap = None
        self._sockets = set()
        self._closed = threading.Event()
        self._open = threading.Event()
        self._open.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self.heal()
        _cut(self._listener, *self._sockets)

    def trap(self, *marks, fate):
        """Waits for a connection to send these in turn. The last of them then meets its fate.

        `lost` cuts it off. `unanswered` delivers it, and cuts off the answer. `stuck` and
        `unheard` do the same, but leave the other side waiting for good. A statement that is sent
        outside a transaction commits itself, and so counts as ending in COMMIT.
        """
        self.sprung.clear()
        self._trap = marks, fate

    def partition(self):
        """Nothing passes, and nothing is refused."""
        self._open.clear()

    def heal(self):
        self._open.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._sockets |= {near, far}
                for each in (near, far):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                fates = []
                for direction in (self._forward, self._backward):
                    threading.Thread(target=direction, args=(near, far, fates), daemon=True).start()

    def _forward(self, near, far, fates):
        seen, in_transaction = 0, False
        for data in self._chunks(near, far):
            # The zero ends a statement. A transaction may begin with READ COMMITTED.
            has_ended = b"COMMIT\0" in data or b"ROLLBACK\0" in data
            said = data if in_transaction or b"BEGIN" in data else data + b"COMMIT"
            in_transaction = (in_transaction or b"BEGIN" in data) and not has_ended
            marks, fate = self._trap or ((), None)
            while seen < len(marks) and marks[seen] in said:
                seen += 1
            if marks and seen >= len(marks):
                self._trap, seen = None, 0
                fates.append(fate)
                if fate == "stuck":
                    _cut(near)
                    self.sprung.set()
                    self._closed.wait()
                if fate in ("lost", "stuck"):
                    self.sprung.set()
                    return
            with suppress(OSError):
                far.sendall(data)

    def _backward(self, near, far, fates):
        for data in self._chunks(far, near):
            if fates:
                self.sprung.set()
                if fates != ["unheard"]:
                    return
            else:
                with suppress(OSError):
                    near.sendall(data)

    def _chunks(self, source, other):
        try:
            with suppress(OSError):
                while (data := source.recv(1 << 16)) and self._open.wait():
                    yield data
                self._open.wait()
        finally:
            _cut(source, other)
            self._sockets -= {source, other}


def _cut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
