"""How much of the dispatcher one token may have, so that a runaway script starves no one else."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from cuefarm.errors import Overloaded

_BURST_SECONDS = 10


class Quotas:
    """Counts each token's calls and open streams, and refuses those past its limits."""

    def __init__(self, max_rate: int, max_watchers: int) -> None:
        self._max_rate = max_rate
        self._max_watchers = max_watchers
        self._paid_until: dict[str, float] = {}
        self._streams = Counter[str]()

    def charge(self, token: str) -> None:
        now = time.monotonic()
        paid_until = max(self._paid_until.get(token, now), now) + 1 / self._max_rate
        if paid_until > now + _BURST_SECONDS:
            raise Overloaded(
                f"The token is over the limit of {self._max_rate:,} calls a second. Call less "
                "often, or raise the server's --max-rate."
            )
        self._paid_until[token] = paid_until

    @contextmanager
    def stream(self, token: str) -> Iterator[None]:
        """Counts a stream while it is open.

        A listing counts too, since it lasts for as long as its reader leaves it unread.
        """
        if self._streams[token] >= self._max_watchers:
            raise Overloaded(
                f"The token is at the limit of {self._max_watchers:,} open watches and listings. "
                "Close some, or raise the server's --max-watchers."
            )
        self._streams[token] += 1
        try:
            yield
        finally:
            self._streams[token] -= 1
