"""Measures how long after a leader's end a standby books a frame, as a frame itself sees it.

python -m benchmarks.failover [--hosts N] [--rounds N]

Two dispatchers share a PostgreSQL. One real agent has a frame that runs throughout, and a queue of
short ones. The other hosts are simulated, and busy.
"""

import os
import random
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import click

import cuefarm
from benchmarks.harness import start, until
from cuebot_py.store.embedded import EmbeddedPostgres
from cuebot_py.store.lease import LEASE_SECONDS
from cuefarm.client.config import read_config_file

_ENDS = (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP)
_LAST_LAUNCHES_SECONDS = 0.1
"""How long after its end the launches that the old leader had already sent may still start."""


class _Farm:
    """Two dispatchers on one PostgreSQL, and a client of both."""

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self._stack, self.folder = stack, folder
        postgres = EmbeddedPostgres(folder / "postgres")
        stack.callback(postgres.stop)
        postgres.ensure_running()
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("CUEFARM_")}
        self._env["CUEFARM_DATABASE"] = f"host={folder}/postgres user=cuefarm dbname=postgres"
        self.servers: dict[str, subprocess.Popen[bytes]] = {}
        self._addresses = {"a": "127.0.0.1:0", "b": "127.0.0.1:0"}
        for name in self._addresses:
            self.start_server(name)
            until((config := folder / name / "client.toml").exists)
            self._addresses[name] = read_config_file(config)["address"].partition(",")[0]
        self._env["CUEFARM_CONFIG"] = str(config)
        self._token = read_config_file(config)["token"]
        self.client = stack.enter_context(cuefarm.connect(config=config, timeout=30))

    def start(self, *arguments: str | Path) -> subprocess.Popen[bytes]:
        return start(self._stack, "-m", *arguments, env=self._env, stderr=subprocess.DEVNULL)

    def start_server(self, name: str) -> None:
        place = "--data", self.folder / name, "--listen", self._addresses[name]
        self.servers[name] = self.start("cuefarm", "server", *place)

    def role(self, name: str) -> str:
        try:
            cuefarm.connect(self._addresses[name], self._token, timeout=1).close()
        except cuefarm.Unreachable as error:
            return "standby" if "stands by" in str(error) else "away"
        return "leader"

    def starts_since(self, moment: float) -> list[float]:
        """Returns how many seconds after that moment each later short frame started."""
        with suppress(FileNotFoundError):
            times = map(float, (self.folder / "starts").read_text().split())
            return [each - moment for each in times if each > moment + _LAST_LAUNCHES_SECONDS]
        return []

    def fail_over(self, number: signal.Signals) -> float:
        """Signals the leader, starts it anew, and returns the seconds until a frame started."""
        until(lambda: {*map(self.role, "ab")} == {"leader", "standby"})
        until(lambda: all(host.state == "up" for host in self.client.hosts()))
        leader = next(name for name in "ab" if self.role(name) == "leader")
        time.sleep(4 + random.random())  # agents find the new standby, and the lease's age varies
        self.servers[leader].send_signal(number)
        moment = time.time()
        until(lambda: self.starts_since(moment))
        self.servers[leader].kill()
        self.servers[leader].wait()
        self.start_server(leader)
        return min(self.starts_since(moment))


def _measure(farm: _Farm, submitted: cuefarm.SubmittedJob, rounds: int) -> None:
    for number in _ENDS:
        seconds = [farm.fail_over(number) for _ in range(rounds)]
        click.echo(
            f"{number.name}: median {statistics.median(seconds):.1f} s, worst "
            f"{max(seconds):.1f} s, or {max(seconds) / LEASE_SECONDS:.2f} leases"
        )
    ends = {attempt.outcome for attempt in submitted.attempts()} - {None, "succeeded"}
    [long] = submitted.frames(layer="long")
    click.echo(f"The long frame: {long.state}, {long.attempts} attempt. Bad ends: {len(ends)}.")


@click.command()
@click.option("--hosts", default=200, help="Simulated, of 8 cards each.")
@click.option("--rounds", default=5)
def main(hosts: int, rounds: int) -> None:
    with ExitStack() as stack:
        farm = _Farm(stack, folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
        options = "--cores", "2", "--gpus", "none", "--allow-root"
        farm.start("cuefarm", "agent", "--data", folder / "agent", *options)
        farm.start("rqd_py.simulated", "--group", "sim", str(hosts), "32", "256G", "RTX:24G*8")
        until(lambda: len(farm.client.hosts()) == hosts + 1)
        job = cuefarm.Job("failover", cwd=folder, env={"SIM_SECONDS": 100_000})
        job.add_layer("long", "exec sleep 100000", pool="default")
        job.add_layer(
            "short", "date +%s.%N >> starts; sleep 0.05", frames="1-1000000", pool="default"
        )
        job.add_layer("others", "render", frames="1-100000", gpus=1, pool="simulated")
        submitted = farm.client.submit(job)
        try:
            _measure(farm, submitted, rounds)
        finally:
            submitted.kill()
            submitted.wait(120)


if __name__ == "__main__":
    main()
