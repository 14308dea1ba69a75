"""Parking frames that have no card, with a cgroup's freezer and with signals."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.parking import ONLY_ONCE, assert_nothing_left, log_of, park, unpark
from tests.support.studio import Studio, gated, processes_of
from tests.support.waiting import is_alive, number_in, until

TICK = "while [ ! -e open ]; do echo >> ticks.$0; sleep 0.02; done"
# One ticks under the shell, and one has left its parent and its session.
TICKERS = f"(setsid sh -c '{TICK}' daemon &); sh -c '{TICK}' child"
THREADS = """
import os, threading, time
def wait():
    while not os.path.exists("open"):
        time.sleep(0.02)
threading.Thread(target=wait).start()
print(os.getpid(), file=open("pid.1", "w"), flush=True)
"""
# A chain of processes, of which each waits for its child as su and a shell with job control do.
JOB_CONTROL = """
import os, time
for _ in range(4):
    if child := os.fork():
        while os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
            open("saw a stop", "w")
        raise SystemExit
    os.setpgid(0, 0)
print(os.getpid(), file=open("pid.1", "w"), flush=True)
while not os.path.exists("open"):
    time.sleep(0.02)
"""


@pytest.fixture(scope="module", params=[[], ["--no-cgroups"]], ids=["default", "no cgroups"])
def host(request, tmp_path_factory):
    with Studio(tmp_path_factory.mktemp("parking")) as studio:
        options = "--cores", "2", "--kill-grace", "30", "--park-for-owner", *request.param
        studio.agent = studio.add_agent("a", *options)
        yield studio


def ticks(folder):
    return [path.stat().st_size for path in sorted(folder.glob("ticks.*"))]


def start(host, folder, command="", **layer):
    job = host.submit(ONLY_ONCE + command + gated(), cwd=folder, retries=0, **layer)
    return job, number_in(folder / "pid.1")


def test_a_whole_tree_stands_still_while_another_frame_has_its_cores(host, tmp_path):
    job = host.submit(TICKERS, cwd=tmp_path, cores=2)
    until(lambda: len(ticks(tmp_path)) == 2)
    for _ in range(2):
        park(job)
        before = ticks(tmp_path)
        assert host.run("sleep 0.1", cores=2)[0].state == "succeeded"
        assert ticks(tmp_path) == before
        unpark(job)
        until(lambda before=before: all(map(int.__gt__, ticks(tmp_path), before)))
    (tmp_path / "open").touch()
    assert (job.wait(60).state, len(job.attempts())) == ("succeeded", 1)
    assert log_of(job).count("The frame is parked.") == 2
    assert_nothing_left(host)


def test_a_parent_that_watches_for_stopped_children_notices_nothing(host, tmp_path):
    job = host.submit([sys.executable, "-c", JOB_CONTROL], cwd=tmp_path, retries=0)
    number_in(tmp_path / "pid.1")
    for _ in range(3):
        park(job)
        unpark(job)
    (tmp_path / "open").touch()
    assert (job.wait(60).state, (tmp_path / "saw a stop").exists()) == ("succeeded", False)


@pytest.mark.e2e
def test_time_parked_counts_towards_no_timeout_and_is_not_run_time(host, tmp_path):
    job, _ = start(host, tmp_path, timeout="2s", log_timeout="2s")
    park(job)
    until(lambda: (job.frames()[0].parked_seconds or 0) > 2.2)
    (tmp_path / "open").touch()
    job.unpark()
    assert (job.wait(60).state, job.frames()[0].run_seconds < 2) == ("succeeded", True)


@pytest.mark.parametrize(
    ("deed", "state"),
    [("kill", "dead"), ("eat", "eaten"), ("retry", "succeeded"), ("drain", "succeeded")],
)
def test_a_parked_frame_is_thawed_to_clean_up_and_leaves_nothing(host, tmp_path, deed, state):
    job, pid = start(host, tmp_path, "trap 'touch saved; exit 1' TERM; ")
    park(job)
    host.farm.host("a").drain(now=True) if deed == "drain" else getattr(job, deed)(frames=1)
    until(lambda: job.attempts()[0].outcome)
    assert ((tmp_path / "saved").exists(), is_alive(pid)) == (True, False)
    host.farm.host("a").unlock()
    job.unpark()
    until(lambda: job.frames()[0].state == state)
    assert_nothing_left(host)


def test_a_parked_frame_that_is_killed_from_outside_spends_no_retry(host, tmp_path):
    job, pid = start(host, tmp_path)
    park(job)
    os.kill(pid, signal.SIGKILL)
    assert "it failed while it was parked" in until(lambda: job.attempts()[0].reason)
    job.unpark()
    assert job.wait(60).state == "succeeded"


def test_a_frame_that_fails_by_itself_after_it_has_gone_on_has_failed(host, tmp_path):
    job = host.submit(gated("exit 3"), cwd=tmp_path, retries=0)
    number_in(tmp_path / "pid.1")
    park(job)
    unpark(job)
    (tmp_path / "open").touch()
    assert (job.wait(60).state, job.frames()[0].exit_code) == ("failed", 3)


def test_a_new_keeper_thaws_and_ends_a_parked_frame(host, tmp_path):
    job, _ = start(host, tmp_path, "trap 'touch saved; exit 1' TERM; ")
    park(job)
    host.agent.keeper().kill()
    assert until(lambda: job.attempts()[0].outcome) == "lost"
    assert (tmp_path / "saved").exists()
    job.unpark()
    assert job.wait(60).state == "succeeded"
    assert_nothing_left(host)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_parked_frames_cpus_are_lent_and_all_its_threads_are_pinned_anew(host, tmp_path):
    job = host.submit([sys.executable, "-c", THREADS], cwd=tmp_path, cores=1)
    own = os.sched_getaffinity(pid := number_in(tmp_path / "pid.1"))
    park(job)
    (other := tmp_path / "other").mkdir()
    borrower, borrowers_pid = start(host, other, cores=1)
    assert (len(own), os.sched_getaffinity(borrowers_pid)) == (1, own)
    unpark(job)
    first, second = (os.sched_getaffinity(each.id) for each in psutil.Process(pid).threads())
    assert (first == second, len(first - own)) == (True, 1)
    for each, folder in (job, tmp_path), (borrower, other):
        (folder / "open").touch()
        assert each.wait(60).state == "succeeded"


def test_an_owner_who_returns_has_the_frame_parked_until_they_leave(host, tmp_path):
    job, pid = start(host, tmp_path)
    host.cli("nimby", "on", "--host", "a")
    until(lambda: job.frames()[0].parked)
    # Only where the keeper has no cgroup for it is it stopped by a signal.
    has_cgroup = "cuefarm-" in Path(f"/proc/{pid}/cgroup").read_text()
    assert (psutil.Process(pid).status() == psutil.STATUS_STOPPED) != has_cgroup
    (tmp_path / "open").touch()
    host.cli("nimby", "off", "--host", "a")
    assert (job.wait(60).state, len(job.attempts())) == ("succeeded", 1)


@pytest.mark.e2e
def test_an_agent_that_leaves_the_farm_leaves_nothing_parked(studio, tmp_path):
    agent = studio.add_agent("a", "--park-for-owner")
    job, _ = start(studio, tmp_path)
    park(job)
    agent.signal(signal.SIGUSR1)
    assert (agent.process.wait(60), processes_of(str(studio.folder))) == (0, [])
    assert job.attempts()[0].outcome == "recalled"
