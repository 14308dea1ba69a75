"""Reads each process's GPU memory from Windows' performance counters, since NVML is not told it."""

import ctypes
import functools
import re
import time
from collections import Counter
from ctypes import byref
from ctypes.wintypes import DWORD, HANDLE, LPWSTR

_PATH = r"\GPU Process Memory(*)\Dedicated Usage"
_INSTANCE = re.compile(r"pid_(\d+)_")
"""How an instance's name begins. A process has one for each adapter."""
_AS_INTEGER = 0x400
_MORE_DATA = 0x800007D2
_SOUND = (0, 1)
"""The statuses of a value that is valid."""


class _Item(ctypes.Structure):
    """PDH_FMT_COUNTERVALUE_ITEM_W."""

    _fields_ = (("name", LPWSTR), ("status", DWORD), ("value", ctypes.c_int64))


def gpu_memory_by_process() -> dict[int, int] | None:
    """Returns the bytes that each process has on all cards, or None if Windows does not say."""
    return _read(int(time.monotonic()))


@functools.lru_cache(maxsize=1)
def _read(second: int) -> dict[int, int] | None:
    """Reads the counters, at most once in each second. The cards are asked far more often."""
    if not (opened := _open()):
        return None
    pdh, query, counter = opened
    size, count, values = DWORD(), DWORD(), pdh.PdhGetFormattedCounterArrayW
    values.restype = DWORD
    if pdh.PdhCollectQueryData(query):
        return None
    if values(counter, _AS_INTEGER, byref(size), byref(count), None) != _MORE_DATA:
        return None
    buffer = ctypes.create_string_buffer(size.value)
    if values(counter, _AS_INTEGER, byref(size), byref(count), buffer):
        return None
    used = Counter[int]()
    for item in (_Item * count.value).from_buffer(buffer):
        if item.status in _SOUND and (found := _INSTANCE.match(item.name)):
            used[int(found[1])] += item.value
    return used


@functools.cache
def _open() -> tuple[ctypes.WinDLL, HANDLE, HANDLE] | None:
    pdh, query, counter = ctypes.WinDLL("pdh"), HANDLE(), HANDLE()
    # By its English name, since Windows translates the names of counters.
    if pdh.PdhOpenQueryW(None, None, byref(query)):
        return None
    if pdh.PdhAddEnglishCounterW(query, _PATH, None, byref(counter)):
        return None
    return pdh, query, counter
