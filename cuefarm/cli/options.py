"""Options that several commands take."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from cuefarm.cli.completion import job_names, layer_names, pool_names

job_argument = click.argument("job", shell_complete=job_names)
layer_option = click.option(
    "--layer", metavar="NAME", shell_complete=layer_names, help="Only this layer."
)
range_option = functools.partial(
    click.option,
    "--frames",
    metavar="RANGE",
    multiple=True,
    callback=lambda context, option, ranges: ", ".join(ranges) if ranges else None,
)
frames_option = range_option(help="Only these, such as 1-10,25.")

_NEEDS = [
    click.option("--cores", metavar="N", help="For each frame: a number, or 'all'."),
    click.option("--memory", metavar="SIZE", help="Such as 16G.  [default: 256M]"),
    click.option("--gpus", metavar="N", help="Cards for each frame. Below 1, a share of one."),
    click.option("--gpu-share", metavar="PART", help="Of each card: 0.25, 1/3 or 'memory'."),
    click.option("--gpu-memory", metavar="SIZE", help="Needed on each card."),
    click.option("--gpu-model", metavar="PATTERN", multiple=True, help="Such as '*A100*'."),
    click.option("--gpu-link", metavar="LINK", help="Between its cards: nvlink, switch or numa."),
    click.option(
        "--tags", metavar="A,B", multiple=True, help="The host needs all. 'a|b' is either."
    ),
]


_EDITABLE = [
    click.option("--priority", type=int, help="Higher goes first in its show.  [default: 50]"),
    click.option("--max-cores", metavar="N", help="The most that the job holds at once."),
    click.option("--max-gpus", metavar="N", help="Likewise."),
    click.option("--rush/--no-rush", default=None, help="Go first, and preempt where pools allow."),
    click.option("--auto-eat/--no-auto-eat", default=None, help="Eat frames that would die."),
    *_NEEDS,
    click.option(
        "--pool",
        metavar="NAME",
        shell_complete=pool_names,
        help="Where to run.  [default: anywhere]",
    ),
    click.option("--retries", type=int, help="Extra attempts after a failure.  [default: 2]"),
    click.option("--timeout", metavar="TIME", help="Fail a frame that runs longer, such as 2h."),
    click.option("--log-timeout", metavar="TIME", help="Fail a frame that logs nothing for this."),
    click.option("--on-lost", metavar="requeue|hold", help="When a frame's end is not known."),
    click.option("--order", help="forward, reverse, or preview: first, middle and last go first."),
]

_Command = Callable[..., None]


def with_options(
    options: Sequence[Callable[[_Command], _Command]],
) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


needs_options = with_options(_NEEDS)
editable_options = with_options(_EDITABLE)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value not in (None, ())}
