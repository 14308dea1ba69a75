"""Does work on other threads, whose results the UI thread collects when it is ready for them.

The threads are daemons, so that a farm that does not answer cannot keep the program open.
"""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

import shiboken6
from PySide6.QtCore import QObject

import cuefarm

_T = TypeVar("_T")

_RETRY_SECONDS = 0.5
_TAKING_SECONDS = 0.01
_BACKLOG = 4
"""How many items a stream queues before it stops reading. The farm then merges changes for it."""

_log = logging.getLogger(__name__)


class Workers:
    """A pool of threads, whose results wait until the UI thread calls `deliver`."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._todo: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._done: deque[tuple[QObject, Callable[[], object]]] = deque()
        for _ in range(count):
            threading.Thread(target=self._work, daemon=True).start()

    def start(
        self,
        owner: QObject,
        work: Callable[[], _T],
        then: Callable[[_T], object],
        failed: Callable[[cuefarm.Error], object],
    ) -> None:
        """Queues the work. `deliver` calls `then` or `failed`, unless `owner` has gone by then."""

        def attempt() -> None:
            try:
                self._done.append((owner, partial(then, work())))
            except Exception as error:
                self._done.append((owner, partial(failed, _as_error(error))))

        self._todo.put(attempt)

    def deliver(self) -> None:
        """Hands over one result, if any is waiting."""
        if self._done:
            owner, call = self._done.popleft()
            if shiboken6.isValid(owner):
                call()

    def stop(self) -> None:
        for _ in range(self._count):
            self._todo.put(None)

    def _work(self) -> None:
        while task := self._todo.get():
            task()


class Stream(Generic[_T]):
    """Reads `source` on a thread, and starts it again after each error, until it is stopped."""

    def __init__(self, source: Callable[[], Iterator[_T]]) -> None:
        self._source = source
        self._items: queue.Queue[_T | cuefarm.Error] = queue.Queue(_BACKLOG)
        self._stopped = threading.Event()
        threading.Thread(target=self._read, daemon=True).start()

    def take(self) -> Iterator[_T | cuefarm.Error]:
        """Yields what has come, for as long as the caller can deal with it without a stall."""
        deadline = time.monotonic() + _TAKING_SECONDS
        while self._items.qsize() and time.monotonic() < deadline:
            yield self._items.get()

    def stop(self) -> None:
        self._stopped.set()

    def _read(self) -> None:
        while not self._stopped.is_set():
            try:
                for item in self._source():
                    if not self._offer(item):
                        return
            except Exception as error:
                if self._stopped.is_set() or not self._offer(_as_error(error)):
                    return
            self._stopped.wait(_RETRY_SECONDS)

    def _offer(self, item: _T | cuefarm.Error) -> bool:
        while not self._stopped.is_set():
            with suppress(queue.Full):
                self._items.put(item, timeout=_RETRY_SECONDS)
                return True
        return False


def _as_error(error: Exception) -> cuefarm.Error:
    if isinstance(error, cuefarm.Error):
        return error
    _log.error("A call failed unexpectedly.", exc_info=error)
    return cuefarm.Error(f"The GUI failed ({error!r}). Its terminal has the details.")
