"""Watches the host's memory: who must leave when it runs short, and whom the kernel killed."""

import time
from collections.abc import Mapping
from pathlib import Path

from cuefarm.values.units import format_size
from rqd_py.keeper.host_limits import SHORT, figure
from rqd_py.keeper.messages import Ending, Eviction, Meter
from rqd_py.keeper.platforms import machine

_KILLED = (-9, 128 + 9)  # by SIGKILL, the latter through a shell
_KILL_SECONDS = 30


class MemoryWatch:
    """Makes evictions from the kernel's figures for memory and the frames' meters."""

    def __init__(self, root: Path, offered_mib: int) -> None:
        self._root = root
        self._offered_mib = offered_mib
        self._kills = self._count_kills()
        self._killed_at: float | None = None

    def eviction(self, meters: Mapping[str, Meter]) -> list[Eviction]:
        """Picks the frame that is furthest over its booking, if the host runs short.

        It picks none while any frame is ending, so they go one at a time. It never picks a parked
        one, for all of whose memory the dispatcher has made room.
        """
        self._note_kills()
        over = {id: m.memory_mib - m.booked_memory_mib for id, m in meters.items() if not m.paused}
        if max(over.values(), default=0) <= 0 or any(meter.ending for meter in meters.values()):
            return []
        # The frames' sum is the less exact, so it decides only where the kernel's figure cannot.
        limited = self._offered_mib < machine.memory_mib()
        over_limit = limited and sum(m.memory_mib for m in meters.values()) > self._offered_mib
        available, total = machine.memory_left(self._root)
        if not (over_limit or available < total * SHORT):
            return []
        worst = max(over, key=over.__getitem__)
        used, booked = meters[worst].memory_mib, meters[worst].booked_memory_mib
        reason = (
            f"its host ran short of memory, and it used {format_size(used)} "
            f"where it had booked {format_size(booked)}"
        )
        return [Eviction(worst, reason, used, on_card=False)]

    def killed_for_memory(self, ending: Ending) -> Eviction | None:
        """Returns an eviction if a frame died of SIGKILL soon after the kernel killed for memory.

        The kernel counts its kills, and does not say whose they were.
        """
        if ending.outcome != "failed" or ending.reason or ending.exit_code not in _KILLED:
            return None
        self._note_kills()
        if self._killed_at is None or time.monotonic() - self._killed_at > _KILL_SECONDS:
            return None
        used = ending.meter.max_memory_mib or 0
        return Eviction(ending.attempt_id, "the kernel killed it for memory", used, on_card=False)

    def _note_kills(self) -> None:
        if (kills := self._count_kills()) != self._kills:
            self._kills, self._killed_at = kills, time.monotonic()

    def _count_kills(self) -> int:
        return figure(self._root / "proc/vmstat", "oom_kill")
