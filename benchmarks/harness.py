"""What the benchmarks share: a farm of real processes, and figures with their spread."""

import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import psutil

import cuefarm
from cuefarm.client.config import read_config_file

Child = subprocess.Popen[bytes]

THIS_PYTHON = (sys.executable,)
READER = "cuebot_py.service.reading_process"


class Bench:
    """A server with its default settings, so on its own PostgreSQL with fsync on.

    `server_python` may be a release's. All else runs today's code.
    """

    def __init__(
        self,
        stack: ExitStack,
        folder: Path,
        server_python: Sequence[str],
        server_options: Sequence[str],
    ) -> None:
        self._server_options = server_options
        self._stack, self.folder, self._server_python = stack, folder, server_python
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("CUEFARM_")}
        self.env["CUEFARM_CONFIG"] = str(config := folder / "server/client.toml")
        self._address = "127.0.0.1:0"
        self.start_server()
        until(config.exists)
        self._address = read_config_file(config)["address"]
        self.farm = stack.enter_context(cuefarm.connect(config=config, timeout=60))

    def start(self, *arguments: str | Path, **options: Any) -> Child:
        return start(self._stack, "-m", *arguments, env=self.env, **options)

    def start_server(self) -> None:
        place = "--data", self.folder / "server", "--listen", self._address
        options = {"python": self._server_python, "stderr": subprocess.DEVNULL}
        self.server = self.start("cuefarm", "server", *place, *self._server_options, **options)

    def add_agent(self, *options: str) -> Child:
        data = self.folder / "agent"
        quiet = subprocess.DEVNULL
        agent = self.start(
            "cuefarm", "agent", "--data", data, "--allow-root", *options, stderr=quiet
        )
        until(self.farm.hosts)
        return agent

    def dispatcher_seconds(self) -> float:
        return sum(psutil.Process(self.server.pid).cpu_times()[:2])

    def database_seconds(self) -> float:
        pid = (self.folder / "server/postgres/cluster/postmaster.pid").read_text().split()[0]
        return cpu_seconds(int(pid))

    def dispatcher_mb(self) -> float:
        """With that of the process that reads for it, as is its peak."""
        return sum(_mb(each, "VmRSS") for each in (self.server.pid, *self.helpers(READER)))

    def dispatcher_peak_mb(self) -> float:
        return sum(_mb(each, "VmHWM") for each in (self.server.pid, *self.helpers(READER)))

    def forecast_peak_mb(self) -> float:
        return sum(_mb(each, "VmHWM") for each in self.helpers("cuebot_py.forecast"))

    def helpers(self, module: str) -> list[int]:
        """Returns the ids of the server's own processes that run this module."""
        found = []
        for process in family(self.server.pid):
            with suppress(psutil.NoSuchProcess):
                if (words := process.cmdline())[-1:] == [module] and words[0] != "/bin/sh":
                    found.append(process.pid)
        return found


def _mb(pid: int, figure: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{figure}:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def bench(
    server_python: Sequence[str] = THIS_PYTHON, server_options: Sequence[str] = ()
) -> Iterator[Bench]:
    warnings.simplefilter("ignore", cuefarm.NeverFitsWarning)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # each host is a connection
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the farm is taken down
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="cuefarm-bench-"))
        yield Bench(stack, Path(folder), server_python, server_options)


def start(
    stack: ExitStack, *arguments: str | Path, python: Sequence[str] = THIS_PYTHON, **options: Any
) -> Child:
    child = subprocess.Popen([*python, *arguments], **options)
    stack.callback(child.wait)
    stack.callback(child.terminate)
    return child


def family(pid: int) -> list[psutil.Process]:
    top = psutil.Process(pid)
    return [top, *top.children(recursive=True)]


def cpu_seconds(pid: int) -> float:
    """With its descendants', living and dead."""
    seconds = 0.0
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def until(condition: Callable[[], object], pause: float = 0.1, patience: float = 900) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise click.ClickException("The farm never got there.")
        time.sleep(pause)


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[min(len(values) * percent // 100, len(values) - 1)]


def report(
    what: str,
    unit: str,
    values: Sequence[float],
    ours: Sequence[float] = (),
    whose: str = "Cuefarm's",
) -> None:
    """The median and the extremes. Given `ours`, it is a peer's, and the ratio follows."""
    median = statistics.median(values)
    spread = f" ({_short(min(values))} to {_short(max(values))})" if len(values) > 1 else ""
    ratio = f"; {whose} is {_short(statistics.median(ours) / median)} times that" if ours else ""
    click.echo(f"  {what}: {_short(median)} {unit}{spread}{ratio}")


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
