import asyncio
import os

import pytest

from cuebot_py.startup.workers import Worker

TELLS_ITS_PLACE = """
import os
from cuebot_py.startup.workers import serve
serve(lambda request: (os.nice(0), os.getsid(0), os.getpgrp()))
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
