"""Runs one `cuefarm simulate`, and writes its reports."""

import csv
import itertools
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from cuebot_py.core.hosts import Host
from cuebot_py.planning.replay import Arrival, replay
from cuebot_py.planning.workload import at_demand, read_hosts, read_tasks
from cuefarm.cli.daemons import needs_extra
from cuefarm.errors import InvalidInput
from cuefarm.model.settings import parse_pool
from cuefarm.values.display import csv_cell
from cuefarm.values.units import MILLI, counted


@dataclass(frozen=True, slots=True)
class Summary:
    """The outcome of a simulation, whose fields are the keys of --json.

    Percentages are of the farm's capacity, and None where it has none.
    """

    policy: str
    hosts: int
    gpus: int
    tasks: int
    placed: int
    dropped: int
    gpu_demand_percent: float | None
    gpu_allocated_percent: float | None
    gpu_allocated_percent_at_full_demand: float | None
    """What was allocated when the tasks that had arrived first asked for 100% of the GPUs."""
    cores_allocated_percent: float | None
    memory_allocated_percent: float | None
    seconds: float


def run_simulation(
    *,
    hosts: Path,
    tasks: Path,
    policy: str,
    demand: float | None,
    seed: int | None,
    placements: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    pool = parse_pool("simulated", {"policy": policy})
    _check_options(demand, seed, [hosts, tasks], [placements, plot])
    if plot:
        with needs_extra("plot", any_system=True):
            from cuebot_py.planning.plot import draw
    farm, work = read_hosts(hosts), read_tasks(tasks)
    capacity = sum(len(host.cards) for host in farm) * MILLI
    if demand is not None:
        work = at_demand(work, demand * capacity, seed or 0)
    started = time.monotonic()
    arrivals = replay(farm, work, pool)
    summary = _summarise(pool.policy, farm, arrivals, time.monotonic() - started)
    click.echo(json.dumps(asdict(summary), indent=2) if as_json else _in_words(summary))
    if placements:
        with _writing(placements):
            _write_placements(placements, arrivals)
    if plot:
        with _writing(plot):
            draw(plot, pool.policy, *fill_curve(arrivals, capacity or 1))


def _check_options(
    demand: float | None, seed: int | None, inputs: list[Path], outputs: list[Path | None]
) -> None:
    if demand is not None and not 0 < demand <= 10:
        raise InvalidInput(f"--demand {demand:g} must be above 0 and at most 10. 130% is 1.3.")
    if demand is None and seed is not None:
        raise InvalidInput("--seed does nothing while tasks arrive in file order. Add --demand.")
    if outputs[1] and outputs[1].suffix.lower() not in ("", ".png", ".svg", ".pdf", ".jpg"):
        raise InvalidInput(f"--plot {outputs[1]} is no kind of picture. Use .png, .svg or .pdf.")
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InvalidInput(f"{path} is named twice, and would be overwritten. Name another.")
        if not path.absolute().parent.is_dir():
            raise InvalidInput(f"Cannot write {path}: its folder does not exist. Make it.")
        taken.add(path.resolve())


def fill_curve(arrivals: Sequence[Arrival], capacity: int) -> tuple[list[float], list[float]]:
    """Returns the percentages of the GPUs that were asked for and allocated, after each arrival."""
    asked = itertools.accumulate(each.task.gpu_milli for each in arrivals)
    given = itertools.accumulate(each.task.gpu_milli if each.host else 0 for each in arrivals)
    return [100 * n / capacity for n in asked], [100 * n / capacity for n in given]


def _summarise(policy: str, farm: list[Host], arrivals: list[Arrival], seconds: float) -> Summary:
    def percent(part: float, whole: float) -> float | None:
        return round(100 * part / whole, 2) if whole else None

    gpus = sum(len(host.cards) for host in farm)
    placed = [each.task for each in arrivals if each.host]
    curve = zip(*fill_curve(arrivals, gpus * MILLI or 1), strict=True)
    at_full = next((round(given, 2) for asked, given in curve if asked >= 100), None)
    return Summary(
        policy=policy,
        hosts=len(farm),
        gpus=gpus,
        tasks=len(arrivals),
        placed=len(placed),
        dropped=len(arrivals) - len(placed),
        gpu_demand_percent=percent(sum(each.task.gpu_milli for each in arrivals), gpus * MILLI),
        gpu_allocated_percent=percent(sum(task.gpu_milli for task in placed), gpus * MILLI),
        gpu_allocated_percent_at_full_demand=at_full if gpus else None,
        cores_allocated_percent=percent(
            sum(host.millicores.booked for host in farm),
            sum(host.millicores.total for host in farm),
        ),
        memory_allocated_percent=percent(
            sum(host.memory_mib.booked for host in farm),
            sum(host.memory_mib.total for host in farm),
        ),
        seconds=round(seconds, 2),
    )


def _in_words(summary: Summary) -> str:
    figures = {
        "GPUs asked for": summary.gpu_demand_percent,
        "GPUs allocated": summary.gpu_allocated_percent,
        "  once 100% was asked": summary.gpu_allocated_percent_at_full_demand,
        "Cores allocated": summary.cores_allocated_percent,
        "Memory allocated": summary.memory_allocated_percent,
    }
    heading = (
        f"{summary.policy} placed {summary.placed:,} of {counted(summary.tasks, 'task')} on "
        f"{counted(summary.hosts, 'host')} with {counted(summary.gpus, 'GPU')}."
    )
    lines = (f"{name:22}{value:7.2f}%" for name, value in figures.items() if value is not None)
    return "\n".join([heading, *lines])


def _write_placements(path: Path, arrivals: Sequence[Arrival]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["task", "host", "gpus"])
        writer.writerows(
            (csv_cell(a.task.name), csv_cell(a.host), "|".join(map(str, a.cards)))
            for a in arrivals
            if a.host
        )


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}.") from None
