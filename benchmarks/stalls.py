"""Measures how long each request holds up booking, at a tenth of its limits and at its limits."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import click

import cuefarm
from benchmarks.harness import Bench, bench, until
from benchmarks.hosts import Hosts
from benchmarks.large_requests import SCENARIOS, Scenario
from cuefarm.wire import farm_pb2

_T = TypeVar("_T")

_AIM_SECONDS = 0.25
_HOSTS = 8
_FRAMES_A_SECOND = 200
_AFTERMATH_SECONDS = 0.5
"""A gap can come after the answer, as when memory is freed."""


class _Measured(NamedTuple):
    seconds: float
    gap: float


class Trial:
    """A farm on which short frames run, while a scenario sends its requests."""

    def __init__(self, ours: Bench, tenths: int) -> None:
        self.farm, self._tenths = ours.farm, tenths
        self.measured: dict[tuple[str, str], _Measured] = {}
        self.hosts = Hosts(ours, _HOSTS)
        job = cuefarm.Job("short frames", user="bench", cwd="/", max_cores=16)
        job.add_layer("main", "render {frame}", frames="1-1000000")
        self.short_frames = self.farm.submit(job)
        until(lambda: len(self.farm.hosts()) == _HOSTS)
        self.hosts.pace(_FRAMES_A_SECOND)

    def size(self, limit: int) -> int:
        """Returns the limit, or a tenth of it."""
        return limit * self._tenths // 10

    def send(self, call: str, what: str, request: Callable[[], _T]) -> _T:
        """Measures a request. `call` is its name in the protocol."""
        self.hosts.pace(_FRAMES_A_SECOND)
        began = time.perf_counter()
        result = request()
        seconds = time.perf_counter() - began
        time.sleep(_AFTERMATH_SECONDS)
        self.measured[call, what] = _Measured(
            seconds, self.hosts.pace(_FRAMES_A_SECOND).longest_gap
        )
        return result


def _run(scenario: Scenario, tenths: int) -> tuple[dict[tuple[str, str], _Measured], float]:
    """Returns each request's figures, and by how many MB the dispatcher grew at its peak."""
    with bench(server_options=["--http", "127.0.0.1:0"]) as ours:
        trial = Trial(ours, tenths)
        before = ours.dispatcher_peak_mb()
        scenario(trial)
        return trial.measured, ours.dispatcher_peak_mb() - before


def stalls(names: tuple[str, ...] = ()) -> None:
    gaps: dict[tuple[str, str], float] = {}
    for name in names or SCENARIOS:
        (tenth, tenth_mb), (full, mb) = (_run(SCENARIOS[name], tenths) for tenths in (1, 10))
        click.echo(f"{SCENARIOS[name].__doc__}")
        click.echo(
            f"  {'At a tenth of the limits, and at the limits':<62}longest gap, ms   time, s"
        )
        for (call, what), (seconds, gap) in full.items():
            less = tenth[call, what]
            gaps[name, f"{call} {what}"] = max(gap, less.gap)
            click.echo(
                f"  {f'{call} {what}':<62}{less.gap * 1e3:>7.0f}{gap * 1e3:>7.0f}"
                f"{less.seconds:>8.2f}{seconds:>7.2f}  x{seconds / less.seconds:.1f}"
            )
        click.echo(f"  The dispatcher grew by {tenth_mb:.0f} MB, and by {mb:.0f} MB.")
    over = sum(gap > _AIM_SECONDS for gap in gaps.values())
    worst = max(gaps, key=gaps.__getitem__)
    click.echo(f"Of {len(gaps)} requests, {over} held up booking for over {_AIM_SECONDS} s.")
    click.echo(f"The longest gap was {gaps[worst] * 1e3:.0f} ms: {', '.join(worst)}.")
    calls = farm_pb2.DESCRIPTOR.services_by_name["Farm"].methods_by_name
    if not names and (unsent := {*calls} - {what.split()[0] for _, what in gaps}):
        raise click.ClickException(f"No scenario sends {', '.join(sorted(unsent))}. Add one.")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*SCENARIOS]))
def main(names: tuple[str, ...]) -> None:
    """Runs only the scenarios that are named."""
    stalls(names)


if __name__ == "__main__":
    main()
