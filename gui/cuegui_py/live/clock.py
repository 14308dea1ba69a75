"""Starts repeating timers."""

import itertools
from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, QTimer

_skews = itertools.cycle(range(-7, 8))


def every(milliseconds: int, owner: QObject, duty: Callable[[], object]) -> None:
    """Calls `duty` at this interval, for as long as `owner` lives.

    Each interval is a few percent off, or all would be due at once.
    """
    interval = milliseconds * (100 + next(_skews)) // 100
    timer = QTimer(owner, interval=interval, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(duty)
    timer.start()
