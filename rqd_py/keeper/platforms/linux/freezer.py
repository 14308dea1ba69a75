"""Freezes and thaws a frame's processes: with its cgroup where it can, and else with signals.

Signals stop parents before their children, and let children go on first. A parent that saw its
child stop might take that for its end, as a shell with job control does.
"""

import os
import signal
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from rqd_py.keeper.platforms.linux import machine
from rqd_py.keeper.platforms.linux.cgroups import Cgroup

_ORDERLY_ROUNDS = 40
"""Each round stops one generation. A frame that forks faster than that is then stopped at once."""


class Freezer:
    """One freezing of one frame. `send` signals all the frame's processes."""

    def __init__(self, cgroup: Cgroup | None, send: Callable[[int], None]) -> None:
        # Linux has had this file since 5.2.
        can_freeze = cgroup and os.path.exists(f"{cgroup.path}/cgroup.freeze")
        self._folder = Path(cgroup.path) if cgroup and can_freeze else None
        self._send = send
        self._rounds = 0
        self._signalled: set[int] = set()
        self._halted: set[int] | None = None
        """The processes at the last look, if none of them could run."""

    def press(self, members: Collection[machine.Process]) -> bool:
        """Works on freezing the frame, given a fresh census. Returns whether it is frozen."""
        if self._folder:
            (self._folder / "cgroup.freeze").write_text("1")
            return "frozen 1" in (self._folder / "cgroup.events").read_text()
        alive = {member.pid: member for member in members if member.alive}
        running = {pid for pid in alive if not (pid in self._signalled and machine.is_halted(pid))}
        # A census can miss a child that is forked during it, so two in a row must agree.
        if not running and alive.keys() == self._halted:
            return True
        self._halted, self._rounds = None if running else {*alive}, self._rounds + 1
        if running and self._rounds <= _ORDERLY_ROUNDS:
            due = {pid for pid in running if alive[pid].parent not in running}
            _send_each(due, signal.SIGSTOP)
        else:
            due = {*alive}
            self._send(signal.SIGSTOP)
        self._signalled |= due
        return False

    def thaw(self, members: Collection[machine.Process]) -> None:
        if self._folder:
            with suppress(OSError):
                (self._folder / "cgroup.freeze").write_text("0")
        else:
            youngest_first = sorted(members, key=lambda m: (m.start_ticks, m.pid), reverse=True)
            _send_each((member.pid for member in youngest_first), signal.SIGCONT)
            self._send(signal.SIGCONT)


def _send_each(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
