"""The commands that change a job."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from cuefarm.cli.layers import Layers, each_job, where_found
from cuefarm.cli.options import field_options, frames_option, given
from cuefarm.cli.output import say
from cuefarm.cli.repeats import each_option
from cuefarm.client.submitted import SubmittedJob, no_such_cause
from cuefarm.model.fields import JOB_EDITS, LAYER_EDITS
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.values.units import counted

_NONE_DEAD = " None was dead: name others with --frames."


@click.command()
@each_job
def pause(job: SubmittedJob, layers: Layers) -> None:
    """Start no more of a job's frames. Running ones go on.

    \b
      cuefarm pause lighting --layer denoise
    """
    for layer in layers:
        job.pause(layer=layer)
        say(f"Paused {_subject(job.name, [layer])}.")


@click.command()
@each_job
def resume(job: SubmittedJob, layers: Layers) -> None:
    """Let a paused job's frames start again.

    \b
      cuefarm resume lighting
    """
    for layer in layers:
        job.resume(layer=layer)
        say(f"Resumed {_subject(job.name, [layer])}.")
    _say_if_parked(job, layers)


@click.command()
@each_job
@frames_option
def park(job: SubmittedJob, layers: Layers, frames: str | None) -> None:
    """Freeze a job's running frames, free their cores and cards, and start no more.

    With --frames, only those are frozen, and others may start. A frame that cannot be parked is
    stopped and requeued, without spending a retry.

    \b
      cuefarm park lighting
      cuefarm park lighting --layer beauty --frames 1012
    """
    known = {entry.number for entry in job.history()}
    count, which = _apply(SubmittedJob.park, job, layers, frames)
    requeued = [e for e in job.history() if e.kind == "parking" and e.number not in known]
    if not frames:
        hint = f" It starts nothing until {_typed('unpark', job, layers)}."
    else:
        hint = "" if count or requeued else " Only frames that are running can be parked."
    say(f"Parking {which}.{hint}")
    for entry in requeued:
        say(entry.text)
    if count:
        say(f"A frame that its host fails to park is requeued. {_typed('history', job)} says why.")


@click.command()
@each_job
@frames_option
def unpark(job: SubmittedJob, layers: Layers, frames: str | None) -> None:
    """Let parked frames go on where they were, and the job start others.

    \b
      cuefarm unpark lighting
    """
    count, which = _apply(SubmittedJob.unpark, job, layers, frames)
    hint = " Each goes on once its host has room." if count else ""
    say(f"Unparking {which}.{hint}")
    info = job.info()
    if info.frames_parked > count:
        say(f"Others are parked too. {_typed('why', job)} says what they wait for.")
    _say_if_parked(job, layers)
    paused = [None] if info.state == "paused" else _marked(job, layers, "paused")
    _say_halted(job, paused, "paused", "resume")


@click.command()
@each_job
@frames_option
def kill(job: SubmittedJob, layers: Layers, frames: str | None) -> None:
    """Make waiting and running frames dead. `retry` brings them back.

    \b
      cuefarm kill lighting comp
      cuefarm kill lighting --layer beauty --frames 1012
    """
    _, which = _apply(SubmittedJob.kill, job, layers, frames)
    say(f"Killed {which}.")


@click.command()
@each_job
@frames_option
@each_option("--cause", "causes", metavar="ID", help="Only this group of `cuefarm failures`.")
@click.option("--dependants", is_flag=True, help="Also redo what depends on them.")
def retry(job: SubmittedJob, layers: Layers, frames: str | None, **more: Any) -> None:
    """Run the dead frames again, or those given, whatever their state.

    \b
      cuefarm retry lighting --layer beauty --frames 1001-1005
    """
    count, which = _apply(partial(_retry_causes, **more), job, layers, frames)
    hint = " Retries start afresh." if count else "" if frames else _NONE_DEAD
    also = ", counting those that depend on it" if more["dependants"] and count else ""
    say(f"Retrying {which}{also}.{hint}")


@click.command()
@each_job
@frames_option
def eat(job: SubmittedJob, layers: Layers, frames: str | None) -> None:
    """Give up the dead frames, or those given, so that the job can succeed.

    \b
      cuefarm eat lighting --layer beauty --frames 1012
    """
    count, which = _apply(SubmittedJob.eat, job, layers, frames)
    hint = "" if count or frames else _NONE_DEAD
    say(f"Ate {which}.{hint}")


@click.command()
@each_job
@frames_option
def done(job: SubmittedJob, layers: Layers, frames: str | None) -> None:
    """Count the dead frames, or those given, as succeeded: for frames rendered by hand.

    \b
      cuefarm done lighting --layer beauty --frames 1012
    """
    count, which = _apply(SubmittedJob.mark_done, job, layers, frames)
    hint = "" if count or frames else _NONE_DEAD
    say(f"Marked {which} done.{hint}")


@click.command()
@each_job
@field_options([*JOB_EDITS.values(), *LAYER_EDITS.values()], whole=str)  # so that "none" passes
def edit(job: SubmittedJob, layers: Layers, **fields: Any) -> None:
    """Change a job, for the frames that start from now on. The value 'none' restores a default.

    \b
      cuefarm edit lighting --priority 80 --max-gpus 16
      cuefarm edit lighting --layer beauty --gpu-memory 24G --first 1050-1060
      cuefarm edit lighting --layer beauty --frames 1001-1120 --env QUALITY=high --env DEBUG=none
    """
    if env := fields["env"]:
        fields["env"] = {name: None if value == "none" else value for name, value in env.items()}
    for layer in layers:
        job.edit(layer=layer, **given(fields))
        say(f"Changed {_subject(job.name, [layer])}.")


def _apply(
    method: Callable[..., int], job: SubmittedJob, layers: Layers, frames: str | None
) -> tuple[int, str]:
    """Returns how many frames a method touched, and words for them."""
    count = sum(where_found(layers, lambda layer: method(job, layer=layer, frames=frames)))
    return count, f"{counted(count, 'frame')} of {_subject(job.name, layers)}"


def _say_if_parked(job: SubmittedJob, layers: Layers) -> None:
    parked = [None] if job.info().parked else _marked(job, layers, "parked")
    _say_halted(job, parked, "parked", "unpark")


def _marked(job: SubmittedJob, layers: Layers, mark: str) -> list[str | None]:
    """Returns those of the named layers that are `paused`, or those that are `parked`."""
    return [
        x.name for x in job.layers() if getattr(x, mark) and {None, x.name, x.group} & {*layers}
    ]


def _say_halted(job: SubmittedJob, layers: Sequence[str | None], mark: str, remedy: str) -> None:
    """Says that these layers still start nothing, since pausing and parking are undone apart."""
    if layers:
        command = _typed(remedy, job, layers)
        say(f"Still {mark}: {_subject(job.name, layers)}. Nothing starts there until {command}.")


def _typed(command: str, job: SubmittedJob, layers: Sequence[str | None] = ()) -> str:
    """Returns a command as it would be typed for these layers."""
    options = "".join(f" --layer {shlex.quote(name)}" for name in layers if name)
    return f"`cuefarm {command} {job.id[:SHORT_ID]}{options}`"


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
