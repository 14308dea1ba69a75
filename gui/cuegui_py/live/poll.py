"""Repeats a question that no stream answers, while its answer is on screen."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py.live.farm import LiveFarm

_T = TypeVar("_T")

_MOST_OF_THE_TIME = 0.1
"""The part of the time that a poll may spend waiting, so a slow question is asked less often."""
_MOST_AWAITED = 2
"""So a question that hangs, as for a sick host's log, does not hold up the next."""


class Poll(QObject, Generic[_T]):
    """Asks the farm a question every so many seconds, while its owner is visible."""

    def __init__(
        self,
        owner: QWidget,
        live: LiveFarm,
        seconds: float,
        then: Callable[[_T], object],
        failed: Callable[[cuefarm.Error], object] = lambda error: None,
    ) -> None:
        super().__init__(owner)
        self.seconds = seconds
        self._owner, self._live = owner, live
        self._then, self._failed = then, failed
        self._question: Callable[[cuefarm.Farm], _T] | None = None
        self._due_at = 0.0
        self._awaited: list[object] = []
        live.ticked.connect(self._tick)
        live.commanded.connect(self.hurry)

    def ask(self, question: Callable[[cuefarm.Farm], _T] | None) -> None:
        """Sets the question to ask from now on, or none.

        An answer to the earlier one is dropped.
        """
        self._question = question
        self.hurry()
        self._tick()

    def hurry(self) -> None:
        """Has the question asked again at the next tick."""
        self._due_at = 0.0

    def _tick(self) -> None:
        question, asked_at = self._question, time.monotonic()
        if not question or asked_at < self._due_at:
            return
        if question in self._awaited or len(self._awaited) >= _MOST_AWAITED:
            return
        if not (self._owner.isVisible() and self._live.is_current):
            return

        def is_wanted() -> bool:
            self._awaited.remove(question)
            if self._due_at and question is self._question:
                pause = (time.monotonic() - asked_at) / _MOST_OF_THE_TIME
                self._due_at = asked_at + max(self.seconds, pause)
            return question is self._question

        self._awaited.append(question)
        self._due_at = asked_at + self.seconds
        self._live.ask(
            self,
            question,
            lambda answer: is_wanted() and self._then(answer),
            lambda error: is_wanted() and self._failed(error),
        )
