"""Very short frames are started by launchers, and are then frames like any other."""

import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rqd_py.keeper.platforms.linux.cgroups import Cgroup, own_cgroup
from tests.support.needs import as_root
from tests.support.waiting import is_alive, number_in, until

STUBBORN = """(env -i setsid /bin/sh -c 'trap "" TERM; echo $$ > daemon; exec sleep 600' &)"""


@pytest.fixture(autouse=True, scope="module")
def _cgroups():
    if not (trial := Cgroup.create(f"cuefarm-test-{os.getpid()}")):
        pytest.skip("frames can have no cgroups here")
    trial.remove()


@pytest.fixture
def launch(shared, tmp_path):
    """Submits frames that go one by one. The first that has a launcher runs the line."""
    jobs = []

    def submit(line, cwd=tmp_path, **fields):
        command = (
            "grep -q launcher /proc/self/cgroup && mkdir taken 2>/dev/null || exit 0; "
            f"echo $PPID > launcher; echo {{frame}} > frame; {line}"
        )
        fields = {"frames": "1-100000", "cores": 16, "retries": 0, "cwd": cwd} | fields
        jobs.append(job := shared.submit(command, **fields))
        return job, number_in(cwd / "frame"), number_in(cwd / "launcher")

    yield submit
    for job in jobs:
        if not job.info().finished:
            job.kill()
        job.wait(60)


def ended(job, number):
    def frame():
        [found] = job.frames(frames=str(number))
        return found if found.state in ("succeeded", "dead") else None

    return until(frame)


def printed(frame):
    lines = Path(frame.log_path).read_text().splitlines()
    return [line for line in lines if not line.startswith("[cuefarm")]


def test_a_frame_has_its_own_session_log_variables_and_exit_code(launch, tmp_path):
    job, number, _ = launch(
        "echo $CUE_IFRAME $PWD; echo err > /dev/stderr; ls /proc/$$/fd | xargs; "
        "[ $(cut -d' ' -f6 /proc/$$/stat) = $$ ] && echo leads; "
        "grep -E 'Sig(Ign|Blk)' /proc/self/status | cut -f2; exit 3"
    )
    frame = ended(job, number)
    where, error, descriptors, leads, blocked, ignored = printed(frame)
    assert (where, error, leads) == (f"{number} {tmp_path}", "err", "leads")
    assert int(blocked, 16) == int(ignored, 16) % (1 << 31) == 0  # the C library has the next two
    assert {"0", "1", "2"} <= set(descriptors.split()) <= {"0", "1", "2", "3"}
    assert (frame.state, frame.exit_code) == ("dead", 3)
    assert printed(ended(job, number + 1)) == []


def test_a_frame_is_charged_for_no_other(launch):
    job, number, _ = launch("python3 -c 'x = bytearray(b\"x\") * (200 << 20)'")
    ended(job, number + 1)
    heavy, light = (job.attempts(frames=str(each))[0] for each in (number, number + 1))
    assert heavy.max_memory_mib >= 200 > 50 > light.max_memory_mib
    assert light.cpu_seconds < heavy.cpu_seconds


def test_a_frame_that_ends_with_its_launcher_is_charged_for_no_other(launch, tmp_path):
    job, *_ = launch(
        "if mkdir used-$PPID; then dd if=/dev/zero of=/dev/null bs=100M count=1; rmdir taken; "
        "else echo {frame} > light; kill -KILL $PPID; fi"
    )
    ended(job, number := number_in(tmp_path / "light"))
    assert job.attempts(frames=str(number))[0].max_memory_mib < 100


def test_what_a_frame_leaves_behind_is_ended_before_the_next(launch, tmp_path):
    job, number, _ = launch(f"{STUBBORN}; until [ -s daemon ]; do sleep 0.02; done")
    assert ended(job, number).state == "succeeded"
    assert not is_alive(number_in(tmp_path / "daemon"))
    assert ended(job, number + 3).state == "succeeded"


def test_a_kill_is_polite_and_tells_the_frames_own_exit_code(launch, tmp_path):
    job, number, _ = launch("trap 'exit 7' TERM; echo 1 > ready; while :; do sleep 0.05; done")
    number_in(tmp_path / "ready")
    job.kill()
    job.wait(60)
    assert job.attempts(frames=str(number))[0].exit_code == 7


def test_a_frame_whose_launcher_is_killed_fails_and_leaves_nothing(launch, tmp_path):
    job, number, launcher = launch("echo $$ > pid; exec sleep 600")
    pid = number_in(tmp_path / "pid")
    os.kill(launcher, signal.SIGKILL)
    assert (ended(job, number).state, is_alive(pid)) == ("dead", False)
    assert ended(job, number + 3).state == "succeeded"


def test_a_launcher_that_hangs_holds_up_neither_the_keeper_nor_a_kill(shared, launch):
    job, _, launcher = launch("kill -STOP $PPID", cores=15)
    until(lambda: psutil.Process(launcher).status() == psutil.STATUS_STOPPED)
    assert shared.run(["true"])[0].state == "succeeded"
    job.kill()
    assert (job.wait(60).state, is_alive(launcher)) == ("killed", False)


def test_a_kill_gives_a_slow_launcher_the_grace_period(studio, tmp_path):
    """Its command may be starting, which would otherwise get SIGKILL with no SIGTERM first."""
    studio.add_agent("a", "--kill-grace", "600")
    line = "echo $PPID > launcher; echo {frame} > frame; kill -STOP $PPID; exit 7"
    command = f"grep -q launcher /proc/self/cgroup || exit 0; {line}"
    job = studio.submit(command, frames="1-100000", cores=15, retries=0)
    number, launcher = (
        number_in(tmp_path / "frame"),
        psutil.Process(number_in(tmp_path / "launcher")),
    )
    until(lambda: not any(is_alive(child.pid) for child in launcher.children()))
    job.kill()
    assert studio.run(["true"])[0].state == "succeeded"  # so the keeper has had the kill
    with suppress(psutil.NoSuchProcess):
        launcher.resume()
    job.wait(60)
    assert job.attempts(frames=str(number))[0].exit_code == 7


def test_a_launcher_says_why_a_command_cannot_start_and_then_starts_the_next(shared, tmp_path):
    for number in range(1, 20, 2):
        (tmp_path / f"run{number}").symlink_to("/bin/true")
    job = shared.submit(["./run{frame}"], frames="1-20", cores=16, retries=0, cwd=tmp_path)
    job.wait(60)
    reasons = {frame.frame: frame.reason for frame in job.frames()}
    assert [reasons[number] for number in range(1, 20, 2)] == [None] * 10
    assert all(f"'./run{n}' was not found" in reasons[n] for n in range(2, 21, 2))


def test_a_frame_with_too_much_for_an_order_is_forked(shared):
    env = {"LONG": "x" * 99_000}
    job = shared.submit("[ $(echo $LONG | wc -c) = 99001 ]", frames="1-9", cores=16, env=env)
    assert job.wait(60).state == "succeeded"


def test_an_idle_launcher_ends_with_its_cgroup(launch):
    job, _, launcher = launch("echo 1 > ready; exec sleep 600")
    cgroup = Path(f"/proc/{launcher}/cgroup").read_text().rpartition("/")[2].strip()
    assert (own_cgroup() / cgroup).is_dir()
    job.kill()
    until(lambda: not is_alive(launcher) and not (own_cgroup() / cgroup).exists())


@as_root
def test_a_launcher_serves_one_user_alone(launch):
    job, number, roots = launch("id -un")
    assert printed(ended(job, number)) == ["root"]
    job.kill()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        job, number, own = launch("id -un; cat /proc/$PPID/environ", Path(folder), user="nobody")
        user, refusal = printed(ended(job, number))
        job.kill()
        job.wait(60)
    assert (user, "Permission denied" in refusal) == ("nobody", True)
    assert own != roots


def test_the_next_keeper_ends_a_frame_that_has_a_launcher(shared, launch, tmp_path):
    job, number, launcher = launch("echo $$ > pid; exec sleep 600")
    pid = number_in(tmp_path / "pid")
    next(iter(shared.agents.values())).keeper().kill()
    assert ended(job, number).state == "succeeded"
    assert [each.outcome for each in job.attempts(frames=str(number))] == ["lost", "succeeded"]
    assert not any(map(is_alive, (pid, launcher)))


def test_the_next_keeper_removes_the_cgroup_of_a_launcher_that_was_idle(shared, launch, tmp_path):
    job, _, launcher = launch("exec sleep 600")
    cgroup = Path(f"/proc/{launcher}/cgroup").read_text().rpartition("/")[2].strip()
    job.kill()
    job.wait(60)
    next(iter(shared.agents.values())).keeper().kill()
    until(lambda: not is_alive(launcher))
    (later := tmp_path / "later").mkdir()
    launch("true", later)
    assert not (own_cgroup() / cgroup).exists()


@as_root
def test_a_host_with_no_room_for_another_process_costs_no_retry(studio):
    studio.add_agent(wrapper=("prlimit", "--nproc=1"))  # which does not bind root
    job = studio.submit(["true"], frames="1-100000", cores=16, retries=0, user="games", cwd="/")
    until(lambda: "could not start it: Resource temporarily unavailable" in str(job.why()))
    assert job.info().frames["dead"] == 0
