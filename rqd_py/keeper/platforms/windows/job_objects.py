"""Job Objects, in which Windows keeps a process together with all that it starts."""

import ctypes
import math
import subprocess
from ctypes import byref, c_int64, c_size_t, sizeof
from ctypes.wintypes import BOOL, DWORD, HANDLE

from rqd_py.keeper.platforms.windows.win32 import TICKS_PER_SECOND, checked, kernel32

PRIORITY = subprocess.IDLE_PRIORITY_CLASS
"""What Task Manager calls Low. Any of the owner's programs goes first."""

# The classes of information, and the flags of limits.
_ACCOUNTING, _PROCESS_IDS, _LIMITS, _CPU_RATE = 1, 3, 9, 15
_AFFINITY, _PRIORITY_CLASS, _PROCESS_MEMORY = 0x10, 0x20, 0x100
_NO_CRASH_DIALOGS, _BREAKAWAY_OK, _KILL_ON_CLOSE = 0x400, 0x800, 0x2000
_HARD_CAP, _WHOLE_MACHINE = 0x5, 10_000
_MORE_DATA = 234
_KILLED = 1


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", DWORD),
        ("working_set_limits", c_size_t * 2),
        ("most_processes", DWORD),
        ("affinity", c_size_t),
        ("priority_class", DWORD),
        ("scheduling_class", DWORD),
        ("io_counters", c_int64 * 6),
        ("process_memory", c_size_t),
        ("other_memory", c_size_t * 3),
    )


class JobObject:
    """A job that no process can leave. Its processes are killed if its owner ends."""

    def __init__(self, *, kills_on_close: bool = True) -> None:
        self._handle = HANDLE(checked(kernel32.CreateJobObjectW(None, None)))
        self._limits = _Limits(flags=_NO_CRASH_DIALOGS | (_KILL_ON_CLOSE if kills_on_close else 0))
        checked(self._set(_LIMITS, self._limits))

    def add(self, process: HANDLE) -> None:
        checked(kernel32.AssignProcessToJobObject(self._handle, process))

    def has(self, process: HANDLE) -> bool:
        answer = BOOL()
        return bool(kernel32.IsProcessInJob(process, self._handle, byref(answer)) and answer)

    def lower_priority(self) -> None:
        """Holds its processes to `PRIORITY`, unless the account lacks the privilege for that."""
        self._limits.priority_class = PRIORITY
        self._limits.flags |= _PRIORITY_CLASS
        if not self._set(_LIMITS, self._limits):
            self._limits.flags &= ~_PRIORITY_CLASS

    def confine_to(self, cpus: list[int], of_all: int) -> None:
        """Holds its processes to these CPUs. Where no mask can name them, it caps their time."""
        if has_processor_groups():
            rate = math.ceil(_WHOLE_MACHINE * len(cpus) / of_all)
            checked(self._set(_CPU_RATE, (DWORD * 2)(_HARD_CAP, rate)))
        else:
            self._limits.affinity = mask_of(cpus)
            self._limits.flags |= _AFFINITY
            checked(self._set(_LIMITS, self._limits))

    def limit_each_process(self, committed_bytes: int) -> None:
        self._limits.process_memory = committed_bytes
        self._limits.flags |= _PROCESS_MEMORY
        checked(self._set(_LIMITS, self._limits))

    def pids(self, room: int = 256) -> list[int]:
        # The first word holds two counts, of which the upper is that of the ids which follow.
        listed = (c_size_t * (1 + room))()
        if self._query(_PROCESS_IDS, listed):
            return list(listed[1 : 1 + (listed[0] >> 32)])
        return self.pids(room * 4) if ctypes.get_last_error() == _MORE_DATA else []

    def cpu_seconds(self) -> float:
        """Returns the time of all the processes that it has ever had."""
        self._query(_ACCOUNTING, times := (c_int64 * 6)())
        return int(times[0] + times[1]) / TICKS_PER_SECOND

    def kill(self) -> None:
        kernel32.TerminateJobObject(self._handle, _KILLED)

    def close(self) -> None:
        kernel32.CloseHandle(self._handle)

    def _set(self, kind: int, value: "ctypes.Structure | ctypes.Array[DWORD]") -> bool:
        return bool(
            kernel32.SetInformationJobObject(self._handle, kind, byref(value), sizeof(value))
        )

    def _query(self, kind: int, into: "ctypes.Array[c_size_t] | ctypes.Array[c_int64]") -> bool:
        return bool(
            kernel32.QueryInformationJobObject(self._handle, kind, into, sizeof(into), None)
        )


def mask_of(cpus: list[int]) -> int:
    return sum(1 << cpu for cpu in cpus)


def has_processor_groups() -> bool:
    """Returns whether Windows has split the CPUs into groups, as it does with over 64."""
    return bool(kernel32.GetActiveProcessorGroupCount() & 0xFFFF > 1)


def may_break_away() -> bool:
    """Returns whether this process is in a job, such as sshd's, that lets a child ask to leave."""
    limits = _Limits()
    kernel32.QueryInformationJobObject(None, _LIMITS, byref(limits), sizeof(limits), None)
    return bool(limits.flags & _BREAKAWAY_OK)
