"""Making, changing and deleting pools and services."""

from cuebot_py.core.events import ChangeSettings, DeleteSettings
from cuebot_py.core.farm import Farm
from cuefarm.errors import Refused, no_such
from cuefarm.link import DEFAULT_POOL
from cuefarm.settings import UNSET, check_keys


def change_settings(farm: Farm, command: ChangeSettings) -> None:
    check_keys(command.kind, command.settings)
    merged = farm.settings.get((command.kind, command.name), {}) | command.settings
    kept = {key: text for key, text in merged.items() if text.strip().lower() not in (UNSET, "")}
    farm.configure(command.kind, command.name, kept)
    for host in farm.hosts.values():
        if (command.kind, command.name) == ("pool", host.pool):
            farm.changes.hosts[host] = None


def delete_settings(farm: Farm, command: DeleteSettings) -> None:
    kind, name = command.kind, command.name
    if (kind, name) not in farm.settings:
        raise no_such(kind, name, [known for of, known in farm.settings if of == kind])
    if kind == "pool":
        _check_pool_is_unused(farm, name)
    farm.configure(kind, name, None)


def _check_pool_is_unused(farm: Farm, name: str) -> None:
    if name == DEFAULT_POOL:
        raise Refused("The default pool cannot be deleted. Set its settings to 'none' instead.")
    for host in farm.hosts.values():
        if host.pool == name:
            raise Refused(f"Host {host.name} is in pool {name!r}. Restart it with another --pool.")
    for job in farm.jobs.values():
        if any(layer.spec.pool == name for layer in job.layers):
            raise Refused(f"Job {job.spec.name!r} waits for pool {name!r}. Kill the job first.")
