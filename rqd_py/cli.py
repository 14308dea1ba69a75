"""Defines `cuefarm agent` and `cuefarm doctor`, which take the same options."""

import logging
import re
import socket
import sys
from pathlib import Path
from typing import Any

import click

from cuefarm.cli.daemons import data_option, log_format_option, needs_extra, start_logging
from cuefarm.cli.options import with_options
from cuefarm.cli.output import json_option, print_records
from cuefarm.cli.repeats import list_option
from cuefarm.cli.settings_file import settings_option
from cuefarm.client.config import find_config_file, load_config
from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import CUDA_VARIABLE, DEFAULT_POOL, SILENCE_SECONDS
from cuefarm.model.declared_cards import parse_cards
from cuefarm.system.files import is_open_to_all
from cuefarm.system.locales import restart_in_utf8
from cuefarm.values.checks import check_name, check_tag, check_text, text_list
from cuefarm.values.paths import parse_path_map
from cuefarm.values.units import parse_cores, parse_duration, parse_size
from rqd_py.gpus.monitor import SERIOUS_XIDS
from rqd_py.keeper.platforms import accounts, machine
from rqd_py.keeper.platforms.shared import Feature
from rqd_py.owner import parse_hours
from rqd_py.paths import splitting_targets
from rqd_py.service import install_service, remove_service, service_options
from rqd_py.settings import Settings

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_OPTIONS = [
    settings_option("agent"),
    data_option,
    click.option("--name", help="The host's name on the farm.  [default: its host name]"),
    click.option("--cores", metavar="N", help="Cores to offer.  [default: all]"),
    click.option("--memory", metavar="SIZE", help="Memory to offer.  [default: all]"),
    click.option(
        "--gpus", metavar="SPEC", help="Declare the cards instead of asking NVML, or 'none'."
    ),
    click.option(
        "--gpu-variable",
        metavar="NAME",
        default=CUDA_VARIABLE,
        help="What pins declared cards, such as HIP_VISIBLE_DEVICES.",
    ),
    click.option("--pool", metavar="NAME", default=DEFAULT_POOL, help="Made if it is new."),
    click.option("--tags", metavar="A,B", multiple=True, help="Tags that layers can ask for."),
    click.option("--allow-root", is_flag=True, help="As root, run jobs that root owns."),
    click.option(
        "--pass-env",
        metavar="NAME,...",
        multiple=True,
        help="Variables of the agent that frames get too. A name may hold *.",
    ),
    click.option(
        "--thread-env",
        metavar="NAME,...",
        multiple=True,
        help="Variables that get a frame's number of cores, such as OMP_NUM_THREADS.",
    ),
    click.option(
        "--umask", metavar="MASK", help="Frames' umask, such as 002.  [default: the agent's]"
    ),
    click.option(
        "--frame-tmp",
        type=click.Path(file_okay=False, path_type=Path),
        help="Give each attempt a TMPDIR in this folder, and remove it afterwards.",
    ),
    click.option(
        "--log-root",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where frames' logs go.  [default: logs in the data folder]",
    ),
    click.option(
        "--log-limit", metavar="SIZE", default="1G", help="A frame that logs more is stopped."
    ),
    click.option(
        "--picture-timeout",
        metavar="TIME",
        default="2m",
        help="A picture whose check takes longer is left unchecked.",
    ),
    click.option(
        "--picture-memory", metavar="SIZE", default="2G", help="So is one that needs more memory."
    ),
    click.option(
        "--kill-grace",
        metavar="SECONDS",
        type=click.FloatRange(0, 3600),
        default=10,
        help="From SIGTERM, or Ctrl-Break, to the kill.",
    ),
    click.option(
        "--report-interval",
        metavar="SECONDS",
        type=click.FloatRange(0.05, SILENCE_SECONDS / 2),
        default=5,
        help="Between reports of usage.",
    ),
    click.option("--no-cgroups", is_flag=True, help="Find frames' processes by descent alone."),
    click.option(
        "--rdma-nics",
        metavar="NAME,...",
        multiple=True,
        help="Give each frame the nearest of these, such as 'mlx5_*'.",
    ),
    list_option(
        "--serious-xids",
        metavar="N,...",
        default=",".join(map(str, SERIOUS_XIDS)),
        help="These quarantine a card.",
    ),
    click.option(
        "--deny-other-gpus",
        is_flag=True,
        help="As root, keep frames from other cards' device files.",
    ),
    click.option(
        "--cap-gpu-memory",
        is_flag=True,
        help="Hold each frame that shares a card to the memory that it booked.",
    ),
    click.option(
        "--skip-corrupt-state", is_flag=True, help="Set damaged state aside, and rebuild it."
    ),
    click.option(
        "--owner-hours",
        metavar="WHEN",
        multiple=True,
        help="Take no frames then, such as 'Mon-Fri 9:00-18:30'.",
    ),
    click.option(
        "--owner-idle",
        metavar="TIME",
        help="Take frames only when keyboard and mouse rest this long.",
    ),
    click.option(
        "--owner-gpu",
        metavar="INDEX",
        type=int,
        multiple=True,
        help="The two above take only this card.",
    ),
    click.option(
        "--park-for-owner",
        is_flag=True,
        help="When the owner returns, park frames instead of stopping them.",
    ),
    click.option(
        "--map-path", metavar="THEIRS=OURS", multiple=True, help="Rewrite a path prefix in frames."
    ),
    click.option(
        "--exit-when-idle",
        metavar="TIME",
        help="Leave the farm after so long without a frame. On SIGUSR1, hand them back and leave.",
    ),
    log_format_option,
    click.option("--sysroot", type=click.Path(path_type=Path), default="/", hidden=True),
]


@click.command()
@with_options(_OPTIONS)
@service_options
def agent(
    log_format: str, install: bool, remove: bool, account: str | None, **options: Any
) -> None:
    """Run frames on this host.

    It finds the farm as clients do. Frames carry on when it stops, and the next agent with the
    same data folder takes them over.

    \b
      CUEFARM_CONFIG=/etc/cuefarm/client.toml cuefarm agent --tags linux,houdini
      cuefarm agent --cores 16 --memory 64G --gpus 'RTX 4090:24G*2,A6000:48G'
      cuefarm agent --install-service --owner-idle 15m
    """
    restart_in_utf8()
    with needs_extra("agent"):
        import pynvml  # noqa: F401 (the probe needs it, and would fail less clearly)

        from rqd_py.agent import run_agent
    if account and not install:
        raise InvalidInput("--service-account is for --install-service. Add that, or drop it.")
    if remove:
        return remove_service()
    settings, config = _settings(**options), load_config()
    if install:
        return install_service(settings, config, account)
    _make_folder(settings.log_root, "--log-root", "Change --data or --log-root.")
    if settings.frame_tmp:
        _make_folder(settings.frame_tmp, "--frame-tmp", "Change --frame-tmp.")
    start_logging(log_format)
    if settings.cap_gpu_memory and (lack := machine.LACKS.get(Feature.CAPS)):
        logging.getLogger(__name__).warning("--cap-gpu-memory has no effect, as %s.", lack)
    has_modes = Feature.FILE_MODES not in machine.LACKS
    if has_modes and (path := find_config_file()) and path.exists() and is_open_to_all(path):
        logging.getLogger(__name__).warning("Any frame can read %s. Run chmod 600 on it.", path)
    for target in splitting_targets(settings.path_map):
        logging.getLogger(__name__).warning(
            "A shell will split or expand %r wherever a job uses a variable that holds it without "
            "quotes. It is safer to give --map-path a link with a plain name.",
            target,
        )
    return run_agent(settings, config)


@click.command()
@with_options(_OPTIONS)
@click.option(
    "--gpu-trial", is_flag=True, help="Try pinning, measuring, parking and caps on the idle cards."
)
@json_option
def doctor(as_json: bool, gpu_trial: bool, log_format: str, **options: Any) -> None:
    """Say what this host offers, and why a card is missing.

    Run it as the agent's user, with the agent's options. It changes nothing, and exits with 1 if
    it finds a problem. With --gpu-trial it also runs a small CUDA program on each idle card, for
    under a minute.

    \b
      cuefarm doctor --rdma-nics 'mlx5_*'
      cuefarm doctor --gpu-trial
    """
    with needs_extra("agent"):
        import pynvml  # noqa: F401

        from rqd_py.doctor import examine
        from rqd_py.trial.host import try_cards
    _check_features({Feature.GPU_TRIAL: gpu_trial})
    logging.disable()  # the findings say it all
    settings = _settings(**options)
    if gpu_trial and settings.cards is not None:
        raise InvalidInput("--gpu-trial needs the cards that NVML finds. Drop it, or --gpus.")
    findings = examine(settings) + (try_cards(settings) if gpu_trial else [])
    print_records(
        findings, as_json, lambda f: {"WHAT": f.subject, "STATE": f.state, "DETAIL": f.detail}, ""
    )
    sys.exit(any(finding.state == "problem" for finding in findings))


def _settings(
    *,
    data: Path,
    name: str | None,
    cores: str | None,
    memory: str | None,
    gpus: str | None,
    gpu_variable: str,
    pool: str,
    tags: tuple[str, ...],
    pass_env: tuple[str, ...],
    thread_env: tuple[str, ...],
    umask: str | None,
    frame_tmp: Path | None,
    log_root: Path | None,
    log_limit: str,
    picture_timeout: str,
    picture_memory: str,
    kill_grace: float,
    report_interval: float,
    no_cgroups: bool,
    rdma_nics: tuple[str, ...],
    serious_xids: str | None,
    owner_hours: tuple[str, ...],
    owner_idle: str | None,
    owner_gpu: tuple[int, ...],
    map_path: tuple[str, ...],
    exit_when_idle: str | None,
    **as_given: Any,
) -> Settings:
    name = check_name(socket.gethostname() if name is None else name, "--name")
    settings = Settings(
        data=data,
        name=name,
        millicores=None if cores is None else parse_cores(cores),
        memory_mib=None if memory is None else parse_size(memory, "--memory"),
        cards=None if gpus is None else parse_cards(gpus, name),
        gpu_variable=gpu_variable,
        pool=check_name(pool, "--pool"),
        tags=tuple(map(check_tag, text_list(tags, "--tags"))),
        pass_env=text_list(pass_env, "--pass-env"),
        thread_env=_thread_variables(thread_env),
        umask=None if umask is None else _umask(umask),
        frame_tmp=frame_tmp and frame_tmp.absolute(),
        log_root=(log_root or data / "logs").absolute(),
        log_limit_mib=parse_size(log_limit, "--log-limit"),
        picture_seconds=parse_duration(picture_timeout, "--picture-timeout"),
        picture_memory_mib=parse_size(picture_memory, "--picture-memory"),
        kill_grace_seconds=kill_grace,
        report_seconds=report_interval,
        use_cgroups=not no_cgroups,
        rdma_nics=text_list(rdma_nics, "--rdma-nics"),
        serious_xids=_xids(serious_xids or "none"),
        owner_hours=tuple(map(parse_hours, text_list(owner_hours, "--owner-hours"))),
        owner_idle_seconds=None
        if owner_idle is None
        else parse_duration(owner_idle, "--owner-idle"),
        owner_gpus=owner_gpu,
        exit_when_idle_seconds=None
        if exit_when_idle is None
        else parse_duration(exit_when_idle, "--exit-when-idle"),
        path_map=parse_path_map(map_path),
        **as_given,
    )
    _check_features(
        {
            Feature.FILE_MODES: settings.umask is not None,
            Feature.DENYING_GPUS: settings.deny_other_gpus,
            Feature.RDMA: bool(settings.rdma_nics),
        }
    )
    _check_gpu_options(settings)
    return settings


def _check_features(asked: dict[Feature, bool]) -> None:
    for feature, lack in machine.LACKS.items():
        if asked.get(feature):
            raise InvalidInput(f"{feature} cannot be used here, as {lack}. Drop it.")


def _thread_variables(texts: tuple[str, ...]) -> tuple[str, ...]:
    for name in (names := text_list(texts, "--thread-env")):
        if not _VARIABLE.fullmatch(name):
            raise InvalidInput(
                f"--thread-env {name!r} is not a name. Give one like OMP_NUM_THREADS."
            )
    return names


def _umask(text: str) -> int:
    # Three digits, since TOML's 0o027 would arrive as 23.
    if not re.fullmatch(r"0?[0-7]{3}", text.strip()):
        raise InvalidInput(
            f"--umask {text!r} is not valid. Write three octal digits, like 002, and in a settings "
            "file put them in quotes."
        )
    return int(text, 8)


def _xids(text: str) -> tuple[int, ...]:
    items = () if text.strip().lower() == "none" else text_list(text, "--serious-xids")
    if not all(re.fullmatch(r"[0-9]{1,4}", item) for item in items):
        raise InvalidInput(f"--serious-xids {text!r} is not valid. Write it like 48,79 or none.")
    return tuple(map(int, items))


def _check_gpu_options(settings: Settings) -> None:
    if not _VARIABLE.fullmatch(settings.gpu_variable):
        raise InvalidInput("--gpu-variable must be a name, such as HIP_VISIBLE_DEVICES.")
    if settings.gpu_variable != CUDA_VARIABLE and not settings.cards:
        raise InvalidInput("--gpu-variable is for declared cards. Declare them with --gpus.")
    if settings.cards and (settings.deny_other_gpus or settings.rdma_nics):
        option = "--deny-other-gpus" if settings.deny_other_gpus else "--rdma-nics"
        raise InvalidInput(f"{option} needs NVML to say where each card is. Drop it, or --gpus.")
    if settings.cards and settings.cap_gpu_memory:
        raise InvalidInput("--cap-gpu-memory needs the cards' UUIDs from NVML. Drop it, or --gpus.")
    if settings.owner_gpus and not (settings.owner_hours or settings.owner_idle_seconds):
        raise InvalidInput("--owner-gpu does not say when. Add --owner-hours or --owner-idle.")
    if settings.deny_other_gpus and not accounts.is_root():
        raise InvalidInput("--deny-other-gpus needs root. Drop it, or run the agent as root.")


def _make_folder(folder: Path, option: str, remedy: str) -> None:
    check_text(str(folder), option)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"Cannot make {folder}: {error.strerror}. {remedy}") from None
