"""Draws the pictures in docs/performance.md."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import click
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

Curve = tuple[Sequence[float], Sequence[float]]


def draw_sizes(
    hosts: Sequence[int], rates: Sequence[float], delays: Mapping[int, Sequence[float]]
) -> None:
    """Draws throughput and rebooking delay against the farm's size. `delays` are by percentile."""
    figure = Figure(figsize=(10, 3.8), dpi=100, layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(hosts, rates, "o-")
    left.set(title="Frames a second, when each ends at once", ylim=(0, max(rates) * 1.15))
    for percent, values in delays.items():
        right.plot(hosts, values, "o-", label=f"p{percent}")
    right.axhline(250, linestyle="--", color="0.6", label="the aim at p99")
    right.set(title="Milliseconds until a freed card is booked again", yscale="log")
    right.yaxis.set_major_formatter("{x:,.0f}")
    right.legend(frameon=False)
    for axes in (left, right):
        axes.set(xscale="log", xlabel="hosts of 8 cards")
        axes.set_xticks(hosts, [f"{count:,}" for count in hosts], fontsize="small")
        axes.xaxis.set_minor_locator(NullLocator())
    _save(figure, [left, right], "farm-size.png")


def draw_packing(curves: Mapping[str, Curve], published: Mapping[str, Curve]) -> None:
    figure = Figure(figsize=(10, 4), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.plot([80, 100, 130], [80, 100, 100], "--", color="0.6", label="perfect packing")
    for trace, curve in curves.items():
        [line] = axes.plot(*curve, label=trace)
        axes.plot(*published[trace], "x", color=line.get_color(), clip_on=False)
    axes.plot([], [], "kx", label="FGD, as published")
    axes.set(xlim=(80, 130), ylim=(80, 100.5), xlabel="GPUs asked for", ylabel="GPUs allocated")
    axes.xaxis.set_major_formatter(PercentFormatter(decimals=0))
    axes.yaxis.set_major_formatter(PercentFormatter(decimals=0))
    axes.locator_params("y", steps=[5])
    figure.legend(frameon=False, loc="outside right center")
    _save(figure, [axes], "packing.png")


def _save(figure: Figure, all_axes: Sequence[Axes], name: str) -> None:
    for axes in all_axes:
        axes.grid(color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    (folder := Path(os.environ.get("PLOTS") or "build/plots")).mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / name)
    click.echo(f"Drew {folder / name}")
