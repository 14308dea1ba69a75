"""Frames through the dispatcher, with simulated hosts that end each one as it arrives."""

import itertools
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import click

import cuefarm
from benchmarks.harness import THIS_PYTHON, Bench, bench, cpu_seconds, report, until
from benchmarks.hosts import Hosts
from benchmarks.two_transactions import frames_a_second

_KINDS: list[dict[str, Any]] = [
    {"cores": 8, "memory": "32G"},
    {"cores": 4, "memory": "32G", "gpus": 1},
    {"cores": 1, "memory": "8G", "gpus": 0.25},
]
_WINDOW_SECONDS = 8
_LARGE_WINDOW_SECONDS = 30
"""The large farm's results come in waves some ten seconds apart, so this holds several."""
_TURNS = 3


@dataclass(frozen=True)
class Load:
    """The size of the farm and of its queue in one measurement."""

    hosts: int = 120
    jobs: int = 30
    layers: int = 3
    """Of each job, as `frames` is of each layer."""
    frames: int = 10_000
    dependencies: int = 0
    """Further layers of each job, which wait for its first, frame by frame."""
    history: int = 5000
    """Frames that are run before anything is measured."""


_LARGE = Load(hosts=1200, history=30_000)


class Window(NamedTuple):
    """What was measured over one stretch of time. The costs are for each frame."""

    rate: float
    dispatcher_us: float
    database_us: float
    mb: float
    hosts_us: float
    """The simulated hosts' work never changes, so this shows how fast the machine is just then."""


def _job(load: Load, number: int) -> cuefarm.Job:
    job = cuefarm.Job(f"job{number}", show=f"show{number % 5}", user=f"team{number % 10}", cwd="/")
    kinds, frames = itertools.islice(itertools.cycle(_KINDS), number, None), f"1-{load.frames}"
    for layer in range(load.layers):
        job.add_layer(f"layer{layer}", "render {frame}", frames=frames, **next(kinds))
    for layer in range(load.dependencies):
        after = job.layers[0].each_frame()
        job.add_layer(f"after{layer}", "render {frame}", frames=frames, after=after, **next(kinds))
    return job


@contextmanager
def running(
    load: Load, server_python: Sequence[str] = THIS_PYTHON, options: Sequence[str] = ()
) -> Iterator[tuple[Bench, Hosts]]:
    with bench(server_python, options) as ours:
        (hosts := Hosts(ours, load.hosts)).pace("instant")
        until(lambda: len(ours.farm.hosts()) == load.hosts, pause=1)
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(lambda n: ours.farm.submit(_job(load, n)), range(load.jobs)))
        done = 0
        while done < load.history:
            time.sleep(1)
            done += hosts.pace("instant").acknowledged
        yield ours, hosts


def window(ours: Bench, hosts: Hosts, seconds: float = _WINDOW_SECONDS) -> Window:
    """A frame counts when its host hears that its result is stored."""

    def spent() -> tuple[float, ...]:
        return ours.dispatcher_seconds(), ours.database_seconds(), cpu_seconds(hosts.process.pid)

    began, before = hosts.pace("instant").at, spent()
    time.sleep(seconds)
    seen = hosts.pace("instant")
    each = [
        (now - then) / seen.acknowledged * 1e6 for now, then in zip(spent(), before, strict=True)
    ]
    rate = seen.acknowledged / (seen.at - began)
    return Window(rate, each[0], each[1], ours.dispatcher_mb(), each[2])


def against_both() -> None:
    against_two_transactions()
    against_the_release()


def against_two_transactions() -> None:
    click.echo(f"{_LARGE.hosts:,} hosts, with CPU, whole-GPU and shared-GPU frames")
    with running(_LARGE) as farm:
        windows = [window(*farm, _LARGE_WINDOW_SECONDS) for _ in range(3)]
    rates, dispatcher, database, _, hosts = zip(*windows, strict=True)
    report("Cuefarm", "frames/s", rates)
    report("The dispatcher's CPU time", "µs a frame", dispatcher)
    report("PostgreSQL's", "µs a frame", database)
    report("The simulated hosts'", "µs a frame", hosts)
    with bench() as other:
        baseline = frames_a_second(other.folder / "server/postgres", 3, _WINDOW_SECONDS / 2)
    report("Two transactions a frame", "frames/s", baseline, rates)


def against_the_release(load: Load = _LARGE, seconds: float = _LARGE_WINDOW_SECONDS) -> None:
    """Runs today's server and the latest release's by turns, so that the machine's drift cancels.

    Each turn has a new farm, since one that waited beside the other would take some of the CPU.
    """
    from tests.support.releases import RELEASES, TODAY, install_release, is_in_history

    commit = RELEASES[-1]
    click.echo(f"Today's server and that of release {commit}, by turns, with {load.hosts:,} hosts")
    if not is_in_history(commit):
        click.echo("  Git's history lacks that commit here, so they are not compared.")
        return
    today, then = list[Window](), list[Window]()
    with tempfile.TemporaryDirectory(prefix="cuefarm-release-") as folder:
        release = install_release(commit, Path(folder))
        for version, windows in [(TODAY, today), (release, then)] * _TURNS:
            with running(load, version.python) as (ours, hosts):
                version.assert_runs_in(ours.server.pid)
                windows.append(window(ours, hosts, seconds))
    report("Today's", "frames/s", rates := [each.rate for each in today])
    report("The release's", "frames/s", [each.rate for each in then], rates, "today's")
    unit = "µs a frame"
    report("Today's dispatcher's CPU time", unit, costs := [each.dispatcher_us for each in today])
    report("The release's", unit, [each.dispatcher_us for each in then], costs, "today's")


def rate_with(hosts: int) -> float:
    with running(Load(hosts=hosts, history=hosts * 25)) as farm:
        return window(*farm).rate


def ten_times() -> None:
    def cost(load: Load) -> float:
        with running(load) as farm:
            measured = window(*farm)
        return measured.dispatcher_us + measured.database_us

    click.echo("The CPU time of the dispatcher and PostgreSQL, with ten times the")
    base = Load(dependencies=1)
    report("(to begin with)", "µs a frame", usual := [cost(base) for _ in range(3)])
    for name in ("frames", "jobs", "layers", "dependencies", "hosts", "history"):
        larger = cost(replace(base, **{name: getattr(base, name) * 10}))
        report(name, f"µs a frame, or {larger / sorted(usual)[1]:.2f} times", [larger])


def drift() -> None:
    click.echo("A million frames through one dispatcher, in jobs of 3,000")
    load, tenths, done = Load(frames=1000), [], 0.0
    with running(load) as (ours, hosts):
        numbers = itertools.count(load.jobs)
        while done < 1e6:
            for _ in range(load.jobs - len(ours.farm.jobs())):
                ours.farm.submit(_job(load, next(numbers)))
            tenths.append(measured := window(ours, hosts, 5))
            done += measured.rate * 5
    size = len(tenths) // 10
    for name, part in (("The second tenth", tenths[size : 2 * size]), ("The last", tenths[-size:])):
        report(name, "frames/s", [each.rate for each in part])
        report("  memory", "MB", [each.mb for each in part])
        unit = "times the simulated hosts'"
        report("  the dispatcher's CPU time", unit, [w.dispatcher_us / w.hosts_us for w in part])
        report("  PostgreSQL's", unit, [w.database_us / w.hosts_us for w in part])
