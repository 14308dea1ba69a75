"""Compares one real agent of 16 slots with HyperQueue, Dask and xargs, which take turns."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

import cuefarm
from benchmarks import peer_runs
from benchmarks.harness import Bench, bench, cpu_seconds, family, report, timed
from benchmarks.peer_runs import ACCEPTED, PROBES, SLOTS, STAMP, TASKS, last_write, stamp_in

_ROUNDS = 5
_PEERS_PYTHON = Path(__file__).parents[1] / ".venv-peers/bin/python"
_IDLE_SECONDS = 30
_FORKS = f"""
import os
for started in range({TASKS + SLOTS}):
    if started >= {SLOTS}:
        os.wait()
    if started < {TASKS} and not os.fork():
        os.execv("/bin/true", ["true"])
"""


def _peer(name: str, what: str) -> float:
    """Takes one measurement of a peer.

    It runs on a network that has only loopback, since HyperQueue listens on every interface.
    """
    alone = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]
    quiet = {"TQDM_DISABLE": "1"}
    with tempfile.TemporaryDirectory(prefix="cuefarm-bench-") as folder:
        command = [*alone, str(_PEERS_PYTHON), "-P", peer_runs.__file__, name, what, folder]
        return float(
            subprocess.check_output(
                command, cwd=folder, timeout=300, env=os.environ | quiet
            ).split()[-1]
        )


def _job(command: list[str], count: int) -> cuefarm.Job:
    (job := cuefarm.Job("bench", cwd="/")).add_layer("main", command, frames=f"1-{count}")
    return job


def _logs(job: cuefarm.SubmittedJob) -> list[Path]:
    return [Path(frame.log_path or "") for frame in job.frames()]


def _rate(ours: Bench) -> float:
    job, began = _job(["/bin/true"], TASKS), time.time()
    if (submitted := ours.farm.submit(job)).wait(600).state != "succeeded":
        raise click.ClickException("The job failed.")
    return TASKS / (last_write(_logs(submitted)) - began)


def _xargs() -> float:
    command, lines = ["xargs", f"-P{SLOTS}", "-n1", "/bin/true"], b"x\n" * TASKS
    return TASKS / timed(lambda: subprocess.run(command, input=lines, check=True))


def _forks() -> float:
    """Measures the rate of bare forks, which is the most that a keeper in Python could reach.

    They have no log, no cgroup and nobody to tell.
    """
    return TASKS / timed(lambda: subprocess.run([sys.executable, "-c", _FORKS], check=True))


def _latency(ours: Bench) -> float:
    delays = []
    for _ in range(PROBES):
        job, began = _job(STAMP, 1), time.time()
        submitted = ours.farm.submit(job)
        time.sleep(0.05)
        submitted.wait(60)
        delays.append(stamp_in(_logs(submitted)[0]) - began)
    return statistics.median(delays)


def _accept(ours: Bench) -> list[float]:
    """Returns the seconds that it takes to submit, to pause and to kill a large job."""
    job, submitted = _job(["/bin/true"], ACCEPTED), []
    accept = timed(lambda: submitted.append(ours.farm.submit(job)))
    seconds = [accept, timed(submitted[0].pause), timed(submitted[0].kill)]
    submitted[0].wait(60)
    return seconds


def against_peers() -> None:
    with bench() as ours:
        ours.add_agent("--cores", str(SLOTS), "--memory", "64G", "--gpus", "none")
        ours.farm.submit(_job(["/bin/true"], 100)).wait(60)

        click.echo(f"{TASKS:,} frames of /bin/true")
        before = ours.dispatcher_seconds()
        rounds = [
            (_rate(ours), _peer("hyperqueue", "rate"), _peer("dask", "rate"), _xargs(), _forks())
            for _ in range(_ROUNDS)
        ]
        rates, *theirs = zip(*rounds, strict=True)
        report("Cuefarm", "frames/s", rates)
        for name, values in zip(("HyperQueue", "Dask", "xargs", "Bare forks"), theirs, strict=True):
            report(name, "frames/s", values, rates)
        spent = (ours.dispatcher_seconds() - before) / TASKS / _ROUNDS
        report("The dispatcher's CPU time", "µs a frame", [spent * 1e6])

        click.echo(f"From submission to the process's start, median of {PROBES}")
        pairs = [(_latency(ours) * 1e3, _peer("hyperqueue", "latency") * 1e3) for _ in range(3)]
        report("Cuefarm", "ms", delays := [pair[0] for pair in pairs])
        report("HyperQueue", "ms", [pair[1] for pair in pairs], delays)

        click.echo(f"A job of {ACCEPTED:,} frames")
        times = [[*_accept(ours), _peer("hyperqueue", "accept")] for _ in range(9)]
        *steps, peers = ([each * 1e3 for each in column] for column in zip(*times, strict=True))
        for name, step in zip(("Accepted", "Paused", "Killed"), steps, strict=True):
            report(name, "ms", step)
        report("Accepted by HyperQueue", "ms", peers, steps[0])


def at_rest() -> None:
    from tests.support.nvml import FakeDriver, compile_library

    with bench() as ours:
        ours.env |= FakeDriver(compile_library(ours.folder), ours.folder / "cards", 8).env
        agent = ours.add_agent()
        click.echo(f"An idle agent with {len(ours.farm.gpus())} cards, under a scripted NVML")
        time.sleep(5)
        before = cpu_seconds(agent.pid)
        time.sleep(_IDLE_SECONDS)
        report("CPU", "% of a core", [(cpu_seconds(agent.pid) - before) / _IDLE_SECONDS * 100])
        report("Memory", "MB", [sum(each.memory_info().rss for each in family(agent.pid)) / 1e6])

        click.echo("Starting a client")
        # With its bytecode cached, as pip leaves it.
        ours.env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(ours.folder / "pyc")}
        for arguments in (["-c", "import cuefarm"], ["-m", "cuefarm", "jobs"], ["-c", "pass"]):
            command, quiet = [sys.executable, *arguments], subprocess.DEVNULL
            run = functools.partial(subprocess.check_call, command, env=ours.env, stderr=quiet)
            report(f"python {' '.join(arguments)}", "s", [timed(run) for _ in range(10)][1:])
