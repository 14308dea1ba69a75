"""Leaving a farm running: metrics, logs, retention, backups, and the files under deploy/."""

import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import cuefarm
from cuebot_py.cli import server
from rqd_py.cli import agent
from tests.support.needs import need_program
from tests.support.paths import ROOT
from tests.support.studio import Studio, gated, run_cli, runs_of
from tests.support.waiting import number_in, until

pytestmark = pytest.mark.e2e

DEPLOY = ROOT / "deploy"
BIN = Path(sys.executable).parent


def test_metrics_and_json_logs_tell_of_the_queue_the_cards_and_the_shows(tmp_path, make_driver):
    show = 'a"} 1 \\ {b'
    with Studio(tmp_path, "--metrics", "127.0.0.1:0", "--log-format", "json") as studio:
        studio.add_agent("a", "--log-format", "json", driver=make_driver(2))
        studio.run(["true"])
        job = studio.submit(gated(), frames="1-5", gpus=0.75, show=show)
        url = re.search(r"http://\S+/metrics", studio.server.output())[0]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            text = reply.read().decode()
        job.kill()
    subprocess.run([need_program("promtool"), "check", "metrics"], input=text.encode(), check=True)
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def values(name, **labels):
        ours = (each for each in samples if each.name == f"cuefarm_{name}")
        return [each.value for each in ours if labels.items() <= each.labels.items()]

    assert values("frames", show=show, state="waiting") == values("bookings_total") == [3]
    assert values("show_gpus_booked", show=show) == [1.5]
    assert values("gpu_share_booked", host="a") == [0.75, 0.75]
    assert len(values("gpu_temperature_celsius")) == 2
    assert values("attempts_ended_total", outcome="succeeded") == values("leading") == [1]
    assert values("step_seconds_count")[0] > 3

    daemons = studio.server, studio.agents["agent-0"]
    entries = [json.loads(line) for each in daemons for line in each.output().splitlines()]
    assert all({"time", "level", "message"} <= entry.keys() for entry in entries)
    assert [e["kind"] for e in entries if e.get("job_id") == job.id][:2] == ["command"] * 2


def test_old_jobs_and_their_logs_are_pruned_and_their_usage_is_kept(studio):
    agent = studio.add_agent()
    old, awaited = (studio.submit(["true"], name=name) for name in ("old", "awaited"))
    (later := cuefarm.Job("later", paused=True, after=awaited)).add_layer("main", "x")
    studio.farm.submit(later)
    for job in (old, awaited):
        job.wait(60)
    logs, usage = [Path(job.frames()[0].log_path) for job in (old, awaited)], studio.farm.usage()
    agent.stop()
    until(lambda: studio.host_state() == "silent")
    studio.cli("settings", "--retention", "1s")
    until(lambda: [job.name for job in studio.farm.jobs(all=True)] == ["awaited", "later"])
    assert (studio.farm.usage(), logs[0].exists()) == (usage, True)
    agent.start()
    until(lambda: not logs[0].parent.exists())
    assert logs[1].exists()


@pytest.mark.parametrize("external", [False, True], ids=["embedded", "the studio's"])
def test_a_farm_goes_on_from_a_backup_that_was_made_while_it_ran(tmp_path, request, external):
    env, file = {}, tmp_path / "farm.dump"
    if external:
        env["CUEFARM_DATABASE"] = (postgres := request.getfixturevalue("postgres")).url
    with Studio(tmp_path, env=env) as studio:
        studio.add_agent("a", "--cores", "2")
        artist = studio.config_for("ann", "artist")
        job = studio.submit(gated(), frames="1-4")
        number_in(tmp_path / "pid.2")
        studio.cli("db", "backup", file, "--data", studio.server.data)
        studio.server.stop()
        refusal = studio.cli("db", "restore", file, "--data", studio.server.data, status=1)
        assert ("already holds a farm" in refusal.stderr, file.stat().st_mode & 0o77) == (True, 0)

        studio.server.data = tmp_path / "new"
        if external:
            postgres.sql("CREATE DATABASE new")
            studio.env["CUEFARM_DATABASE"] = postgres.url.replace("/postgres?", "/new?")
        (torn := tmp_path / "torn").write_bytes(file.read_bytes()[:-2000])
        studio.cli("db", "restore", torn, "--data", studio.server.data, status=1)
        studio.cli("db", "restore", file, "--data", studio.server.data)
        assert "already was" in studio.cli("db", "upgrade", "--data", studio.server.data).stderr
        studio.server.start()
        (tmp_path / "open").touch()
        assert job.wait(60).state == "succeeded"
        assert [runs_of(studio, frame) for frame in range(1, 5)] == [1] * 4
        run_cli("jobs", env={"CUEFARM_CONFIG": str(artist)})


@pytest.mark.parametrize("command", [server, agent], ids=lambda command: command.name)
def test_a_unit_is_valid_and_so_are_its_settings(tmp_path, command):
    text = (DEPLOY / (name := f"cuefarm-{command.name}.service")).read_text()
    (tmp_path / name).write_text(text.replace("/opt/cuefarm/bin", str(BIN)))
    verify = [need_program("systemd-analyze"), "verify", tmp_path / name]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert (done.returncode, "cuefarm" in done.stderr) == (0, False), done.stderr
    options = command.make_context("x", ["--settings", str(DEPLOY / "settings.toml")]).params
    assert f"StateDirectory={options['data'].relative_to('/var/lib')}\n" in text


def test_the_slurm_script_lends_a_node_that_works_and_leaves(studio):
    job = studio.submit(["true"], tags="slurm")
    env = studio.env | {"PATH": f"{BIN}:{studio.env['PATH']}", "SLURM_JOB_ID": "7"}
    env |= dict.fromkeys(["SLURM_SUBMIT_DIR", "SLURM_TMPDIR"], str(studio.folder))
    env["CUEFARM_CONFIG"] = str(studio.config_for("slurm", "agent", host="slurm-*"))
    script = ["sh", DEPLOY / "lend-node.sbatch", "--exit-when-idle", "1s", "--allow-root"]
    subprocess.run(script, env=env, check=True, timeout=60)
    assert (job.info().state, job.frames()[0].host) == ("succeeded", "slurm-7")
    assert studio.farm.hosts() == []
