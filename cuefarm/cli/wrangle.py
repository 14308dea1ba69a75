"""The commands that change a job."""

import click

from cuefarm.cli.options import frames_option, job_argument, layer_option
from cuefarm.cli.output import say
from cuefarm.client import connect
from cuefarm.units import counted

_NONE_DEAD = " None was dead: name others with --frames."


@click.command()
@job_argument
@layer_option
def pause(job: str, layer: str | None) -> None:
    """Start no more of a job's frames. Running ones go on."""
    with connect() as farm:
        (found := farm.job(job)).pause(layer=layer)
    say(f"Paused {_subject(found.name, layer)}.")


@click.command()
@job_argument
@layer_option
def resume(job: str, layer: str | None) -> None:
    """Let a paused job's frames start again."""
    with connect() as farm:
        (found := farm.job(job)).resume(layer=layer)
    say(f"Resumed {_subject(found.name, layer)}.")


@click.command()
@job_argument
@layer_option
@frames_option
def kill(job: str, layer: str | None, frames: str | None) -> None:
    """Make waiting and running frames dead. `retry` brings them back."""
    with connect() as farm:
        count = (found := farm.job(job)).kill(layer=layer, frames=frames)
    say(f"Killed {counted(count, 'frame')} of {_subject(found.name, layer)}.")


@click.command()
@job_argument
@layer_option
@frames_option
def retry(job: str, layer: str | None, frames: str | None) -> None:
    """Run the dead frames again, or those given, whatever their state.

    \b
      cuefarm retry lighting --layer beauty --frames 1001-1005
    """
    with connect() as farm:
        count = (found := farm.job(job)).retry(layer=layer, frames=frames)
    hint = "" if count or frames else _NONE_DEAD
    say(f"Retrying {counted(count, 'frame')} of {_subject(found.name, layer)}.{hint}")


@click.command()
@job_argument
@layer_option
@frames_option
def eat(job: str, layer: str | None, frames: str | None) -> None:
    """Give up the dead frames, or those given, so that the job can succeed."""
    with connect() as farm:
        count = (found := farm.job(job)).eat(layer=layer, frames=frames)
    hint = "" if count or frames else _NONE_DEAD
    say(f"Ate {counted(count, 'frame')} of {_subject(found.name, layer)}.{hint}")


def _subject(job: str, layer: str | None) -> str:
    return f"job {job!r}" if layer is None else f"layer {layer!r} of job {job!r}"
