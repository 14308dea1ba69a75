"""`cuefarm server` and `cuefarm simulate`."""

from pathlib import Path
from typing import Any

import click

from cuefarm.cli.daemons import data_option, listen_option, needs_extra, start_logging
from cuefarm.settings import POLICIES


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


_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--hosts", metavar="CSV", type=_FILE, required=True, help="The farm.")
@click.option("--tasks", metavar="CSV", type=_FILE, required=True, help="The work.")
@click.option("--policy", metavar="P", default=POLICIES[0], help=f"One of {', '.join(POLICIES)}.")
@click.option(
    "--demand",
    metavar="RATIO",
    type=float,
    help="Shuffle, and copy or drop tasks until they ask for this much of the GPUs.",
)
@click.option("--seed", metavar="N", type=int, help="For --demand.  [default: 0]")
@click.option("--placements", metavar="OUT.csv", type=_FILE, help="Write where each task went.")
@click.option("--plot", metavar="OUT.png", type=_FILE, help="Draw how the farm filled.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as an object.")
def simulate(**options: Any) -> None:
    """Place tasks on an imagined farm, with the dispatcher's own placement code.

    Tasks arrive one at a time and never end. One that fits nowhere is dropped.

    \b
      hosts: sn, cpu_milli, memory_mib, gpu (cards), model
      tasks: name, cpu_milli, memory_mib, num_gpu, gpu_milli (of each card), [gpu_spec (A|B)]

    \b
      cuefarm simulate --hosts hosts.csv --tasks tasks.csv --demand 1.3 --plot fill.png
    """
    with needs_extra("server", any_system=True):
        from cuebot_py.planning.simulate import run_simulation
    run_simulation(**options)
