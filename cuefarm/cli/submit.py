"""The commands that submit a job."""

import json
import os
import re
from pathlib import Path
from typing import Any

import click

from cuefarm.cli.follow import wait_for_success
from cuefarm.cli.options import editable_options, given, job_argument
from cuefarm.cli.output import say
from cuefarm.client import Farm, check_spec, connect, submit_spec
from cuefarm.dependency import Dependency
from cuefarm.errors import InvalidInput
from cuefarm.files import read_text
from cuefarm.job import Job, job_spec
from cuefarm.job_file import read_job_file
from cuefarm.job_schema import job_schema
from cuefarm.opencue.job_spec import alone, linked, read_spec
from cuefarm.spec import DependencySpec, JobSpec
from cuefarm.submitted import SubmittedJob

_JOB_FIELDS = (
    "show", "shot", "priority", "paused", "cwd", "user", "max_cores", "max_gpus", "rush",
    "auto_eat",
)  # fmt: skip

_wait_option = click.option(
    "--wait", is_flag=True, help="Show progress, and exit with 0 only if it succeeds."
)
_dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Only check it. Exit with 1 if a layer could never run."
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_wait_option
@_dry_run_option
def submit(file: Path, wait: bool, dry_run: bool) -> None:
    """Submit a job file in YAML, JSON or TOML, or an OpenCue spec, and print each job's id.

    \b
      cuefarm submit lighting.yaml --dry-run
      cuefarm submit spec.xml --wait
    """
    if file.suffix.lower() != ".xml":
        return _submit(read_job_file(file), wait, dry_run)
    text = read_text(file)
    with connect() as farm:
        known = ([each.name for each in listed] for listed in (farm.services(), farm.pools()))
        try:
            specs = read_spec(text, *known)
        except InvalidInput as error:
            raise InvalidInput(f"{file}: {error}") from None
        return _submit_specs(farm, specs, wait, dry_run)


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
def resubmit(job: str) -> None:
    """Submit a copy of a job, and print the copy's id.

    \b
      cuefarm resubmit lighting
    """
    with connect() as farm:
        click.echo(farm.job(job).resubmit().id)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The job's name.  [default: the program's]")
@click.option("--show", help="[default: default]")
@click.option("--shot")
@click.option("--paused", is_flag=True, help="Start nothing until `cuefarm resume`.")
@click.option("--env", metavar="NAME=VALUE", multiple=True, help="NAME alone takes your value.")
@click.option("--cwd", metavar="DIR", help="Where frames run.  [default: here]")
@click.option("--user", help="The job's owner.  [default: you]")
@click.option("--layer", metavar="NAME", default="main", help="The layer's name.")
@click.option("--frames", metavar="RANGE", help="Such as 1-100, 1-100x5 or 1,5,9.  [default: 1]")
@click.option("--chunk", type=int, help="Frames per attempt.  [default: 1]")
@editable_options
@click.option("--service", metavar="NAME", help="A preset of resources.")
@click.option("--units", type=int, help="How many of the service.  [default: 1]")
@click.option("--limits", metavar="A,B", multiple=True, help="Licences that each frame needs.")
@click.option("--outputs", metavar="PATH", multiple=True, help="Such as out.{frame:04}.exr.")
@click.option("--check-outputs", is_flag=True, help="Fail a frame that does not write them.")
@click.option("--sequential", is_flag=True, help="Each frame waits for the one before.")
@click.option("--after", metavar="JOB", multiple=True, help="Wait for this job.")
@_wait_option
@_dry_run_option
@click.argument("command", nargs=-1, required=True)
def run(
    command: tuple[str, ...],
    name: str | None,
    layer: str,
    env: tuple[str, ...],
    after: tuple[str, ...],
    wait: bool,
    dry_run: bool,
    **fields: Any,
) -> None:
    """Submit one command as a job, and print the job's id.

    A command given as one quoted string runs in the shell.

    \b
      cuefarm run --frames 1-24 --gpu-memory 20G -- blender -b shot.blend -f {frame}
      cuefarm run --frames 1-100 --chunk 10 --wait -- 'render -s {start} -e {end} | tee log'
    """
    of_layer = given(fields)
    of_job = {field: of_layer.pop(field) for field in _JOB_FIELDS if field in of_layer}
    of_job["after"] = [Dependency(DependencySpec(on_job=each)) for each in after]
    line = _shell_line(command)
    program = os.path.basename((line or command[0]).strip().partition(" ")[0])  # noqa: PTH119
    default_name = re.sub(r"[^\w.+-]+", "_", program).strip("._")[:40] or "command"
    job = Job(default_name if name is None else name, env=dict(map(_variable, env)), **of_job)
    job.add_layer(layer, line or command, **of_layer)
    _submit(job, wait, dry_run)


def _submit(job: Job, wait: bool, dry_run: bool) -> None:
    with connect() as farm:
        _submit_specs(farm, [job_spec(job)], wait, dry_run)


def _submit_specs(farm: Farm, specs: list[JobSpec], wait: bool, dry_run: bool) -> None:
    """Several are all checked first, so that a fault in the last leaves none behind."""
    never = False
    for spec in specs if dry_run or len(specs) > 1 else ():
        waits = check_spec(farm, alone(spec, [each for each in specs if each is not spec]))
        never |= any(each.never_fits for each in waits)
        for each in waits if dry_run else ():
            verb = "never start" if each.never_fits else "wait"
            say(f"Layer {each.layer!r} would {verb}. {each.reason}")
        if dry_run:
            say(f"Job {spec.name!r} is valid, and was not submitted.")
    if dry_run:
        raise SystemExit(never)
    submitted: list[SubmittedJob] = []
    for spec in specs:
        submitted.append(submit_spec(farm, linked(spec, {job.name: job.id for job in submitted})))
        click.echo(submitted[-1].id)
    for job in submitted if wait else ():
        wait_for_success(job)


def _shell_line(command: tuple[str, ...]) -> str | None:
    word, *others = command
    is_line = not others and re.search(r"[\s|&;<>$]", word) and not os.access(word, os.X_OK)
    return word if is_line else None


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise InvalidInput(f"--env {text!r} has no value, and is not set here. Write {name}=VALUE.")
    return name, value if equals else os.environ[name]
