"""Parking through crashes at each of its steps, and on hosts that differ."""

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import nvml
from tests.support.mps import FakeMps
from tests.support.needs import as_root
from tests.support.parking import (
    ONLY_ONCE,
    assert_fell_back,
    assert_ran_once_intact,
    await_call,
    await_line,
    hasty_keeper,
    log_of,
    on_card,
    park,
    script,
    start_on_card,
    unpark,
)
from tests.support.postgres import Postgres
from tests.support.studio import Studio, gated
from tests.support.waiting import number_in, until

pytestmark = pytest.mark.e2e

STEPS = "lock", "checkpoint", "restore", "unlock"


@pytest.fixture(scope="module")
def farm(tmp_path_factory, nvml_library):
    folder = tmp_path_factory.mktemp("crashes")
    with Postgres() as database, Studio(folder, env={"CUEFARM_DATABASE": database.url}) as studio:
        studio.driver = nvml.FakeDriver(nvml_library, folder / "cards", 1)
        agent = studio.add_agent("a", *nvml.PASS_DRIVER, driver=studio.driver)
        studio.parts = {"dispatcher": studio.server, "agent": agent, "database": database}
        yield studio


@pytest.mark.parametrize("name", ["dispatcher", "agent", "database"])
def test_a_frame_runs_once_through_a_kill_at_every_step_out_and_in(farm, tmp_path, name):
    job, victim, driver = start_on_card(farm, tmp_path), farm.parts[name], farm.driver
    log, before = Path(job.attempts()[0].log_path), len(driver.calls())

    def kill_during(first, second, order, last_words):
        """The move goes on from one call to the next, and to its end, with the victim dead."""
        script(driver, failures=dict.fromkeys([first, second], nvml.HANG))
        order()
        await_call(driver, first, before)
        victim.kill()
        script(driver, failures={second: nvml.HANG})
        await_call(driver, second, before)
        restart()
        victim.kill()
        script(driver, failures={})
        until(lambda: last_words in log.read_text())
        restart()

    def restart():
        joins = farm.parts["agent"].output().count("Joined the farm")
        victim.start()
        until(lambda: farm.parts["agent"].output().count("Joined the farm") > joins)

    kill_during("lock", "checkpoint", job.park, "The frame is parked")
    until(lambda: job.frames()[0].parked)
    victim.kill()
    restart()
    assert farm.run(["true"], gpus=1)[0].state == "succeeded"
    kill_during("restore", "unlock", job.unpark, "The frame goes on")
    assert [call for call, _ in driver.calls()[before:]] == [*STEPS]
    park(job)  # which needs both sides to agree on the moves so far
    (tmp_path / "open").touch()
    job.unpark()
    assert_ran_once_intact(farm, job)


def test_an_order_that_dies_with_the_agent_is_given_again(farm, tmp_path):
    job, agent = start_on_card(farm, tmp_path), farm.parts["agent"]
    for order, words in (job.park, "The frame is parked"), (job.unpark, "The frame goes on"):
        agent.signal(signal.SIGSTOP)
        order()
        agent.kill()
        agent.start()
        until(lambda words=words: words in Path(job.attempts()[0].log_path).read_text())
        until(lambda order=order: job.frames()[0].parked == (order == job.park))
    (tmp_path / "open").touch()
    assert_ran_once_intact(farm, job)


def test_a_killed_keepers_parked_frame_never_gets_back_on_the_card(farm, tmp_path):
    park(job := start_on_card(farm, tmp_path, f"trap '' TERM; {on_card()}"))
    farm.parts["agent"].keeper().kill()
    assert until(lambda: job.attempts()[0].outcome) == "lost"
    assert farm.driver.calls()[-1][0] == "checkpoint"
    job.unpark()
    assert job.wait(60).state == "succeeded"


def test_time_parked_is_not_gpu_time(farm, tmp_path):
    park(job := start_on_card(farm, tmp_path))
    until(lambda: (job.frames()[0].parked_seconds or 0) > 6)
    unpark(job)
    seen = job.frames()[0].run_seconds or 0
    until(lambda: (job.frames()[0].run_seconds or 0) > seen + 2)
    (tmp_path / "open").touch()
    assert_ran_once_intact(farm, job)
    # The program works for half its time, and the duty has a ceiling of 1.
    assert 0.1 < job.frames()[0].gpu_duty < 0.7


def test_calls_that_hang_and_a_card_that_stays_full_are_given_up(studio, make_driver, tmp_path):
    driver = make_driver(1)
    with hasty_keeper(studio, driver, card_contents__CALL_SECONDS=1, parking__ROOM_SECONDS=1):
        agent = studio.add_agent("a", *nvml.PASS_DRIVER, driver=driver)
        script(driver, failures={"checkpoint": nvml.HANG})
        (job := start_on_card(studio, tmp_path)).park()
        assert_fell_back(studio, job, "it could not be parked: the driver did not answer")

        script(driver, failures={"restore": nvml.HANG})
        park(job := start_on_card(studio, tmp_path))
        job.unpark()
        assert_fell_back(studio, job, "it could not be restored: the driver did not answer")

        park(job := start_on_card(studio, tmp_path))
        agent.signal(signal.SIGSTOP)  # so that the dispatcher does not learn of the outsider
        job.unpark()
        until(lambda: not job.frames()[0].parked)
        script(driver, failures={}, used_mib=24_000)
        agent.signal(signal.SIGCONT)
        until(lambda: job.attempts()[0].outcome)
        script(driver, used_mib=0)
        assert_fell_back(studio, job, "it could not be restored: its GPU still lacked")
        assert driver.calls()[-1][0] == "checkpoint"


def test_with_an_old_driver_only_cpu_frames_are_parked(studio, tmp_path):
    driver = nvml.FakeDriver(nvml.compile_library(tmp_path, before_570=True), tmp_path / "old", 1)
    studio.add_agent("a", *nvml.PASS_DRIVER, driver=driver)
    (job := start_on_card(studio, tmp_path)).park()
    assert_fell_back(studio, job, "driver 570 or newer")
    job = studio.submit(gated())
    number_in(tmp_path / "pid.1")
    park(job)


def test_a_frame_with_its_own_mps_daemon_is_tried_and_its_layer_is_not_blamed(
    studio, make_driver, tmp_path
):
    driver, options = make_driver(1), [*nvml.PASS_DRIVER, "--cap-gpu-memory", "--no-cgroups"]
    studio.add_agent("a", *options, driver=driver, env=FakeMps(tmp_path / "mps").env)
    job = studio.submit(on_card(), retries=0, gpus=0.25, gpu_memory="2G")
    await_line(job, "allocated:")
    script(driver, failures={"checkpoint": nvml.CUDA_UNSUPPORTED})
    job.park(frames=1)
    until(lambda: len(job.attempts()) == 2)
    await_line(job, "allocated:")
    script(driver, failures={})
    park(job)
    job.kill()
    assert job.wait(60).state == "killed"
    assert "MPS did not" not in log_of(job)


@as_root
@pytest.mark.parametrize("options", [[], ["--no-cgroups"]], ids=["default", "no cgroups"])
def test_another_users_frame_is_parked(studio, options):
    (settings := studio.folder / "agent.toml").write_text("[agent]\npark_for_owner = true\n")
    studio.add_agent("a", "--settings", str(settings), *options)
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        job = studio.submit(ONLY_ONCE + gated(), user="nobody", cwd=folder)
        number_in(folder / "pid.1")
        studio.cli("nimby", "on", "--host", "a")
        until(lambda: job.frames()[0].parked)
        (folder / "open").touch()
        studio.cli("nimby", "off", "--host", "a")
        assert (job.wait(60).state, len(job.attempts())) == ("succeeded", 1)


def test_a_simulated_host_parks_its_renders(studio):
    group = "--group", "sim", "1", "8", "64G", "RTX:24G", "--report-interval", "0.1"
    command = [sys.executable, "-m", "rqd_py.simulated", *group]
    with subprocess.Popen(command, env=studio.env) as hosts:
        try:
            until(studio.farm.hosts)
            job = studio.submit(["true"], env={"SIM_SECONDS": "2"}, gpus=1, pool="simulated")
            until(job.attempts)
            park(job)
            until(lambda: (job.frames()[0].parked_seconds or 0) > 4)
            assert studio.farm.gpus()[0].memory_used_mib == 0
            job.unpark()
            assert (job.wait(60).state, len(job.attempts())) == ("succeeded", 1)
            assert "The frame goes on, after" in log_of(job)
        finally:
            hosts.kill()
