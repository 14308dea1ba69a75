"""What open web pages, and scripts that poll the HTTP API, take from the dispatcher's throughput.

Run as a program, it is the readers. They ask for what a browser would, and throw the answers away.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, urlsplit

import click
import uvloop

import cuefarm
from benchmarks.harness import Bench, report
from benchmarks.throughput import Load, Window, running, window
from cuefarm.client.config import load_config

_READERS = 200
_TURNS = 5
_WINDOW_SECONDS = 10
_WARM_UP_SECONDS = 2
_LOAD = Load(frames=40_000)
_KINDS = {"none": "no reader", "pages": "open pages", "scripts": "scripts that never pause"}


def with_open_pages() -> None:
    click.echo(f"{_LOAD.hosts:,} hosts, by turns with no reader and with {_READERS} of each kind")
    windows: dict[str, list[Window]] = defaultdict(list)
    waits: dict[str, list[float]] = defaultdict(list)
    with running(_LOAD, options=["--http", "127.0.0.1:0"]) as (ours, hosts):
        for turn in range(_TURNS):
            for kind in list(_KINDS)[:: -1 if turn % 2 else 1]:  # so that a drift cancels
                hosts.pace(0)  # so that every reader has been served before the window begins
                with _reading(ours, kind, waits[kind]):
                    window(ours, hosts, _WARM_UP_SECONDS)
                    windows[kind].append(window(ours, hosts, _WINDOW_SECONDS))
    alone = statistics.median(each.rate for each in windows["none"])
    for kind, words in _KINDS.items():
        rates = [each.rate for each in windows[kind]]
        report(f"With {words}", f"frames/s, or {statistics.median(rates) / alone:.2f} times", rates)
        costs = [each.dispatcher_us / each.hosts_us for each in windows[kind]]
        report("  the dispatcher's CPU time", "times the simulated hosts'", costs)
        if waits[kind]:
            report("  a reader gets something new every", "s", waits[kind])


@contextmanager
def _reading(ours: Bench, kind: str, waits: list[float]) -> Iterator[None]:
    if kind == "none":
        yield
        return
    readers = ours.start(__name__, kind, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert readers.stdout
    readers.stdout.readline()
    yield
    waits.append(float(readers.communicate()[0]))


def _views(number: int, jobs: list[cuefarm.JobInfo]) -> list[dict[str, object]]:
    """Half of the pages list jobs, one in ten shows the farm, and the others each show a job."""
    job = jobs[number // 2 % len(jobs)]

    def reasons(job: cuefarm.JobInfo) -> dict[str, object]:
        return {"kind": "reasons", "job": job.id}

    if number % 2:
        user = job.user if number % 3 else None
        listed = [each for each in jobs if user in (None, each.user)][-25:]
        return [{"kind": "jobs", "user": user}, *map(reasons, listed)]
    if number % 10 == 0:
        return [{"kind": "farm"}]
    layer = {"job": job.id, "layer": "layer0"}
    return [
        {"kind": "job", "job": job.id},
        reasons(job),
        {"kind": "map", **layer},
        {"kind": "frame", **layer, "frame": number},
    ]


async def _read(kind: str) -> None:
    with cuefarm.connect() as farm:
        page, jobs = urlsplit(farm.web()), farm.jobs()
    headers = f"Host: {page.netloc}\r\nAuthorization: Bearer {load_config().token}\r\n\r\n"
    news, served = 0, set[int]()

    async def reader(number: int) -> None:
        nonlocal news
        path = f"/page/live?views={quote(json.dumps(_views(number, jobs)))}"
        request = f"GET {path if kind == 'pages' else '/api/v1/jobs'} HTTP/1.1\r\n{headers}"
        answers, requests = await asyncio.open_connection(page.hostname, page.port)
        while True:
            requests.write(request.encode())
            head = await answers.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            while kind == "pages":
                part = await answers.read(1 << 20)
                assert part, "the stream has ended"
                if b"event: view" in part:
                    news += 1
                    served.add(number)
            await answers.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            news += 1
            served.add(number)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(reader(number)) for number in range(_READERS)]
        while len(served) < _READERS:
            await asyncio.sleep(0.1)
        print("They are open.", flush=True)
        began, news = time.monotonic(), 0
        await asyncio.to_thread(sys.stdin.read)
        print((time.monotonic() - began) * _READERS / news)
        for task in tasks:
            task.cancel()


if __name__ == "__main__":
    uvloop.run(_read(sys.argv[1]))
