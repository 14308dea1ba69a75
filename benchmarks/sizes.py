"""Measures throughput and the delay in rebooking, on farms up to one that is too large."""

import click

from benchmarks import full_farm, throughput
from benchmarks.harness import percentile, report
from benchmarks.plots import draw_sizes

_HOSTS = 100, 500, 1500, 5000, 8000


def by_farm_size() -> None:
    rates, delays = [], {50: list[float](), 99: list[float]()}
    for count in _HOSTS:
        click.echo(f"{count:,} hosts")
        rates.append(throughput.rate_with(count))
        report("When each frame ends at once", "frames/s", rates[-1:])
        seconds = full_farm.rebooking_with(count)
        for percent, values in delays.items():
            values.append(percentile(seconds, percent) * 1e3)
            report(f"A freed card is booked again, at p{percent}, in", "ms", values[-1:])
    draw_sizes(_HOSTS, rates, delays)
