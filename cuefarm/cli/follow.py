"""The commands that follow one job."""

import sys

import click

from cuefarm.cli.options import job_argument, layer_option
from cuefarm.cli.output import json_option, say, show
from cuefarm.client import SubmittedJob, connect
from cuefarm.records import SHORT_ID, frame_counts


@click.command()
@job_argument
@click.option("--timeout", metavar="SECONDS", type=click.FloatRange(0), help="Give up after this.")
def wait(job: str, timeout: float | None) -> None:
    """Wait for a job to end. The exit status is 0 only if it succeeded."""
    with connect() as farm:
        wait_for_success(farm.job(job), timeout)


@click.command()
@job_argument
@layer_option
@click.option("--frame", type=int, help="[default: a dead one, else a running one, else the first]")
@click.option("--attempt", type=int, help="From 1.  [default: the latest]")
@click.option("-f", "--follow", is_flag=True, help="Go on until the frame has ended.")
def logs(job: str, layer: str | None, frame: int | None, attempt: int | None, follow: bool) -> None:
    """Print a frame's log, fetched from its host.

    \b
      cuefarm logs lighting --layer beauty --frame 1012 -f
    """
    with connect() as farm:
        for text in farm.job(job).log(layer=layer, frame=frame, attempt=attempt, follow=follow):
            sys.stdout.write(text)
            sys.stdout.flush()


@click.command()
@job_argument
@json_option
def why(job: str, as_json: bool) -> None:
    """Say what a job's waiting frames wait for."""
    with connect() as farm:
        found = farm.job(job)
        show(
            found.why(),
            as_json,
            lambda wait: {"LAYER": wait.layer, ">WAITING": wait.frames, "REASON": wait.reason},
            f"No frame of {found.name!r} is waiting: {frame_counts(found.info())}.",
        )


def wait_for_success(job: SubmittedJob, timeout: float | None = None) -> None:
    """Exits with status 1, and the first failure, unless the job succeeds."""
    info = job.wait(timeout, progress=True)
    if info.state == "succeeded":
        return
    say(f"Job {job.name!r} {'was killed' if info.state == 'killed' else info.state}.")
    dead = (frame for frame in job.frames() if frame.state == "dead" and frame.attempts)
    if info.state == "failed" and (frame := next(dead, None)):
        cause = frame.reason or f"exit code {frame.exit_code}"
        say(f"Frame {frame.frame} of layer {frame.layer!r} died on {frame.host}: {cause}.")
        say(f"Its log: cuefarm logs {job.id[:SHORT_ID]}")
    sys.exit(1)
