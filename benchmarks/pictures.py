"""What the check of pictures costs a host, and what a long layer's costs the dispatcher."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np
import OpenImageIO
import sqlalchemy as sa

import cuefarm
from benchmarks.harness import Bench, bench, report, timed
from cuebot_py.store.database import open_database
from cuebot_py.store.embedded import EmbeddedPostgres
from cuefarm.model.pictures import PictureFile
from rqd_py.pictures.inspectors import Inspectors
from rqd_py.pictures.messages import Question

_FILES = {
    "96 x 54 PNG": ("small.png", 54, 4, "uint8"),
    "HD PNG": ("hd.png", 1080, 4, "uint8"),
    "HD EXR": ("hd.exr", 1080, 4, "half"),
    "HD EXR of 32 channels": ("passes.exr", 1080, 32, "half"),
    "UHD EXR": ("uhd.exr", 2160, 4, "half"),
}
_TURNS, _FRAMES = 5, 100_000
_COPIES = (
    "INSERT INTO thumbnails SELECT job_id, layer_index, output, n, jpeg"
    " FROM thumbnails, generate_series(2, :last) n",
    "INSERT INTO pictures SELECT job_id, layer_index, output, n, path, attempt, host, problem,"
    " detail, width, height, mean, peak, is_matte, signature"
    " FROM pictures, generate_series(2, :last) n",
)


def pictures() -> None:
    with bench() as ours:
        click.echo("The check of one noisy picture, on one core")
        for name, height, channels, kind in _FILES.values():
            _write(ours.folder / name, height, channels, kind)
        asyncio.run(_check_each(ours.folder))
        click.echo(f"A layer of {_FRAMES:,} pictures")
        job = _long_job(ours)
        calls: dict[str, Callable[[], object]] = {
            "The bad ones": partial(job.pictures, bad=True),
            "All of them": job.pictures,
            "100 thumbnails": lambda: list(job.thumbnails(frames="5001-5100")),
            "All the thumbnails": lambda: sum(1 for _ in job.thumbnails()),
        }
        for what, call in calls.items():
            report(what, "s", [timed(call) for _ in range(3)])
        with ThreadPoolExecutor() as threads:
            comparing, waits = threads.submit(job.pictures, bad=True), []
            while not comparing.done():
                waits.append(timed(job.pause))
        report("The longest wait for a command during a comparison", "s", [max(waits)])
        report("The dispatcher's peak memory", "MB", [ours.dispatcher_peak_mb()])


def _write(path: Path, height: int, channels: int, kind: str) -> None:
    width = height * 16 // 9
    noise = np.random.default_rng(0).random((height, width, channels), np.float32)
    slope = np.linspace(0.1, 0.8, width, dtype=np.float32)[:, None]
    OpenImageIO.ImageBuf(slope + noise / 20).write(str(path), kind)


async def _check_each(folder: Path) -> None:
    async def milliseconds(name: str) -> float:
        began = time.perf_counter()
        found = await inspectors.ask(Question(PictureFile(1, 0, str(folder / name)), [], 120, 2048))
        if not found.statistics:
            raise click.ClickException(f"{name} was not checked: {found.detail}.")
        return 1000 * (time.perf_counter() - began)

    inspectors = Inspectors()
    report("The first, which starts an inspector", "ms", [await milliseconds("small.png")])
    for what, (name, *_) in _FILES.items():
        report(what, "ms", [await milliseconds(name) for _ in range(_TURNS)])
    await inspectors.close()


def _long_job(ours: Bench) -> cuefarm.SubmittedJob:
    """Has one frame checked, and copies its rows for the others, which would take hours."""
    ours.add_agent()
    draft = cuefarm.Job("long", cwd=ours.folder)
    draft.add_layer("main", ": {frame}", outputs="hd.png", check_pictures="warn")
    (job := ours.farm.submit(draft)).wait()
    job.pause()
    job.edit(frames=f"1-{_FRAMES}")
    database = open_database(EmbeddedPostgres(ours.folder / "server/postgres").url)
    with database.begin() as connection:
        for statement in _COPIES:
            connection.execute(sa.text(statement), {"last": _FRAMES})
        connection.execute(sa.text("ANALYZE"))
    database.dispose()
    return job
