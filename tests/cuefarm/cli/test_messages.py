"""Every mistake gets one line, the right exit status, and no traceback."""

import os
import socket
import subprocess
import sys

import pytest

from tests.support.studio import run_cli


@pytest.fixture
def env(tmp_path):
    """Points at a port that is held, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        folders = {"XDG_DATA_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
        plain = {k: v for k, v in os.environ.items() if not k.startswith("CUEFARM_")}
        yield plain | folders | {"CUEFARM_ADDRESS": address, "CUEFARM_TOKEN": "token"}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("run --frames 1- -- true", 2, "frames '1-' is not a range"),
        ("run --gpu-memory 20 -- true", 2, "Write 20M or 20G"),
        ("run --name a/b -- true", 2, "job name 'a/b'"),
        ("run --gpus many -- true", 2, "gpus 'many'"),
        ("run", 2, "Missing argument 'COMMAND...'"),
        ("jbos", 2, "Did you mean 'jobs'?"),
        ("jobs", 1, "Cannot reach the farm at 127.0.0.1:"),
        ("agent --gpus RTX", 2, "MODEL:MEMORY"),
        ("agent --data /proc/nothing", 2, "--data"),
        ("server --listen nowhere:99999", 2, "is not valid"),
        ("server --database mysql://db/farm", 2, "postgresql://"),
    ],
)
def test_a_mistake_gets_one_line(env, arguments, status, words):
    done = run_cli(*arguments.split(), status=status, env=env)
    [line] = done.stderr.splitlines()
    assert (words in line, done.stdout) == (True, "")


def test_without_a_configuration_the_remedy_is_to_start_a_farm(env):
    del env["CUEFARM_TOKEN"]
    assert "cuefarm up" in run_cli("jobs", status=1, env=env).stderr


@pytest.mark.parametrize("command", ["server", "agent", "up", "demo"])
def test_the_daemons_say_that_they_need_linux(env, command):
    script = "import sys, cuefarm.cli; sys.platform = 'darwin'; cuefarm.cli.main()"
    done = subprocess.run([sys.executable, "-c", script, command], env=env, capture_output=True)
    assert (done.returncode, b"runs only on Linux" in done.stderr) == (1, True)
