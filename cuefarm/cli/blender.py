"""`cuefarm blender`."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import click

from cuefarm.authoring.job import Job, add_scene, job_spec, plan_scene
from cuefarm.authoring.mistakes import mistakes_in
from cuefarm.blender.findings import Finding, findings_of, refuse_errors
from cuefarm.blender.layers import RENDER
from cuefarm.blender.options import scene_options
from cuefarm.blender.plan import Plan
from cuefarm.cli.completion import file_names
from cuefarm.cli.follow import wait_for_success
from cuefarm.cli.options import field_options
from cuefarm.cli.output import say
from cuefarm.cli.repeats import range_option
from cuefarm.cli.submitting import (
    EndsInWords,
    job_from,
    job_options,
    submission_options,
    submit_job,
    would_wait,
)
from cuefarm.client.farm import Farm, check_spec, connect, submit_spec
from cuefarm.errors import Error
from cuefarm.model.fields import SCENE

_OWN_OPTIONS = ("blender", "output", "program", "arguments")


@click.command(cls=EndsInWords)
@click.argument("scene", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@range_option(help="[default: the scene's]")
@click.option(
    "--output",
    metavar="PATH",
    shell_complete=file_names,
    help="Such as out/beauty.####.  [default: the scene's]",
)
@field_options(each for key, each in SCENE.items() if key not in _OWN_OPTIONS)
@click.option(
    "--blender",
    "program",
    metavar="PATH",
    default="blender",
    envvar="CUEFARM_BLENDER",
    show_envvar=True,
    help=SCENE["program"].help,
)
@job_options
@submission_options
@click.option("--json", "as_json", is_flag=True, help="Print the id and the findings as an object.")
@click.argument("blender_options", nargs=-1)
def blender(
    scene: Path,
    blender_options: tuple[str, ...],
    wait: bool,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Check a Blender scene, render it, and print the job's id.

    Cycles renders on the booked cards. Without any, a frame takes all of a host's cores, or
    --cores. Every host must see the scene and its output folder.

    \b
      cuefarm blender shot.blend --gpus 1 --snapshot
      cuefarm blender shot.blend --frames 1-48 --output renders/ --movie --wait
      cuefarm blender shot.blend --gpu-memory 20G -- --scene Night --enable-autoexec
    """
    options |= {"blender": scene, "arguments": blender_options}
    submit = _submit_for_a_program if as_json else _submit_for_a_person
    submit(options, wait, dry_run)


def _submit_for_a_person(options: dict[str, Any], wait: bool, dry_run: bool) -> None:
    job, plan = _inspected(options)
    refuse_errors(findings := findings_of(plan), plan.options.force)
    add_scene(job, RENDER, plan, dry_run=dry_run)
    for part in plan.parts:
        say(f"Frames {part.frames} go to {part.names.main.for_blender}")
    if plan.movie:
        say(f"The movie goes to {plan.movie}")
    for finding in findings:
        say(finding.text)
    submit_job(job, wait, dry_run)


def _submit_for_a_program(options: dict[str, Any], wait: bool, dry_run: bool) -> None:
    with _printed_report() as report:
        job, plan = _inspected(options)
        report.frames, report.output = plan.frames, plan.scene.output.for_blender
        report.findings += findings_of(plan)
        refuse_errors(report.findings, plan.options.force)
        add_scene(job, RENDER, plan, dry_run=dry_run)
        with connect() as farm:
            _submit(farm, job, report, dry_run)
    if wait and report.id:
        with connect() as farm:
            wait_for_success(farm.job(report.id))


def _inspected(options: dict[str, Any]) -> tuple[Job, Plan]:
    of_scene = {key: options.pop(key) for key in SCENE}
    job, fields = job_from(options, of_scene["blender"].stem)
    return job, plan_scene(job, scene_options(of_scene, Path.cwd()), fields)


@dataclass
class _Report:
    """What --json prints."""

    id: str | None = None
    frames: str | None = None
    output: str | None = None
    findings: list[Finding] = field(default_factory=list)


@contextmanager
def _printed_report() -> Iterator[_Report]:
    """Prints the report however the command ends, with its warnings and its error as findings."""
    report = _Report()
    with warnings.catch_warnings(record=True) as warned:
        try:
            yield report
        except Error as error:
            errors = (each.text for each in report.findings if each.level == "error")
            if not any(text in str(error) for text in errors):
                report.findings.append(Finding("error", str(error)))
            raise
        finally:
            report.findings += [Finding("warning", str(each.message)) for each in warned]
            click.echo(json.dumps(asdict(report), indent=2))


def _submit(farm: Farm, job: Job, report: _Report, dry_run: bool) -> None:
    spec = job_spec(job)
    report.findings += [Finding("warning", text) for text in mistakes_in(spec)]
    if not dry_run:
        report.id = submit_spec(farm, spec).id
    elif never := [each for each in check_spec(farm, spec) if each.never_fits]:
        report.findings += [Finding("warning", would_wait(each)) for each in never]
        raise SystemExit(1)
