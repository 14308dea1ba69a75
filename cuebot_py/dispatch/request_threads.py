"""The threads in which requests do their work off the loop."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

_THREADS = 4
_WORK_SECONDS = 0.001
_REST_SECONDS = 0.0001


def request_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "request", initializer=_rest_often)


def _rest_often() -> None:
    """Has this thread let go of the interpreter every millisecond, for long enough to lose it.

    Python does not see to that for work on small arrays. numpy lets go at many calls, and takes
    the interpreter back before a waiting thread has woken, whose wait then starts again. So the
    loop could go without it for as long as the work lasted.
    """
    never, due = threading.Event(), 0.0

    def at_each_call(*_: object) -> None:
        nonlocal due
        if time.perf_counter() > due:
            never.wait(_REST_SECONDS)  # under libfaketime, sleep fails
            due = time.perf_counter() + _WORK_SECONDS

    sys.settrace(at_each_call)
