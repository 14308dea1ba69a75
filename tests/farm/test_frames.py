"""What a frame gets, and what is reported of it."""

import os
import pwd
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import cuefarm
from tests.support.needs import as_root
from tests.support.studio import gated
from tests.support.waiting import number_in, until

USE_RESOURCES = """
import time
data = bytearray(b"x") * (100 << 20)
while time.process_time() < 0.5:
    pass
"""


def test_a_list_runs_as_it_is_and_a_string_in_the_shell(shared):
    _, printed = shared.run(["echo", "$CUE_IFRAME", "{frame:04}"], frames=7)
    assert printed == ["$CUE_IFRAME 0007"]
    assert shared.run("echo $CUE_IFRAME {frame:04} >&2", frames=7)[1] == ["7 0007"]


def test_the_environment_is_clean_and_holds_no_token(shared):
    _, printed = shared.run(["env"], memory="1G", cores=2, env={"MINE": "é"})
    env = dict(line.split("=", 1) for line in printed)
    assert (env["MINE"], env["OCIO_A"], env["PATH"]) == ("é", "1", os.environ["PATH"])
    assert (env["CUDA_VISIBLE_DEVICES"], env["CUE_GPUS"]) == ("", "0")
    assert (env["CUE_MEMORY"], env["CUE_THREADS"], env["CUE_ATTEMPT"]) == ("1048576", "2", "1")
    assert not {"PRIVATE", "CUEFARM_TOKEN", "CUEFARM_CONFIG"} & set(env)
    assert shared.token not in str(shared.run("cat /proc/$PPID/environ")[1])


def test_a_frame_inherits_no_descriptor_and_no_ignored_signal(shared):
    assert shared.run("ls /proc/$$/fd; true")[1] == ["0", "1", "2"]
    [line] = shared.run(["grep", "SigIgn", "/proc/self/status"])[1]
    assert int(line.split()[1], 16) % (1 << 31) == 0  # glibc keeps signals 32 and 33 to itself


def test_exit_codes_and_signals_are_reported(shared):
    assert shared.run("exit 3")[0].exit_code == 3
    frame, _ = shared.run("kill -SEGV $$")
    assert (frame.state, frame.exit_code) == ("dead", -signal.SIGSEGV)


def test_a_missing_command_is_named(shared):
    frame, _ = shared.run(["no-such-renderer", "-f", "1"])
    assert frame.exit_code == 127
    assert "'no-such-renderer' was not found" in frame.reason


def test_a_script_that_cannot_run_says_why(shared, tmp_path):
    (tmp_path / "render.sh").write_text("#!/bin/sh\n")
    frame, _ = shared.run(["./render.sh"], cwd=tmp_path)
    assert (frame.exit_code, "Permission denied" in frame.reason) == (126, True)


def test_a_script_from_windows_is_said_to_be_so(shared, tmp_path):
    (tmp_path / "go.sh").write_bytes(b"#!/bin/sh\r\necho hello\r\n")
    (tmp_path / "go.sh").chmod(0o755)
    frame, _ = shared.run(["./go.sh", "1"], cwd=tmp_path)
    assert (frame.state, "CRLF line ends" in frame.reason) == ("dead", True)


@pytest.mark.parametrize("command", [["./go.sh"], "sh go.sh", "bash go.sh"])
def test_line_ends_from_windows_are_suspected_when_another_program_trips_on_them(
    shared, tmp_path, command
):
    (tmp_path / "go.sh").write_bytes(b"#!/usr/bin/env sh\r\ntrue\r\n")
    (tmp_path / "go.sh").chmod(0o755)
    job = shared.submit(command, cwd=tmp_path, retries=0)
    job.wait(60)
    assert "CRLF" in job.failures()[0].cause


def test_a_stated_folder_that_is_missing_fails_the_frame(shared):
    frame, _ = shared.run(["true"], cwd="/no/such/show")
    assert (frame.state, "'/no/such/show' cannot be entered" in frame.reason) == ("dead", True)


def test_a_default_folder_that_is_missing_falls_back_to_scratch(shared, tmp_path, monkeypatch):
    job = cuefarm.Job("job", paused=True)
    job.add_layer("main", ["pwd"])
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        submitted = shared.farm.submit(job)
    tmp_path.rmdir()
    submitted.resume()
    assert submitted.wait(60).state == "succeeded"
    _, note, scratch, _ = "".join(submitted.log()).splitlines()
    assert f"scratch folder {scratch}" in note
    assert not Path(scratch).exists()


def test_cpu_time_and_memory_include_the_children(shared):
    frame, _ = shared.run(["sh", "-c", '"$0" -c "$1"; "$0" -c "$1"', sys.executable, USE_RESOURCES])
    assert frame.cpu_seconds >= 1
    assert frame.max_memory_mib >= 100
    assert frame.max_gpu_memory_mib is None


def test_frames_that_state_their_cores_get_cpus_of_their_own(studio):
    cpus = os.sched_getaffinity(0)
    studio.add_agent("a", "--cores", str(len(cpus)))
    count = min(len(cpus), 4)
    studio.submit(gated(), frames=f"1-{count}", cores=1)
    pids = [number_in(studio.folder / f"pid.{n + 1}") for n in range(count)]
    pinned = [os.sched_getaffinity(pid) for pid in pids]
    assert all(len(each) == 1 for each in pinned)
    assert len(set().union(*pinned)) == count


def test_an_oversubscribed_host_pins_nothing(studio):
    cpus = os.sched_getaffinity(0)
    studio.add_agent("a", "--cores", str(len(cpus) + 1))
    studio.submit(gated(), cores=1)
    assert os.sched_getaffinity(number_in(studio.folder / "pid.1")) == cpus


@as_root
def test_a_root_agent_runs_a_frame_as_its_owner_who_also_owns_the_log(shared):
    frame, printed = shared.run("id -un; id -G; echo $USER", user="nobody", cwd="/")
    assert (printed[0], printed[2], "0" in printed[1].split()) == ("nobody", "nobody", False)
    assert Path(frame.log_path).owner() == "nobody"


@as_root
def test_a_preloaded_library_runs_with_the_owners_rights_and_no_sooner(shared):
    source = "#include <stdio.h>\n#include <unistd.h>\n__attribute__((constructor)) void f(void)"
    source += '{ dprintf(1, "loaded by %d\\n", geteuid()); }'
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        Path(folder).chmod(0o755)
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/spy.so"]
        subprocess.run(command, input=source, text=True, check=True)
        env = {"LD_PRELOAD": f"{folder}/spy.so"}
        _, printed = shared.run(["true"], user="nobody", cwd="/", env=env)
    assert printed == [f"loaded by {pwd.getpwnam('nobody').pw_uid}"]


@as_root
def test_the_folder_is_entered_with_the_owners_rights(shared, tmp_path):
    assert "Permission denied" in shared.run(["true"], user="nobody", cwd=tmp_path)[0].reason


@as_root
@pytest.mark.parametrize(("user", "remedy"), [("root", "--allow-root"), ("no-one", "no account")])
def test_a_root_agent_refuses_root_and_strangers(studio, user, remedy):
    studio.add_agent(allow_root=False)
    job = studio.submit("touch ran", user=user, retries=0)
    assert remedy in until(job.why)[0].reason
    assert not (studio.folder / "ran").exists()


def test_a_host_that_cannot_write_logs_costs_a_job_nothing(studio):
    studio.add_agent("a", "--log-root", str(studio.folder / "nfs"))
    (studio.folder / "nfs" / "default").touch()
    job = studio.submit(["true"], frames="1-3", retries=0)
    until(lambda: "Not a directory" in str(job.why()))
    studio.add_agent("b")
    assert job.wait(60).state == "succeeded"


@pytest.mark.parametrize(("limits", "most"), [("64:1024", 60), ("64:64", 16)])
def test_the_limit_on_open_files_is_lifted_for_the_keeper_alone_or_named(studio, limits, most):
    agent = studio.add_agent(wait=False)
    agent.stop()
    agent.start("prlimit", f"--nofile={limits}")
    job = studio.submit("ulimit -n > limit.{frame}; exec sleep 600", frames="1-60", cores=0.1)
    assert number_in(studio.folder / f"limit.{most}") == 64
    until(lambda: job.info().frames["running"] == most)
    assert ("ulimit -n" in str(job.why())) == (most < 60)


def test_launches_that_would_not_fit_one_message_all_arrive(studio):
    studio.add_agent()
    env = {f"V{number}": "x" * 99_000 for number in range(10)}
    assert studio.submit(["true"], frames="1-70", cores=0.1, env=env).wait(120).state == "succeeded"
