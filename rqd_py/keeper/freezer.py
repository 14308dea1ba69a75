"""Freezes and thaws a frame's processes: with its cgroup where it can, and else with signals."""

import os
import signal
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from rqd_py.keeper import linux


class Freezer:
    """One freezing of one frame. `send` signals all the frame's processes."""

    def __init__(self, cgroup: linux.Cgroup | None, send: Callable[[int], None]) -> None:
        # Linux has had this file since 5.2.
        can_freeze = cgroup and os.path.exists(f"{cgroup.path}/cgroup.freeze")
        self._folder = Path(cgroup.path) if cgroup and can_freeze else None
        self._send = send
        self._signalled: set[int] = set()
        self._halted: set[int] | None = None
        """The processes at the last look, if none of them could run."""

    def press(self, members: Collection[linux.Process]) -> bool:
        """Works on freezing the frame, given a fresh census. Returns whether it is frozen."""
        if self._folder:
            (self._folder / "cgroup.freeze").write_text("1")
            return "frozen 1" in (self._folder / "cgroup.events").read_text()
        pids = {member.pid for member in members if member.alive}
        is_halted = pids <= self._signalled and all(map(linux.is_halted, pids))
        # A census can miss a child that is forked during it, so two in a row must agree.
        if is_halted and pids == self._halted:
            return True
        self._halted, self._signalled = pids if is_halted else None, pids
        self._send(signal.SIGSTOP)
        return False

    def thaw(self) -> None:
        if self._folder:
            with suppress(OSError):
                (self._folder / "cgroup.freeze").write_text("0")
        else:
            self._send(signal.SIGCONT)
