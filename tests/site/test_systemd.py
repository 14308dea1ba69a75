"""The units and the settings in deploy/, as they are, under a systemd that has really booted."""

import json

import pytest

from tests.site.container import Container
from tests.support.needs import as_root
from tests.support.studio import gated
from tests.support.waiting import number_in, until

pytestmark = [pytest.mark.site, as_root]

PROVIDERS = """
[spare]
max_hosts = 1
idle = "4s"
cores = 1
memory = "1G"
start = ["sh", "-c", "/opt/cuefarm/bin/cuefarm agent --name {host} --data /tmp/{host} &"]
stop = ["true"]
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with Container(tmp_path_factory.mktemp("systemd") / "root") as booted:
        booted.run("install", "-d", "-m", "777", "/srv/show")
        booted.run("systemctl", "start", "cuefarm-server")
        until(lambda: booted.run("cuefarm", "hosts", "--json", check=False))
        config = booted.run("cuefarm", "token", "create", "farm", "--role", "agent")
        booted.write("/etc/cuefarm/client.toml", config, 0o600)
        booted.run("systemctl", "start", "cuefarm-agent")
        until(lambda: states(booted, "hosts") == ["up"])
        yield booted


def states(machine, *listing):
    """Returns none while the server is away."""
    found = machine.run("cuefarm", *listing, "--json", check=False)
    return [each["state"] for each in json.loads(found or "[]")]


def submit(machine, name, command, **fields):
    layer = {"name": "main", "command": command, "retries": 0, **fields}
    job = {"name": name, "user": "ann", "cwd": "/srv/show", "layers": [layer]}
    machine.write("/srv/job.json", json.dumps(job))
    machine.run("cuefarm", "submit", "/srv/job.json")


def test_a_frame_runs_as_its_owner_and_outlives_a_restart_and_a_kill_of_each_unit(machine):
    submit(machine, "long", gated("id -un > owner; cat /proc/self/cgroup > cgroup"))
    show = machine.root / "srv/show"
    number_in(show / "pid.1")
    for unit in ("agent", "server"):
        machine.run("systemctl", "restart", f"cuefarm-{unit}")
        until(lambda: states(machine, "hosts") == ["up"])
        killed = machine.unit(unit, "MainPID")
        machine.run("sh", "-c", f"kill -KILL {killed}")
        until(lambda unit=unit, killed=killed: machine.unit(unit, "MainPID") not in ("0", killed))
    (show / "open").touch()
    until(lambda: states(machine, "frames", "long") == ["succeeded"])
    assert len((show / "pid.1").read_text().split()) == 1
    assert (show / "owner").read_text() == "ann\n"
    assert "/cuefarm-agent.service/" in (show / "cgroup").read_text()


def test_the_server_has_no_privileges_and_can_borrow_hosts_from_its_sandbox(machine):
    machine.write("/etc/cuefarm/providers.toml", PROVIDERS)
    machine.run("sed", "-i", "s/^# providers/providers/", "/etc/cuefarm/settings.toml")
    machine.run("systemctl", "restart", "cuefarm-server")
    until(lambda: states(machine, "hosts") == ["up"])
    probe = "id -un; touch /srv/show/leak || echo read-only"
    submit(machine, "borrowed", probe, pool="spare")
    until(lambda: states(machine, "frames", "borrowed") == ["succeeded"])
    assert {"cuefarm", "read-only"} <= {*machine.run("cuefarm", "logs", "borrowed").splitlines()}
    until(lambda: states(machine, "hosts") == ["up"])


@pytest.mark.parametrize("unit", ["agent", "server"])
def test_a_wrong_setting_stops_a_unit_for_good_and_the_journal_says_why(machine, unit):
    settings = (machine.root / "etc/cuefarm/settings.toml").read_text()
    machine.write("/etc/cuefarm/settings.toml", settings.replace(f"[{unit}]", f"[{unit}]\nfoo = 1"))
    machine.run("systemctl", "restart", f"cuefarm-{unit}")
    until(lambda: machine.unit(unit, "ActiveState") == "failed")
    assert machine.unit(unit, "ExecMainStatus") == "2"
    until(lambda: "no setting 'foo'" in machine.run("journalctl", f"--unit=cuefarm-{unit}"))
    machine.write("/etc/cuefarm/settings.toml", settings)
    machine.run("systemctl", "start", f"cuefarm-{unit}")
    until(lambda: states(machine, "hosts") == ["up"])
