"""For the scripts, which run in OpenCue's environment."""

import time


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def raises(kind, action, words):
    try:
        action()
    except kind as error:
        return words in str(error)
    return False
