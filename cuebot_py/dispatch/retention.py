"""When old jobs are pruned, and which are spared."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import HostState
from cuebot_py.store.lease import Lease
from cuebot_py.store.pruning import prune, take_expired_folders, take_expired_logs
from cuefarm.model.agent_messages import Orders
from cuefarm.model.capabilities import OWNED_FOLDERS

_IDLE_SECONDS = 10.0
_BUSY_SECONDS = 0.5


class Retention:
    """Decides when to prune, and hands the dispatcher the work to do."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._began = time.time() - time.monotonic()
        self._due_at = 0.0

    def work_due(self, farm: Farm) -> Callable[[], dict[str, Orders]] | None:
        """Returns the pruning to do between two steps, if any is due.

        That in turn returns, by host, the orders to delete what the jobs have left on disk.
        """
        seconds = farm.own_settings.retention_seconds
        if not seconds or time.monotonic() < self._due_at:
            return None
        # A clock that jumps ahead must not take all the jobs with it.
        now = min(time.time(), self._began + time.monotonic())
        before = datetime.fromtimestamp(now, UTC) - timedelta(seconds=seconds)
        named = (rule.spec.on_job for job in farm.jobs.values() for rule in job.rules)
        spared = {*farm.jobs, *filter(None, named)}
        hosts = {host.name: host.name for host in farm.hosts_by_stream.values()}
        # A lent node never returns, but another may have the same storage.
        heirs = {host.log_root: host.name for host in farm.hosts_by_stream.values()}
        for host in farm.hosts.values():
            if host.state is HostState.REMOVED and host.log_root in heirs:
                hosts[host.name] = heirs[host.log_root]
        # Nothing says which hosts see a job's own folders, and it may never have run. So all try.
        able = [x.name for x in farm.hosts_by_stream.values() if OWNED_FOLDERS in x.capabilities]

        def work() -> dict[str, Orders]:
            with self._lease.fenced() as connection:
                has_more = prune(connection, before, spared)
                logs = take_expired_logs(connection, hosts)
                folders = take_expired_folders(connection) if able else []
            self._due_at = time.monotonic() + (_BUSY_SECONDS if has_more else _IDLE_SECONDS)
            orders = {host: Orders(expired_logs=logs[host]) for host in logs}
            for host in able if folders else ():
                orders.setdefault(host, Orders()).expired_folders = folders
            return orders

        return work
