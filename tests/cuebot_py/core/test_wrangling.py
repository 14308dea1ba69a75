import pytest

import cuefarm
from cuebot_py.core.events import EatFrames, KillFrames, RetryFrames
from cuefarm.model.agent_messages import Outcome
from tests.support.rig import submission


def two_layers():
    job = cuefarm.Job("job")
    job.add_layer("beauty", "render", frames="1-2")
    job.add_layer("comp", "comp", frames="1-2")
    return job


def test_a_failing_frame_is_retried_until_its_retries_are_spent(rig):
    rig.join()
    job = rig.submit(retries=2)
    for _ in range(3):
        assert rig.job(job).state == "running"
        rig.finish(outcome=Outcome.FAILED)
    assert (rig.states(job), rig.job(job).state, len(rig.launched)) == (["dead"], "failed", 3)


def test_a_bare_retry_runs_only_the_dead_frames_with_fresh_retries(rig):
    rig.join(cores=1)
    job = rig.submit(frames="1-2", retries=1)
    for outcome in (Outcome.SUCCEEDED, Outcome.FAILED, Outcome.FAILED):
        rig.finish(outcome=outcome)
    rig.pass_time(601)
    assert job not in rig.farm.jobs
    assert rig.wrangle(RetryFrames, job) == 1
    rig.finish(outcome=Outcome.FAILED)
    assert rig.states(job) == ["succeeded", "running"]
    assert rig.launched[-1].env["CUE_ATTEMPT"] == "4"


def test_a_named_frame_is_retried_even_if_it_succeeded(rig):
    rig.join()
    job = rig.submit("{frames}", frames="1-6", chunk=3)
    rig.finish_all()
    assert rig.wrangle(RetryFrames, job, "5") == 1
    assert rig.states(job) == ["succeeded", "running"]
    assert rig.job(job).finished_at is None


def test_eating_the_dead_frames_lets_the_job_succeed(rig):
    rig.join()
    job = rig.submit(frames="1-2", retries=0)
    rig.finish(outcome=Outcome.FAILED)
    assert rig.wrangle(EatFrames, job) == 1
    rig.finish()
    assert (rig.states(job), rig.job(job).state) == (["eaten", "succeeded"], "succeeded")


def test_a_killed_frame_keeps_its_card_until_its_host_confirms(rig):
    rig.join(cards=[24])
    first, second = rig.submit(gpus=1), rig.submit(gpus=1)
    rig.wrangle(KillFrames, first)
    assert rig.stops == [rig.launched[0].attempt_id]
    assert (rig.states(first), rig.states(second)) == (["running"], ["waiting"])
    rig.finish(outcome=Outcome.STOPPED)
    assert (rig.job(first).state, rig.states(second)) == ("killed", ["running"])


def test_a_kill_then_a_retry_starts_the_frame_again_once_the_first_has_ended(rig):
    rig.join()
    job = rig.submit()
    rig.wrangle(KillFrames, job)
    assert rig.wrangle(RetryFrames, job) == 1
    assert len(rig.launched) == 1
    rig.finish(outcome=Outcome.STOPPED)
    rig.finish()
    assert rig.job(job).state == "succeeded"


def test_killing_a_large_job_writes_no_row_for_frames_that_never_ran(rig):
    job = rig.submit(frames="1-100000")
    assert rig.wrangle(KillFrames, job) == 100_000
    assert (rig.job(job).state, rig.store.rows("frames")) == ("killed", [])
    assert rig.wrangle(RetryFrames, job) == 100_000
    assert rig.job(job).state == "queued"


def test_a_pause_lets_running_frames_end_and_starts_no_more(rig):
    rig.join(cores=1)
    job = rig.submit(frames="1-2")
    rig.pause(job)
    rig.finish()
    assert (rig.states(job), rig.job(job).state) == (["succeeded", "waiting"], "paused")
    rig.pause(job, False)
    assert rig.states(job) == ["succeeded", "running"]


def test_one_layer_can_be_paused_or_killed(rig):
    job = rig.submit(job=two_layers())
    rig.pause(job, layer="beauty")
    rig.join()
    assert {launch.env["CUE_LAYER"] for launch in rig.launched} == {"comp"}
    assert rig.wrangle(KillFrames, job, layer="beauty") == 2
    assert (rig.states(job, 0), rig.stops) == (["dead", "dead"], [])


def test_a_wrong_layer_frame_or_host_is_refused_with_what_there_is(rig):
    rig.join("render01")
    job = rig.submit(job=two_layers())
    with pytest.raises(cuefarm.NotFound, match="Did you mean 'beauty'"):
        rig.wrangle(KillFrames, job, layer="beuty")
    with pytest.raises(cuefarm.NotFound, match=r"no frame 7\. It has 1-2"):
        rig.wrangle(KillFrames, job, "7")
    with pytest.raises(cuefarm.NotFound, match="Did you mean 'render01'"):
        rig.lock("render1")
    assert rig.stops == []


def test_a_repeated_request_gets_the_first_answer_even_after_a_restart(rig):
    request = submission(two_layers(), 99)
    receipt = rig.step(request)
    rig.restart()
    assert rig.step(request) == receipt
    assert len(rig.store.rows("jobs")) == 1


def test_receipts_do_not_pile_up(rig):
    rig.submit()
    rig.pass_time(3601)
    assert rig.store.rows("receipts") == []
