"""The settings files and the client.toml that served a release serve today's programs."""

import json
import re
import subprocess
import tomllib
from dataclasses import asdict

import pytest

from tests.releases.comparing import run_script
from tests.releases.samples import (
    AGENT_SETTINGS,
    DECLARED_CARDS,
    MEASURED_CARDS,
    PROVIDER,
    every_server_setting,
    only,
    toml_text,
)
from tests.support.needs import need_program
from tests.support.postgres import Postgres
from tests.support.releases import TODAY
from tests.support.studio import Daemon, Studio, run_cli
from tests.support.sysroot import Sysroot
from tests.support.waiting import until

pytestmark = pytest.mark.e2e
NO_SETTINGS = {"settings", "install_service", "service_account", "remove_service"}


def keys_known_to(version, command):
    text = run_cli(command, "--help", program=version.program).stdout.partition("Options:")[2]
    options = re.findall(r"^  --([a-z-]+)", text, re.M)
    return {option.replace("-", "_") for option in options} - NO_SETTINGS


def write_settings(version, folder, command, settings):
    (file := folder / "settings.toml").touch(0o600)
    file.write_text(f"[{command}]\n{toml_text(only(keys_known_to(version, command), settings))}")
    return file


def make_certificate(folder):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=farm"
    request += " -addext subjectAltName=IP:127.0.0.1,DNS:farm -keyout key.pem -out certificate.pem"
    command = [need_program("openssl"), *request.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def messages_of(daemon):
    """It fails unless the log is in JSON, as the settings ask."""
    return [json.loads(line)["message"] for line in daemon.output().splitlines()]


def test_the_samples_have_every_key_for_the_next_release():
    assert set(every_server_setting("")) == keys_known_to(TODAY, "server")
    assert set(AGENT_SETTINGS | DECLARED_CARDS | MEASURED_CARDS) == keys_known_to(TODAY, "agent")


def test_the_deployed_settings_start_a_farm(release, tmp_path):
    file = release.source / "deploy/settings.toml"
    # Flags keep it on loopback and in this folder. The file's own values are read all the same.
    with Studio(tmp_path, "--settings", file, "--metrics", "127.0.0.1:0") as studio:
        agent = studio.add_agent("a", "--settings", file)
        assert studio.run(["true"])[0].state == "succeeded"
        assert messages_of(studio.server)
        assert until(lambda: messages_of(agent))


def test_every_setting_of_a_server_and_every_key_of_a_client_is_read(release, tmp_path):
    make_certificate(tmp_path)
    (tmp_path / "rules.py").write_text("def submit(job, user): pass")
    (tmp_path / "providers.toml").write_text(toml_text({"cloud": PROVIDER}))
    with Postgres() as postgres:
        settings = every_server_setting(postgres.url)
        file = write_settings(release, tmp_path, "server", settings)
        run_cli("db", "upgrade", "--settings", file, program=release.program)
        run_cli("db", "upgrade", "--settings", file)
        with Studio(tmp_path, "--settings", file) as studio:
            job = studio.submit(["true"])
            assert postgres.sql("SELECT count(*) FROM jobs") == [(1,)]
            until(lambda: "with TLS" in studio.server.output())
            said = " ".join(messages_of(studio.server))
            assert "/metrics" in said
            assert "OpenCue" in said

            home = {"XDG_CONFIG_HOME": str(tmp_path / "home")}
            studio.env |= home | {"CUEFARM_SERVER_NAME": "farm"}
            written = tmp_path / run_script(release, studio, "remember").strip()
            keys = {"address", "token", "tls", "authority", "server_name"}
            assert keys <= tomllib.loads(written.read_text()).keys()
            listed = run_cli("jobs", "--json", env=home).stdout
            assert [each["id"] for each in json.loads(listed)] == [job.id]


def test_every_setting_of_an_agent_gives_the_same_host(release, studio, tmp_path):
    file = write_settings(release, tmp_path, "agent", AGENT_SETTINGS | DECLARED_CARDS)
    env = studio.env | {"OCIO_A": "passed"}
    # Not `add_agent`, whose flags would hide the file's values.
    agent = studio.agents["desk"] = Daemon(["agent", "--settings", file], tmp_path / "agent", env)
    seen = []
    for version in (release, TODAY):
        agent.program = version.program
        agent.start()
        agent.wait_for(lambda: studio.host_state("desk") == "up")
        version.assert_runs_in(agent.process.pid)
        frame, lines = studio.run("echo $OCIO_A /show/a $HIP_VISIBLE_DEVICES", gpus=1)
        assert lines == [f"passed /mnt/show/a {frame.gpu_indices[0]}"]
        assert frame.log_path.startswith(f"{tmp_path}/frame-logs/")
        host = asdict(studio.farm.hosts()[0])
        del host["reclaimed"]  # the owner's hours may begin or end meanwhile
        seen.append((host, [(gpu.uuid, gpu.model, gpu.memory_mib) for gpu in studio.farm.gpus()]))
        agent.stop()
        until(lambda: studio.host_state("desk") == "silent")
    assert seen[1] == seen[0]
    assert (host["cores"], host["pool"], set(host["tags"])) == (6, "night", {"linux", "houdini"})
    assert messages_of(agent)


def test_the_settings_for_measured_cards_give_the_same_findings(release, tmp_path, make_driver):
    """It asks `doctor`, since an agent with `owner_idle` would take no frame for a long while."""
    (root := Sysroot(tmp_path / "root")).add_card(16)
    root.add_nic("mlx5_0", 64)
    root.write("dev/input/event0", "")
    file = write_settings(release, tmp_path, "agent", AGENT_SETTINGS | MEASURED_CARDS)
    command, env = ["doctor", "--json", "--settings", file, *root.option], make_driver(1).env
    env |= {"HOME": str(tmp_path)}  # so that it finds no farm to ask
    old, new = (
        {each["subject"]: each for each in json.loads(done.stdout)}
        for done in (run_cli(*command, env=env, program=v.program) for v in (release, TODAY))
    )
    assert all(new[subject]["state"] == each["state"] for subject, each in old.items())
    assert "mlx5_0" in new["GPU 0"]["detail"]
