"""`cuefarm run`."""

import os
import re
from contextlib import suppress
from typing import Any

import click

from cuefarm.cli.follow import wait_for_success
from cuefarm.cli.options import needs_options
from cuefarm.cli.output import say
from cuefarm.client import SubmittedJob, connect
from cuefarm.errors import InvalidInput, Unreachable
from cuefarm.job import Job

_JOB_FIELDS = ("show", "shot", "priority", "paused", "cwd", "user")


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The job's name.  [default: the program's]")
@click.option("--show", help="[default: default]")
@click.option("--shot")
@click.option("--priority", type=int, help="Higher goes first.  [default: 50]")
@click.option("--paused", is_flag=True, help="Start nothing until `cuefarm resume`.")
@click.option("--env", metavar="NAME=VALUE", multiple=True, help="NAME alone takes your value.")
@click.option("--cwd", metavar="DIR", help="Where frames run.  [default: here]")
@click.option("--user", help="The job's owner.  [default: you]")
@click.option("--layer", metavar="NAME", default="main", help="The layer's name.")
@click.option("--frames", metavar="RANGE", help="Such as 1-100, 1-100x5 or 1,5,9.  [default: 1]")
@click.option("--chunk", type=int, help="Frames per attempt.  [default: 1]")
@needs_options
@click.option("--service", metavar="NAME", help="A preset for the fields above.")
@click.option("--units", type=int, help="How many of the service.  [default: 1]")
@click.option("--pool", metavar="NAME", help="Where to run.  [default: anywhere]")
@click.option("--retries", type=int, help="Extra attempts after a failure.  [default: 2]")
@click.option("--wait", is_flag=True, help="Show progress, and exit with 0 only if it succeeds.")
@click.argument("command", nargs=-1, required=True)
def run(
    command: tuple[str, ...],
    name: str | None,
    layer: str,
    env: tuple[str, ...],
    wait: bool,
    **fields: Any,
) -> None:
    """Submit one command as a job, and print the job's id.

    A command given as one quoted string runs in the shell.

    \b
      cuefarm run --frames 1-24 --gpu-memory 20G -- blender -b shot.blend -f {frame}
      cuefarm run --frames 1-100 --chunk 10 --wait -- 'render -s {start} -e {end} | tee log'
    """
    given = {field: value for field, value in fields.items() if value not in (None, ())}
    of_job = {field: given.pop(field) for field in _JOB_FIELDS if field in given}
    line = _shell_line(command)
    program = os.path.basename((line or command[0]).strip().partition(" ")[0])  # noqa: PTH119
    default_name = re.sub(r"[^\w.+-]+", "_", program).strip("._")[:40] or "command"
    job = Job(default_name if name is None else name, env=dict(map(_variable, env)), **of_job)
    job.add_layer(layer, line or command, **given)
    with connect() as farm:
        submitted = farm.submit(job)
        click.echo(submitted.id)
        if wait:
            wait_for_success(submitted)
        else:
            _warn_if_stuck(submitted)


def _shell_line(command: tuple[str, ...]) -> str | None:
    word, *others = command
    is_line = not others and re.search(r"[\s|&;<>$]", word) and not os.access(word, os.X_OK)
    return word if is_line else None


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise InvalidInput(f"--env {text!r} has no value, and is not set here. Write {name}=VALUE.")
    return name, value if equals else os.environ[name]


def _warn_if_stuck(job: SubmittedJob) -> None:
    with suppress(Unreachable):  # the job is stored, so this must not look like a failure
        for wait in job.why():
            if wait.never_fits:
                say(f"The job is queued, but cannot start. {wait.reason}")
