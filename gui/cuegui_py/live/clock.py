"""Timers."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer


def every(milliseconds: int, owner: QObject, duty: Callable[[], object]) -> None:
    """For as long as `owner` lives."""
    timer = QTimer(owner, interval=milliseconds)
    timer.timeout.connect(duty)
    timer.start()
