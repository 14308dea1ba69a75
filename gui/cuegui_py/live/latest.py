"""Requests of which only the newest counts, as when a wrangler types or arrows down a list."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject

import cuefarm
from cuegui_py.live.farm import LiveFarm

_T = TypeVar("_T")
_Call = Callable[..., Any]


class Latest:
    """Makes requests through `LiveFarm`, and drops each that a newer one has overtaken."""

    def __init__(self, owner: QObject, live: LiveFarm) -> None:
        self._owner, self._live = owner, live
        self._request: object = None

    @property
    def is_waiting(self) -> bool:
        return self._request is not None

    def cancel(self) -> None:
        self._request = None

    def ask(
        self,
        question: Callable[[cuefarm.Farm], _T],
        then: Callable[[_T], object],
        failed: Callable[[cuefarm.Error], object],
    ) -> None:
        self._live.ask(self._owner, *self._newest(question, then, failed))

    def work(
        self,
        work: Callable[[], _T],
        then: Callable[[_T], object],
        failed: Callable[[cuefarm.Error], object],
    ) -> None:
        self._live.work(self._owner, *self._newest(work, then, failed))

    def _newest(self, task: _Call, then: _Call, failed: _Call) -> tuple[_Call, _Call, _Call]:
        """Wraps a request's three functions, so that they do nothing once there is a newer one."""
        request = object()
        self._request = request

        def run(*arguments: object) -> object:
            return task(*arguments) if request is self._request else None

        def deliver(receiver: _Call, answer: object) -> None:
            if request is self._request:
                self._request = None
                receiver(answer)

        return run, partial(deliver, then), partial(deliver, failed)
