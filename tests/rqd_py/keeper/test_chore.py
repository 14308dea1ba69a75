"""The time limit of work that a frame's first process waits for."""

import subprocess
import sys

# The waiter stops itself, as parking would, and its child wakes it after the time limit.
FROZEN_WAITER = """
import os, signal, time
from rqd_py.keeper.platforms import Chore
def work():
    os.kill(os.getppid(), signal.SIGSTOP)
    time.sleep(1.1)
    os.kill(os.getppid(), signal.SIGCONT)
    time.sleep(0.05)
print(Chore(work, 1).wait(), Chore(signal.pause, 0.05).wait())
"""


def test_time_in_which_the_waiter_is_frozen_does_not_count():
    printed = subprocess.check_output([sys.executable, "-c", FROZEN_WAITER], text=True, timeout=60)
    assert printed == "None it took over 0.05 s\n"
