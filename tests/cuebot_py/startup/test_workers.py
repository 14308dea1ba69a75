import asyncio
import os
import pty
import subprocess
import sys

import pytest

from cuebot_py.startup.workers import Worker

TELLS_ITS_PLACE = """
import os
from cuebot_py.startup.workers import serve
serve(lambda request: (os.nice(0), os.getsid(0), os.getpgrp()))
"""
TRIES_THE_TERMINAL = """
import subprocess
from cuebot_py.startup.workers import serve
serve(lambda request: subprocess.run(["sh", "-c", "true </dev/tty"]).returncode == 0)
"""
SERVER_ON_A_TERMINAL = """
import asyncio, fcntl, termios
from cuebot_py.startup.workers import Worker

async def ask():
    worker = Worker("It", "tries_the_terminal")
    print(await worker.exchange("well?"))
    worker.end()

fcntl.ioctl(0, termios.TIOCSCTTY)
asyncio.run(ask())
open("/dev/tty").close()
"""


@pytest.mark.parametrize(("options", "added"), [({}, 10), ({"niceness": 0}, 0)])
def test_a_worker_stays_in_the_servers_session_where_its_niceness_counts(
    tmp_path, monkeypatch, options, added
):
    async def ask():
        worker = Worker("It", "tells_its_place", **options)
        try:
            return await worker.exchange("where?")
        finally:
            worker.end()

    (tmp_path / "tells_its_place.py").write_text(TELLS_ITS_PLACE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    niceness, session, group = asyncio.run(ask())
    assert (niceness, session) == (min(os.nice(0) + added, 19), os.getsid(0))
    assert group != os.getpgrp()


def test_what_a_worker_runs_cannot_ask_on_the_servers_terminal(tmp_path, monkeypatch):
    (tmp_path / "tries_the_terminal.py").write_text(TRIES_THE_TERMINAL)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    ours, theirs = pty.openpty()
    with os.fdopen(ours), os.fdopen(theirs) as terminal:
        command = [sys.executable, "-c", SERVER_ON_A_TERMINAL]
        said = subprocess.check_output(command, stdin=terminal, start_new_session=True, timeout=60)
    assert said == b"False\n"
