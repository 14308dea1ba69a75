import pytest

import cuefarm
from cuebot_py.core import events
from cuebot_py.core.events import EatFrames, KillFrames, MarkFramesDone, RetryFrames
from cuebot_py.core.jobs import FrameState
from cuefarm.model.agent_messages import Outcome
from cuefarm.model.spec import DependencySpec

FAILED = Outcome.FAILED


@pytest.fixture
def job(rig):
    rig.join(cores=500, memory_gib=500)
    return cuefarm.Job("job", user="ann")


def on(**spec):
    return cuefarm.Dependency(DependencySpec(**spec))


def running(rig, layer):
    return [int(frame.split(".")[1]) for frame in rig.frames_running() if frame.startswith(layer)]


def test_a_layer_waits_for_all_of_another_or_for_any_or_for_one(rig, job):
    a = job.add_layer("a", "x", frames="1-3")
    for name, awaited in [("whole", a), ("first", a.any_frame()), ("third", a.frame(3))]:
        job.add_layer(name, "x", after=awaited)
    rig.submit(job=job)
    for frame, released in [("a.2", "first.1"), ("a.3", "third.1"), ("a.1", "whole.1")]:
        before = set(rig.frames_running())
        rig.end(frame)
        assert set(rig.frames_running()) - before == {released}


def test_a_chunk_of_an_interleaved_range_waits_for_exactly_its_own_frames(rig, job):
    a = job.add_layer("a", "x {frames}", frames="1001-1200:10")
    job.add_layer("b", "x {frames}", frames="1001-1200:10", chunk=3, after=a.each_frame())
    rig.check = False
    rig.submit(job=job)
    for frame in (1002, 1003, 1001, 1011, 1031):
        rig.end(f"a.{frame}")
    assert running(rig, "b") == []
    rig.end("a.1021")
    [launch] = (launch for launch in rig.launched if launch.env["CUE_LAYER"] == "b")
    assert launch.command[-1] == "x 1001-1021x10"


def test_an_offset_reaches_into_another_chunk_and_a_frame_with_no_partner_is_free(rig, job):
    a = job.add_layer("a", "x {start} {end}", frames="1-4,10", chunk=3)
    job.add_layer("b", "x", frames="1,2,5,7,11", after=a.each_frame(-1))
    rig.submit(job=job)
    assert running(rig, "b") == [1, 7]
    for frame, released in [(4, 5), (10, 11), (1, 2)]:
        rig.end(f"a.{frame}")
        assert running(rig, "b")[-1] == released


def test_only_the_named_frames_wait_even_within_one_layer(rig, job):
    job.add_layer("a", "x", frames="1-3", after=on(on_layer="a", on_frames="1", frames="3"))
    rig.submit(job=job)
    assert running(rig, "a") == [1, 2]
    rig.end("a.1")
    assert running(rig, "a") == [2, 3]


def test_a_sequential_layer_runs_in_order_and_stops_at_a_dead_frame(rig, job):
    job.add_layer("a", "x", frames="1-4", sequential=True, retries=0)
    job_id = rig.submit(job=job)
    rig.end("a.1")
    rig.end("a.2", FAILED)
    assert (rig.job(job_id).state, rig.states(job_id)[1:]) == (
        "failed",
        ["dead", "depend", "depend"],
    )
    rig.wrangle(EatFrames, job_id)
    assert rig.frames_running() == ["a.3"]


@pytest.mark.parametrize("cure", [EatFrames, MarkFramesDone, RetryFrames])
def test_a_failure_releases_nothing_until_someone_acts(rig, job, cure):
    job.add_layer("b", "x", after=job.add_layer("a", "x", retries=0))
    job_id = rig.submit(job=job)
    rig.end("a.1", FAILED)
    assert (rig.job(job_id).state, rig.running) == ("failed", {})
    assert "1 are dead" in rig.why(job_id)[0].reason
    rig.wrangle(cure, job_id)
    rig.finish_all()
    assert (rig.job(job_id).state, rig.launched[-1].env["CUE_LAYER"]) == ("succeeded", "b")


def test_a_clean_up_runs_on_any_outcome_but_only_once_all_that_can_run_has(rig, job):
    movie = job.add_layer("movie", "x", after=job.add_layer("a", "x", frames="1-2", retries=0))
    job.add_layer("clean", "x", after=cuefarm.after(movie, on="any"))
    job_id = rig.submit(job=job)
    rig.end("a.1", FAILED)
    assert rig.frames_running() == ["a.2"]
    rig.end("a.2")
    rig.end("clean.1")
    assert rig.job(job_id).state == "failed"


@pytest.mark.parametrize("drop", [True, False])
def test_a_job_that_awaits_a_killed_one_stays_blocked_and_says_why(rig, job, drop):
    first = rig.submit(name="first")
    second = rig.submit(after=on(on_job=first))
    rig.wrangle(KillFrames, first)
    rig.obey_stops()
    rig.restart()
    rig.join()
    assert (rig.job(second).state, rig.running) == ("queued", {})
    assert "job 'first': 0 of 1 frame to go, and 1 were killed" in rig.why(second)[0].reason
    rig.command(events.ReleaseDependency, second, 1, drop)
    assert (rig.states(second), list(rig.farm.jobs)) == (["running"], [second])


def test_dependants_are_released_although_the_dispatcher_dies_just_after_the_success(rig, job):
    first = rig.submit()
    second = rig.submit(after=on(on_job=first))
    rig.lock("a")
    rig.finish()
    rig.restart()
    rig.join()
    rig.lock("a", False)
    assert rig.states(second) == ["running"]
    rig.finish()
    assert rig.farm.jobs == {}


def test_a_job_can_await_one_that_has_already_left_memory(rig, job):
    first = rig.submit()
    rig.finish()
    assert rig.states(rig.submit(after=on(on_job=first))) == ["running"]


def test_a_retry_can_redo_what_depends_on_it_even_in_a_finished_job(rig, job):
    a = job.add_layer("a", "x", frames="1-3")
    job.add_layer("b", "x", frames="1-3", after=a.each_frame())
    first = rig.submit(job=job)
    second = rig.submit(frames="1-3", after=on(on_job=first, on_layer="b", when="each_frame"))
    rig.finish_all()
    assert rig.wrangle(RetryFrames, first, "2", "a") == 1
    rig.finish_all()
    assert rig.wrangle(RetryFrames, first, "2", "a", dependants=True) == 3
    assert rig.states(second) == ["succeeded", "depend", "succeeded"]
    for frame in ("a.2", "b.2", "main.2"):
        assert rig.frames_running() == [frame]
        rig.end(frame)


def test_a_retry_passes_on_only_through_the_jobs_own_layers_that_follow_retries(rig, job):
    a = job.add_layer("a", "x", frames="1-2")
    b = job.add_layer("b", "x", frames="1-2", after=a.each_frame(), follow_retries=True)
    job.add_layer("movie", "x", after=b, follow_retries=True)
    plain = job.add_layer("plain", "x", after=a)
    job.add_layer("behind-plain", "x", after=plain, follow_retries=True)
    first = rig.submit(job=job)
    rig.submit(after=on(on_job=first), follow_retries=True)
    rig.finish_all()
    assert rig.wrangle(RetryFrames, first, "2", "a") == 3
    for frame in ("a.2", "b.2", "movie.1"):
        assert rig.frames_running() == [frame]
        rig.end(frame)
    assert rig.frames_running() == []


def test_a_follower_that_runs_during_a_retry_runs_again_even_if_it_succeeds(rig, job):
    a = job.add_layer("a", "x", frames="1-2")
    job.add_layer("movie", "x", after=a, follow_retries=True, retries=0)
    job_id = rig.submit(job=job)
    rig.end("a.1")
    rig.end("a.2")
    assert rig.wrangle(RetryFrames, job_id, "2", "a") == 2
    rig.end("movie.1")
    assert rig.frames_running() == ["a.2"]
    rig.end("a.2")
    assert rig.frames_running() == ["movie.1"]


def test_a_cycle_is_refused_by_name_and_changes_nothing(rig, job):
    job.add_layer("b", "x", after=job.add_layer("a", "x"))
    first = rig.submit(job=job)
    second = rig.submit(name="other", after=on(on_job=first, on_layer="b"))
    with pytest.raises(cuefarm.InvalidInput, match="cycle") as refusal:
        rig.command(events.AddDependencies, first, (DependencySpec("a", on_job=second),))
    assert "'a' of job 'job' waits for 'main' of job 'other' waits for 'b' of" in str(refusal.value)
    assert len(rig.job(first).rules) == 1


@pytest.mark.parametrize("offset", [-1, 0])
def test_layers_may_take_turns_as_long_as_no_frame_waits_for_itself(rig, job, offset):
    a = job.add_layer(
        "a", "x", frames="1-2", after=on(on_layer="b", when="each_frame", offset=offset)
    )
    job.add_layer("b", "x", frames="1-2", after=a.each_frame())
    if offset == 0:
        with pytest.raises(cuefarm.InvalidInput, match="cycle"):
            rig.submit(job=job)
        return
    rig.submit(job=job)
    for frame in ("a.1", "b.1", "a.2", "b.2"):
        assert rig.frames_running() == [frame]
        rig.end(frame)


def test_frame_by_frame_between_ranges_that_never_meet_is_refused(rig, job):
    a = job.add_layer("a", "x", frames="1001-1003")
    job.add_layer("b", "x", frames="1-3", after=a.each_frame())
    with pytest.raises(cuefarm.InvalidInput, match="matches none of frames 1-3"):
        rig.submit(job=job)


def test_a_hundred_thousand_dependent_frames_need_one_rule_and_no_frame_row(rig):
    job = cuefarm.Job("job")
    a = job.add_layer("a", "x", frames="1-100000", sequential=True)
    job.add_layer("b", "x", frames="1-100000", after=a.each_frame())
    assert rig.wrangle(KillFrames, rig.submit(job=job)) == 200_000
    assert (len(rig.store.rows("dependencies")), rig.store.rows("frames")) == (1, [])


def test_a_failure_strands_a_long_sequence_in_one_pass(rig, job):
    job.add_layer("a", "x", frames="1-5000", sequential=True, after=job.add_layer("prep", "x"))
    job_id = rig.submit(job=job)
    prep, sequence = rig.farm.jobs[job_id].layers
    prep.set_state(0, FrameState.DEAD)
    assert rig.farm.dependencies.settle([prep]) == [sequence]
    assert sequence.counts[FrameState.STRANDED] == 5000


def test_redoing_dependants_leaves_a_killed_job_dead(rig, job):
    first = rig.submit()
    second = rig.submit(after=on(on_job=first))
    rig.wrangle(KillFrames, second)
    rig.finish()
    rig.wrangle(RetryFrames, first, "1", dependants=True)
    assert rig.job(second).state == "killed"
