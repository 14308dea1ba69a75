import copy
from datetime import timedelta

import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.core.commands import RECEIPT_SECONDS
from cuefarm.model.agent_messages import Outcome, Result
from tests.support.rig import submission

GRACE = cuefarm.FarmSettings().lost_after_seconds


@pytest.fixture
def held(rig):
    """A frame on `a`, which is down, while `b` is idle."""
    rig.join("a", cards=[24])
    job = rig.submit(gpus=1, on_lost="hold")
    rig.join("b", cards=[24])
    rig.leave("a")
    rig.pass_time(GRACE)
    return job


def test_a_held_frame_waits_for_its_host_and_its_result_counts(rig, held):
    rig.restart()
    rig.pass_time(GRACE * 10)
    assert (rig.states(held), "for a to return" in rig.why(held)[0].reason) == (["held"], True)
    rig.join("a", cards=[24])
    assert (rig.states(held), rig.stops) == (["running"], [])
    rig.finish()
    assert (rig.states(held), len(rig.launched)) == (["succeeded"], 1)


@pytest.mark.parametrize(
    ("command", "state"),
    [
        (events.RetryFrames, "running"),
        (events.KillFrames, "dead"),
        (events.EatFrames, "eaten"),
        (events.MarkFramesDone, "succeeded"),
    ],
)
def test_a_wrangler_need_not_wait_for_a_held_frames_host(rig, held, command, state):
    assert rig.wrangle(command, held, "1") == 1
    assert (rig.states(held), rig.farm.hosts["a"].millicores.booked) == ([state], 0)
    rig.join("a", cards=[24])
    assert rig.stops == [rig.launched[0].attempt_id]


@pytest.mark.parametrize(
    "loss",
    [
        lambda rig: (rig.join("a", cards=[24]), rig.finish(outcome=Outcome.LOST)),
        lambda rig: rig.join("a", cards=[24], boot="another", knows=[]),
        lambda rig: rig.join("a", cards=[24], identity="another", knows=[]),
        lambda rig: rig.command(events.RemoveHost, "a"),
    ],
    ids=["killed keeper", "power cut", "new disk", "removed"],
)
def test_a_held_frame_whose_result_is_gone_stays_held_and_books_nothing(rig, held, loss):
    loss(rig)
    assert (rig.states(held), len(rig.launched), rig.farm.attempts) == (["held"], 1, {})
    assert f"cuefarm retry {held[:8]} --layer main --frames 1" in rig.why(held)[0].reason


def test_a_held_frame_that_never_started_simply_starts(rig, held):
    rig.join("a", cards=[24], knows=[])
    assert rig.states(held) == ["running"]


def test_a_requeued_frame_waits_on_nothing_that_its_dead_host_had(rig):
    rig.configure("seat", "limit", seats=1, per="host")
    rig.configure("farm", "farm", reserve_after="1s")
    rig.share("default", max_gpus=2)
    rig.join("a", cards=[24, 24])
    rig.submit(gpus=2, limits="seat", max_gpus=2, retries=0)
    rig.join("b", cards=[24, 24])
    rig.leave("a")
    rig.pass_time(GRACE)
    assert rig.visible_cards()[-1] == "GPU-b-0,GPU-b-1"


@pytest.fixture
def outage(rig):
    """Four hosts of six have been silent together for too long."""
    for host in "abcd":
        rig.join(host, cores=1)
    job = rig.submit(frames="1-4")
    for host in "ef":
        rig.join(host)
    for host in "abcd":
        rig.leave(host)
    rig.pass_time(GRACE)
    return job


def alerts(rig):
    return [row["text"] for row in rig.store.rows("history") if row["kind"] == "alert"]


def test_requeueing_pauses_with_one_alert_when_many_hosts_vanish_together(rig, outage):
    rig.pass_time(GRACE)
    [alert], [wait] = alerts(rig), rig.why(outage)
    assert (len(rig.launched), "4 hosts" in alert, alert in wait.reason) == (4, True, True)


def test_when_most_return_the_others_get_their_time_anew_and_are_then_requeued(rig, outage):
    for host in "abc":
        rig.join(host, cores=1)
    rig.pass_time(1)
    assert (len(rig.launched), len(alerts(rig))) == (4, 2)
    rig.pass_time(GRACE)
    assert (len(rig.launched), rig.stops) == (5, [])


def test_a_wrangler_can_end_the_pause_or_settle_one_frame(rig, outage):
    rig.wrangle(events.KillFrames, outage, "1")
    rig.pass_time(1)
    assert rig.states(outage) == ["dead", *["running"] * 3]
    rig.configure("farm", "farm", mass_silence="100%")
    rig.pass_time(1)
    assert len(rig.launched) == 7


def test_idle_hosts_that_are_switched_off_together_pause_nothing(rig):
    rig.join("a")
    rig.submit()
    for host in "bcde":
        rig.join(host)
    for host in "abcd":
        rig.leave(host)
    rig.pass_time(GRACE)
    assert (len(rig.launched), alerts(rig)) == (2, [])


def test_a_clone_of_a_whole_disk_waits_while_the_original_is_connected(rig):
    first = rig.join()
    rig.submit()
    clone = rig.join(boot="another", knows=[])
    assert "copy of its data folder" in str(rig.dismissals[clone])
    assert (rig.farm.hosts["a"].stream_id, len(rig.launched)) == (first, 1)


@pytest.mark.parametrize(("locked", "state"), [(False, "removed"), (True, "down")])
def test_a_launch_that_crosses_a_farewell_goes_elsewhere_at_once(rig, locked, state):
    stream_id = rig.join("a")
    rig.submit(on_lost="hold", retries=0)
    rig.lock("a", locked)
    rig.join("b")
    rig.step(events.HostReported(stream_id, leaving=True))
    assert (rig.hosts_used()[-1], rig.farm.hosts["a"].state) == ("b", state)


def test_a_jump_of_the_clock_lets_no_repeated_submission_through(rig):
    (job := cuefarm.Job("once", user="ann")).add_layer("main", "x")
    rig.step(command := submission(job, 1))
    rig.now += timedelta(days=400)
    rig.pass_time(1)
    rig.step(command)
    assert len(rig.store.rows("history")) == 1
    rig.pass_time(RECEIPT_SECONDS)
    assert not rig.store.rows("receipts")


def test_after_a_restore_an_id_that_another_host_now_has_is_only_a_stray(rig):
    rig.submit()
    backup = copy.deepcopy(rig.store.tables)
    rig.join("a")
    [launch] = rig.launched
    rig.store.tables = backup
    rig.restart()
    rig.join("b", knows=[])
    stream_id = rig.join("a", knows=[launch.attempt_id])
    assert (stream_id in rig.dismissals, rig.stops) == (False, [launch.attempt_id])
    rig.step(events.HostReported(stream_id, (Result(launch.attempt_id, Outcome.STOPPED),)))
    assert rig.farm.hosts["b"].attempt_ids == {launch.attempt_id}


@pytest.mark.parametrize("text", ["6M", "6 months", "30m"])
def test_a_retention_that_may_mean_months_is_refused(rig, text):
    with pytest.raises(cuefarm.InvalidInput, match="Give days"):
        rig.configure("farm", "farm", retention=text)
    rig.configure("farm", "farm", retention="730d")
