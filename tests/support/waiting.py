import time

import psutil

_PATIENCE_SECONDS = 60


def until(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def number_in(path):
    """Once a frame has written a line there."""
    until(lambda: path.exists() and path.read_text().endswith("\n"))
    return int(path.read_text())
