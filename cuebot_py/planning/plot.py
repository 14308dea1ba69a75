"""Draws how a simulated farm filled."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter


def draw(path: Path, policy: str, asked: Sequence[float], allocated: Sequence[float]) -> None:
    figure = Figure(figsize=(11, 4.5), dpi=120, layout="constrained")
    whole, gap = figure.subplots(1, 2, sharex=True)
    ideal = [min(percent, 100) for percent in asked]
    whole.plot(asked, ideal, "--", color="0.6", label="perfect packing")
    whole.plot(asked, allocated, label=policy)
    whole.set_title(f"GPUs allocated: {allocated[-1] if allocated else 0:.2f}% at the end")
    whole.legend(frameon=False, loc="lower right")
    gap.plot(asked, [best - real for best, real in zip(ideal, allocated, strict=True)], color="C3")
    gap.set_title("Left idle while tasks were dropped")
    for axes in (whole, gap):
        axes.set_xlabel("GPUs asked for so far, of the farm's capacity")
        axes.xaxis.set_major_formatter(PercentFormatter())
        axes.yaxis.set_major_formatter(PercentFormatter())
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        axes.grid(color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    with path.open("wb") as file:  # or a name without a suffix would be given one
        figure.savefig(file, format=path.suffix[1:].lower() or "png")
