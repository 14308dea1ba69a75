"""Python's collector of cycles, run by the clock and on new objects alone.

Left to itself it counts allocations less deallocations. A farm replaces objects as fast as it makes
them, so seconds' worth pile up unseen, and are then scanned in one pause of a fifth of a second.

On a large farm most new objects are alive, in the hosts' open calls, and scanning them takes a
tenth of the dispatcher's time. So a costly scan that finds no garbage lets the next few be skipped.
Any garbage that is made meanwhile counts as old.

A scan of the old objects stops a very large farm for seconds. So jobs and streams undo their own
cycles when they end, and that scan waits until the heap has outgrown the farm.
"""

import asyncio
import gc
import logging
import sys
import time
from collections.abc import Callable
from typing import NoReturn

SLOW_SECONDS = 0.25
"""Whatever holds up booking for longer than this is logged."""

_YOUNG_SECONDS = 0.2
_COSTLY_SECONDS = 0.002
_MOST_SKIPPED = 9
_ROUNDS_PER_COUNT = 50
_GROWTH = 1.5
_SIZE_WHEN_EMPTY = 10_000
"""The program itself has about as many objects as a farm of this size."""

_log = logging.getLogger(__name__)


async def collect_in_small_steps(farm_size: Callable[[], int]) -> NoReturn:
    def heap_for_its_size() -> float:
        return sys.getallocatedblocks() / (farm_size() + _SIZE_WHEN_EMPTY)

    gc.freeze()
    gc.disable()
    least, to_skip = heap_for_its_size(), 0
    while True:
        for _ in range(_ROUNDS_PER_COUNT):
            await asyncio.sleep(_YOUNG_SECONDS)
            to_skip = to_skip - 1 if to_skip else _collect_young()
            gc.freeze()  # which makes them all old, at no cost
        least = min(least, now := heap_for_its_size())
        if now > least * _GROWTH:
            began = time.perf_counter()
            gc.unfreeze()
            gc.collect()
            if (seconds := time.perf_counter() - began) > SLOW_SECONDS:
                _log.warning("Collecting garbage held up booking for %.2f s.", seconds)
            least = heap_for_its_size()


def _collect_young() -> int:
    """Scans the new objects, and returns how many of the next scans may be skipped."""
    began = time.thread_time()
    found = gc.collect(0)
    return 0 if found else min(int((time.thread_time() - began) / _COSTLY_SECONDS), _MOST_SKIPPED)
