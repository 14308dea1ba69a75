"""Events on their way from the rules, through PostgreSQL, to real servers, at a quick pace."""

import json
import socket
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.dispatch.notifications import webhook
from cuebot_py.dispatch.notifications.courier import Pace
from cuebot_py.dispatch.notifications.notifier import Notifier
from cuebot_py.store import outbox, pruning
from cuebot_py.store.writer import Writer
from cuefarm.model.agent_messages import Outcome
from cuefarm.model.pictures import Inspection, Inspections
from tests.support.receivers import SECRET, Web
from tests.support.rig import Rig
from tests.support.waiting import until

QUICK = Pace(0.01, 1, 0, 0, 0.01, 0.02)


class Leader(Writer):
    """Saves steps, and tells its notifier of them as the dispatcher does."""

    def __init__(self, database):
        super().__init__(database, "test")
        self.database, self.alerts = database, []
        self.notifier = Notifier(self.lease, self.alerts.append, QUICK)
        self.lead()

    def save(self, rows, expired_receipts=()):
        super().save(rows, expired_receipts)
        self.notifier.committed(rows)

    def backlog(self):
        with self.database.connect() as connection:
            return sum(each.waiting for each in outbox.list_targets(connection))


@pytest.fixture
def rig(database):
    rig = Rig(Leader(database), check=False)
    rig.now = datetime.now(UTC)
    rig.join()
    yield rig
    rig.store.notifier.stand_down()
    until(lambda: "courier" not in [thread.name for thread in threading.enumerate()])


def target(rig, name, url):
    rig.configure(name, "target", url=url, events="all")


def alert(rig, *texts):
    rig.step(*map(events.AlertRaised, texts))


def texts(web):
    return [event["text"] for event in web.events]


def test_a_late_job_is_told_to_its_target_and_with_the_released_keys_to_the_farms_webhook(
    rig, web, mail
):
    rig.configure("farm", "farm", webhook=web.url)
    rig.configure("ann", "target", url=mail.url())
    (job := cuefarm.Job("job", user="ann", cwd="/", notify="ann")).add_layer("main", "x", retries=0)
    job_id = rig.submit(job=job)
    rig.farm.record("late", "It needs <more> hosts.", job_id=job_id)
    rig.step()
    assert f"cuefarm forecast {job_id[:8]}" in until(lambda: mail.letters)[0].get_content()
    rig.finish(outcome=Outcome.FAILED)
    until(lambda: not rig.store.backlog())
    late, finished = web.posts
    assert (late["text"], finished["kind"]) == ("It needs &lt;more&gt; hosts.", "job_finished")
    assert [*late] == ["number", "at", "kind", "user", "job_id", "host", "text"]
    assert (late["job_id"], datetime.fromisoformat(late["at"])) == (job_id, rig.now)


def test_a_job_that_succeeds_with_a_bad_last_picture_is_not_told_as_good_news(rig, web, mail):
    target(rig, "mail", mail.url())
    target(rig, "hook", web.url)
    rig.join(can=["pictures"])
    job = rig.submit(outputs="a.exr", check_pictures="warn")
    rig.finish(pictures=Inspections((Inspection(1, 0, "nan"),)))
    until(lambda: not rig.store.backlog())
    assert mail.letters[0]["Subject"].endswith("succeeded. It has 1 bad picture.")
    assert f"cuefarm pictures {job[:8]} --bad" in mail.letters[0].get_content()
    assert web.events[0]["job"]["bad_pictures"] == 1


def test_a_storm_is_one_digest_for_people_and_one_post_with_every_event_for_programs(
    rig, web, mail
):
    target(rig, "mail", mail.url())
    target(rig, "hook", web.url)
    for number in range(40):
        rig.farm.record("quarantine", f"Host {number} is quarantined.")
    alert(rig, "The gravest.")
    until(lambda: not rig.store.backlog())
    [letter], [post] = mail.letters, web.posts
    assert letter["Subject"] == "[Cuefarm] 41 events: 1 alert, 40 quarantines."
    lines = letter.get_content().splitlines()
    assert (lines[2], "And 26 more." in lines) == ("The gravest.", True)
    assert len({event["number"] for event in post["events"]}) == 41


def test_a_long_trickle_is_held_back_for_people_and_not_for_programs(rig, web, mail):
    rig.store.notifier._pace = QUICK._replace(between_messages=3600)
    target(rig, "mail", mail.url())
    target(rig, "hook", web.url)
    for count in range(1, 9):
        alert(rig, str(count))
        until(lambda n=count: (len(web.posts), rig.store.backlog()) == (n, max(n - 5, 0)))
    assert len(mail.letters) == 5


def test_a_receiver_that_hangs_delays_no_other_and_then_gets_everything_in_order(rig, web):
    released = threading.Event()
    with Web() as slow:
        slow.answer = lambda body: released.wait() and (200, {})
        target(rig, "a", slow.url)
        target(rig, "b", web.url)
        try:
            for text in "123":
                alert(rig, text)
                until(lambda text=text: text in texts(web))
        finally:
            released.set()
        until(lambda: not rig.store.backlog())
        assert texts(slow) == [*"123"]


def test_many_mail_servers_that_hang_delay_no_other(rig, mail):
    names = [f"mute{number}" for number in range(40)]
    with socket.create_server(("127.0.0.1", 0)) as mute:
        for name in names:
            target(rig, name, f"mailto://127.0.0.1:{mute.getsockname()[1]}?from=a@example.com")
        alert(rig, "First.")
        calls = [mute.accept()[0] for _ in names]
        target(rig, "mail", mail.url())
        alert(rig, "Second.")
        until(lambda: mail.letters)
        assert not any(map(rig.store.notifier.trouble_of, names))
        rig.store.notifier.stand_down()
        for call in calls:
            call.close()


def test_the_farms_webhook_gets_a_post_for_each_event_and_no_repeat_after_a_redirect(rig, web):
    web.answer = lambda body: (302, {"Location": "/done"})
    rig.configure("farm", "farm", webhook=web.url)
    alert(rig, *"123")
    until(lambda: not rig.store.backlog())
    assert [post["text"] for post in web.tries] == [*"123"]


def test_an_event_that_the_farms_webhook_has_no_use_for_holds_up_no_other(rig, web):
    web.answer = lambda body: (404 if body["text"] == "unknown" else 200, {})
    rig.configure("farm", "farm", webhook=web.url)
    alert(rig, "unknown", "next")
    assert until(lambda: web.posts)[0]["text"] == "next"


def test_a_receiver_that_answers_too_late_gets_every_event_and_no_endless_repeats(rig, monkeypatch):
    monkeypatch.setattr(webhook, "_CALL_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as slow:
        rig.configure("farm", "farm", webhook=f"http://127.0.0.1:{slow.getsockname()[1]}/")
        alert(rig, "one", "two")
        until(lambda: not rig.store.backlog())
        slow.setblocking(False)
        taken = []
        with suppress(BlockingIOError):
            while True:
                with slow.accept()[0] as call, call.makefile("rb") as post:
                    taken.append(json.loads(post.readlines()[-1])["text"])
    assert sorted(taken) == ["one"] * 4 + ["two"] * 4


def test_events_outlast_an_outage_and_pruning_and_have_the_job_as_it_was(rig, web, mail):
    mail.stop()
    web.answer = lambda body: (503, {})
    target(rig, "mail", mail.url())
    target(rig, "hook", web.url)
    rig.submit(retries=0)
    rig.finish(outcome=Outcome.FAILED, exit_code=1)
    until(lambda: rig.store.notifier.trouble_of("mail") and len(web.tries) > 4)
    assert rig.store.notifier.trouble_of("hook") == "it answered 503 Service Unavailable"
    with rig.store.lease.fenced() as connection:
        assert pruning.prune(connection, rig.now + timedelta(seconds=1), ())
    mail.start()
    web.answer = lambda body: (200, {})
    until(lambda: not rig.store.backlog())
    assert [(event["kind"], event["job"]["state"]) for event in web.events] == [
        ("first_failure", "failed"),
        ("job_finished", "failed"),
    ]
    assert "failed, with 1 of 1 frames dead" in mail.letters[0]["Subject"]
    assert (rig.store.notifier.trouble_of("hook"), rig.store.alerts) == (None, [])


def test_an_event_that_the_receiver_cannot_handle_is_kept_and_holds_up_no_other(rig, web):
    web.answer = lambda body: (500 if "bad" in str(body["events"]) else 200, {})
    target(rig, "hook", web.url)
    alert(rig, *"123", "bad", *"456")
    until(lambda: texts(web) == [*"123456"])
    alert(rig, "7")
    until(lambda: "7" in texts(web))
    web.answer = lambda body: (200, {})
    until(lambda: texts(web) == [*"1234567", "bad"])


def test_a_target_that_stays_down_raises_one_alert_and_a_new_url_gets_its_backlog(rig, web, caplog):
    web.answer = lambda body: (404, {})
    target(rig, "hook", web.url)
    rig.now -= timedelta(minutes=6)
    alert(rig, "old")
    until(lambda: len(web.tries) > 6)
    [raised] = rig.store.alerts
    assert "target 'hook' are not arriving: it answered 404" in raised
    assert (caplog.text.count("404"), SECRET in caplog.text + raised) == (1, False)
    with Web() as mended:
        target(rig, "hook", mended.url)
        assert "No message is waiting" in until(lambda: rig.store.alerts[1:])[0]
        assert texts(mended) == ["old"]


def test_a_backlog_goes_after_a_week_or_with_its_target(rig, web, caplog):
    web.answer = lambda body: (404, {})
    target(rig, "hook", web.url)
    alert(rig, "new")
    rig.now -= timedelta(days=8)
    alert(rig, "old")
    until(lambda: "missed 1 events for good" in caplog.text and rig.store.backlog() == 1)
    rig.command(events.DeleteSettings, "target", "hook")
    target(rig, "hook", web.url)
    assert rig.store.backlog() == 0


def test_one_bad_recipient_does_not_have_the_others_told_again_and_again(rig, mail):
    target(rig, "mail", mail.url("ann@example.com,nobody@example.com"))
    alert(rig, "Oh.")
    until(lambda: not rig.store.backlog())
    assert mail.recipients == ["ann@example.com"]
    assert "nobody@example.com" in rig.store.notifier.trouble_of("mail")


def test_a_leader_that_does_not_know_that_it_is_deposed_sends_nothing(rig, web, database):
    rig.store.notifier.stand_down()
    deposed, rig.store.notifier = rig.store, Notifier(rig.store.lease, print, QUICK)
    rig.store = Writer(database, "test")
    rig.store.lead()
    target(rig, "hook", web.url)
    alert(rig, "Oh.")
    looks, checked = [], deposed.lease.checked
    deposed.lease.checked = lambda: looks.append(1) or checked()
    deposed.notifier.committed(rig.store.load()[0])
    until(lambda: len(looks) > 3)
    rig.store = deposed
    assert (web.tries, deposed.backlog()) == ([], 1)
