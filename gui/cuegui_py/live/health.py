"""Keeps how each host has lately done, and says which do badly."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.poll import Poll

_POLL_SECONDS = 15
_ENOUGH_ATTEMPTS = 8
_MORE_FAILURES = 0.25
"""A host is failing if its rate is so much above that of the others on the same layers."""
_SLOW = 0.4


class Health(QObject):
    """The hosts' health, by name, for as long as the window is open."""

    changed = Signal()

    def __init__(self, window: QWidget, live: LiveFarm) -> None:
        super().__init__(window)
        self.by_host: dict[str, cuefarm.HostHealth] = {}
        self.trouble = ""
        """Why it is not known, if it is not."""
        Poll(window, live, _POLL_SECONDS, self._take, self._fail).ask(cuefarm.Farm.host_health)

    def _take(self, listed: list[cuefarm.HostHealth]) -> None:
        self.by_host, self.trouble = {each.host: each for each in listed}, ""
        self.changed.emit()

    def _fail(self, error: cuefarm.Error) -> None:
        self.by_host, self.trouble = {}, str(error)
        self.changed.emit()


def is_failing(health: cuefarm.HostHealth) -> bool:
    others = health.others_failure_rate
    is_worse = others is not None and health.failure_rate >= others + _MORE_FAILURES
    return is_worse and health.attempts >= _ENOUGH_ATTEMPTS


def is_slow(health: cuefarm.HostHealth) -> bool:
    return (health.speed or 1) < _SLOW and health.attempts >= _ENOUGH_ATTEMPTS
