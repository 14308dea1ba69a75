"""What keeps a farm going through the night, with real frames."""

import os
import signal
import struct
import sys

import pytest

from tests.support.needs import as_root
from tests.support.studio import gated
from tests.support.sysroot import Sysroot
from tests.support.waiting import is_alive, number_in, until

HOLD_MEMORY = "import time; data = bytearray(b'x') * (300 << 20); time.sleep(600)"


@pytest.mark.parametrize(
    ("limit", "command"),
    [("timeout", "while echo working; do sleep 0.1; done"), ("log_timeout", "sleep 600")],
)
def test_a_frame_that_runs_or_is_silent_too_long_fails(shared, limit, command):
    frame, _ = shared.run(command, **{limit: "1s"})
    assert (frame.state, f"its {limit} of 1 s" in frame.reason) == ("dead", True)


def test_a_frame_that_keeps_logging_outlives_its_log_timeout(shared):
    frame, _ = shared.run("for n in $(seq 40); do echo $n; sleep 0.1; done", log_timeout="3s")
    assert frame.state == "succeeded"


@pytest.mark.parametrize(
    ("command", "exit_code", "reason"),
    [
        ("echo > f.1; echo > f.2", 0, None),
        ("echo > f.1", 0, "it exited with 0, but its output 'f.2' is missing"),
        ("echo > f.1; touch f.2", 0, "it exited with 0, but its output 'f.2' is empty"),
        ("echo > f.1; mkdir f.2", 0, "it exited with 0, but its output 'f.2' is empty"),
        ("exit 3", 3, None),
        ("kill -SEGV $$", -signal.SIGSEGV, None),
    ],
)
def test_each_frame_of_a_chunk_must_leave_its_file(shared, tmp_path, command, exit_code, reason):
    checked = {"outputs": "f.{frame}", "check_outputs": True}
    frame, _ = shared.run(command, cwd=tmp_path, frames="1-2", chunk=2, **checked)
    assert (frame.exit_code, frame.reason) == (exit_code, reason)
    assert (frame.state == "succeeded") == (not exit_code and not reason)


def test_a_checked_frame_is_still_killed_politely(shared, tmp_path):
    command = "trap 'touch saved; exit 0' TERM; " + gated()
    job = shared.submit(command, cwd=tmp_path, outputs="f", check_outputs=True)
    number_in(tmp_path / "pid.1")
    job.kill()
    assert (job.wait(60).state, (tmp_path / "saved").exists()) == ("killed", True)


@as_root
def test_outputs_are_looked_for_with_the_owners_rights(shared):
    checked = {"outputs": str(shared.config), "check_outputs": True}
    assert "Permission denied" in shared.run(["true"], user="nobody", cwd="/", **checked)[0].reason


def test_when_a_host_runs_short_the_frame_furthest_over_goes_and_returns_with_more(studio):
    studio.add_agent("a", "--memory", "550M")
    modest = studio.submit([sys.executable, "-c", HOLD_MEMORY], memory="340M")
    line = 'test $CUE_ATTEMPT = 2 || exec "$0" -c "$1"; echo booked $CUE_MEMORY'
    greedy = studio.submit(["sh", "-c", line, sys.executable, HOLD_MEMORY], memory="50M", retries=0)
    assert "going by its earlier frames" in until(greedy.why)[0].reason
    assert "its host ran short of memory" in "".join(greedy.log())
    assert [(frame.state, frame.attempts) for frame in modest.frames()] == [("running", 1)]
    modest.kill()
    assert greedy.wait(60).state == "succeeded"


@pytest.mark.parametrize(("kills", "printed"), [(1, "5120"), (0, None)], ids=["kernel", "person"])
def test_a_sigkill_counts_as_for_memory_only_if_the_kernel_has_killed(
    studio, tmp_path, kills, printed
):
    (root := Sysroot(tmp_path / "root")).write("proc/vmstat", "oom_kill 0")
    studio.add_agent("a", *root.option)
    first = f"echo oom_kill {kills} > root/proc/vmstat; kill -9 $$"
    _, lines = studio.run(
        f"if [ $CUE_ATTEMPT = 1 ]; then {first}; fi; echo $((CUE_MEMORY >> 10))", memory="4G"
    )
    assert lines == ([printed] if printed else [])


def test_a_host_that_fails_everything_is_quarantined_and_the_jobs_succeed(studio):
    studio.add_agent("good", "--cores", "2")
    command = 'test -z "$BROKEN" || exit 1; test {frame} = 1 || { ' + gated() + "; }"
    jobs = [studio.submit(command, frames="1-12", retries=0) for _ in range(2)]
    until(lambda: all(job.info().frames["succeeded"] for job in jobs))
    studio.add_agent(
        "hole", "--cores", "2", "--pass-env", "BROKEN", env={"BROKEN": "1"}, wait=False
    )
    until(lambda: studio.host_state("hole") == "quarantined")
    assert "quickly failed" in studio.cli("hosts").stdout
    (studio.folder / "open").touch()
    assert [job.wait(60).state for job in jobs] == ["succeeded"] * 2
    studio.cli("host", "clear", "hole")
    assert studio.host_state("hole") == "up"


def test_a_show_takes_back_its_guarantee_from_a_frame_that_then_runs_again_for_free(studio):
    studio.add_agent("a", "--gpus", "RTX:24G")
    studio.cli("pool", "set", "default", "--preempt", "yes")
    studio.cli("show", "set", "dune", "--gpus", "1")
    borrower = studio.submit("test $CUE_ATTEMPT = 2 || { " + gated() + "; }", gpus=1, retries=0)
    pid = number_in(studio.folder / "pid.1")
    assert [(s["name"], s["gpus"], s["gpus_booked"]) for s in studio.json("show", "list")] == [
        ("default", 0, 1),
        ("dune", 1, 0),
    ]
    assert studio.run(f"test ! -e /proc/{pid}", gpus=1, show="dune")[0].state == "succeeded"
    assert borrower.wait(60).state == "succeeded"


def test_an_owner_who_touches_the_keyboard_gets_the_machine_back(studio, tmp_path):
    (device := tmp_path / "root/dev/input/event0").parent.mkdir(parents=True)
    os.mkfifo(device)
    studio.add_agent("a", "--owner-idle", "1s", *Sysroot(tmp_path / "root").option)
    job = studio.submit("test $CUE_ATTEMPT != 1 || { " + gated() + "; }", retries=0)
    pid = number_in(studio.folder / "pid.1")
    device.write_bytes(struct.pack("llHHi", 0, 0, 1, 30, 1))
    assert (job.wait(60).state, is_alive(pid)) == ("succeeded", False)


def test_an_owner_keeps_a_card_in_their_hours_and_takes_the_rest_with_a_command(studio):
    studio.add_agent("a", "--gpus", "RTX:24G*2", "--owner-hours", "0-24", "--owner-gpu", "0")
    job = studio.submit(gated(), frames="1-2", gpus=1, retries=0)
    pid = number_in(studio.folder / "pid.1")
    assert [frame.gpu_indices for frame in job.frames()] == [(1,), ()]
    studio.cli("nimby", "on", "--host", "a")
    until(lambda: not job.info().frames["running"])
    assert (is_alive(pid), "its owner is using it" in job.why()[0].reason) == (False, True)
    assert "owner's hours" in studio.cli("nimby", "off", "--host", "a").stderr
    assert job.info().frames["running"] == 1


def test_paths_are_mapped_on_a_host_that_mounts_storage_elsewhere(studio, tmp_path):
    studio.add_agent("a", "--map-path", f"/no/show={tmp_path}")
    command = "echo $PWD $SCENE -I/no/show/a /no/shows /old/no/show | tee /no/show/out"
    checked = {"outputs": "/no/show/out", "check_outputs": True}
    frame, [line] = studio.run(command, cwd="/no/show", env={"SCENE": "x:/no/show"}, **checked)
    assert frame.state == "succeeded"
    assert line.replace(str(tmp_path), "@") == "@ x:@ -I@/a /no/shows /old/no/show"


def test_a_mapped_path_with_a_space_names_only_the_folder_that_was_meant(studio, tmp_path):
    for folder in ("my", "my show/a", "my show/b"):
        (tmp_path / folder).mkdir(parents=True)
    agent = studio.add_agent("a", "--map-path", f"/no/show={tmp_path}/my show")
    assert studio.run("rmdir /no/show/a")[0].state == "succeeded"
    assert studio.run(["sh", "-c", "rmdir /no/show/b"])[0].state == "succeeded"
    assert ((tmp_path / "my").exists(), list((tmp_path / "my show").iterdir())) == (True, [])
    assert "a link with a plain name" in agent.output()
    job = studio.submit("echo " + "$(" * 2000)
    until(lambda: "nested too deeply" in str(job.why()))


def test_a_host_is_drained_stopped_and_removed(studio):
    agent = studio.add_agent("a", "--gpus", "RTX:24G")
    job = studio.submit(gated(), retries=0)
    number_in(studio.folder / "pid.1")
    assert "is draining" in studio.cli("host", "drain", "a").stderr
    assert "is empty" in studio.cli("host", "drain", "a", "--now", "--wait").stderr
    agent.stop()
    until(lambda: studio.host_state() == "silent")
    studio.cli("host", "remove", "a")
    assert (studio.farm.hosts(), studio.farm.gpus(), job.info().state) == ([], [], "queued")
    assert "no host 'a'" in studio.cli("host", "lock", "a", status=1).stderr
