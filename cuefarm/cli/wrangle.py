"""The commands that change a job."""

from typing import Any

import click

from cuefarm.cli.options import field_options, frames_option, given, job_argument, layer_option
from cuefarm.cli.output import say
from cuefarm.client.farm import connect
from cuefarm.model.fields import JOB_EDITS, LAYER_EDITS
from cuefarm.values.units import counted

_NONE_DEAD = " None was dead: name others with --frames."


@click.command()
@job_argument
@layer_option
def pause(job: str, layer: str | None) -> None:
    """Start no more of a job's frames. Running ones go on.

    \b
      cuefarm pause lighting --layer denoise
    """
    with connect() as farm:
        (found := farm.job(job)).pause(layer=layer)
    say(f"Paused {_subject(found.name, layer)}.")


@click.command()
@job_argument
@layer_option
def resume(job: str, layer: str | None) -> None:
    """Let a paused job's frames start again.

    \b
      cuefarm resume lighting
    """
    with connect() as farm:
        (found := farm.job(job)).resume(layer=layer)
    say(f"Resumed {_subject(found.name, layer)}.")


@click.command()
@job_argument
@layer_option
@frames_option
def kill(job: str, layer: str | None, frames: str | None) -> None:
    """Make waiting and running frames dead. `retry` brings them back.

    \b
      cuefarm kill lighting
      cuefarm kill lighting --layer beauty --frames 1012
    """
    with connect() as farm:
        count = (found := farm.job(job)).kill(layer=layer, frames=frames)
    say(f"Killed {counted(count, 'frame')} of {_subject(found.name, layer)}.")


@click.command()
@job_argument
@layer_option
@frames_option
@click.option("--cause", metavar="ID", help="Only one group of `cuefarm failures`.")
@click.option("--dependants", is_flag=True, help="Also redo what depends on them.")
def retry(job: str, layer: str | None, frames: str | None, **more: Any) -> None:
    """Run the dead frames again, or those given, whatever their state.

    \b
      cuefarm retry lighting --layer beauty --frames 1001-1005
    """
    with connect() as farm:
        count = (found := farm.job(job)).retry(layer=layer, frames=frames, **more)
    hint = "" if count or frames else _NONE_DEAD
    say(f"Retrying {counted(count, 'frame')} of {_subject(found.name, layer)}.{hint}")


@click.command()
@job_argument
@layer_option
@frames_option
def eat(job: str, layer: str | None, frames: str | None) -> None:
    """Give up the dead frames, or those given, so that the job can succeed.

    \b
      cuefarm eat lighting --layer beauty --frames 1012
    """
    with connect() as farm:
        count = (found := farm.job(job)).eat(layer=layer, frames=frames)
    hint = "" if count or frames else _NONE_DEAD
    say(f"Ate {counted(count, 'frame')} of {_subject(found.name, layer)}.{hint}")


@click.command()
@job_argument
@layer_option
@frames_option
def done(job: str, layer: str | None, frames: str | None) -> None:
    """Count the dead frames, or those given, as succeeded: for frames rendered by hand.

    \b
      cuefarm done lighting --layer beauty --frames 1012
    """
    with connect() as farm:
        count = (found := farm.job(job)).mark_done(layer=layer, frames=frames)
    hint = "" if count or frames else _NONE_DEAD
    say(f"Marked {counted(count, 'frame')} of {_subject(found.name, layer)} done.{hint}")


@click.command()
@job_argument
@layer_option
@field_options([*JOB_EDITS.values(), *LAYER_EDITS.values()], whole=str)  # so that "none" passes
def edit(job: str, layer: str | None, **fields: Any) -> None:
    """Change a job, for the frames that start from now on. The value 'none' restores a default.

    \b
      cuefarm edit lighting --priority 80 --max-gpus 16
      cuefarm edit lighting --layer beauty --gpu-memory 24G --first 1050-1060
    """
    with connect() as farm:
        (found := farm.job(job)).edit(layer=layer, **given(fields))
    say(f"Changed {_subject(found.name, layer)}.")


def _subject(job: str, layer: str | None) -> str:
    return f"job {job!r}" if layer is None else f"layer {layer!r} of job {job!r}"
