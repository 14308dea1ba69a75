"""Has reads take turns, so that no number of readers takes the dispatcher's core from booking."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_LONGEST_SECONDS = 1.0


class Turns:
    """Lets one read in at a time, and then rests for some multiple of the time that it took.

    A read takes longer while the loop is busy with booking, so reads give way by themselves. A
    turn and its rest end after a second, so that a slow read holds up no other for long.
    """

    def __init__(self, rest: float) -> None:
        self._rest = rest
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        await self._lock.acquire()
        loop, is_over = asyncio.get_running_loop(), False

        def end() -> None:
            nonlocal is_over
            if not is_over:
                is_over = True
                self._lock.release()

        began = loop.time()
        loop.call_later(_LONGEST_SECONDS, end)
        try:
            yield
        finally:
            loop.call_later((loop.time() - began) * self._rest, end)
