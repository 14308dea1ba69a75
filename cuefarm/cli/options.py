"""Options that several commands take."""

from collections.abc import Callable

import click

job_argument = click.argument("job")
layer_option = click.option("--layer", metavar="NAME", help="Only this layer.")
frames_option = click.option("--frames", metavar="RANGE", help="Only these, such as 1-10,25.")

_NEEDS = [
    click.option("--cores", metavar="N", help="A number, or 'all'.  [default: 1, unpinned]"),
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


def needs_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_NEEDS):
        command = option(command)
    return command
