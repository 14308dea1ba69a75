"""Gives gRPC the time to take in waiting calls, between the steps of a busy dispatcher.

gRPC takes in one call at a time, and needs several turns of the event loop for each. With a long
step in every turn, a client would wait for half a minute behind the hosts that are joining.
"""

import asyncio
import time

_LONG_STEP_SECONDS = 0.02
_LULL_SECONDS = 0.001


class Arrivals:
    """Counts the calls that arrive, so that the dispatcher can tell when none is left waiting."""

    def __init__(self) -> None:
        self._count = 0

    def note(self) -> None:
        self._count += 1

    async def let_in(self, step_seconds: float) -> None:
        """Yields to the loop. After a long step it goes on while calls come, for as long again."""
        ends_at = time.monotonic() + step_seconds
        await asyncio.sleep(0)
        while step_seconds > _LONG_STEP_SECONDS and time.monotonic() < ends_at:
            earlier = self._count
            await asyncio.sleep(_LULL_SECONDS)
            if self._count == earlier:
                return
