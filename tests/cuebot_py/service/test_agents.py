import asyncio
import time

import pytest

from cuebot_py.dispatch.agent_streams import AgentStream
from cuebot_py.service import agents
from cuefarm.errors import NotReady


def test_a_stream_ends_only_once_its_last_report_is_old(monkeypatch):
    monkeypatch.setattr(agents, "SILENCE_SECONDS", 0.05)

    async def fall_silent():
        stream = AgentStream(1, "a")
        timer = asyncio.create_task(agents._end_when_silent(stream))
        await asyncio.sleep(0)
        stream.heard_at += 0.2  # as if it had gone on reporting
        with pytest.raises(NotReady, match="any longer"):
            await asyncio.wait_for(stream.next_orders(), 60)
        await timer
        return time.monotonic() - stream.heard_at

    assert asyncio.run(fall_silent()) >= 0.05
