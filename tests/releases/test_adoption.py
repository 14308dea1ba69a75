"""Today's agent takes over the frames that a release's agent and keeper started."""

import pytest

from tests.support.parking import ONLY_ONCE, assert_fell_back, park
from tests.support.releases import ROOT, TODAY
from tests.support.studio import gated, runs_of
from tests.support.waiting import is_alive, number_in, until

pytestmark = pytest.mark.e2e

ENDS_BY_ITS_NUMBER = gated("echo end of {frame}; exit $(( {frame} == 2 ? 7 : 0 ))")


@pytest.fixture
def agent(release, studio):
    """The release's. It is tempted with today's code, in its current folder and PYTHONPATH."""
    options = {"env": {"PYTHONPATH": str(ROOT)}, "program": release.program}
    started = studio.add_agent("a", "--gpus", "RTX:24G*4", **options)
    release.assert_runs_in(started.process.pid)
    release.assert_runs_in(until(started.keeper).pid)
    return started


def start_frames(studio, count):
    job = studio.submit(ENDS_BY_ITS_NUMBER, frames=f"1-{count}", gpus=1, retries=0)
    return job, {n: number_in(studio.folder / f"pid.{n}") for n in range(1, count + 1)}


def start_todays(studio, agent):
    until(lambda: studio.host_state() == "silent")
    agent.program = TODAY.program
    agent.start()
    agent.wait_for(lambda: studio.host_state() == "up")
    TODAY.assert_runs_in(agent.process.pid)


def assert_counted_once(studio, agent, job, endings):
    job.wait(60)
    assert [(frame.state, frame.exit_code) for frame in job.frames()] == endings
    assert [attempt.number for attempt in job.attempts()] == [1] * len(endings)
    assert {runs_of(studio, frame.frame) for frame in job.frames()} == {1}
    assert all(frame.run_seconds and frame.max_memory_mib for frame in job.frames())
    assert "\nend of 1\n" in "".join(job.log(frame=1))
    assert any("end of 2" in failure.cause for failure in job.failures())
    studio.assert_nothing_booked()
    until(lambda: not any((agent.data / "agent/spool").iterdir()))


def test_the_releases_keeper_serves_todays_agent_until_its_frames_end(studio, agent):
    job, pids = start_frames(studio, 4)
    keeper = agent.keeper()
    agent.stop()
    (studio.folder / "open.1").touch()
    until(lambda: not is_alive(pids[1]))
    start_todays(studio, agent)
    until(lambda: job.info().frames["succeeded"])
    assert [frame.state for frame in job.frames(frames="2-4")] == ["running"] * 3

    # Today's agent must be able to start and to stop frames through the old keeper, too.
    frame, lines = studio.run("echo $CUE_GPU_CORES $WORD", name="new", gpus=1, env={"WORD": "hi"})
    assert (frame.state, lines) == ("succeeded", [f"{job.frames()[0].gpu_indices[0]} hi"])
    job.kill(frames="4")
    until(lambda: not is_alive(pids[4]))
    assert agent.keeper() == keeper
    (studio.folder / "open").touch()
    endings = [("succeeded", 0), ("dead", 7), ("succeeded", 0), ("dead", -15)]
    assert_counted_once(studio, agent, job, endings)


def test_todays_keeper_reads_results_that_reached_the_spool_while_no_agent_ran(studio, agent):
    job, _ = start_frames(studio, 2)
    agent.kill()
    (studio.folder / "open").touch()
    until(lambda: not agent.keeper())
    assert job.info().frames["running"] == 2
    start_todays(studio, agent)
    TODAY.assert_runs_in(agent.keeper().pid)
    assert_counted_once(studio, agent, job, [("succeeded", 0), ("dead", 7)])


def test_todays_keeper_ends_a_frame_whose_keeper_was_killed_and_it_runs_again(studio, agent):
    job = studio.submit(f"test $CUE_ATTEMPT = 2 && exit; {gated()}", retries=0)
    pid = number_in(studio.folder / "pid.1")
    agent.kill()
    agent.keeper().kill()
    start_todays(studio, agent)
    assert job.wait(60).state == "succeeded"
    assert [attempt.outcome for attempt in job.attempts()] == ["lost", "succeeded"]
    assert not is_alive(pid)


def test_fresh_outputs_wait_until_the_releases_keeper_has_been_replaced(studio, agent):
    job, _ = start_frames(studio, 1)
    keeper = agent.keeper()
    agent.stop()
    start_todays(studio, agent)
    (studio.folder / "old.exr").write_text("pixels")
    fresh = studio.submit(["true"], name="fresh", outputs="old.exr", fresh_outputs=True, retries=0)
    assert until(fresh.why)
    assert fresh.attempts() == []
    (studio.folder / "open").touch()
    assert (job.wait(60).state, fresh.wait(60).state) == ("succeeded", "failed")
    assert "unchanged" in fresh.frames()[0].reason
    assert (is_alive(keeper.pid), runs_of(studio, 1)) == (False, 1)


def test_a_frame_does_not_run_without_the_umask_that_the_releases_keeper_lacks(studio, agent):
    start_frames(studio, 1)
    agent.stop()
    agent.arguments += ["--umask", "007"]
    start_todays(studio, agent)
    job = studio.submit("umask", name="masked", retries=0)
    until(lambda: "from an earlier release" in str(job.why()))
    (studio.folder / "open").touch()
    assert (job.wait(60).state, "\n0007\n" in "".join(job.log())) == ("succeeded", True)


def test_a_frame_of_the_releases_keeper_is_requeued_and_the_next_keepers_is_parked(studio, agent):
    job = studio.submit(ONLY_ONCE + gated(), retries=0)
    number_in(studio.folder / "pid.1")
    agent.stop()
    start_todays(studio, agent)
    job.park()
    assert_fell_back(studio, job, "too old to park frames")
    later = studio.submit(gated(), name="later", frames=2)
    number_in(studio.folder / "pid.2")
    park(later)
