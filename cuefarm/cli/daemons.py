"""What the commands that run a server or an agent have in common."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from cuefarm.config import DEFAULT_ADDRESS, default_data_folder
from cuefarm.errors import Error
from cuefarm.folders import require_linux

data_option = click.option(
    "--data",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default=default_data_folder(),
    callback=lambda context, option, path: path.expanduser().absolute(),
    help="Where it keeps its state.",
)
listen_option = click.option(
    "--listen", metavar="HOST:PORT", default=DEFAULT_ADDRESS, help="Port 0 takes a free one."
)


@contextmanager
def needs_extra(name: str, *, any_system: bool = False) -> Iterator[None]:
    """Around the imports that only this extra provides."""
    if not any_system:
        require_linux(name)
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"Install it: pip install 'cuefarm[{name}]'"
        raise Error(f"The {name} needs {error.name}, which is missing. {remedy}") from None


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    for package in ("cuebot_py", "rqd_py"):
        logging.getLogger(package).setLevel(logging.INFO)
