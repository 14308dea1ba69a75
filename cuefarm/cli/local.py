"""A whole farm on this machine: `cuefarm up`, and what the demo runs on."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from cuefarm.cli.daemons import data_option, listen_option, policy_option
from cuefarm.cli.output import say
from cuefarm.client.config import CONFIG_NAME, default_data_folder, read_config_file
from cuefarm.client.farm import Farm, connect
from cuefarm.model.route import DEFAULT_ADDRESS, DEFAULT_HTTP_PORT
from cuefarm.system.folders import require_system

_POLL_SECONDS = 0.05
# Not done between fork and exec, which aborts a process that has gRPC's threads.
_END_WITH_PARENT = (
    "import ctypes, os, signal, sys; PR_SET_PDEATHSIG = 1;"
    "ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0);"
    "os.execv(sys.argv[1], sys.argv[1:])"
)


@click.command(context_settings={"ignore_unknown_options": True})
@data_option
@listen_option
@click.option(
    "--http",
    metavar="HOST:PORT",
    help=f"Where to serve the page.  [default: 127.0.0.1:{DEFAULT_HTTP_PORT}, or a free port]",
)
@policy_option
@click.argument("agent_options", nargs=-1, type=click.UNPROCESSED)
def up(
    data: Path, listen: str, http: str | None, policy: Path | None, agent_options: tuple[str, ...]
) -> None:
    """Run a server and an agent on this machine, until Ctrl-C.

    It takes the options of `cuefarm agent` too, and implies --allow-root.

    \b
      cuefarm up --cores 8 --tags workstation
    """
    options = ["--http", http or _page_address(listen)]
    options += ["--policy", str(policy)] if policy else []
    with suppress(KeyboardInterrupt), local_farm(data, listen, agent_options, options) as local:
        setting = "" if data == default_data_folder() else f"CUEFARM_CONFIG={data / CONFIG_NAME} "
        say(f"The farm is up. In another terminal, try: {setting}cuefarm run --wait -- hostname")
        say(f"To sign in to its page: {setting}cuefarm web")
        local.wait_until(lambda: False)


def _page_address(listen: str) -> str:
    """Returns the usual address for the usual farm's page, unless something else has that."""
    if listen == DEFAULT_ADDRESS:
        with suppress(OSError), socket.create_server(("127.0.0.1", DEFAULT_HTTP_PORT)):
            return f"127.0.0.1:{DEFAULT_HTTP_PORT}"
    return "127.0.0.1:0"


def separate_environment(config: Path) -> dict[str, str]:
    """Returns the environment for a farm that has nothing of the user's own but its PostgreSQL
    programs.
    """
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("CUEFARM_") or name in ("CUEFARM_POSTGRES", "CUEFARM_CACHE")
    } | {"CUEFARM_CONFIG": str(config)}


class LocalFarm:
    """A server and agents that run as children of this process, until the stack is closed."""

    farm: Farm

    def __init__(self, stack: ExitStack, config: Path) -> None:
        self._stack = stack
        self._children: list[subprocess.Popen[bytes]] = []
        self._env = separate_environment(config)

    def start(
        self, arguments: Sequence[str | Path], *, module: str = "cuefarm", is_vital: bool = True
    ) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", module, *arguments]
        # In a session of its own, so that Ctrl-C stops the agent first and the server last.
        child = subprocess.Popen(
            [sys.executable, "-I", "-c", _END_WITH_PARENT, *command],
            env=self._env,
            start_new_session=True,
        )
        if is_vital:
            self._children.append(child)
        self._stack.callback(child.wait)
        self._stack.callback(child.terminate)
        return child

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
def local_farm(
    data: Path, listen: str, agent_options: Sequence[str], server_options: Sequence[str] = ()
) -> Iterator[LocalFarm]:
    """Yields once the agent has joined. Nothing in the environment can point it at another farm."""
    require_system("farm")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    path = data / CONFIG_NAME
    with ExitStack() as stack:
        local = LocalFarm(stack, path)
        earlier = _written_at(path)
        local.start(["server", "--data", data, "--listen", listen, *server_options])
        local.wait_until(lambda: _written_at(path) != earlier)
        local.start(["agent", "--data", str(data), "--allow-root", *agent_options])
        config = read_config_file(path)
        farm = connect(config["address"], config["token"], config=path, timeout=30)
        local.farm = stack.enter_context(farm)
        local.wait_until(lambda: any(host.state == "up" for host in local.farm.hosts()))
        yield local


def _written_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None
