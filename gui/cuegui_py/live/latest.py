"""Requests of which only the newest counts, as when a wrangler types or arrows down a list."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject

import cuefarm
from cuegui_py.live.farm import LiveFarm

_T = TypeVar("_T")


class Latest:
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
        request = self._request = object()

        def ask_if_wanted(farm: cuefarm.Farm) -> _T:
            if request is not self._request:
                raise cuefarm.Error("Nobody waits for the answer any more.")
            return question(farm)

        def deliver(receiver: Callable[..., object], answer: object) -> None:
            if request is self._request:
                self._request = None
                receiver(answer)

        self._live.ask(self._owner, ask_if_wanted, partial(deliver, then), partial(deliver, failed))
