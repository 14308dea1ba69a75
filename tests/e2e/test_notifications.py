"""Notifications through a failover, with real dispatchers and real receivers."""

import pytest

from tests.support.receivers import Mail, Web
from tests.support.studio import Studio
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


def test_events_survive_a_killed_leader_and_only_its_successor_sends_them(tmp_path, postgres):
    with (
        Studio(tmp_path, "--database", postgres.url, env={"no_proxy": "127.0.0.1"}) as studio,
        Web() as web,
        Mail() as mail,
    ):
        standby = studio.add_standby()
        mail.stop()
        web.answer = lambda body: (503, {})
        studio.farm.target("hook").set(url=web.url, events="all")
        studio.farm.target("mail").set(url=mail.url(), events="all")
        for number in range(30):
            studio.submit("true", name=f"job{number}").kill()
        until(lambda: all(each.trouble for each in studio.farm.targets()))
        assert "message to target" not in standby.output()
        studio.server.kill()
        mail.start()
        web.answer = lambda body: (200, {})
        until(lambda: not any(each.waiting for each in studio.farm.targets()))
        assert [event["job"]["name"] for event in web.events] == [f"job{n}" for n in range(30)]
        assert [x["Subject"] for x in mail.letters] == ["[Cuefarm] 30 events: 30 jobs were killed."]
