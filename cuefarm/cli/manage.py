"""The commands that change hosts, cards, pools and services."""

from collections.abc import Callable
from typing import Any

import click

from cuefarm.cli.options import needs_options
from cuefarm.cli.output import if_known, json_option, say, show
from cuefarm.client import Farm, connect
from cuefarm.handles import Gpu
from cuefarm.records import PoolInfo, ServiceInfo
from cuefarm.settings import POLICIES
from cuefarm.units import format_size


@click.group()
def host() -> None:
    """Lock or unlock a host."""


@host.command("lock")
@click.argument("name", metavar="HOST")
def lock_host(name: str) -> None:
    """Book nothing more on it. Running frames go on."""
    with connect() as farm:
        farm.host(name).lock()
    say(f"Locked {name}.")


@host.command("unlock")
@click.argument("name", metavar="HOST")
def unlock_host(name: str) -> None:
    """Book frames on it again."""
    with connect() as farm:
        farm.host(name).unlock()
    say(f"Unlocked {name}.")


@click.group()
def gpu() -> None:
    """Lock, unlock or clear one card, named by its host and index or by its UUID.

    \b
      cuefarm gpu lock render01 3
      cuefarm gpu clear GPU-5fd4e1a2-0c47-d1e9-8b6a-3f2c9e7d1b05
    """


def _card_arguments(command: Callable[..., None]) -> Callable[..., None]:
    command = click.argument("index", type=int, required=False)(command)
    return click.argument("name", metavar="HOST|UUID")(command)


@gpu.command("lock")
@_card_arguments
def lock_gpu(name: str, index: int | None) -> None:
    """Book nothing more on it. Running frames go on."""
    _change_gpu(name, index, Gpu.lock)


@gpu.command("unlock")
@_card_arguments
def unlock_gpu(name: str, index: int | None) -> None:
    """Book frames on it again."""
    _change_gpu(name, index, Gpu.unlock)


@gpu.command("clear")
@_card_arguments
def clear_gpu(name: str, index: int | None) -> None:
    """End its quarantine."""
    _change_gpu(name, index, Gpu.clear)


def _change_gpu(name: str, index: int | None, change: Callable[[Gpu], None]) -> None:
    with connect() as farm:
        change(found := farm.gpu(name, index))
        info = found.info()
    say(f"GPU {info.index} of {info.host} is now {info.state}.")


@click.group()
def pool() -> None:
    """List, change or delete pools. A host joins one with `cuefarm agent --pool`."""


@pool.command("list")
@json_option
def list_pools(as_json: bool) -> None:
    """List the pools and their settings."""
    with connect() as farm:
        show(farm.pools(), as_json, _pool_row, "")


@pool.command("set")
@click.argument("name")
@click.option("--policy", metavar="P", help=f"For hosts: {', '.join(POLICIES)}.  [default: pack]")
@click.option("--card-policy", metavar="P", help="For a host's cards.  [default: the same]")
@click.option("--compute", metavar="P", help="fixed-share or burst.  [default: fixed-share]")
@click.option("--max-tenants", metavar="N", help="Frames on one card.  [default: 16]")
@click.option("--slices", metavar="N", help="Round shares up to whole slices, N to a card.")
@click.option("--card-memory", metavar="SIZE", help="The most that can be booked on a card.")
@click.option("--target-load", metavar="PERCENT", help="For target-load.  [default: 40]")
@click.option("--risk-margin", metavar="N", help="For risk-balance.  [default: 1]")
@click.option("--prometheus", metavar="URL", help="Read load there, instead of from the agents.")
def set_pool(name: str, **settings: Any) -> None:
    """Make a pool, or change the settings given. The value 'none' restores a default.

    \b
      cuefarm pool set default --slices 3 --policy risk-balance
    """
    with connect() as farm:
        farm.pool(name).set(**_given(settings))
        show([farm.pool(name).info()], False, _pool_row, "")


@pool.command("delete")
@click.argument("name")
def delete_pool(name: str) -> None:
    """Delete a pool that no host is in."""
    _delete(Farm.pool, name)


@click.group()
def service() -> None:
    """List, change or delete services, which are presets of a layer's resources."""


@service.command("list")
@json_option
def list_services(as_json: bool) -> None:
    """List the services."""
    with connect() as farm:
        show(farm.services(), as_json, _service_row, "There is no service.")


@service.command("set")
@click.argument("name")
@needs_options
def set_service(name: str, **settings: Any) -> None:
    """Make a service, or change the fields given. The value 'none' clears one.

    \b
      cuefarm service set redshift --cores 4 --memory 32G --gpus 1
      cuefarm run --service redshift --units 2 -- render.sh {frame}
    """
    with connect() as farm:
        farm.service(name).set(**_given(settings))
        show([farm.service(name).info()], False, _service_row, "")


@service.command("delete")
@click.argument("name")
def delete_service(name: str) -> None:
    """Delete a service. Jobs that are already submitted keep what they got."""
    _delete(Farm.service, name)


def _delete(handle: Callable[[Farm, str], Any], name: str) -> None:
    with connect() as farm:
        handle(farm, name).delete()
    say(f"Deleted {name}.")


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value not in (None, ())}


def _pool_row(info: PoolInfo) -> dict[str, object]:
    details = {"target-load": f" {info.target_load}%", "risk-balance": f" x{info.risk_margin:g}"}
    return {
        "NAME": info.name,
        "POLICY": info.policy + details.get(info.policy, ""),
        "CARD POLICY": info.card_policy + details.get(info.card_policy, ""),
        "COMPUTE": info.compute,
        ">TENANTS": info.max_tenants,
        ">SLICES": info.slices,
        ">CARD MEMORY": if_known(format_size, info.card_memory_mib),
        "LOAD FROM": info.prometheus or "agents",
    }


def _service_row(info: ServiceInfo) -> dict[str, object]:
    return {
        "NAME": info.name,
        ">CORES": if_known("{:g}".format, info.cores),
        ">MEMORY": if_known(format_size, info.memory_mib),
        ">GPUS": info.gpus,
        ">SHARE": "memory" if info.gpu_share == 0 else info.gpu_share,
        ">GPU MEMORY": if_known(format_size, info.gpu_memory_mib),
        "MODEL": ",".join(info.gpu_models) or None,
        "LINK": info.gpu_link,
        "TAGS": ",".join(info.tags),
    }
