"""The command line and the API against a running farm."""

import signal
import subprocess

import psutil
import pytest

import cuefarm
from cuefarm.wire import farm_pb2
from tests.support.studio import CUEFARM, gated, run_cli
from tests.support.waiting import is_alive, number_in, until


def test_run_prints_the_id_and_waits(shared):
    options = ["--frames", "1-5", "--chunk", "3", "--show", "dune", "--shot", "010", "--env", "A=b"]
    done = shared.cli("run", "--wait", *options, "--", "echo $A {frames} $CUE_SHOT")
    job_id = done.stdout.strip()
    assert "2 succeeded" in done.stderr
    [job] = (job for job in shared.json("jobs", "--all") if job["id"] == job_id)
    assert (job["name"], job["show"], job["frames"]["succeeded"]) == ("echo", "dune", 2)
    assert "\nb 4-5 010\n" in shared.cli("logs", job_id[:8], "--frame", "5").stdout
    assert job_id[:8] in shared.cli("jobs", "--all").stdout
    assert job_id not in shared.cli("jobs", "--json").stdout


def test_a_failed_job_gives_status_1_and_the_cause(shared):
    done = shared.cli("run", "--wait", "--retries", "0", "--", "no-such-renderer", status=1)
    assert "'no-such-renderer' was not found" in done.stderr
    shared.cli("wait", done.stdout.strip(), status=1)


def test_a_job_is_wrangled_by_name(shared):
    def states():
        return [frame["state"] for frame in shared.json("frames", "fix")]

    shared.cli("run", "--name", "fix", "--paused", "--frames", "1-3", "--", "test {frame} != 2")
    assert "paused" in shared.cli("why", "fix").stdout
    assert "Killed 1 frame" in shared.cli("kill", "fix", "--frames", "3").stderr
    shared.cli("resume", "fix")
    shared.cli("wait", "fix", status=1)
    assert states() == ["succeeded", "dead", "dead"]
    shared.cli("eat", "fix", "--layer", "main", "--frames", "2")
    shared.cli("pause", "fix")
    assert "Retrying 1 frame" in shared.cli("retry", "fix").stderr
    assert states() == ["succeeded", "eaten", "waiting"]
    shared.cli("resume", "fix")
    shared.cli("wait", "fix")


def test_what_is_not_known_is_null(shared):
    job = shared.submit(["true"], tags="nowhere")
    [frame] = shared.json("frames", job.id)
    assert (frame["host"], frame["exit_code"], frame["max_memory_mib"]) == (None, None, None)
    assert (frame["gpus"], frame["attempts"]) == ([], 0)
    job.kill()


def test_hosts_show_what_is_booked(shared, tmp_path):
    job = shared.submit(gated(), cwd=tmp_path, cores=2.5, memory="3G")
    assert shared.cli("hosts").stdout.split()[-7:] == [
        "a",
        "default",
        "up",
        "2.5/16",
        "3G/64G",
        "0/0",
        "linux",
    ]
    with pytest.raises(cuefarm.Timeout):
        job.wait(timeout=0)
    job.kill()
    job.wait(60)


def test_a_name_means_the_unfinished_job_else_the_newest_and_never_a_guess(shared):
    first, second = (shared.submit(["true"], name="twin", tags="nowhere") for _ in range(2))
    with pytest.raises(cuefarm.Refused, match=first.id):
        shared.farm.job("twin")
    second.kill()
    assert shared.farm.job("twin").id == first.id
    first.kill()
    assert shared.farm.job("twin").id == second.id
    assert "Did you mean 'twin'?" in shared.cli("frames", "twim", status=1).stderr


def test_the_dispatcher_checks_a_job_for_itself(shared):
    layer = farm_pb2.LayerSpec(
        name="..", command=["true"], frames="1", chunk=1, units=1, order="forward"
    )
    job = farm_pb2.JobSpec(name="job", show="show", user="ann", layers=[layer])
    connection = shared.farm._connection
    with pytest.raises(cuefarm.InvalidInput, match="only dots"):
        connection.call(connection.stub.SubmitJob, farm_pb2.SubmitJobRequest(job=job))


def test_an_agent_that_cannot_join_says_why_and_exits(shared, tmp_path):
    agent = ["agent", "--data", tmp_path, "--name", "a", "--gpus", "none"]
    assert "already up" in shared.cli(*agent, status=1).stderr
    assert "refused the token" in shared.cli(*agent, status=1, env={"CUEFARM_TOKEN": "x"}).stderr


def test_a_second_server_says_what_is_taken(shared, tmp_path):
    assert "Another server" in shared.cli("server", "--data", shared.server.data, status=1).stderr
    on_same_port = shared.cli("server", "--data", tmp_path, "--listen", shared.address, status=1)
    assert "Address already in use" in on_same_port.stderr


def test_up_runs_a_farm_until_it_is_interrupted(shared, tmp_path):
    data = tmp_path / ("a long folder, with spaces & é" * 4)
    command = [*CUEFARM, "up", "--data", data, "--listen", "127.0.0.1:0", "--tags", "mine"]
    with subprocess.Popen(command, env=shared.env, stderr=subprocess.PIPE, text=True) as up:
        try:
            assert any("The farm is up" in line for line in up.stderr)
            env = shared.env | {"CUEFARM_CONFIG": str(data / "client.toml")}
            line = "echo $PPID > keeper"
            run_cli("run", "--wait", "--tags", "mine", "--", line, env=env, cwd=tmp_path)
        finally:
            up.send_signal(signal.SIGINT)
        assert "Traceback" not in up.stderr.read()
    assert up.returncode == 0
    until(lambda: not is_alive(number_in(tmp_path / "keeper")))
    assert not (data / "postgres/cluster/postmaster.pid").exists()


def test_the_farm_of_a_killed_up_stops_too(shared, tmp_path):
    command = [*CUEFARM, "up", "--data", tmp_path, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=shared.env, stderr=subprocess.PIPE, text=True) as up:
        assert any("The farm is up" in line for line in up.stderr)
        family = psutil.Process(up.pid).children(recursive=True)
        up.kill()
        until(lambda: not any(is_alive(process.pid) for process in family))


def test_values_of_the_wrong_type_get_our_own_errors(shared):
    job = shared.submit(["true"])
    calls = [lambda: job.wait("5"), lambda: shared.farm.submit("x"), lambda: cuefarm.connect(8450)]
    for call in calls:
        with pytest.raises(cuefarm.InvalidInput):
            call()
    job.wait(60)
