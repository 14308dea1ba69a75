"""A whole farm on this machine: `cuefarm up`, and what the demo runs on."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from cuefarm.cli.daemons import data_option, listen_option
from cuefarm.cli.output import say
from cuefarm.client import Farm, connect
from cuefarm.config import CONFIG_NAME, default_data_folder, read_config_file
from cuefarm.folders import require_linux

_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1


@click.command(context_settings={"ignore_unknown_options": True})
@data_option
@listen_option
@click.argument("agent_options", nargs=-1, type=click.UNPROCESSED)
def up(data: Path, listen: str, agent_options: tuple[str, ...]) -> None:
    """Run a server and an agent on this machine, until Ctrl-C.

    It takes the options of `cuefarm agent` too, and implies --allow-root.

    \b
      cuefarm up --cores 8 --tags workstation
    """
    with suppress(KeyboardInterrupt), local_farm(data, listen, agent_options) as local:
        setting = "" if data == default_data_folder() else f"CUEFARM_CONFIG={data / CONFIG_NAME} "
        say(f"The farm is up. In another terminal, try: {setting}cuefarm run --wait -- hostname")
        local.wait_until(lambda: False)


class LocalFarm:
    farm: Farm

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._children: list[subprocess.Popen[bytes]] = []

    def start(self, arguments: Sequence[str | Path], env: dict[str, str]) -> None:
        # In a session of its own, so that Ctrl-C stops the agent first and the server last.
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "cuefarm", *arguments],
            env=env,
            start_new_session=True,
            preexec_fn=_end_with_parent,
        )
        self._children.append(child)
        self._stack.callback(child.wait)
        self._stack.callback(child.terminate)

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Exits if the server or the agent does, which will have said why."""
        while not condition():
            for child in self._children:
                if (status := child.poll()) is not None:
                    if status < 0:
                        say(f"Process {child.pid} of the farm was killed by signal {-status}.")
                    sys.exit(max(status, 1))
            time.sleep(_POLL_SECONDS)


@contextmanager
def local_farm(data: Path, listen: str, agent_options: Sequence[str]) -> Iterator[LocalFarm]:
    """Yields once the agent has joined. Nothing in the environment can point it at another farm."""
    require_linux("farm")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    path = data / CONFIG_NAME
    others = ("CUEFARM_ADDRESS", "CUEFARM_TOKEN", "CUEFARM_DATABASE")
    env = {name: value for name, value in os.environ.items() if name not in others}
    with ExitStack() as stack:
        local = LocalFarm(stack)
        earlier = _written_at(path)
        local.start(["server", "--data", data, "--listen", listen], env)
        local.wait_until(lambda: _written_at(path) != earlier)
        agent = ["agent", "--data", str(data), "--allow-root", *agent_options]
        local.start(agent, env | {"CUEFARM_CONFIG": str(path)})
        config = read_config_file(path)
        local.farm = stack.enter_context(connect(config["address"], config["token"], timeout=30))
        local.wait_until(lambda: any(host.state == "up" for host in local.farm.hosts()))
        yield local


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)


def _written_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None
