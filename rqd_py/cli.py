"""`cuefarm agent`."""

import socket
from pathlib import Path

import click

from cuefarm.checks import check_name, check_tag, check_text
from cuefarm.cli.daemons import data_option, needs_extra, start_logging
from cuefarm.config import load_config
from cuefarm.errors import InvalidInput
from cuefarm.job import text_list
from cuefarm.link import SILENCE_SECONDS
from cuefarm.units import parse_cores, parse_size
from rqd_py.gpus.declared import parse_cards
from rqd_py.settings import Settings


@click.command()
@data_option
@click.option("--name", help="The host's name on the farm.  [default: its host name]")
@click.option("--cores", metavar="N", help="Cores to offer.  [default: all]")
@click.option("--memory", metavar="SIZE", help="Memory to offer.  [default: all]")
@click.option("--gpus", metavar="SPEC", help="Declare the cards instead of asking NVML, or 'none'.")
@click.option("--tags", metavar="A,B", multiple=True, help="Tags that layers can ask for.")
@click.option("--allow-root", is_flag=True, help="As root, run jobs that root owns.")
@click.option(
    "--pass-env",
    metavar="NAME,...",
    multiple=True,
    help="Variables of the agent that frames get too. A name may hold *.",
)
@click.option(
    "--log-root",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where frames' logs go.  [default: logs in the data folder]",
)
@click.option(
    "--log-limit", metavar="SIZE", default="1G", help="A frame that logs more is stopped."
)
@click.option(
    "--kill-grace",
    metavar="SECONDS",
    type=click.FloatRange(0, 3600),
    default=10,
    help="From SIGTERM to SIGKILL.",
)
@click.option(
    "--report-interval",
    metavar="SECONDS",
    type=click.FloatRange(0.05, SILENCE_SECONDS / 2),
    default=5,
    help="Between reports of usage.",
)
@click.option("--no-cgroups", is_flag=True, help="Find frames' processes by descent alone.")
def agent(
    data: Path,
    name: str | None,
    cores: str | None,
    memory: str | None,
    gpus: str | None,
    tags: tuple[str, ...],
    allow_root: bool,
    pass_env: tuple[str, ...],
    log_root: Path | None,
    log_limit: str,
    kill_grace: float,
    report_interval: float,
    no_cgroups: bool,
) -> None:
    """Run frames on this host.

    It finds the farm as clients do. Frames carry on when it stops, and the next agent with the
    same data folder takes them over.

    \b
      CUEFARM_CONFIG=/etc/cuefarm/client.toml cuefarm agent --tags linux,houdini
      cuefarm agent --cores 16 --memory 64G --gpus 'RTX 4090:24G*2,A6000:48G'
    """
    with needs_extra("agent"):
        import pynvml  # noqa: F401 (the probe needs it, and would fail less clearly)

        from rqd_py.agent import run_agent
    name = check_name(socket.gethostname() if name is None else name, "--name")
    settings = Settings(
        data=data,
        name=name,
        millicores=None if cores is None else parse_cores(cores),
        memory_mib=None if memory is None else parse_size(memory, "--memory"),
        cards=None if gpus is None else parse_cards(gpus, name),
        tags=tuple(map(check_tag, text_list(tags, "--tags"))),
        allow_root=allow_root,
        pass_env=text_list(pass_env, "--pass-env"),
        log_root=(log_root or data / "logs").absolute(),
        log_limit_mib=parse_size(log_limit, "--log-limit"),
        kill_grace_seconds=kill_grace,
        report_seconds=report_interval,
        use_cgroups=not no_cgroups,
    )
    config = load_config()
    _make_log_root(settings.log_root)
    start_logging()
    run_agent(settings, config)


def _make_log_root(log_root: Path) -> None:
    check_text(str(log_root), "--log-root")
    try:
        log_root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot make {log_root}: {error.strerror}. Change --data or --log-root."
        raise InvalidInput(message) from None
