"""The commands that change hosts and cards."""

import socket
import time
from collections.abc import Callable
from typing import Any

import click

from cuefarm.cli.completion import host_names
from cuefarm.cli.options import given
from cuefarm.cli.output import say
from cuefarm.cli.repeats import each_option
from cuefarm.client.farm import Farm, connect
from cuefarm.client.handles import Gpu, Host
from cuefarm.values.units import counted

_POLL_SECONDS = 0.5

_host_argument = click.argument("name", metavar="HOST", shell_complete=host_names)


@click.group()
def host() -> None:
    """Lock, drain, change, quarantine or remove a host."""


@host.command("lock")
@_host_argument
def lock_host(name: str) -> None:
    """Book nothing more on it. Running frames go on.

    \b
      cuefarm host lock render01
    """
    with connect() as farm:
        farm.host(name).lock()
    say(f"Locked {name}.")


@host.command("unlock")
@_host_argument
def unlock_host(name: str) -> None:
    """Book frames on it again.

    \b
      cuefarm host unlock render01
    """
    with connect() as farm:
        farm.host(name).unlock()
    say(f"Unlocked {name}.")


@host.command("drain")
@_host_argument
@click.option("--now", is_flag=True, help="Move its frames elsewhere. They spend no retry.")
@click.option("--wait", is_flag=True, help="Return only when it is empty.")
def drain_host(name: str, now: bool, wait: bool) -> None:
    """Lock it, so that it empties. `unlock` puts it back to work.

    \b
      cuefarm host drain render01 --wait && ssh render01 reboot
    """
    with connect() as farm:
        (found := farm.host(name)).drain(now=now)
        if not now and (parked := sum(attempt.parked for attempt in found.attempts())):
            say(
                f"It has {counted(parked, 'parked frame')}, which must go on and end first. "
                "`cuefarm why JOB` says what each waits for, and --now requeues them."
            )
        while (draining := found.info().draining) and wait:
            time.sleep(_POLL_SECONDS)
    say(f"{name} is {'draining' if draining else 'empty'}.")


@host.command("set")
@_host_argument
@click.option("--pool", metavar="NAME", help="Instead of its agent's.")
@click.option("--tags", metavar="A,B", multiple=True, help="Besides its agent's.")
def set_host(name: str, **settings: Any) -> None:
    """Move it to a pool, or tag it. The value 'none' undoes either.

    \b
      cuefarm host set render01 --pool heavy --tags houdini,ssd
    """
    with connect() as farm:
        (found := farm.host(name)).set(**given(settings))
        info = found.info()
    say(f"{name} is in pool {info.pool}, with the tags: {', '.join(info.tags) or 'none'}.")


@host.command("quarantine")
@_host_argument
def quarantine_host(name: str) -> None:
    """Set it aside for repair. Frames that fail on it from now on spend no retry.

    \b
      cuefarm host quarantine render01
    """
    with connect() as farm:
        farm.host(name).quarantine()
    say(f"Quarantined {name}. `cuefarm host clear {name}` ends that.")


@host.command("clear")
@_host_argument
def clear_host(name: str) -> None:
    """End its quarantine.

    \b
      cuefarm host clear render01
    """
    with connect() as farm:
        farm.host(name).clear()
    say(f"Cleared {name}.")


@host.command("remove")
@_host_argument
def remove_host(name: str) -> None:
    """Take a host whose agent has stopped off the farm. Its history stays.

    A borrowed host is given back. For one that could not be stopped, this says that it is gone.

    \b
      cuefarm host remove render01
    """
    with connect() as farm:
        is_on_loan = (found := farm.host(name)).info().loan in ("starting", "joined")
        found.remove()
    say(f"Giving {name} back to its provider." if is_on_loan else f"Removed {name}.")


@click.group()
def nimby() -> None:
    """Take your workstation back from the farm, or lend it again."""


_own_host = each_option("--host", "names", metavar="HOST", help="[default: this machine]")


def _hosts(farm: Farm, names: tuple[str | None, ...]) -> list[Host]:
    """Finds all the hosts first, so that a slip in one changes no other."""
    return [farm.host(name or socket.gethostname()) for name in names]


@nimby.command("on")
@_own_host
@each_option("--gpu", "gpus", metavar="INDEX", type=int, help="Only this card.")
@click.option("--for", "duration", metavar="TIME", help="Then lend it again.  [default: for good]")
def nimby_on(
    names: tuple[str | None, ...], gpus: tuple[int | None, ...], duration: str | None
) -> None:
    """Take it back. Its frames leave at once, and spend no retry.

    \b
      cuefarm nimby on --gpu 0 --for 2h
    """
    with connect() as farm:
        for found in _hosts(farm, names):
            found.reclaim(gpus=[index for index in gpus if index is not None], duration=duration)
            say(f"{found.name}: {found.info().reclaimed}.")


@nimby.command("off")
@_own_host
def nimby_off(names: tuple[str | None, ...]) -> None:
    """Lend it to the farm again.

    \b
      cuefarm nimby off --host desk07
    """
    with connect() as farm:
        for found in _hosts(farm, names):
            found.lend()
            still = found.info().reclaimed
            say(
                f"{found.name} is lent, but not now: {still}."
                if still
                else f"{found.name} is lent."
            )


@click.group()
def gpu() -> None:
    """Lock, unlock or clear one card, named by its host and index or by its UUID."""


def _card_arguments(command: Callable[..., None]) -> Callable[..., None]:
    command = click.argument("index", type=int, required=False)(command)
    return click.argument("name", metavar="HOST|UUID", shell_complete=host_names)(command)


@gpu.command("lock")
@_card_arguments
def lock_gpu(name: str, index: int | None) -> None:
    """Book nothing more on it. Running frames go on.

    \b
      cuefarm gpu lock render01 3
    """
    _change_gpu(name, index, Gpu.lock)


@gpu.command("unlock")
@_card_arguments
def unlock_gpu(name: str, index: int | None) -> None:
    """Book frames on it again.

    \b
      cuefarm gpu unlock render01 3
    """
    _change_gpu(name, index, Gpu.unlock)


@gpu.command("clear")
@_card_arguments
def clear_gpu(name: str, index: int | None) -> None:
    """End its quarantine.

    \b
      cuefarm gpu clear GPU-5fd4e1a2-0c47-d1e9-8b6a-3f2c9e7d1b05
    """
    _change_gpu(name, index, Gpu.clear)


def _change_gpu(name: str, index: int | None, change: Callable[[Gpu], None]) -> None:
    with connect() as farm:
        change(found := farm.gpu(name, index))
        info = found.info()
    say(f"GPU {info.index} of {info.host} is now {info.state}.")
