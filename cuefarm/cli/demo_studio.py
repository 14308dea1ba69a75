"""Made-up work for simulated hosts, with the troubles that a wrangler meets in a night."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

from cuefarm.authoring.job import Job, Layer
from cuefarm.client.farm import Farm
from cuefarm.client.submitted import SubmittedJob

POOL = "simulated"
HOSTS = (
    ("sim-a100", 3, "96", "768G", "A100:80G*8"),
    ("sim-l40", 4, "32", "256G", "L40S:48G*2"),
    ("sim-rtx", 10, "32", "128G", "RTX 4090:24G*4"),
    ("sim-cpu", 4, "64", "256G", "none"),
)
"""Each group's name, count, cores, memory and cards."""
SLOW_HOST = "sim-rtx-01"
CAPPING_GROUP = "sim-a100"

_SHOWS = {"sim-harbour": (36, 500), "sim-orbit": (24, 300), "sim-advert": (12, 100)}
"""The GPUs and cores that each is guaranteed."""
_BUSY_JOBS = 20
_PICTURES: dict[str, Any] = {
    "outputs": "/simulated/beauty.{frame:04}.exr",
    "check_pictures": "warn",
}


class DemoStudio:
    """Makes up the shows and jobs that keep the demo's simulated hosts busy."""

    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._luck = random.Random(1)
        self._shots: Iterator[int] = itertools.count(10, 10)
        self._to_park: SubmittedJob | None = None

    def open(self) -> None:
        farm = self._farm
        for show, (gpus, cores) in _SHOWS.items():
            farm.show(show).set(pool=POOL, gpus=gpus, cores=cores, max_gpus=gpus * 2)
        farm.limit("comp-licence").set(seats=12)
        farm.service("gpu-render").set(cores=4, memory="16G", gpus=1)
        farm.host("sim-l40-04").drain()
        farm.host("sim-l40-04").comment("Drained for a driver update.")
        farm.gpu("sim-rtx-03", 2).lock()
        self._make_trouble()
        self.keep_busy()

    def keep_busy(self) -> None:
        if self._to_park and self._to_park.info().frames["running"]:
            self._to_park.park()
            self._to_park.comment("Parked, to make room for the trailer.")
            self._to_park = None
        for _ in range(_BUSY_JOBS - len(self._farm.jobs())):
            self._luck.choice([self._lighting, self._lighting, self._effects, self._comp])()

    def _make_trouble(self) -> None:
        job = self._job("lookdev", "lookdev", priority=90)
        _add(job, "turntable", 3600, {"SIM_GPU": "idle"}, frames="1-2", gpus=1, gpu_model="*A100*")
        _add(job, "swatches", 3600, gpus=0.25, gpu_model="*A100*")  # whose hosts cap shares
        self._farm.submit(job)
        job = self._job("volume", "fx", priority=90)
        _add(job, "pyro", 3600, {"SIM_GPU": "stray"}, cores=8, gpu_model="*4090*")
        self._farm.submit(job)
        job = self._job("burnin", "systems", priority=90)
        _add(job, "burn-in", 2, {"SIM_GPU": "break"}, gpus=1, gpu_model="*A100*")
        self._farm.submit(job)
        job = self._job("crowd", "lighting", priority=90)
        _add(
            job,
            "beauty",
            6,
            {"SIM_MEMORY_MIB": 24_000},
            frames="1001-1012",
            memory="16G",
            retries=1,
        )
        self._farm.submit(job)
        job = self._job("hero", "lighting")
        _add(job, "beauty", 30, frames="1001-1048", gpu_memory="96G")
        self._farm.submit(job)
        job = self._job("playblast", "animation", priority=90)
        job.max_gpus = 4
        _add(job, "viewport", 8, {"SIM_GPU": "light"}, frames="1001-1600", gpus=1)
        self._farm.submit(job)
        job = self._job("preview", "layout", priority=90)
        job.max_gpus = 2
        _add(job, "clay", 5, {"SIM_GPU": "light"}, frames="1001-4000", gpu_share="auto")
        self._farm.submit(job)
        job = self._job("trailer", "lighting", priority=70)
        job.due, job.max_gpus = "+25m", 2
        _add(job, "beauty", 10, {"SIM_BLACK": 1006}, frames="1001-1600", gpus=1, **_PICTURES)
        self._farm.submit(job)
        self._lighting(
            {"SIM_FAIL_EVERY": 17, "SIM_ERROR": "cannot open texture hull_rust.1012.tx"}, 80
        )
        job = self._job("ocean", "fx", priority=90)
        _add(job, "beauty", 3600, frames="1001-1002", gpus=1)
        self._to_park = self._farm.submit(job)

    def _lighting(self, script: dict[str, Any] | None = None, priority: int | None = None) -> None:
        job, frames = (
            self._job("lighting", "lighting", priority),
            self._frames(*((300, 400) if script else (80, 320))),
        )
        job.max_gpus, job.due = 12, f"+{self._luck.randint(30, 50)}m"
        seconds = self._luck.uniform(6, 14)
        beauty = _add(
            job,
            "beauty",
            seconds,
            script,
            frames=frames,
            service="gpu-render",
            retries=1,
            **_PICTURES,
        )
        denoise = _add(job, "denoise", 4, frames=frames, gpus=0.25, after=beauty.each_frame())
        matte = _add(job, "matte", 5, frames=frames, chunk=10, cores=2)
        _add(job, "review", 10, cores=4, after=[denoise, matte])
        self._farm.submit(job)

    def _effects(self) -> None:
        job, frames = self._job("splash", "fx"), self._frames(40, 100)
        cache = _add(job, "simulate", 2, frames=frames, cores=16, memory="48G", sequential=True)
        _add(job, "render", 18, frames=frames, cores=8, gpus=2, after=cache.each_frame())
        self._farm.submit(job)

    def _comp(self) -> None:
        job = self._job("comp", "comp")
        _add(
            job,
            "comp",
            8,
            frames=self._frames(60, 200),
            cores=8,
            memory="12G",
            limits="comp-licence",
        )
        self._farm.submit(job)

    def _job(self, task: str, department: str, priority: int | None = None) -> Job:
        shot, show = f"sh{next(self._shots):03}", self._luck.choice(list(_SHOWS))
        name = f"{shot}_{task}_v{self._luck.randint(1, 24):03}"
        priority = priority or self._luck.choice([50, 50, 50, 60, 40])
        return Job(name, show=show, shot=shot, user=department, priority=priority, cwd="/")

    def _frames(self, least: int, most: int) -> str:
        return f"1001-{1000 + self._luck.randint(least, most)}"


def _add(
    job: Job, name: str, seconds: float, script: dict[str, Any] | None = None, **fields: Any
) -> Layer:
    """Adds a simulated layer.

    Only simulated hosts are in the pool, so no machine ever runs the command.
    """
    env = {"SIM_SECONDS": seconds} | (script or {})
    return job.add_layer(name, ["simulated-render", "{frames}"], pool=POOL, env=env, **fields)
