"""Real processes, killed at awkward moments."""

import os
import random
import signal
from contextlib import suppress

import psutil
import pytest

from tests.support.studio import Daemon, gated, runs_of
from tests.support.waiting import is_alive, number_in, until


def test_every_frame_runs_once_although_the_dispatcher_and_then_the_agent_are_killed(studio):
    agent = studio.add_agent("a", "--gpus", "RTX:24G*4")
    job = studio.submit(gated(), frames="1-24", gpus=1)

    def let_end(*frames):
        for frame in frames:
            pid = number_in(studio.folder / f"pid.{frame}")
            (studio.folder / f"open.{frame}").touch()
            until(lambda pid=pid: not is_alive(pid))

    number_in(studio.folder / "pid.4")
    samples = until(studio.farm.samples)
    studio.server.kill()
    let_end(1, 2)
    studio.server.start()
    assert studio.farm.samples()[: len(samples)] == samples
    number_in(studio.folder / "pid.6")
    agent.kill()
    let_end(3, 5)
    agent.start()
    (studio.folder / "open").touch()

    assert job.wait(60).frames["succeeded"] == 24
    assert [runs_of(studio, frame) for frame in range(1, 25)] == [1] * 24
    assert {(frame.attempts, frame.exit_code) for frame in job.frames()} == {(1, 0)}
    studio.assert_nothing_booked()
    until(lambda: not any((agent.data / "agent/spool").iterdir()))


def test_short_frames_run_once_through_kills_that_land_anywhere(studio):
    agent = studio.add_agent("a", "--cores", "4")
    job = studio.submit("echo $$ >> pid.{frame}", frames="1-500")
    for daemon, frame in [(studio.server, 50), (agent, 150), (studio.server, 250), (agent, 350)]:
        until((studio.folder / f"pid.{frame}").exists)
        daemon.kill()
        daemon.start()
    assert job.wait(120).state == "succeeded"
    assert {runs_of(studio, frame) for frame in range(1, 501)} == {1}
    studio.assert_nothing_booked()


def test_an_exit_code_outlives_both_the_agent_and_the_keeper(studio):
    agent = studio.add_agent()
    job = studio.submit(gated("exit 7"), retries=0)
    number_in(studio.folder / "pid.1")
    agent.stop()
    (studio.folder / "open").touch()
    until(lambda: not agent.keeper())
    agent.start()
    job.wait(60)
    assert (job.frames()[0].exit_code, runs_of(studio, 1)) == (7, 1)


def test_a_frame_can_be_killed_after_its_agent_restarts(studio):
    agent = studio.add_agent()
    job = studio.submit(gated())
    pid = number_in(studio.folder / "pid.1")
    agent.kill()
    agent.start()
    job.kill()
    assert job.wait(60).state == "killed"
    assert not is_alive(pid)
    studio.assert_nothing_booked()


@pytest.mark.parametrize("options", [[], ["--no-cgroups"]], ids=["default", "no cgroups"])
def test_a_killed_keepers_frame_is_ended_then_runs_again_for_free(studio, options):
    agent = studio.add_agent("a", *options)
    daemon = "(setsid sh -c 'echo $$ > daemon; exec sleep 600' &); "
    job = studio.submit(f"test $CUE_ATTEMPT = 2 && exit; {daemon}{gated()}", retries=0)
    pids = number_in(studio.folder / "pid.1"), number_in(studio.folder / "daemon")
    psutil.Process(pids[0]).parent().kill()
    assert job.wait(60).state == "succeeded"
    assert not any(map(is_alive, pids))
    assert "The keeper was killed" in agent.output()


def test_a_frame_outlives_a_crash_of_postgresql(studio):
    studio.add_agent()
    job = studio.submit(gated())
    number_in(studio.folder / "pid.1")
    os.kill(studio.postgres_pid(), signal.SIGKILL)
    until(lambda: "ready again" in studio.server.output())
    (studio.folder / "open").touch()
    assert (job.wait(60).state, runs_of(studio, 1)) == ("succeeded", 1)


def test_postgresql_is_taken_over_after_a_crash_and_stopped_after_a_clean_stop(studio):
    job = studio.submit(["true"])
    postgres = studio.postgres_pid()
    studio.server.kill()
    studio.server.start()
    assert (job.info().state, studio.postgres_pid()) == ("queued", postgres)
    assert studio.server.stop() == 0
    assert (is_alive(postgres), studio.postgres_pid()) == (False, None)
    studio.server.start()
    assert job.info().state == "queued"


def test_a_lock_stands_through_restarts_of_both_sides(studio):
    agent = studio.add_agent()
    studio.cli("host", "lock", "a")
    for daemon in (studio.server, agent):
        daemon.kill()
        daemon.start()
    job = studio.submit(["true"])
    until(lambda: "locked" in job.why()[0].reason)
    studio.cli("host", "unlock", "a")
    assert job.wait(60).state == "succeeded"


def test_an_agent_is_warned_of_a_host_whose_name_differs_only_in_case(studio):
    agent = studio.add_agent("Node1")
    studio.farm.host("Node1").lock()
    agent.stop()
    assert "letter case" not in agent.output()
    agent.arguments += ["--name", "node1"]
    agent.start()
    agent.wait_for(lambda: "letter case from the host 'Node1', which is locked" in agent.output())
    assert {host.name for host in studio.farm.hosts()} == {"Node1", "node1"}


def test_nothing_stays_booked_after_a_thousand_successes_failures_and_kills(studio):
    studio.add_agent("a", "--gpus", "RTX:24G*4")
    studio.add_agent("b", "--gpus", "A6000:48G*2")
    command = "case {frame} in *0) exec sleep 600;; *[12]) exit 1;; esac"
    needs = [{"gpus": 1}, {"gpus": 2, "memory": "3G"}, {"cores": 0.3}, {"cores": 3}]
    jobs = [studio.submit(command, frames="1-250", retries=0, **each) for each in needs]
    rng = random.Random(0)

    def kill_the_hung():
        for job in rng.sample(jobs, len(jobs)):
            if hung := [f.frame for f in job.frames(frames="10-250x10") if f.state == "running"]:
                job.kill(frames=hung)
        return not studio.farm.jobs()

    until(kill_the_hung)
    for job in jobs:
        assert (job.info().frames["succeeded"], job.info().frames["dead"]) == (175, 75)
    studio.assert_nothing_booked()


@pytest.mark.parametrize("program", ["initdb", "postgres"])
def test_a_server_that_is_stopped_while_it_starts_leaves_no_postgresql(tmp_path, program):
    server = Daemon(["server", "--listen", "127.0.0.1:0"], tmp_path / "server", None)
    server.start()
    children = psutil.Process(server.process.pid).children

    def started():
        with suppress(psutil.NoSuchProcess):
            return [c for c in children() if c.name() == program and len(c.cmdline()) > 2]

    try:
        [child] = server.wait_for(started)
    finally:
        server.stop()
    assert not is_alive(child.pid)
