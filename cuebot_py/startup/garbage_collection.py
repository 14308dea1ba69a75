"""Python's collector of cycles, run by the clock.

Left to itself it counts allocations less deallocations. A farm replaces objects as fast as it makes
them, so seconds' worth pile up unseen, and are then scanned in one pause of a fifth of a second.
"""

import asyncio
import gc
import logging
import sys
import time
from typing import NoReturn

SLOW_SECONDS = 0.25
"""Whatever holds up booking for longer than this is logged."""

_YOUNG_SECONDS = 0.2
_ROUNDS_PER_COUNT = 50
_GROWTH = 1.25
"""Of the heap, since the last full collection. One of those stops a very large farm for seconds."""

_log = logging.getLogger(__name__)


async def collect_in_small_steps() -> NoReturn:
    gc.freeze()
    gc.disable()
    blocks = sys.getallocatedblocks()
    while True:
        for _ in range(_ROUNDS_PER_COUNT):
            await asyncio.sleep(_YOUNG_SECONDS)
            gc.collect(0)
        if sys.getallocatedblocks() > blocks * _GROWTH:
            began = time.perf_counter()
            gc.collect()
            if (seconds := time.perf_counter() - began) > SLOW_SECONDS:
                _log.warning("Collecting garbage held up booking for %.2f s.", seconds)
            blocks = sys.getallocatedblocks()
