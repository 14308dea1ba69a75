"""Making, changing and deleting pools, services, shows and limits."""

from cuebot_py.core.events import ChangeSettings, DeleteSettings, Done
from cuebot_py.core.farm import Farm
from cuebot_py.core.host_commands import apply_settings
from cuefarm.errors import InvalidInput, Refused
from cuefarm.model.agent_messages import DEFAULT_POOL
from cuefarm.model.settings import FARM, check_keys, is_unset, told_setting


def change_settings(farm: Farm, command: ChangeSettings) -> Done:
    kind, name = command.kind, command.name
    check_keys(kind, command.settings)
    merged = farm.settings.get((kind, name), {}) | command.settings
    kept = {key: text for key, text in merged.items() if not is_unset(text)}
    if kind == FARM and name != FARM:
        raise InvalidInput(f"The farm's own settings have the name {FARM!r}.")
    if kind == "host":
        bound = farm.host_named(name).token_pool
        farm.require("pool", kept.get("pool"))
        if bound and kept.get("pool", bound) != bound:
            raise Refused(
                f"The token of {name} binds it to pool {bound!r}. Ask an admin for another token.",
                field="pool",
            )
    for key in kept if kind == "show" else ():
        farm.require("pool", key.rpartition("/")[0])
    farm.configure(kind, name, kept)
    for host in farm.hosts.values():
        if (kind, name) in (("pool", host.pool), ("host", host.name)):
            apply_settings(farm, host)
    changes = ", ".join(told_setting(*each) for each in command.settings.items()) or "nothing"
    subject = "the farm" if kind == FARM else f"{kind} {name!r}"
    return Done(f"Set {changes}, in {subject}.", host=name if kind == "host" else None)


def delete_settings(farm: Farm, command: DeleteSettings) -> Done:
    kind, name = command.kind, command.name
    farm.require(kind, name)
    if kind in (FARM, "host") or (kind, name) == ("pool", DEFAULT_POOL):
        raise Refused(f"{name!r} cannot be deleted. Set its settings to 'none' instead.")
    for job in (job for job in farm.jobs.values() if not job.finished):
        pools = (("pool", layer.spec.pool) for layer in job.layers)
        if (kind, name) in (("show", job.spec.show), *pools):
            raise Refused(f"Job {job.spec.name!r} waits in {kind} {name!r}. Kill the job first.")
    if kind == "pool":
        _check_pool_is_unused(farm, name)
    farm.configure(kind, name, None)
    return Done(f"Deleted {kind} {name!r}.")


def _check_pool_is_unused(farm: Farm, name: str) -> None:
    if name in farm.providers:
        raise Refused(f"Pool {name!r} has a provider. Ask an admin to take it out of --providers.")
    for host in farm.hosts.values():
        if host.pool == name:
            raise Refused(f"Host {host.name} is in pool {name!r}. Move it with `cuefarm host set`.")
    for show, subscriptions in farm.shows.items():
        if name in subscriptions:
            raise Refused(f"Show {show!r} has a share of pool {name!r}. Set it to 'none' first.")
