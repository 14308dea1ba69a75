"""Python's collector of cycles, run by the clock and on new objects alone.

Left to itself it counts allocations less deallocations. A farm replaces objects as fast as it makes
them, so seconds' worth pile up unseen, and are then scanned in one pause of a fifth of a second.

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
    least = heap_for_its_size()
    while True:
        for _ in range(_ROUNDS_PER_COUNT):
            await asyncio.sleep(_YOUNG_SECONDS)
            gc.collect(0)
        least = min(least, now := heap_for_its_size())
        if now > least * _GROWTH:
            began = time.perf_counter()
            gc.collect()
            if (seconds := time.perf_counter() - began) > SLOW_SECONDS:
                _log.warning("Collecting garbage held up booking for %.2f s.", seconds)
            least = heap_for_its_size()
