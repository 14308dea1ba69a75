"""What can happen to a host: its network, its power, its disks and its clock."""

import shutil
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.support.namespaces import Box, in_own_network
from tests.support.needs import need_program
from tests.support.postgres import Postgres
from tests.support.studio import CUEFARM, Studio, gated, runs_of
from tests.support.waiting import is_alive, number_in, until

pytestmark = pytest.mark.e2e


@pytest.fixture
def box():
    with Box() as entered:
        yield entered


def outcomes(job):
    return [(attempt.host, attempt.outcome) for attempt in job.attempts()]


@in_own_network
def test_a_partition_requeues_one_frame_and_holds_the_other(tmp_path):
    with Box(network=True) as far:
        far.plug_in()
        with Studio(tmp_path, listen="198.18.0.1:0") as studio:
            studio.farm.configure(lost_after="1s")
            studio.add_agent("far", "--gpus", "RTX:24G*2", wrapper=far.enter)
            line = "echo $$ > $CUE_JOB.$CUE_ATTEMPT; " + gated()
            free = studio.submit(line, name="free", gpus=1, retries=0)
            held = studio.submit(line, name="held", gpus=1, on_lost="hold")
            stray, kept = number_in(tmp_path / "free.1"), number_in(tmp_path / "held.1")
            studio.add_agent("near", "--gpus", "RTX:24G*2")
            far.run("ip", "link", "set", "far", "down")
            number_in(tmp_path / "free.2")
            assert (held.frames()[0].state, studio.host_state("far")) == ("held", "down")
            assert (is_alive(stray), "for far to return" in held.why()[0].reason) == (True, True)
            far.run("ip", "link", "set", "far", "up")
            until(lambda: not is_alive(stray))
            assert is_alive(kept)
            (tmp_path / "open").touch()
            assert {free.wait(60).state, held.wait(60).state} == {"succeeded"}
            assert outcomes(free) == [("far", "lost"), ("near", "succeeded")]
            assert outcomes(held) == [("far", "succeeded")]
            studio.assert_nothing_booked()


@pytest.mark.parametrize(
    ("spool_survives", "reason"),
    [(True, "its host restarted"), (False, "its host came back with no record of it")],
)
def test_after_a_reboot_a_frame_runs_again_for_free_unless_it_is_held(
    box, studio, spool_survives, reason
):
    agent = studio.add_agent(wrapper=box.enter)
    free = studio.submit(f"test $CUE_ATTEMPT = 2 || {{ {gated()}; }}", retries=0)
    held = studio.submit(gated(), frames=2, on_lost="hold")
    for frame in (1, 2):
        number_in(studio.folder / f"pid.{frame}")
    agent.cut_power()
    if not spool_survives:
        shutil.rmtree(agent.data / "agent/spool")
    box.new_boot_id(studio.folder)
    agent.start()
    assert (free.wait(60).state, free.attempts()[0].reason) == ("succeeded", reason)
    until(lambda: held.frames()[0].state == "held")
    studio.cli("done", held.id, "--frames", "2")
    assert (held.info().state, runs_of(studio, 2)) == ("succeeded", 1)


def test_a_second_agent_from_a_copy_of_the_data_folder_runs_nothing(studio):
    agent = studio.add_agent()
    shutil.copytree(agent.data, studio.folder / "agent-1", ignore=shutil.ignore_patterns("*.sock"))
    job = studio.submit(gated())
    number_in(studio.folder / "pid.1")
    copy = studio.add_agent(wait=False)
    assert (copy.process.wait(60), "already up" in copy.output()) == (1, True)
    agent.kill()
    until(lambda: studio.host_state() == "silent")
    copy.start()
    copy.wait_for(lambda: "has 5m00s to return" in copy.output())
    agent.start()
    (studio.folder / "open").touch()
    assert (job.wait(60).state, runs_of(studio, 1)) == ("succeeded", 1)


@pytest.mark.parametrize("folder", ["logs", "agent/spool"])
@pytest.mark.parametrize("trouble", ["No space", "Read-only"])
def test_a_host_with_a_bad_disk_refuses_frames_and_costs_them_nothing(box, studio, folder, trouble):
    box.mount_disk(disk := studio.folder / "agent-0" / folder)
    studio.add_agent("a", wrapper=box.enter)
    box.fill(disk) if trouble == "No space" else box.run("mount", "-o", "remount,ro", disk)
    job = studio.submit("echo $$ >> pid.1", retries=0)
    until(lambda: trouble in str(job.why()))
    studio.add_agent("b")
    assert (job.wait(60).state, runs_of(studio, 1)) == ("succeeded", 1)


def test_a_frame_that_fails_while_its_log_disk_is_full_spends_no_retry(box, studio):
    box.mount_disk(disk := studio.folder / "agent-0/logs")
    studio.add_agent("a", wrapper=box.enter)
    job = studio.submit(gated("seq 10000; test $CUE_ATTEMPT != 1"), retries=0)
    other = studio.submit(gated("seq 10000"), frames=2, name="other")
    number_in(studio.folder / "pid.1"), number_in(studio.folder / "pid.2")
    box.fill(disk)
    (studio.folder / "open").touch()
    until(lambda: "No space" in str(job.why()))
    studio.add_agent("b")
    job.wait(60)
    assert outcomes(job) == [("a", "lost"), ("a", "refused"), ("b", "succeeded")]
    assert other.wait(60).state == "succeeded"
    assert "its log could not be written (No space" in other.frames()[0].reason


def test_a_result_that_the_spool_cannot_take_outlives_the_agent_all_the_same(box, studio):
    box.mount_disk(disk := studio.folder / "agent-0/agent/spool")
    agent = studio.add_agent(wrapper=box.enter)
    job = studio.submit(gated("exit 7"), retries=0)
    pid = number_in(studio.folder / "pid.1")
    box.run("mount", "-o", "remount,ro", disk)
    agent.kill()
    (studio.folder / "open").touch()
    until(lambda: "code 7" in Path(job.frames()[0].log_path).read_text())
    box.run("mount", "-o", "remount,rw", disk)
    until(lambda: not agent.keeper())  # it stayed until the result was written
    agent.start()
    job.wait(60)
    assert (job.frames()[0].exit_code, runs_of(studio, 1), is_alive(pid)) == (7, 1, False)


@pytest.fixture
def clock():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to PostgreSQL's user
        Path(folder).chmod(0o755)
        (path := Path(folder, "clock")).write_text("+0")
        yield path


def test_jumps_of_the_clock_end_no_frame_silence_no_host_and_prune_no_job(tmp_path, clock):
    library = Path(need_program("faketime")).parent.parent.glob("lib/*/faketime/libfaketimeMT.so.1")
    env = {"LD_PRELOAD": str(next(library)), "FAKETIME_TIMESTAMP_FILE": str(clock)}
    env |= {"FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
    with (
        Postgres(env=env) as postgres,
        Studio(tmp_path, env=env | {"CUEFARM_DATABASE": postgres.url}) as studio,
    ):
        studio.add_agent()
        studio.farm.configure(retention="30d")
        (old := studio.submit(["true"])).wait(60)
        job = studio.submit(gated(), timeout="1h", log_timeout="1h", retries=0)
        number_in(tmp_path / "pid.1")
        for days in (300, -300, 0):
            (draft := clock.with_name("draft")).write_text(f"{days:+}d")
            draft.replace(clock)
            (probe := studio.submit("sleep 4", name=f"probe{days}")).wait(60)
            assert round((probe.info().submitted_at.timestamp() - time.time()) / 86_400) == days
        (tmp_path / "open").touch()
        job.wait(60)
        assert (outcomes(job), old.info().state) == ([("a", "succeeded")], "succeeded")
        assert "no longer connected" not in studio.server.output()


def test_a_client_that_stops_reading_holds_up_nothing_and_catches_up(studio):
    studio.add_agent()
    watch = psutil.Popen([*CUEFARM, "watch"], env=studio.env, stdout=-1)
    with watch:
        try:
            watch.stdout.readline()
            watch.suspend()
            job = studio.submit(["true"], frames="1-100")
            with ThreadPoolExecutor(32) as pool:  # more than the sockets and gRPC's windows hold
                list(pool.map(job.comment, ["\N{CLAPPER BOARD}" * 4000] * 1500))
            job.comment("the last")
            assert job.wait(60).state == "succeeded"
            watch.resume()
            assert any(b"the last" in line for line in watch.stdout)
        finally:
            watch.kill()


def test_a_lent_node_leaves_when_it_is_idle(studio):
    job = studio.submit(["true"], frames="1-3")
    agent = studio.add_agent("a", "--exit-when-idle", "1s", wait=False)
    assert (agent.process.wait(60), job.info().state) == (0, "succeeded")
    assert (studio.farm.hosts(), agent.keeper()) == ([], None)
    studio.add_agent("b", "--log-root", str(agent.data / "logs"))
    assert "exited with code 0" in "".join(job.log())
    studio.farm.configure(retention="1s")
    until(lambda: not list(agent.data.glob("logs/*/*")))


def test_a_lent_node_that_is_told_to_leave_hands_its_frames_back(studio):
    agent = studio.add_agent("a")
    job = studio.submit(f"test $CUE_ATTEMPT = 2 || {{ {gated()}; }}", retries=0)
    number_in(studio.folder / "pid.1")
    agent.signal(signal.SIGUSR1)
    assert agent.process.wait(60) == 0
    studio.add_agent("b")
    job.wait(60)
    assert outcomes(job) == [("a", "recalled"), ("b", "succeeded")]
