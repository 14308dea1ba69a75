"""Takes one measurement of HyperQueue or Dask, and prints it. It runs in their own environment."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

SLOTS = 16
TASKS = 2000
ACCEPTED = 100_000
PROBES = 50
STAMP = ["/bin/date", "+%s.%N"]

_Submit = Callable[[list[str], list[Path]], Callable[[], object]]
"""Submits a command once for each log, and returns a function that waits for those tasks."""


def last_write(logs: list[Path]) -> float:
    """Returns when a run ended, by its logs, since HyperQueue's wait polls only once a second."""
    return max(log.stat().st_mtime for log in logs)


def stamp_in(log: Path) -> float:
    """Waits for the time that `STAMP` writes to a log, and returns it."""
    while True:
        lines = log.read_text().splitlines() if log.exists() else []
        if stamps := [line for line in lines if line[:1].isdigit()]:
            return float(stamps[0])
        time.sleep(0.02)


def _run_task(command: list[str], log: Path) -> None:
    with log.open("w") as file:
        subprocess.run(command, stdout=file, stderr=file, check=True)


def _background(stack: ExitStack, *arguments: str) -> "subprocess.Popen[bytes]":
    child = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL)
    stack.callback(child.wait)
    stack.callback(child.kill)  # neither peer heeds SIGTERM here
    return child


@contextmanager
def _dask(folder: Path) -> Iterator[_Submit]:
    from distributed import Client

    def submit(command: list[str], logs: list[Path]) -> Callable[[], object]:
        futures = client.map(_run_task, [command] * len(logs), logs)
        return lambda: client.gather(futures)

    with ExitStack() as stack:
        local = "--host", "127.0.0.1", "--no-dashboard"
        _background(stack, "-m", "dask", "scheduler", *local)
        worker = "127.0.0.1:8786", "--nthreads", str(SLOTS), "--no-nanny"
        _background(stack, "-m", "dask", "worker", *worker, *local)
        client = stack.enter_context(Client("127.0.0.1:8786", timeout=60))
        client.wait_for_workers(1)
        yield submit


def _hyperqueue_job(command: list[str], logs: list[Path]) -> Any:
    from hyperqueue import Job

    job = Job()
    for log in logs:
        job.program(command, stdout=str(log), stderr=None)
    return job


@contextmanager
def _hyperqueue(folder: Path) -> Iterator[Any]:
    from hyperqueue import Client

    with ExitStack() as stack:
        server = _background(stack, __file__, "serve", "", str(folder))
        while not (folder / "ready").exists():
            if server.poll() is not None:
                sys.exit("HyperQueue did not start.")
            time.sleep(0.05)
        yield Client(str(folder / "server"))


def _serve(folder: Path) -> None:
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    (folder / "server").mkdir()
    with LocalCluster(str(folder / "server"), WorkerConfig(cores=SLOTS)):
        (folder / "ready").touch()
        time.sleep(3600)


def _measure(peer: str, what: str, folder: Path) -> float:
    def logs(name: str, count: int) -> list[Path]:
        (folder / name).mkdir()
        return [folder / name / f"{number}.log" for number in range(count)]

    if peer == "dask":
        with _dask(folder) as submit:
            submit(["/bin/true"], logs("warm", 100))()
            mine, began = logs("run", TASKS), time.time()
            submit(["/bin/true"], mine)()
            return TASKS / (last_write(mine) - began)
    # Only the call to submit is timed, and not the making of the job.
    with _hyperqueue(folder) as client:
        client.wait_for_jobs([client.submit(_hyperqueue_job(["/bin/true"], logs("warm", 100)))])
        if what == "latency":
            delays = []
            for log in logs("run", PROBES):
                job, began = _hyperqueue_job(STAMP, [log]), time.time()
                client.submit(job)
                time.sleep(0.05)
                delays.append(stamp_in(log) - began)
            return statistics.median(delays)
        mine = logs("run", TASKS if what == "rate" else ACCEPTED)
        job, began = _hyperqueue_job(["/bin/true"], mine), time.time()
        submitted = client.submit(job)
        if what == "accept":
            return time.time() - began
        client.wait_for_jobs([submitted])
        return TASKS / (last_write(mine) - began)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        _serve(Path(sys.argv[3]))
    else:
        print(_measure(sys.argv[1], sys.argv[2], Path(sys.argv[3])))
