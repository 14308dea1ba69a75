"""`cuefarm server`."""

from pathlib import Path

import click

from cuefarm.cli.daemons import data_option, listen_option, needs_extra, start_logging


@click.command()
@data_option
@listen_option
@click.option(
    "--database",
    metavar="URL",
    envvar="CUEFARM_DATABASE",
    show_envvar=True,
    help="A PostgreSQL to use, instead of a private one in the data folder.",
)
def server(data: Path, listen: str, database: str | None) -> None:
    """Run the dispatcher.

    It writes client.toml, with its address and token, into the data folder.

    \b
      cuefarm server
      cuefarm server --listen 0.0.0.0:8450 --database postgresql://cuefarm@db/cuefarm
    """
    with needs_extra("server"):
        from cuebot_py.server import run_server
    start_logging()
    run_server(data, listen, database)
