"""Measures what a frame's processes use of the host's memory."""

import time
from collections.abc import Collection

from rqd_py.keeper.platforms import machine

_SLIGHT_BYTES = 16 << 20
_SLIGHT_PART = 0.05
_REST_FACTOR = 100
"""How many times as long as a count took passes before the next. The kernel walks every page."""
_SHRUNK = 0.9


class MemoryGauge:
    """Measures one frame's memory, in which shared pages count once."""

    def __init__(self) -> None:
        self._counted_bytes = 0
        self._next_count_at = 0.0

    def used_bytes(self, members: Collection[machine.Process]) -> int:
        resident = [member.memory_bytes for member in members]
        total, largest = sum(resident), max(resident, default=0)
        # The truth lies between these two, which are close for a renderer under a shell.
        if total - largest <= max(_SLIGHT_BYTES, total * _SLIGHT_PART):
            return total
        if (began := time.monotonic()) >= self._next_count_at:
            counted = sum(map(machine.proportional_bytes, members))
            # If one let go of its pages meanwhile, those that were read later took over its part.
            if not any(map(_has_shrunk, members)):
                self._counted_bytes = counted
            self._next_count_at = began + (time.monotonic() - began) * _REST_FACTOR
        return min(max(self._counted_bytes, largest), total)


def _has_shrunk(before: machine.Process) -> bool:
    now = machine.read_process(before.pid)
    least = before.memory_bytes * _SHRUNK - _SLIGHT_BYTES
    return (now.memory_bytes if now else 0) < least
