"""Sets up a real dispatcher with 2,000 simulated hosts of 8 cards, all busy, and 5,000 jobs."""

import os
import random
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

import cuefarm
from cuefarm.cli.local import LocalFarm, local_farm
from cuefarm.cli.output import say

HOSTS = 2000
JOBS = 5000
BIG_JOB = "big"

_CARDS = 8
_NICENESS = 15
_NEEDS: dict[str, Any] = {"cores": 4, "memory": "16G", "gpus": 1, "pool": "simulated"}
_EARLY_HOSTS = 40
_FINISHED_FRAMES = 80_000
_LIVE_FRAMES = 20_000
_MEAN_SECONDS = 76
"""How long a frame runs. With 16,000 cards, a little over 250 then end each second."""


@contextmanager
def large_farm() -> Iterator[Path]:
    """Starts the farm and fills it, and then yields the path of its client.toml."""
    warnings.simplefilter("ignore", cuefarm.NeverFitsWarning)
    with (
        tempfile.TemporaryDirectory(prefix="cuefarm-bench-") as data,
        local_farm(Path(data), "127.0.0.1:0", ["--gpus", "none", "--pool", "unused"]) as local,
    ):
        farm = local.farm
        farm.pool("simulated").set()
        say(f"Submitting {JOBS:,} jobs.")
        with ThreadPoolExecutor(16) as threads:
            small = list(threads.map(farm.submit, map(_small_job, range(JOBS - 1))))
            say(f"Running the first {_FINISHED_FRAMES:,} frames of the big job.")
            _add_hosts(local, "early", _EARLY_HOSTS)
            big = farm.submit(_big_job())
            big.pause(layer="live")
            while big.info().frames["succeeded"] < _FINISHED_FRAMES:
                time.sleep(2)
            say("Filling the farm.")
            big.resume()
            list(threads.map(cuefarm.SubmittedJob.resume, small))
            _add_hosts(local, "sim", HOSTS - _EARLY_HOSTS)
        time.sleep(1.5 * _MEAN_SECONDS)  # until frames end at a steady rate
        _lower_priority()
        yield Path(data) / "client.toml"


def _lower_priority() -> None:
    """Lowers the priority of the farm's processes, which a studio runs on other machines."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            for thread in process.threads():
                os.setpriority(os.PRIO_PROCESS, thread.id, _NICENESS)
            Path(f"/proc/{process.pid}/autogroup").write_text(str(_NICENESS))  # each is in its own


def _add_hosts(local: LocalFarm, prefix: str, count: int) -> None:
    wanted = len(local.farm.hosts()) + count
    group = ["--group", prefix, str(count), "64", "512G", f"A100:80G*{_CARDS}"]
    local.start(group, module="rqd_py.simulated")
    while len(local.farm.hosts()) < wanted:
        time.sleep(2)


def _small_job(number: int) -> cuefarm.Job:
    luck = random.Random(number)
    show, user = f"show{number % 12}", f"team{number % 40}"
    job = cuefarm.Job(f"sh{number:04}_lighting", show=show, user=user, paused=True)
    env = {"SIM_SECONDS": _MEAN_SECONDS * luck.uniform(0.3, 1.6)}
    job.add_layer("beauty", "simulated", frames="1-400", env=env, **_NEEDS)
    return job


def _big_job() -> cuefarm.Job:
    job = cuefarm.Job(BIG_JOB, show="show0", priority=90, max_gpus=400)
    for name, count, seconds in (
        ("done", _FINISHED_FRAMES, 0.05),
        ("live", _LIVE_FRAMES, _MEAN_SECONDS),
    ):
        env = {"SIM_SECONDS": seconds}
        job.add_layer(name, "simulated", frames=f"1-{count}", env=env, **_NEEDS)
    return job
