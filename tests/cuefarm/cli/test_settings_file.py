"""The server's and the agent's options, from a file, the environment and the command line."""

import os

import pytest

import cuefarm
from cuebot_py.cli import server
from rqd_py.cli import agent

FILE = """
[server]
listen = "0.0.0.0:1"
max-rate = 5
data = "farm"

[agent]
Cores = 8
tags = ["a", "b"]
allow_root = true
owner_hours = "Mon-Fri 9:00-18:30"
"""


@pytest.fixture
def options(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("CUEFARM_")]:
        monkeypatch.delenv(name)

    def read(command, text=FILE, *flags, mode=0o644, **env):
        (path := tmp_path / "settings.toml").write_text(text)
        path.chmod(mode)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        return command.make_context("x", ["--settings", str(path), *flags]).params

    return read


def test_one_file_serves_both_and_its_paths_start_from_its_folder(options, tmp_path):
    assert (options(server)["max_rate"], options(server)["data"]) == (5, tmp_path / "farm")
    read = options(agent)
    assert (read["cores"], read["tags"], read["allow_root"]) == ("8", ("a", "b"), True)
    assert read["owner_hours"] == ("Mon-Fri 9:00-18:30",)


def test_flags_override_the_environment_which_overrides_the_file(options):
    env = {"CUEFARM_SERVER_MAX_RATE": "6", "CUEFARM_SERVER_LISTEN": "a:2"}
    read = options(server, FILE, "--listen", "b:3", **env)
    assert (read["max_rate"], read["listen"]) == (6, "b:3")


@pytest.mark.parametrize(
    ("text", "env", "problem"),
    [
        ("[server]\nlisen = 'a'", {}, "line 2: .* no setting 'lisen'. Did you mean 'listen'"),
        ("", {"CUEFARM_SERVER_METRIC": "a"}, "CUEFARM_SERVER_METRIC: .* Did you mean 'metrics'"),
        ("listen = 'a'", {}, r"under \[server\]"),
        ("[sever]", {}, "no table 'sever'. Did you mean 'server'"),
        ("[server]\nplaintext = 'maybe'", {}, "plaintext 'maybe' is not known"),
        ("[server]\nlisten = {a = 1}", {}, "must be text or a number"),
        ("[server]\n\nmax_rate = 'fast'", {}, "line 3: max_rate: 'fast' is not a valid integer"),
        ("[server]\nmax_rate = 1\nMax-Rate = 2", {}, "line 3: .* already given on line 2"),
        ("[server]\n[Server]", {}, "line 2: server was already given"),
        ("[server]\nlisten = a", {}, "line 2"),
        ("[server]\ndatabase = 'postgresql://a:b@c/d'", {}, "chmod 640"),
    ],
)
def test_what_is_not_understood_is_refused_with_the_remedy(options, text, env, problem):
    with pytest.raises(cuefarm.InvalidInput, match=problem):
        options(server, text, **env)


def test_a_password_may_be_in_a_file_that_is_closed_to_others(options):
    text = "[server]\ndatabase = 'postgresql://a:b@c/d'"
    assert options(server, text, mode=0o640)["database"] == "postgresql://a:b@c/d"


@pytest.mark.parametrize("line", ["cores = 'x'", "tags = 'a b'", "gpus = 'A:1'", "map_path = 'x'"])
def test_each_kind_of_later_check_gives_the_line(options, tmp_path, line):
    (path := tmp_path / "settings.toml").write_text(f"[agent]\npool = 'p'\n{line}")
    with pytest.raises(cuefarm.InvalidInput, match=r"settings.toml, line 3: "):
        agent.main(["--settings", str(path)], standalone_mode=False)


def test_a_value_that_is_refused_later_is_traced_to_its_line(options, tmp_path):
    (path := tmp_path / "settings.toml").write_text("[agent]\ncores = 4\nLog-Limit = '5'")
    with pytest.raises(cuefarm.InvalidInput, match=r"settings.toml, line 3: --log-limit '5' has"):
        agent.main(["--settings", str(path)], standalone_mode=False)
    with pytest.raises(cuefarm.InvalidInput, match=r"^--log-limit '6' has"):
        agent.main(["--settings", str(path), "--log-limit", "6"], standalone_mode=False)
