"""Watches the input devices. It looks only at the kind of each event, and never at the key."""

import os
import struct
from contextlib import suppress
from pathlib import Path

_EVENT = struct.Struct("llHHi")
_BY_HAND = (1, 2)
"""The kinds of input event that a person causes: keys and buttons, and a mouse's movement.

Sensors and switches send other kinds.
"""


class OwnerInput:
    """The keyboards and mice below a root. It raises OSError if it can read none."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "dev/input"
        self._open: dict[Path, int] = {}
        self.has_come()
        if not self._open:
            raise OSError(f"cannot read {self._folder}/event*. Add this user to group input.")

    def has_come(self) -> bool:
        """Returns whether there has been input since the last call."""
        for path in set(self._folder.glob("event*")) - self._open.keys():
            with suppress(OSError):
                self._open[path] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        has_come = False
        for path, descriptor in list(self._open.items()):
            try:
                while data := os.read(descriptor, _EVENT.size * 1024):
                    events = _EVENT.iter_unpack(data[: len(data) - len(data) % _EVENT.size])
                    has_come |= any(kind in _BY_HAND for _, _, kind, _, _ in events)
            except BlockingIOError:
                pass
            except OSError:  # unplugged
                os.close(self._open.pop(path))
        return has_come
