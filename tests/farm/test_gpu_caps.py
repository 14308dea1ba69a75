"""Caps that the agent sets by itself, with real processes on scripted cards."""

import os
import pwd
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from rqd_py.gpus import exercise
from rqd_py.keeper.platforms.linux.cgroups import own_cgroup
from tests.support import nvml
from tests.support.mps import PROGRAM, FakeMps
from tests.support.needs import as_root
from tests.support.studio import Studio, gated
from tests.support.waiting import is_alive, number_in, until

CAP = {"gpus": 0.25, "gpu_memory": "2G"}
NOTE_DAEMON = (
    "echo $CUDA_MPS_PIPE_DIRECTORY > folder.{frame}; "
    f"cat $CUDA_MPS_PIPE_DIRECTORY/{PROGRAM}.pid > daemon.{{frame}}; "
)
OPTIONS = (*nvml.PASS_DRIVER, "--cap-gpu-memory")


def take(mib, **more):
    return shlex.join(exercise.command(mib=mib, **more))


def daemon_of(folder, frame):
    """Returns the pid and the folder of a frame's daemon."""
    pid = number_in(folder / f"daemon.{frame}")
    return pid, Path((folder / f"folder.{frame}").read_text().strip())


def assert_gone(pid, folder):
    assert (is_alive(pid), folder.exists()) == (False, False)


@pytest.fixture(scope="module", params=["with cgroups", "--no-cgroups"])
def host(request, tmp_path_factory, nvml_library):
    """A farm with one card whose driver has no limits for cgroups, so frames get daemons."""
    folder = tmp_path_factory.mktemp("caps")
    with Studio(folder) as studio, tempfile.TemporaryDirectory() as open_to_all:
        Path(open_to_all).chmod(0o755)
        studio.mps = FakeMps(Path(open_to_all, "mps"))
        studio.driver = nvml.FakeDriver(nvml_library, folder / "cards", 1)
        options = OPTIONS + (request.param,) * request.param.startswith("--")
        studio.agent = studio.add_agent("a", *options, driver=studio.driver, env=studio.mps.env)
        yield studio


def test_a_frame_over_its_cap_fails_alone_and_runs_again_with_more(host, tmp_path):
    command = NOTE_DAEMON + f"{take(1000, idle=600)} & " + gated("kill $!")
    neighbour = host.submit(command, cwd=tmp_path, retries=0, **CAP)
    until(lambda: neighbour.frames()[0].max_gpu_memory_mib)
    assert host.json("gpus")[0]["cap_method"] == "private-mps"
    assert " enforced by private-mps " in host.cli("gpus").stdout

    # The daemon holds it to the cap even without its own variable.
    greedy = host.submit(f"unset CUDA_MPS_PINNED_DEVICE_MEM_LIMIT; {take(2500)}", retries=0, **CAP)
    assert greedy.wait(60).state == "succeeded"
    assert [attempt.outcome for attempt in greedy.attempts()] == ["evicted", "succeeded"]
    assert "CUDA error: out of memory" in "".join(greedy.log(attempt=1))
    (tmp_path / "open").touch()
    assert neighbour.wait(60).state == "succeeded"
    assert_gone(*daemon_of(tmp_path, 1))
    assert "MPS did not" not in "".join(neighbour.log())


def test_caps_outlive_the_agent_and_daemons_end_with_a_killed_frame_or_keeper(host, tmp_path):
    then = f"{take(2500)} || echo $? > refused; exec {take(100, idle=600)}"
    command = f"test $CUE_ATTEMPT = 1 || exit 0; {NOTE_DAEMON}{gated(then)}"
    job = host.submit(command, frames="1-2", cwd=tmp_path, retries=0, **CAP)
    first, second = (daemon_of(tmp_path, frame) for frame in (1, 2))
    host.agent.kill()
    (tmp_path / "open").touch()
    assert number_in(tmp_path / "refused") == 1
    host.agent.start()
    job.kill(frames=1)
    until(lambda: job.frames()[0].state == "dead")
    assert_gone(*first)
    assert (job.frames()[1].state, is_alive(second[0])) == ("running", True)
    host.agent.keeper().kill()
    job.wait(60)
    assert_gone(*second)


def test_a_frame_that_fails_silently_at_its_cap_is_healed_and_one_far_below_it_is_not(host):
    def outcomes(mib):
        wait = f"until [ -e seen.{mib} ]; do sleep 0.05; done"
        command = f"test $CUE_ATTEMPT = 1 || exit 0; {take(mib, idle=600)} & {wait}; exit 3"
        job = host.submit(command, retries=0, **CAP)
        until(lambda: (job.frames()[0].max_gpu_memory_mib or 0) > mib)
        (host.folder / f"seen.{mib}").touch()
        job.wait(60)
        return [attempt.outcome for attempt in job.attempts()]

    assert (outcomes(1850), outcomes(1000)) == (["evicted", "succeeded"], ["failed"])


def test_a_private_server_that_the_driver_names_is_billed_to_its_frame(host):
    host.driver.cards[0].more["samples_name_server"] = 1
    host.driver.apply()
    frame, _ = host.run(take(0, work=1), **CAP)
    assert (frame.gpu_time_source, frame.gpu_duty > 0.1) == ("process", True)


@as_root
def test_each_user_gets_a_daemon_of_their_own(host):
    users = ["nobody", "daemon"]
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        jobs = [
            host.submit(NOTE_DAEMON + gated(), frames=n, user=user, cwd=folder, **CAP)
            for n, user in enumerate(users)
        ]
        daemons = [daemon_of(folder, n) for n in range(2)]
        owners = [pwd.getpwuid(Path(f"/proc/{pid}").stat().st_uid).pw_name for pid, _ in daemons]
        assert (owners, host.farm.gpus()[0].sharing) == (users, "enforced")
        (folder / "open").touch()
        for job, daemon in zip(jobs, daemons, strict=True):
            assert job.wait(60).state == "succeeded"
            assert "MPS" not in "".join(job.log()).partition("\n")[2]
            assert_gone(*daemon)


def test_a_frame_whose_daemon_cannot_start_is_refused_and_a_whole_card_needs_none(host):
    host.mps.broken.touch()
    try:
        job = host.submit(["true"], retries=0, **CAP)
        until(lambda: any(attempt.outcome for attempt in job.attempts()))
        assert host.run(take(5000), gpus=1)[0].state == "succeeded"
    finally:
        host.mps.broken.unlink()
    [attempt] = job.attempts()
    assert (attempt.outcome, "could not be capped" in attempt.reason) == ("refused", True)
    job.kill()


@as_root
def test_the_drivers_limit_covers_all_of_a_frames_processes(studio, make_driver):
    if not (own := own_cgroup()) or not os.access(own, os.W_OK):
        pytest.skip("needs a cgroup of version 2")
    driver = make_driver(1)
    driver.cards[0].cgroup_limits = True
    driver.apply()
    studio.add_agent("a", *OPTIONS, driver=driver)
    assert studio.farm.gpus()[0].cap_method == "cgroup"
    hold = f"{take(800, idle=600)} > first & until grep -qs allocated first; do sleep 0.05; done"
    frame, printed = studio.run(f"{hold}; {take(800)} || echo refused", **CAP)
    assert (frame.state, printed[-1]) == ("succeeded", "refused")
    assert studio.run(take(1400), **CAP)[0].state == "succeeded"


@pytest.mark.skipif(bool(shutil.which(PROGRAM)), reason="this machine has MPS")
def test_an_agent_with_no_means_of_capping_says_so_and_only_books(studio, make_driver):
    agent = studio.add_agent("a", *OPTIONS, driver=make_driver(1))
    assert studio.run(take(2500), **CAP)[0].state == "succeeded"
    assert studio.farm.gpus()[0].cap_method is None
    assert f"{PROGRAM} is not on its PATH" in agent.output()
