"""The commands that follow one job."""

import re
import sys
import textwrap
import time

import click

from cuefarm.cli.completion import layer_names
from cuefarm.cli.options import job_argument, jobs_argument
from cuefarm.cli.output import json_option, print_records, say, say_gpu_lessons
from cuefarm.cli.pictures import say_bad_pictures
from cuefarm.cli.repeats import single_option
from cuefarm.client.farm import connect
from cuefarm.client.submitted import SubmittedJob
from cuefarm.model.records.frames import Failure
from cuefarm.model.records.jobs import SHORT_ID, frame_counts
from cuefarm.model.tasks import parameters_text
from cuefarm.values.display import inert_log
from cuefarm.values.units import counted

_CAUSES_SHOWN = 3


@click.command()
@jobs_argument
@click.option("--timeout", metavar="SECONDS", type=click.FloatRange(0), help="Give up after this.")
def wait(job: tuple[str, ...], timeout: float | None) -> None:
    """Wait for jobs to end. The exit status is 0 only if they all succeeded.

    \b
      cuefarm wait lighting && ./publish.sh
    """
    began, successes = time.monotonic(), list[bool]()
    with connect() as farm:
        for each in list(map(farm.job, job)):
            spent = time.monotonic() - began if successes else 0
            successes.append(_await_end(each, timeout and max(timeout - spent, 0)))
    if not all(successes):
        sys.exit(1)


@click.command()
@job_argument
@single_option("--layer", metavar="NAME", shell_complete=layer_names, help="Of this layer.")
@single_option(
    "--frame", type=int, help="[default: a dead one, else a running one, else the first]"
)
@single_option("--attempt", type=int, help="From 1.  [default: the latest]")
@click.option("-f", "--follow", is_flag=True, help="Go on until the frame has ended.")
def logs(job: str, layer: str | None, frame: int | None, attempt: int | None, follow: bool) -> None:
    """Print a frame's log, fetched from its host.

    \b
      cuefarm logs lighting --layer beauty --frame 1012 -f
    """
    with connect() as farm:
        for text in farm.job(job).log(layer=layer, frame=frame, attempt=attempt, follow=follow):
            sys.stdout.write(inert_log(text) if sys.stdout.isatty() else text)
            sys.stdout.flush()


@click.command()
@job_argument
@json_option
def why(job: str, as_json: bool) -> None:
    """Say what a job's waiting and parked frames wait for.

    \b
      cuefarm why lighting
    """
    with connect() as farm:
        found = farm.job(job)
        print_records(
            waits := found.why(),
            as_json,
            lambda wait: {"LAYER": wait.layer, ">WAITING": wait.frames, "REASON": wait.reason},
            f"No frame of {found.name!r} is waiting: {frame_counts(found.info())}.",
        )
        if not as_json:
            told = {wait.layer for wait in waits if wait.kind not in ("depend", "held", "parked")}
            say_gpu_lessons(layer for layer in found.layers() if layer.name not in told)


@click.command()
@job_argument
@json_option
def failures(job: str, as_json: bool) -> None:
    """List a job's dead frames by cause. `cuefarm retry JOB --cause ID` retries one group.

    \b
      cuefarm failures lighting
    """
    with connect() as farm:
        groups = (found := farm.job(job)).failures()
    total = sum(group.count for group in groups)
    print_records(
        groups,
        as_json,
        lambda group: _failure_row(group, total),
        f"No frame of {found.name!r} is dead.",
    )


def _failure_row(group: Failure, total: int) -> dict[str, object]:
    return {
        "ID": group.id,
        ">DEAD": f"{group.count} of {total}",
        "LAYER": group.layer,
        "FRAMES": textwrap.shorten(group.frames.replace(",", ", "), 30, placeholder="..."),
        ">EXIT": group.exit_code,
        "CAUSE": group.cause,
    }


def wait_for_success(job: SubmittedJob) -> None:
    """Exits with status 1, and the commonest failures, unless the job succeeds."""
    if not _await_end(job, None):
        sys.exit(1)


def _await_end(job: SubmittedJob, timeout: float | None) -> bool:
    """Returns whether the job succeeded, and says why if it did not."""
    info = job.wait(timeout, progress=True)
    say_bad_pictures(job)
    if info.state == "succeeded":
        return True
    say(f"Job {job.name!r} {'was killed' if info.state == 'killed' else info.state}.")
    if info.state == "failed":
        retries = {layer.name: layer.retries for layer in job.layers()}
        for group in job.failures()[:_CAUSES_SHOWN]:
            say(f"{group.count} of {info.frames['dead']} dead, in {group.layer!r}: {group.cause}")
            _say_attempts(job, group, retries[group.layer])
        say(f"A log: cuefarm logs {job.id[:SHORT_ID]}")
    return False


def _say_attempts(job: SubmittedJob, group: Failure, retries: int) -> None:
    """Says how often the first frame of a group ran, since the others' counts may differ."""
    [frame] = job.frames(layer=group.layer, frames=re.split(r"(?<=\d)\D", group.frames)[0])
    if frame.attempts:
        ran_out = group.exit_code is not None and frame.attempts > retries
        ending = ", with no retry left" if ran_out else ""
        task = f" ({parameters_text(frame.parameters)})" if frame.parameters else ""
        say(f"  Frame {frame.frame}{task} died after {counted(frame.attempts, 'attempt')}{ending}.")
