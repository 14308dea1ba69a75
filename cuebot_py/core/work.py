"""Requests that are too large for one step, and how they share the dispatcher's loop.

Such a request is a generator. Wherever it yields, the farm may go on booking, so it changes nothing
until its last piece, and reads again whatever it relies on there. Only parking acts in every piece.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from cuefarm.errors import Error

_P = ParamSpec("_P")
_T = TypeVar("_T")
_R = TypeVar("_R")

Work = Generator[Callable[[], object] | Future[Any] | None, Any, _T]
"""Yields `PAUSE` where it may be paused, a function to run off the loop, or a future to await."""
PAUSE = None

Compute = Callable[[Callable[[], Any]], Future[Any]]

SLICE_SECONDS = 0.01
"""How long a line may run in one step."""


def off_loop(function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> Work[_T]:
    """Has a function run in another thread, and returns its result.

    The function may change nothing that the farm has, and read only what never changes, such as
    specs, chunks and gates.
    """
    done: Future[_T] = yield functools.partial(function, *args, **kwargs)
    return done.result()


def at_once(function: Callable[[], _T]) -> Future[_T]:
    """Computes in the caller's own thread."""
    done: Future[_T] = Future()
    try:
        done.set_result(function())
    except Error as refusal:
        done.set_exception(refusal)
    return done


class Locks:
    """Keeps two pieces of work with the same key from overlapping."""

    def __init__(self) -> None:
        self._ends: dict[str, Future[None]] = {}

    def is_taken(self, key: str) -> bool:
        return key in self._ends

    def until_free(self, key: str) -> Work[None]:
        while key in self._ends:
            yield self._ends[key]

    def alone(self, key: str, work: Work[_T]) -> Work[_T]:
        yield from self.until_free(key)
        self._ends[key] = Future()
        try:
            return (yield from work)
        finally:
            self._ends.pop(key).set_result(None)


class Stopwatch:
    """Divides the time of one step among its causes."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.seconds: dict[str, float] = defaultdict(float)
        self._last = clock()

    def charge(self, cause: str) -> None:
        """Charges the time since the last call to this cause."""
        earlier, self._last = self._last, self.clock()
        self.seconds[cause] += self._last - earlier


@dataclass(slots=True)
class _Place(Generic[_R]):
    request: _R
    work: Work[Any]
    awaited: Future[Any] | None = None

    @property
    def is_ready(self) -> bool:
        return self.awaited is None or self.awaited.done()


class Line(Generic[_R]):
    """Unfinished requests, which take turns at a slice of each step."""

    def __init__(self) -> None:
        self._places: deque[_Place[_R]] = deque()

    def __iter__(self) -> Iterator[_R]:
        return (place.request for place in self._places)

    @property
    def is_behind(self) -> bool:
        """Whether a request could go on, and has had no time."""
        return any(place.is_ready for place in self._places)

    def add(self, request: _R, work: Work[Any]) -> None:
        self._places.append(_Place(request, work))

    def run(self, compute: Compute, watch: Stopwatch) -> Iterator[tuple[_R, Any]]:
        """Works for one slice, and yields each request that ends, with its result or refusal."""
        deadline = watch.clock() + SLICE_SECONDS
        for _ in range(len(self._places)):
            if not (place := self._places.popleft()).is_ready:
                self._places.append(place)
                continue
            try:
                _advance(place, compute, lambda: watch.clock() < deadline)
            except StopIteration as end:
                yield place.request, end.value
            except Error as refusal:
                yield place.request, refusal
            else:
                self._places.append(place)
            watch.charge(type(place.request).__name__)
            if watch.clock() >= deadline:
                return


def _advance(place: _Place[Any], compute: Compute, has_time: Callable[[], bool]) -> None:
    """Works on one request until it must wait or the time is up. Its end is a `StopIteration`."""
    while True:
        wanted = place.work.send(place.awaited)
        place.awaited = compute(wanted) if callable(wanted) else wanted
        if not (place.is_ready and has_time()):
            return
