"""`cuefarm depend`."""

import itertools

import click

from cuefarm.cli.layers import Layers
from cuefarm.cli.options import frames_option, job_argument, layers_option
from cuefarm.cli.output import json_option, print_records, say
from cuefarm.cli.repeats import each_option, range_option
from cuefarm.client.farm import connect
from cuefarm.client.submitted import add_dependencies
from cuefarm.model.records.jobs import DependencyInfo
from cuefarm.model.spec import WHENS, DependencySpec
from cuefarm.values.ranges import range_text

_number_argument = click.argument("number", type=int, required=False)


@click.group()
def depend() -> None:
    """List, add, satisfy or drop what a job waits for."""


@depend.command("list")
@job_argument
@json_option
def list_dependencies(job: str, as_json: bool) -> None:
    """List a job's dependencies, with their numbers.

    \b
      cuefarm depend list comp
    """
    with connect() as farm:
        print_records(farm.job(job).dependencies(), as_json, _row, "It depends on nothing.")


@depend.command()
@job_argument
@layers_option
@frames_option
@each_option("--on-job", "on_jobs", metavar="JOB", help="[default: the same job]")
@each_option("--on-layer", "on_layers", metavar="NAME")
@range_option("--on-frames")
@click.option("--when", type=click.Choice(WHENS), default="all")
@click.option("--offset", type=int, default=0, help="Frame N waits for frame N + this.")
@click.option("--any-outcome", is_flag=True, help="A failure releases it too.")
def add(
    job: str,
    layers: Layers,
    frames: str | None,
    on_jobs: tuple[str | None, ...],
    on_layers: Layers,
    on_frames: str | None,
    when: str,
    offset: int,
    any_outcome: bool,
) -> None:
    """Make a job, a layer or some frames wait.

    \b
      cuefarm depend add comp --on-job lighting --on-layer beauty --when each_frame
    """
    on = "any" if any_outcome else "success"
    frames, on_frames = (text and range_text(text) for text in (frames, on_frames))
    specs = [
        DependencySpec(layer, frames, on_job, on_layer, on_frames, when, offset, on)
        for layer, on_job, on_layer in itertools.product(layers, on_jobs, on_layers)
    ]
    with connect() as farm:
        add_dependencies(found := farm.job(job), specs)
        print_records(found.dependencies(), False, _row, "")


@depend.command()
@job_argument
@_number_argument
def satisfy(job: str, number: int | None) -> None:
    """Count one dependency, or all, as met.

    \b
      cuefarm depend satisfy comp 1
    """
    with connect() as farm:
        farm.job(job).satisfy(number)
    say("Satisfied.")


@depend.command()
@job_argument
@_number_argument
def drop(job: str, number: int | None) -> None:
    """Remove one dependency, or all.

    \b
      cuefarm depend drop comp 1
    """
    with connect() as farm:
        farm.job(job).drop(number)
    say("Dropped.")


def _row(info: DependencyInfo) -> dict[str, object]:
    return {
        ">NUMBER": info.number,
        "LAYER": info.layer,
        "FRAMES": info.frames,
        "ON JOB": info.on_job,
        "ON LAYER": info.on_layer,
        "ON FRAMES": info.on_frames,
        "WHEN": f"{info.when} {info.offset:+}" if info.offset else info.when,
        "OUTCOME": info.on,
        "NOTE": "satisfied by hand" if info.satisfied else "",
    }
