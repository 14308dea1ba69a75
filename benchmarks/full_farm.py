"""Measures rebooking, listing, resting and restarting, with a million frames waiting."""

import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import click
import psutil

import cuefarm
from benchmarks.harness import READER, Bench, bench, cpu_seconds, percentile, report, timed, until
from benchmarks.hosts import Hosts, Seen

_SHAPES = 200
_WATCHERS = 20
_WINDOW_SECONDS = 20
_LONG_FRAME_SECONDS = 600


def _needs(shape: int) -> dict[str, Any]:
    """Returns what one of the shapes asks for.

    A tenth want no card, a twentieth two, 15% a share, and the rest one.
    """
    kinds: list[dict[str, Any]] = [{"cores": 8}, {"cores": 16}, {"gpus": 2, "cores": 8}]
    kinds += [{"gpus": share, "cores": 1} for share in (0.25, 0.5, 0.5)]
    kinds += [{"gpus": 1, "cores": 2 + number % 3} for number in range(14)]
    return kinds[shape % 20] | {"memory": f"{8192 + shape * 64}M"}


def _job(number: int) -> cuefarm.Job:
    job = cuefarm.Job(f"job{number}", show=f"show{number % 7}", user=f"team{number % 40}", cwd="/")
    job.add_layer("main", "render {frame}", frames="1-110", **_needs(number % _SHAPES))
    return job


@contextmanager
def _full(count: int) -> Iterator[tuple[Bench, Hosts]]:
    """Yields a farm of `count` simulated hosts and twice as many jobs, once it has filled."""
    with bench() as ours:
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(lambda number: ours.farm.submit(_job(number)), range(2 * count)))
        hosts = Hosts(ours, count)
        until(lambda: hosts.pace(0).running)
        until(lambda: time.sleep(3) or not hosts.pace(0).launched)  # type: ignore[func-returns-value]
        yield ours, hosts


@contextmanager
def _busy(ours: Bench, hosts: Hosts, pace: int) -> Iterator[None]:
    """Has frames end at this pace, while clients watch the whole farm."""
    watchers = ours.start("benchmarks.watchers", str(_WATCHERS), stdout=subprocess.PIPE)
    for _ in range(_WATCHERS):
        assert watchers.stdout
        watchers.stdout.readline()
    hosts.pace(pace)
    time.sleep(5)
    yield
    watchers.terminate()


def _window(hosts: Hosts, pace: int) -> Seen:
    hosts.pace(pace)
    time.sleep(_WINDOW_SECONDS)
    return hosts.pace(pace)


def _listing_later(ours: Bench) -> float:
    """Times a listing after a pause, so that what has changed must come from the database."""
    time.sleep(10)
    return timed(ours.farm.jobs)


def _are_all_up(ours: Bench) -> bool:
    try:
        return all(host.state == "up" for host in ours.farm.hosts())
    except cuefarm.Unreachable:
        click.echo("  A listing gave up, behind the hosts that are returning.")
        return False


def rebooking_with(count: int) -> list[float]:
    with _full(count) as (ours, hosts), _busy(ours, hosts, count // 10):
        return _window(hosts, count // 10).rebooking_seconds


def _report_rebooking(ours: Bench, hosts: Hosts, pace: int) -> None:
    def seconds() -> tuple[float, float, float]:
        reading = sum(map(cpu_seconds, ours.helpers(READER)))
        return ours.dispatcher_seconds(), reading, psutil.cpu_times().steal

    before, seen = seconds(), _window(hosts, pace)
    share, reading, stolen = (
        (now - then) / _WINDOW_SECONDS for now, then in zip(seconds(), before, strict=True)
    )
    report(f"With {_WATCHERS} watchers", "frames/s", [seen.acknowledged / _WINDOW_SECONDS])
    report("The dispatcher uses", "of a core", [share])
    report("The process that reads for it uses", "of a core", [reading])
    report("Other virtual machines take", "of a core", [stolen])
    for percent in (50, 99):
        delay = percentile(seen.rebooking_seconds, percent) * 1e3
        report(f"A freed card is booked again, at p{percent}, in", "ms", [delay])
    report("The longest pause in booking", "ms", [seen.longest_gap * 1e3])


def _describe(ours: Bench, hosts: Hosts, count: int) -> int:
    """Says how large the farm is, and returns how many frames run."""
    waiting, running = sum(job.frames["waiting"] for job in ours.farm.jobs()), hosts.pace(0).running
    click.echo(f"{count:,} hosts, {running:,} frames running, {waiting:,} waiting")
    return running


def with_long_frames(count: int) -> None:
    with _full(count) as (ours, hosts):
        pace = _describe(ours, hosts, count) // _LONG_FRAME_SECONDS
        report("The dispatcher's memory, before any watcher", "MB", [ours.dispatcher_mb()])
        with _busy(ours, hosts, pace):
            for _ in range(3):
                _report_rebooking(ours, hosts, pace)
            report("The dispatcher's memory", "MB", [ours.dispatcher_mb()])
        report("  and at its peak", "MB", [ours.dispatcher_peak_mb()])
        report("The forecast's, at its peak", "MB", [ours.forecast_peak_mb()])


def full_farm(count: int) -> None:
    with _full(count) as (ours, hosts):
        _describe(ours, hosts, count)
        pace, before = count // 10, ours.dispatcher_seconds()
        _window(hosts, 0)
        share = (ours.dispatcher_seconds() - before) / _WINDOW_SECONDS
        report("With nothing ending, the dispatcher uses", "of a core", [share])

        with _busy(ours, hosts, pace):
            _report_rebooking(ours, hosts, pace)
            report("Listing jobs", "s", [timed(ours.farm.jobs) for _ in range(5)])
            report("The dispatcher's memory", "MB", [ours.dispatcher_mb()])
        report("The forecast's, at its peak", "MB", [ours.forecast_peak_mb()])
        report("Listing jobs with no watcher", "s", [_listing_later(ours) for _ in range(3)])

        ours.server.kill()
        killed_at = time.time()
        time.sleep(1)  # for the last launches, which must not count
        hosts.pace(pace)
        ours.start_server()
        while not (launched_at := hosts.pace(pace).first_launch_at):
            time.sleep(0.5)
        report("After kill -9, the first frame is booked in", "s", [launched_at - killed_at])
        until(lambda: _are_all_up(ours), pause=2)
        report("and every host is back in", "s", [time.time() - killed_at])
