"""The commands that change pools, services, shows, limits and the farm's settings."""

import shlex
from collections.abc import Callable
from typing import Any

import click

from cuefarm.cli.options import field_options, given
from cuefarm.cli.output import if_known, json_option, print_records, say
from cuefarm.cli.repeats import each_option
from cuefarm.client.farm import Farm, connect
from cuefarm.model.agent_messages import DEFAULT_POOL
from cuefarm.model.fields import NEEDS
from cuefarm.model.records.settings import FarmSettings, LimitInfo, PoolInfo, ServiceInfo, ShowInfo
from cuefarm.model.settings import POLICIES, preempt_text
from cuefarm.values.units import format_duration, format_size


@click.group()
def pool() -> None:
    """List, change or delete pools. A host joins one with `cuefarm agent --pool`."""


@pool.command("list")
@json_option
def list_pools(as_json: bool) -> None:
    """List the pools and their settings.

    \b
      cuefarm pool list --json
    """
    with connect() as farm:
        print_records(farm.pools(), as_json, _pool_row, "")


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
@click.option(
    "--preempt",
    metavar="yes|no|park",
    help="Take back borrowed capacity, by stopping frames or by parking them.  [default: no]",
)
def set_pool(name: str, **settings: Any) -> None:
    """Make a pool, or change the settings given. The value 'none' restores a default.

    \b
      cuefarm pool set default --slices 3 --policy risk-balance
    """
    with connect() as farm:
        farm.pool(name).set(**given(settings))
        print_records([farm.pool(name).info()], False, _pool_row, "")


@pool.command("delete")
@click.argument("name")
def delete_pool(name: str) -> None:
    """Delete a pool that no host is in.

    \b
      cuefarm pool delete heavy
    """
    _delete(Farm.pool, name)


@click.group()
def service() -> None:
    """List, change or delete services, which are presets of a layer's resources."""


@service.command("list")
@json_option
def list_services(as_json: bool) -> None:
    """List the services.

    \b
      cuefarm service list --json
    """
    with connect() as farm:
        print_records(farm.services(), as_json, _service_row, "There is no service.")


@service.command("set")
@click.argument("name")
@field_options(NEEDS.values())
def set_service(name: str, **settings: Any) -> None:
    """Make a service, or change the fields given. The value 'none' clears one.

    \b
      cuefarm service set redshift --cores 4 --memory 32G --gpus 1
      cuefarm run --service redshift --units 2 -- render.sh {frame}
    """
    with connect() as farm:
        farm.service(name).set(**given(settings))
        print_records([farm.service(name).info()], False, _service_row, "")


@service.command("delete")
@click.argument("name")
def delete_service(name: str) -> None:
    """Delete a service. Jobs that are already submitted keep what they got.

    \b
      cuefarm service delete redshift
    """
    _delete(Farm.service, name)


@click.group()
def show() -> None:
    """List shows, or set what each is guaranteed in a pool."""


@show.command("list")
@json_option
def list_shows(as_json: bool) -> None:
    """List each show in each pool, with what it holds there.

    \b
      cuefarm show list --json
    """
    with connect() as farm:
        print_records(farm.shows(), as_json, _show_row, "There is no show yet.")


@show.command("set")
@click.argument("name")
@each_option("--pool", "pools", default=DEFAULT_POOL, help="Where these apply.")
@click.option("--cores", metavar="N", help="Guaranteed.")
@click.option("--gpus", metavar="N", help="Guaranteed.")
@click.option("--max-cores", metavar="N", help="The ceiling, borrowed capacity included.")
@click.option("--max-gpus", metavar="N", help="Likewise.")
def set_show(name: str, pools: tuple[str, ...], **settings: Any) -> None:
    """Make a show, or change its share of a pool. The value 'none' clears a figure.

    \b
      cuefarm show set dune --gpus 60 --max-gpus 90
    """
    with connect() as farm:
        for each in pools[1:]:  # so that a slip in one changes no other
            farm.pool(each).info()
        for each in pools:
            farm.show(name).set(pool=each, **given(settings))
        print_records(farm.show(name).info(), False, _show_row, "")


@show.command("delete")
@click.argument("name")
def delete_show(name: str) -> None:
    """Delete a show that has no unfinished job. Its history stays.

    \b
      cuefarm show delete dune
    """
    _delete(Farm.show, name)


@click.group()
def limit() -> None:
    """List, change or delete limits, such as licences."""


@limit.command("list")
@json_option
def list_limits(as_json: bool) -> None:
    """List the limits, with the seats in use.

    \b
      cuefarm limit list --json
    """
    with connect() as farm:
        _print_limits(farm.limits(), as_json)


@limit.command("set")
@click.argument("name")
@click.option("--seats", metavar="N", help="How many there are.")
@click.option("--per", metavar="frame|host", help="What takes a seat.  [default: frame]")
def set_limit(name: str, **settings: Any) -> None:
    """Make a limit, or change it. Running frames go on.

    \b
      cuefarm limit set nuke --seats 10 --per host
    """
    with connect() as farm:
        farm.limit(name).set(**given(settings))
        _print_limits([farm.limit(name).info()], as_json=False)


@limit.command("delete")
@click.argument("name")
def delete_limit(name: str) -> None:
    """Delete a limit. Layers that name it run without one.

    \b
      cuefarm limit delete nuke
    """
    _delete(Farm.limit, name)


@click.command()
@click.option("--new-shows", metavar="yes|no", help="Make a show on its first job.  [default: yes]")
@click.option(
    "--reserve-after", metavar="TIME", help="A large frame's wait for a host.  [default: 10m]"
)
@click.option("--webhook", metavar="URL", help="Told of finished jobs, quarantines and alerts.")
@click.option(
    "--lost-after", metavar="TIME", help="A silent host's frames are then requeued.  [default: 5m]"
)
@click.option(
    "--mass-silence",
    metavar="PERCENT",
    help="Requeueing pauses while more of the hosts are silent.  [default: 33]",
)
@click.option(
    "--retention", metavar="TIME", help="Keep jobs and logs, such as 90d.  [default: for ever]"
)
@click.option(
    "--artist-priority",
    metavar="N",
    help="The highest that an artist may give, with no rush or minimum.  [default: any]",
)
@json_option
def settings(as_json: bool, **changes: Any) -> None:
    """Show the farm's own settings, or change those given. The value 'none' restores a default.

    \b
      cuefarm settings --retention 180d --lost-after 10m
    """
    with connect() as farm:
        if given(changes):
            farm.configure(**given(changes))
        print_records([farm.settings()], as_json, _settings_row, "")


def _delete(handle: Callable[[Farm, str], Any], name: str) -> None:
    with connect() as farm:
        handle(farm, name).delete()
    say(f"Deleted {name}.")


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
        "PREEMPT": preempt_text(info),
        "LOAD FROM": info.prometheus or "agents",
    }


def _service_row(info: ServiceInfo) -> dict[str, object]:
    return {
        "NAME": info.name,
        ">CORES": if_known("{:g}".format, info.cores),
        ">MEMORY": if_known(format_size, info.memory_mib),
        ">GPUS": info.gpus,
        ">SHARE": "auto"
        if info.gpu_share_auto
        else "memory"
        if info.gpu_share == 0
        else info.gpu_share,
        ">GPU MEMORY": if_known(format_size, info.gpu_memory_mib),
        "MODEL": ",".join(info.gpu_models) or None,
        "LINK": info.gpu_link,
        "TAGS": ",".join(info.tags),
        "WRAPPER": shlex.join(info.wrapper),
    }


def _show_row(info: ShowInfo) -> dict[str, object]:
    return {
        "SHOW": info.name,
        "POOL": info.pool,
        ">CORES BOOKED": f"{info.cores_booked:g}",
        ">GUARANTEED": f"{info.cores:g}",
        ">MOST": if_known("{:g}".format, info.max_cores),
        ">GPUS BOOKED": f"{info.gpus_booked:g}",
        ">GUARANTEED ": f"{info.gpus:g}",
        ">MOST ": if_known("{:g}".format, info.max_gpus),
    }


def _print_limits(limits: list[LimitInfo], as_json: bool) -> None:
    any_is_read = any(info.seats_usable is not None for info in limits)

    def row(info: LimitInfo) -> dict[str, object]:
        free = f"{info.seats_free} free, so the farm may use {info.seats_usable}"
        seats = f"{info.seats_used}/{info.seats}"
        cells: dict[str, object] = {"NAME": info.name, "PER": info.per, ">SEATS": seats}
        if any_is_read:
            cells["LICENCE SERVER"] = info.trouble or (None if info.seats_free is None else free)
        return cells

    print_records(limits, as_json, row, "There is no limit.")


def _settings_row(info: FarmSettings) -> dict[str, object]:
    return {
        "NEW SHOWS": "yes" if info.new_shows else "no",
        "RESERVE AFTER": format_duration(info.reserve_after_seconds),
        "LOST AFTER": format_duration(info.lost_after_seconds),
        ">MASS SILENCE": f"{info.mass_silence}%",
        "RETENTION": if_known(format_duration, info.retention_seconds) or "for ever",
        ">ARTIST PRIORITY": "any" if info.artist_priority is None else info.artist_priority,
        "WEBHOOK": info.webhook,
    }
