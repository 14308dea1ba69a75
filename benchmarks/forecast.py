"""How right the forecast is, on made-up nights and on real processes, and how soon it answers."""

import random
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import click

import cuefarm
from benchmarks.forecast_scores import Score, report_scores, scores_of, seconds_until
from benchmarks.harness import Bench, bench, report, timed, until
from benchmarks.hosts import Hosts
from benchmarks.nights import Pace

_NIGHTS = range(12)
_SLOWNESS = {"quick": 1, "middling": 1.4, "slow": 2.2}
_REAL_JOBS = 16
_HOSTS, _JOBS, _FRAMES = 1000, 500, 230
"""Of the large farm. About 100,000 of its frames wait, once the first have run."""


def forecast() -> None:
    on_made_up_nights()
    on_real_processes()
    on_a_large_farm()


def on_made_up_nights() -> None:
    click.echo(f"{len(_NIGHTS)} made-up nights, each job scored when a fifth of it is done")
    with ProcessPoolExecutor(2) as processes:
        report_scores([score for night in processes.map(scores_of, _NIGHTS) for score in night])


def on_real_processes() -> None:
    click.echo("Three unequal agents, whose frames sleep and sometimes fail")
    with bench() as ours:
        for cores, name in enumerate(_SLOWNESS, 12):
            data = ours.folder / name
            options = "--name", name, "--cores", str(cores), "--memory", "64G", "--gpus", "none"
            command = "cuefarm", "agent", "--data", data, "--allow-root", *options
            (temporary := ours.folder / f"tmp/{name}").mkdir(parents=True)
            ours.start(*command, "--frame-tmp", temporary, stderr=subprocess.DEVNULL)
        until(lambda: len(ours.farm.hosts()) == len(_SLOWNESS))
        jobs = [ours.farm.submit(_sleeping_job(ours, number)) for number in range(_REAL_JOBS)]
        foreseen: dict[str, tuple[cuefarm.Forecast, datetime]] = {}
        while unfinished := ours.farm.jobs():
            ripe = [x.id for x in unfinished if x.frames["succeeded"] * 5 >= sum(x.frames.values())]
            if new := set(ripe) - foreseen.keys():
                now = datetime.now(UTC)
                foreseen |= {x.id: (x, now) for x in ours.farm.forecast() if x.id in new}
            time.sleep(0.5)
        scores = []
        for job in (job for job in jobs if job.id in foreseen):
            found, now = foreseen[job.id]
            times = job.info().finished_at, found.finish_p50, found.finish_p90
            left, p50, p90 = (seconds_until(each, now) for each in times)
            scores.append(Score(left or 0, p50, p90, None))
    report_scores(scores)


def _sleeping_job(ours: Bench, number: int) -> cuefarm.Job:
    """Returns a job whose frames look up their times, and know their host by its TMPDIR."""
    luck, table = random.Random(number), ours.folder / f"times{number}"
    pace = Pace.made_up(luck, frames := luck.randrange(60, 200), luck.uniform(1.5, 4))
    lines = (f"{pace.of_frame(luck, n)} {int(luck.random() < pace.failing)}" for n in range(frames))
    table.write_text("\n".join(lines))
    slowness = " ".join(f"*/{name}/*) s={each};;" for name, each in _SLOWNESS.items())
    script = (
        f'case "$TMPDIR" in {slowness} esac; set -- $(sed -n {{frame}}p {table}); '
        """sleep $(awk "BEGIN {print $1 * ${s:?}}"); [ "$2$CUE_ATTEMPT" != 11 ]"""
    )
    show, priority = f"show{number % 3}", luck.choice([40, 50, 50, 70])
    job = cuefarm.Job(f"sh{number:02}", show=show, priority=priority, cwd=ours.folder)
    job.add_layer("render", script, frames=f"1-{frames}")
    return job


def on_a_large_farm() -> None:
    with bench() as ours:
        farm = ours.farm
        with ThreadPoolExecutor(8) as threads:
            jobs = list(threads.map(lambda n: farm.submit(_waiting_job(n)), range(_JOBS)))
        hosts = Hosts(ours, _HOSTS)
        until(lambda: len(farm.hosts()) == _HOSTS, pause=1)
        hosts.pace(300)
        until(lambda: sum(x.frames["succeeded"] for x in farm.jobs()) > 10 * _JOBS, pause=1)
        hosts.pace(20)
        counts = [sum(x.frames[state] for x in farm.jobs()) for state in ("waiting", "running")]
        click.echo("{:,} hosts, with {:,} frames waiting and {:,} running".format(_HOSTS, *counts))
        hosts.pace(20)
        report("The first answer, with its process's start", "s", [timed(farm.forecast)])
        report("Every job", "s", [timed(farm.forecast) for _ in range(3)])
        report("One late job", "s", [timed(lambda: farm.forecast(jobs[0])) for _ in range(3)])
        what_ifs = [
            timed(lambda: farm.forecast(jobs[0], priority=90, add_hosts=50)) for _ in range(3)
        ]
        report("A what-if", "s", what_ifs)
        gap = hosts.pace(20).longest_gap
        time.sleep(20)
        report("The longest gap between launches, without them", "s", [hosts.pace(20).longest_gap])
        report("  and with them", "s", [gap])


def _waiting_job(number: int) -> cuefarm.Job:
    job = cuefarm.Job(f"job{number}", show=f"show{number % 7}", cwd="/")
    job.due = timedelta(minutes=4 + number % 30)
    cores, memory = 2 + number % 3, f"{8 + number % 4 * 4}G"
    job.add_layer(
        "main", "render {frame}", frames=f"1-{_FRAMES}", gpus=1, cores=cores, memory=memory
    )
    return job
