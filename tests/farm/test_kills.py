"""A frame's end takes its whole tree, with a cgroup and without."""

import signal
import sys

import psutil
import pytest

from tests.support.studio import Studio, gated
from tests.support.waiting import is_alive, number_in, until

# Its parent goes, and it sheds its session, its environment and its manners.
DAEMON = """(env -i setsid /bin/sh -c 'trap "" TERM; echo $$ > daemon; exec sleep 600' &); """
AWAIT_DAEMON = "until [ -s daemon ]; do sleep 0.02; done; "
HOLD_100_MIB = "import time; data = bytearray(b'x') * (100 << 20); time.sleep(600)"
SHARE_100_MIB = """
import os, time
data = bytearray(b"x") * (100 << 20)
if all(os.fork() for _ in range(8)):
    print("forked", flush=True)
time.sleep(600)
"""


@pytest.fixture(scope="module", params=[[], ["--no-cgroups"]], ids=["default", "no cgroups"])
def host(request, tmp_path_factory):
    with Studio(tmp_path_factory.mktemp("kills")) as studio:
        studio.add_agent("a", "--gpus", "RTX:24G", "--kill-grace", "2", *request.param)
        yield studio


def test_a_kill_is_polite_first(host, tmp_path):
    job = host.submit("trap 'sleep 0.5 && touch saved; exit 0' TERM; " + gated(), cwd=tmp_path)
    number_in(tmp_path / "pid.1")
    job.kill()
    assert job.wait(60).state == "killed"
    assert (tmp_path / "saved").exists()


def test_a_suspended_frame_gets_to_clean_up(host, tmp_path):
    command = "trap 'touch saved; exit 1' TERM; echo $$ > pid; kill -STOP $$; sleep 600"
    job = host.submit(command, cwd=tmp_path)
    process = psutil.Process(number_in(tmp_path / "pid"))
    until(lambda: process.status() == psutil.STATUS_STOPPED)
    job.kill()
    job.wait(60)
    assert (tmp_path / "saved").exists()


def test_a_kill_is_then_forced_and_takes_daemons_too(host, tmp_path):
    job = host.submit(DAEMON + "trap '' TERM; " + gated(), cwd=tmp_path)
    pids = number_in(tmp_path / "pid.1"), number_in(tmp_path / "daemon")
    job.kill()
    job.wait(60)
    assert not any(map(is_alive, pids))
    assert job.frames()[0].exit_code == -signal.SIGKILL
    host.assert_nothing_booked()


def test_an_escaped_child_is_dead_before_the_card_is_booked_again(host, tmp_path):
    first = host.submit(DAEMON + AWAIT_DAEMON, cwd=tmp_path, gpus=1)
    second, _ = host.run("test ! -e /proc/$(cat daemon)", cwd=tmp_path, gpus=1)
    assert (first.info().state, second.state) == ("succeeded", "succeeded")


def test_a_neighbours_daemon_is_left_alone(host, tmp_path):
    (other := tmp_path / "other").mkdir()
    older = host.submit(gated(), cwd=other)
    number_in(other / "pid.1")
    job = host.submit(DAEMON + gated(), cwd=tmp_path)
    daemon = number_in(tmp_path / "daemon")
    older.kill()
    older.wait(60)
    assert is_alive(daemon)
    (tmp_path / "open").touch()
    job.wait(60)
    assert not is_alive(daemon)


def test_memory_is_summed_over_the_tree_while_it_runs(host, tmp_path):
    line = '(setsid "$0" -c "$1" &); "$0" -c "$1"'
    job = host.submit(["sh", "-c", line, sys.executable, HOLD_100_MIB])
    until(lambda: (job.frames()[0].max_memory_mib or 0) >= 200)
    job.kill()
    job.wait(60)
    assert 200 <= job.frames()[0].max_memory_mib < 300


def test_memory_that_forked_children_share_counts_once(host):
    job = host.submit([sys.executable, "-c", SHARE_100_MIB])
    until(lambda: job.frames()[0].state == "running" and "forked" in "".join(job.log()))
    seen = job.frames()[0].run_seconds or 0
    until(lambda: (job.frames()[0].run_seconds or 0) > seen)
    job.kill()
    job.wait(60)
    assert 100 <= job.frames()[0].max_memory_mib < 160


def test_a_tree_that_keeps_changing_its_pids_is_killed_too(host, tmp_path):
    (tmp_path / "hop").write_text("trap '' TERM; echo >> hops; sh hop &")
    job = host.submit("sh hop; " + gated(), cwd=tmp_path)
    number_in(tmp_path / "pid.1")
    job.kill()
    job.wait(60)
    (tmp_path / "hops").unlink()
    host.run(["true"])
    assert not (tmp_path / "hops").exists()
