"""Gives gRPC the time to take in waiting calls, between the steps of a busy dispatcher.

gRPC takes in one call at a time, and needs several turns of the event loop for each. With a long
step in every turn, a client would wait for half a minute behind the hosts that are joining.
"""

import asyncio
import math
import time

_LONG_STEP_SECONDS = 0.02
_LULL_SECONDS = 0.001
_LULLS_PER_CALL = 3
"""A call that waits gets in within so many lulls, even if each is only one turn of the loop."""
_RECENT_SECONDS = 2.0
"""While calls wait, one gets in at least so often. Otherwise a rest would only delay booking."""


class Arrivals:
    """Notes when calls arrive, so that the dispatcher can tell when none is left waiting."""

    def __init__(self) -> None:
        self._last_at = -math.inf

    def note(self) -> None:
        self._last_at = time.monotonic()

    async def let_in(self, step_seconds: float) -> None:
        """Yields to the loop. After a long step it goes on while calls come, for as long again."""
        ends_at = time.monotonic() + step_seconds
        await asyncio.sleep(0)
        if step_seconds > _LONG_STEP_SECONDS and time.monotonic() - self._last_at < _RECENT_SECONDS:
            lulls = 0
            while lulls < _LULLS_PER_CALL and (began_at := time.monotonic()) < ends_at:
                await asyncio.sleep(_LULL_SECONDS)
                lulls = lulls + 1 if self._last_at < began_at else 0
