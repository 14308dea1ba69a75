"""Runs work within limits of time and memory. It has no process of its own, for lack of fork.

So whoever started this process must replace it after a crash, and end it after a timeout.
"""

import functools
import threading
from collections.abc import Callable
from ctypes.wintypes import HANDLE

from rqd_py.keeper.platforms.windows import machine
from rqd_py.keeper.platforms.windows.job_objects import JobObject
from rqd_py.keeper.platforms.windows.win32 import kernel32

_OWN_PROCESS = HANDLE(kernel32.GetCurrentProcess())


def line_from(work: Callable[[], bytes], seconds: float) -> bytes | None:
    lines: list[bytes] = []
    thread = threading.Thread(target=lambda: lines.append(work()), daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        raise TimeoutError
    return lines[0] if lines else None


def limit_growth(allowed_bytes: int) -> Callable[[], int]:
    before = machine.memory_of(_OWN_PROCESS)
    _own_job().limit_each_process(before.committed + allowed_bytes)

    def growth() -> int:
        peak = machine.memory_of(_OWN_PROCESS).peak_committed
        return int(peak - before.committed) if peak > before.peak_committed else 0

    return growth


@functools.cache
def _own_job() -> JobObject:
    (job := JobObject()).add(_OWN_PROCESS)
    job.lower_priority()
    return job
