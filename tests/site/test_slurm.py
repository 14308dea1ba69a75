"""Borrowing hosts from a real Slurm, and lending an allocation by hand."""

import json
import os
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.site.slurm import Slurm
from tests.support.namespaces import in_own_network
from tests.support.needs import as_root
from tests.support.paths import ROOT
from tests.support.studio import CUEFARM, Studio, gated, processes_of, runs_of
from tests.support.waiting import number_in, until

pytestmark = [pytest.mark.site, as_root]

QUICK = ["--allow-root", "--report-interval", "0.2", "--kill-grace", "0.5"]


@contextmanager
def farm_on_slurm(folder, *options, agent=(), env=None, **keys):
    """Ends by checking that no allocation, process, token or file of a host is left."""
    keys = {"max_hosts": 3, "idle": "2s", "cores": 1, "memory": "1G"} | keys
    keys |= {"slurm": [f"--chdir={folder}", *options], "agent": [*CUEFARM, "agent", *QUICK, *agent]}
    lines = (f"{key} = {json.dumps(value)}" for key, value in keys.items())
    (path := folder / "providers.toml").write_text("\n".join(["[cluster]", *lines]))
    (scratch := folder / "scratch").mkdir()
    with Slurm() as slurm:
        env = slurm.env | {"SLURM_TMPDIR": str(scratch)} | (env or {})
        with Studio(folder, "--providers", path, env=env) as studio:
            yield slurm, studio
            until(lambda: not studio.farm.hosts())
            until(lambda: not slurm.jobs())
            until(lambda: not processes_of(str(scratch)) and not running_in(scratch))
            assert all(token.revoked_at for token in studio.farm.tokens() if token.role == "agent")
            assert [*scratch.iterdir(), *(studio.server.data / "borrowed").iterdir()] == []


def running_in(folder):
    everyone = psutil.process_iter(["cmdline"])
    return [p for p in everyone if str(folder) in " ".join(p.info["cmdline"] or ())]


def await_frames(studio, *frames):
    for frame in frames:
        number_in(studio.folder / f"pid.{frame}")


@in_own_network
def test_a_queue_grows_the_farm_through_slurm_which_drains_and_leaves_nothing(tmp_path):
    with farm_on_slurm(tmp_path) as (slurm, studio):
        began = time.monotonic()
        job = studio.submit(gated("echo in job $SLURM_JOB_ID"), frames="1-6")
        until(lambda: any(host.state == "up" for host in studio.farm.hosts()))
        print(f"From the queue to a joined host: {time.monotonic() - began:.1f} s")
        await_frames(studio, 1, 2, 3)
        hosts = [
            (host.name, host.loan, host.cores, host.memory_mib) for host in studio.farm.hosts()
        ]
        assert hosts == [(f"cluster-{n}", "joined", 1, 1024) for n in (1, 2, 3)]
        assert "has borrowed its max_hosts of 3" in job.why()[0].reason
        secret = (studio.server.data / "borrowed/cluster-1.toml").read_text().split('"')[3]
        assert not running_in(secret)
        assert secret not in slurm.run("scontrol", "show", "job") + studio.server.output()
        (tmp_path / "open").touch()
        assert job.wait(60).state == "succeeded"
        assert slurm.ever_submitted() == 3
    assert len([*tmp_path.glob("cuefarm-logs/default/*/*.log")]) == 6


@in_own_network
def test_kill_9_of_the_dispatcher_neither_doubles_nor_forgets_an_allocation(tmp_path):
    # This sbatch submits the job, and does not answer while the file `slow` is there.
    (shim := tmp_path / "bin/sbatch").parent.mkdir()
    wait = f"while [ -e {tmp_path}/slow ]; do sleep 0.05; done"
    shim.write_text(f'#!/bin/sh\n{shutil.which("sbatch")} "$@" || exit\n{wait}\n')
    shim.chmod(0o755)
    (tmp_path / "slow").touch()
    env = {"PATH": f"{shim.parent}:{os.environ['PATH']}"}
    with farm_on_slurm(tmp_path, env=env) as (slurm, studio):
        slurm.run("scontrol", "update", "PartitionName=render", "State=DOWN")
        job = studio.submit(gated(), frames="1-2", retries=0)
        until(lambda: len(slurm.jobs()) == 2)
        studio.server.kill()  # before it has heard from sbatch
        (tmp_path / "slow").unlink()
        studio.server.start()
        until(lambda: "gives the reason PartitionDown" in job.why()[0].reason)
        slurm.run("scontrol", "update", "PartitionName=render", "State=UP")
        await_frames(studio, 1, 2)

        studio.server.kill()  # while the frames run, and until after they have ended
        (tmp_path / "open").touch()
        studio.server.start()
        assert job.wait(60).state == "succeeded"

        slurm.stop("slurmctld")
        until(lambda: [x for x in studio.farm.hosts() if "scancel" in (x.loan_trouble or "")])
        studio.server.kill()  # while it has yet to cancel them
        slurm.start("slurmctld", "-D")
        studio.server.start()
        until(lambda: not studio.farm.hosts())
        assert (slurm.ever_submitted(), runs_of(studio, 1), runs_of(studio, 2)) == (2, 1, 1)


@in_own_network
def test_an_allocation_that_slurm_takes_away_costs_no_retry(tmp_path):
    with farm_on_slurm(tmp_path, max_hosts=1, gpus=1, agent=["--gpus", "T4:16G*2"]) as pair:
        slurm, studio = pair
        job = studio.submit(gated(), gpus=1, retries=0)
        # First as shortly before its time limit, and then as by an operator or a preemption.
        for runs, how in enumerate([["--batch", "--signal=USR1"], []], start=1):
            await_frames(studio, 1)
            until(lambda runs=runs: runs_of(studio, 1) == runs)
            assert [host.gpus for host in studio.farm.hosts()] == [1]
            slurm.run("scancel", *how, *slurm.jobs("--states=running"))
        until(lambda: runs_of(studio, 1) == 3)
        (tmp_path / "open").touch()
        assert job.wait(60).state == "succeeded"
        assert [each.outcome for each in job.attempts()] == ["recalled", "lost", "succeeded"]


@in_own_network
def test_a_job_that_slurm_refuses_raises_an_alert_and_one_that_is_not_needed_is_cancelled(tmp_path):
    with farm_on_slurm(tmp_path, "--partition=later") as (slurm, studio):
        job = studio.submit("true")
        [alert] = until(lambda: [x.text for x in studio.farm.history() if x.kind == "alert"])
        assert "sbatch ended with status 1" in alert
        assert "invalid partition specified: later" in studio.server.output()
        slurm.run("scontrol", "create", "PartitionName=later", "Nodes=ALL", "State=DOWN")
        until(lambda: [*slurm.jobs().values()] == ["PENDING"])
        job.kill()


@in_own_network
def test_the_script_in_deploy_lends_an_allocation_until_it_is_signalled(tmp_path):
    with Slurm() as slurm, Studio(tmp_path) as studio:
        config = studio.config_for("slurm", "agent", host="slurm-*")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = studio.env | {"CUEFARM_CONFIG": str(config), "PATH": path, "TMPDIR": str(tmp_path)}
        job = studio.submit("true", frames="1-3")
        script = ROOT / "deploy/lend-node.sbatch"
        submit = "sbatch", "--parsable", "--mem=1G", "--time=30", script, *QUICK
        number = slurm.run(*submit, env=env, cwd=tmp_path)
        assert job.wait(60).state == "succeeded"
        assert {frame.host for frame in job.frames()} == {f"slurm-{number}"}
        slurm.run("scancel", "--batch", "--signal=USR1", number)
        until(lambda: not slurm.jobs() and not studio.farm.hosts())
