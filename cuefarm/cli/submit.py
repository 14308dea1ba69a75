"""The commands that submit a job."""

import json
import os
import re
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click

from cuefarm.authoring.file_lines import Reference, blaming_job_file
from cuefarm.authoring.file_schema import job_schema
from cuefarm.authoring.job import job_spec
from cuefarm.authoring.job_file import read_job_file
from cuefarm.cli.completion import file_names
from cuefarm.cli.options import field_options, given, help_of, job_argument
from cuefarm.cli.repeats import pairs_option, range_option
from cuefarm.cli.submitting import (
    EndsInWords,
    job_from,
    job_options,
    submission_options,
    submit_job,
    submit_specs,
)
from cuefarm.client.farm import Farm, connect
from cuefarm.errors import InvalidInput, NotFound
from cuefarm.model.fields import JOB, LAYER
from cuefarm.opencue.job_spec import read_spec
from cuefarm.system.files import read_text

_OVERRIDES = (
    "show", "shot", "priority", "paused", "start_at", "due", "metadata", "notify", "max_cores",
    "max_gpus",
)  # fmt: skip


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@pairs_option("-p", "--parameter", "parameters", help="The value of a template's job parameter.")
@field_options(JOB[key] for key in _OVERRIDES)
@submission_options
def submit(
    file: Path, parameters: dict[str, str] | None, wait: bool, dry_run: bool, **fields: Any
) -> None:
    """Submit a job file, a template or an OpenCue spec, and print each job's id.

    A job file is YAML, JSON or TOML. A template is one of Open Job Description, or the folder of
    a job bundle. The job's options override what the file says.

    \b
      cuefarm submit lighting.yaml --dry-run
      cuefarm submit template.yaml -p Frames=1-100
      cuefarm submit spec.xml --wait
    """
    if file.suffix.lower() != ".xml" or parameters:
        job = read_job_file(file, parameters=parameters)
        for key, value in given(fields).items():
            setattr(job, key, job.metadata | value if key == "metadata" else value)
        spec = job_spec(job)
        is_template = any(layer.openjd for layer in spec.layers)
        with connect() as farm:
            blaming = blaming_job_file(file, partial(_has, farm))
            with nullcontext() if is_template else blaming:
                return submit_specs(farm, [spec], wait, dry_run)
    for key in given(fields):
        raise InvalidInput(f"An OpenCue spec takes no option for {key}. Set it in the file.")
    text = read_text(file)
    with connect() as farm:
        known = ([each.name for each in listed] for listed in (farm.services(), farm.pools()))
        try:
            specs = read_spec(text, *known)
        except InvalidInput as error:
            raise InvalidInput(f"{file}: {error}") from None
        return submit_specs(farm, specs, wait, dry_run)


def _has(farm: Farm, named: Reference) -> bool:
    try:
        if named.kind == "layer":
            return any(layer.name == named.name for layer in farm.job(named.job).layers())
        getattr(farm, named.kind)(named.name).info()
    except NotFound:
        return False
    return True


@click.command()
def schema() -> None:
    """Print the JSON Schema of job files, with which an editor completes and checks them.

    \b
      cuefarm schema > job.schema.json
      # yaml-language-server: $schema=job.schema.json      (a job file's first line)
    """
    click.echo(json.dumps(job_schema(), indent=2))


@click.command()
@job_argument
@click.option("--paused", is_flag=True, help="Start nothing until the copy is resumed.")
def resubmit(job: str, paused: bool) -> None:
    """Submit a copy of a job, and print the copy's id.

    \b
      cuefarm resubmit lighting
    """
    with connect() as farm:
        click.echo(farm.job(job).resubmit(paused=paused).id)


@click.command(cls=EndsInWords, context_settings={"allow_interspersed_args": False})
@range_option(help=help_of(LAYER["frames"]))
@job_options
@click.option("--layer", metavar="NAME", default="main", help="The layer's name.")
@field_options(field for field in LAYER.values() if field.is_from_scene)
@submission_options
@click.argument("command", nargs=-1, required=True, shell_complete=file_names)
def run(command: tuple[str, ...], layer: str, wait: bool, dry_run: bool, **options: Any) -> None:
    """Submit one command as a job, and print the job's id.

    A command given as one quoted string runs in the shell.

    \b
      cuefarm run --frames 1-24 --gpu-memory 20G -- blender -b shot.blend -f {frame}
      cuefarm run --frames 1-100 --chunk 10 --wait -- 'cd shot && render -s {start} -e {end}'
    """
    line = _shell_line(command)
    program = os.path.basename((line or command[0]).strip().partition(" ")[0])  # noqa: PTH119
    job, fields = job_from(options, program)
    job.add_layer(layer, line or command, **fields)
    submit_job(job, wait, dry_run)


def _shell_line(command: tuple[str, ...]) -> str | None:
    word, *others = command
    is_line = not others and re.search(r"[\s|&;<>$]", word) and not os.access(word, os.X_OK)
    return word if is_line else None
