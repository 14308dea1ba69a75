"""What the commands that submit a job have in common."""

import os
import re
from typing import Any

import click

from cuefarm.authoring.dependency import Dependency
from cuefarm.authoring.job import Job, job_spec
from cuefarm.authoring.mistakes import mistakes_in
from cuefarm.cli.completion import job_names
from cuefarm.cli.follow import wait_for_success
from cuefarm.cli.options import field_options, given, with_options
from cuefarm.cli.output import say
from cuefarm.client.farm import Farm, check_spec, connect, submit_spec
from cuefarm.client.submitted import SubmittedJob
from cuefarm.errors import InvalidInput
from cuefarm.model.fields import JOB, LAYER
from cuefarm.model.records.jobs import Wait
from cuefarm.model.spec import DependencySpec, JobSpec
from cuefarm.opencue.job_spec import alone, with_job_ids

_NO_PROGRAM = re.compile(r"[\d,]*([-\u2013\u2014]|$)")
"""The rest of a range, or an option with a pasted dash."""


class EndsInWords(click.Command):
    """Its last argument takes all that is left, and would take a slip among the options too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        after_dashes = len(args) - args.index("--") - 1 if "--" in args else None
        left = super().parse_args(ctx, args)
        last = self.params[-1]
        words: list[str] = list(ctx.params.get(last.name or "") or ())
        if after_dashes is not None:
            is_stray = len(words) > after_dashes
        else:
            is_stray = bool(words and (not last.required or _NO_PROGRAM.match(words[0])))
        if is_stray and not ctx.resilient_parsing:
            raise click.UsageError(
                f"{words[0]!r} is no option. Quote a value that holds a space, and put -- before "
                "the words that are meant for the program.",
                ctx,
            )
        return left


_NOT_FROM_TABLE = ("name", "env", "after", "layers", "command", "frames")

job_options = with_options(
    [
        click.option("--name", help="The job's name.  [default: the program's or the scene's]"),
        field_options(field for key, field in JOB.items() if key not in _NOT_FROM_TABLE),
        click.option("--env", metavar="NAME=VALUE", multiple=True, help="NAME alone takes yours."),
        field_options(
            f for f in LAYER.values() if not (f.key in _NOT_FROM_TABLE or f.is_from_scene)
        ),
        click.option(
            "--after", metavar="JOB", multiple=True, shell_complete=job_names, help="Wait for it."
        ),
    ]
)
submission_options = with_options(
    [
        click.option("--wait", is_flag=True, help="Show progress. Exit with 0 only on success."),
        click.option(
            "--dry-run", is_flag=True, help="Only check it. Exit with 1 if a layer could never run."
        ),
    ]
)


def job_from(options: dict[str, Any], named_after: str) -> tuple[Job, dict[str, Any]]:
    """Returns the job without layers, and the options that are left for one."""
    of_layer = given(options)
    of_job = {key: of_layer.pop(key) for key in JOB if key in of_layer}
    of_job.setdefault("name", re.sub(r"[^\w.+-]+", "_", named_after).strip("._")[:40] or "command")
    of_job["env"] = dict(map(_variable, of_job.get("env", ())))
    of_job["after"] = [Dependency(DependencySpec(on_job=each)) for each in of_job.get("after", ())]
    return Job(**of_job), of_layer


def submit_job(job: Job, wait: bool, dry_run: bool) -> None:
    with connect() as farm:
        submit_specs(farm, [job_spec(job)], wait, dry_run)


def submit_specs(farm: Farm, specs: list[JobSpec], wait: bool, dry_run: bool) -> None:
    """Submits jobs.

    Several are all checked first, so that a fault in the last leaves none behind.
    """
    for spec in specs:
        for mistake in mistakes_in(spec):
            say(mistake)
    never = False
    for spec in specs if dry_run or len(specs) > 1 else ():
        waits = check_spec(farm, alone(spec, [each for each in specs if each is not spec]))
        never |= any(each.never_fits for each in waits)
        for each in waits if dry_run else ():
            say(would_wait(each))
        if dry_run:
            say(f"Job {spec.name!r} is valid, and was not submitted.")
    if dry_run:
        raise SystemExit(never)
    submitted: list[SubmittedJob] = []
    for spec in specs:
        ids = {asked.name: job.id for asked, job in zip(specs, submitted, strict=False)}
        submitted.append(submit_spec(farm, with_job_ids(spec, ids)))
        if submitted[-1].name != spec.name:
            say(f"The house rules named it {submitted[-1].name!r}.")
        click.echo(submitted[-1].id)
    for job in submitted if wait else ():
        wait_for_success(job)


def would_wait(wait: Wait) -> str:
    verb = "never start" if wait.never_fits else "wait"
    return f"Layer {wait.layer!r} would {verb}. {wait.reason}"


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise InvalidInput(f"--env {text!r} has no value, and is not set here. Write {name}=VALUE.")
    return name, value if equals else os.environ[name]
