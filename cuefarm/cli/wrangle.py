"""The commands that change a job."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from cuefarm.cli.layers import Layers, checked_layers, where_found
from cuefarm.cli.options import field_options, frames_option, given, job_argument, layers_option
from cuefarm.cli.output import say
from cuefarm.cli.repeats import each_option
from cuefarm.client.farm import connect
from cuefarm.client.submitted import SubmittedJob, no_such_cause
from cuefarm.model.fields import JOB_EDITS, LAYER_EDITS
from cuefarm.values.units import counted

_NONE_DEAD = " None was dead: name others with --frames."


@click.command()
@job_argument
@layers_option
def pause(job: str, layers: Layers) -> None:
    """Start no more of a job's frames. Running ones go on.

    \b
      cuefarm pause lighting --layer denoise
    """
    with connect() as farm:
        for layer in checked_layers(found := farm.job(job), layers):
            found.pause(layer=layer)
            say(f"Paused {_subject(found.name, [layer])}.")


@click.command()
@job_argument
@layers_option
def resume(job: str, layers: Layers) -> None:
    """Let a paused job's frames start again.

    \b
      cuefarm resume lighting
    """
    with connect() as farm:
        for layer in checked_layers(found := farm.job(job), layers):
            found.resume(layer=layer)
            say(f"Resumed {_subject(found.name, [layer])}.")


@click.command()
@job_argument
@layers_option
@frames_option
def kill(job: str, layers: Layers, frames: str | None) -> None:
    """Make waiting and running frames dead. `retry` brings them back.

    \b
      cuefarm kill lighting
      cuefarm kill lighting --layer beauty --frames 1012
    """
    _, which = _wrangle(SubmittedJob.kill, job, layers, frames)
    say(f"Killed {which}.")


@click.command()
@job_argument
@layers_option
@frames_option
@each_option("--cause", "causes", metavar="ID", help="Only this group of `cuefarm failures`.")
@click.option("--dependants", is_flag=True, help="Also redo what depends on them.")
def retry(job: str, layers: Layers, frames: str | None, **more: Any) -> None:
    """Run the dead frames again, or those given, whatever their state.

    \b
      cuefarm retry lighting --layer beauty --frames 1001-1005
    """
    count, which = _wrangle(partial(_retry_causes, **more), job, layers, frames)
    hint = " Retries start afresh." if count else "" if frames else _NONE_DEAD
    say(f"Retrying {which}.{hint}")


@click.command()
@job_argument
@layers_option
@frames_option
def eat(job: str, layers: Layers, frames: str | None) -> None:
    """Give up the dead frames, or those given, so that the job can succeed.

    \b
      cuefarm eat lighting --layer beauty --frames 1012
    """
    count, which = _wrangle(SubmittedJob.eat, job, layers, frames)
    hint = "" if count or frames else _NONE_DEAD
    say(f"Ate {which}.{hint}")


@click.command()
@job_argument
@layers_option
@frames_option
def done(job: str, layers: Layers, frames: str | None) -> None:
    """Count the dead frames, or those given, as succeeded: for frames rendered by hand.

    \b
      cuefarm done lighting --layer beauty --frames 1012
    """
    count, which = _wrangle(SubmittedJob.mark_done, job, layers, frames)
    hint = "" if count or frames else _NONE_DEAD
    say(f"Marked {which} done.{hint}")


@click.command()
@job_argument
@layers_option
@field_options([*JOB_EDITS.values(), *LAYER_EDITS.values()], whole=str)  # so that "none" passes
def edit(job: str, layers: Layers, **fields: Any) -> None:
    """Change a job, for the frames that start from now on. The value 'none' restores a default.

    \b
      cuefarm edit lighting --priority 80 --max-gpus 16
      cuefarm edit lighting --layer beauty --gpu-memory 24G --first 1050-1060
    """
    with connect() as farm:
        for layer in checked_layers(found := farm.job(job), layers):
            found.edit(layer=layer, **given(fields))
            say(f"Changed {_subject(found.name, [layer])}.")


def _wrangle(
    method: Callable[..., int], job: str, layers: Layers, frames: str | None
) -> tuple[int, str]:
    """Returns how many frames a method touched, and words for them."""
    with connect() as farm:
        checked_layers(found := farm.job(job), layers)
        count = sum(where_found(layers, lambda layer: method(found, layer=layer, frames=frames)))
    return count, f"{counted(count, 'frame')} of {_subject(found.name, layers)}"


def _retry_causes(job: SubmittedJob, *, causes: Sequence[str | None], **arguments: Any) -> int:
    """Retries the frames of each cause, once all the causes are known to exist."""
    if len(causes) > 1:
        known = {group.id for group in job.failures()}
        for cause in (cause for cause in causes if cause not in known):
            raise no_such_cause(str(cause))
    return sum(where_found(causes, lambda cause: job.retry(cause=cause, **arguments)))


def _subject(job: str, layers: Sequence[str | None]) -> str:
    if None in layers:
        return f"job {job!r}"
    return f"layer{'s' * (len(layers) > 1)} {', '.join(map(repr, layers))} of job {job!r}"
