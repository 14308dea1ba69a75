"""Which targets are to be told of what, and when a job first fails."""

import pytest

import cuefarm
from cuebot_py.core import events
from cuefarm.model.agent_messages import Outcome
from tests.support.rig import Rig, new_job_id

URL = "http://127.0.0.1:1/s3cr3t"


@pytest.fixture
def rig():
    (rig := Rig()).join()
    rig.configure("ann", "target", url=URL)
    rig.configure("night", "target", url=URL, events="first_failure, alert")
    return rig


def submit(rig, notify="ann", auto_eat=False, **layer):
    job = cuefarm.Job("job", user="ann", cwd="/", notify=notify, auto_eat=auto_eat)
    job.add_layer("main", "x", **layer)
    return rig.submit(job=job)


def fail(rig):
    rig.finish(outcome=Outcome.FAILED, exit_code=1, log_tail="Error: no wood.png")


def told(rig):
    rows = sorted(rig.store.rows("outbox"), key=lambda row: (row["number"], row["target"]))
    return [f"{row['target']} {row['kind']}" for row in rows]


def test_a_jobs_own_targets_are_told_beside_the_events_and_each_once(rig):
    submit(rig, "ann,night,ann", retries=0)
    fail(rig)
    rig.step(events.AlertRaised("Oh."))
    assert told(rig) == [
        *("ann first_failure", "night first_failure", "ann job_finished", "night job_finished"),
        "night alert",
    ]


def test_a_job_first_fails_when_a_frame_has_no_retry_left_and_once_across_a_restart(rig):
    job = submit(rig, None, frames="1-3", retries=1, cores=8)
    rig.wrangle(events.KillFrames, job, "3")
    fail(rig)
    assert told(rig) == []
    while not told(rig):
        fail(rig)
    [row] = rig.store.rows("outbox")
    assert "Frame 1 of layer 'main' died on a: Error: no wood.png." in row["text"]
    assert rig.states(job) == ["dead", "running", "dead"]
    rig.restart()
    rig.join()
    while rig.running:
        fail(rig)
    assert (told(rig), rig.job(job).state) == (["night first_failure"], "failed")
    rig.wrangle(events.RetryFrames, job, "1")
    while rig.running:
        fail(rig)
    assert told(rig) == ["night first_failure"] * 2


def test_a_frame_that_is_eaten_for_failing_is_a_failure_too(rig):
    submit(rig, None, auto_eat=True, retries=0)
    fail(rig)
    assert "was eaten after it failed" in rig.store.rows("outbox")[0]["text"]


@pytest.mark.parametrize(
    ("name", "remedy"), [("nihgt", "Did you mean 'night'"), ("zz", "The farm has ann, night")]
)
def test_an_unknown_target_is_refused_with_those_that_are_known(rig, name, remedy):
    with pytest.raises(cuefarm.NotFound, match=remedy):
        submit(rig, name)
    with pytest.raises(cuefarm.NotFound, match=remedy):
        rig.edit(submit(rig), notify=name)


@pytest.mark.parametrize("address", [URL, "ann@example.com", "#lighting", "127.0.0.1:80"])
def test_an_address_is_refused_with_the_reason(rig, address):
    with pytest.raises(cuefarm.InvalidInput, match="not addresses, since only an admin"):
        submit(rig, address)
    with pytest.raises(cuefarm.InvalidInput, match="not addresses"):
        rig.edit(submit(rig), notify=address)


def test_a_deleted_target_stops_neither_a_job_nor_its_edit_nor_its_copy(rig):
    job = submit(rig, "ann,night")
    rig.command(events.DeleteSettings, "target", "ann")
    rig.edit(job, priority=60)
    rig.finish()
    assert told(rig) == ["night job_finished"]
    rig.command(events.ResubmitJob, job, copy := new_job_id(99), False)
    assert rig.job(copy).spec.notify == ("night",)
    assert "does not notify ann" in rig.store.rows("history")[-1]["text"]


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"events": "late"}, "needs a url"),
        ({"url": URL, "events": "lates"}, "late"),
        ({"url": "dbus://s3cr3t"}, "is not for Slack, Teams, email or a webhook"),
        ({"url": "file:///s3cr3t"}, "is not for Slack"),
        ({"url": "msteams://s3cr3t/a/b"}, "Add a workflow"),
        ({"url": "http://127.0.0.1:99999/s3cr3t"}, "not a whole webhook URL"),
        ({"url": "http://[:]/s3cr3t"}, "not a whole webhook URL"),
        ({"url": f"{URL}\nHost: x"}, "line break"),
        ({"url": "workflows://127.0.0.1/a/s3cr3t?%54emplate=card.json"}, "option Template"),
    ],
)
def test_a_bad_target_is_refused_without_repeating_its_secret(rig, settings, remedy):
    with pytest.raises(cuefarm.InvalidInput, match=remedy) as refusal:
        rig.configure("new", "target", **settings)
    assert "s3cr3t" not in f"{refusal.value} {rig.store.rows('history')}"
