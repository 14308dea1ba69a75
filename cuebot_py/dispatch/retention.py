"""When old jobs are pruned, and which are spared."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import HostState
from cuebot_py.store.lease import Lease
from cuebot_py.store.pruning import prune, take_expired_logs

_IDLE_SECONDS = 10.0
_BUSY_SECONDS = 0.5


class Retention:
    """Decides when to prune, and hands the dispatcher the work to do."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._began = time.time() - time.monotonic()
        self._due_at = 0.0

    def work_due(self, farm: Farm) -> Callable[[], dict[str, list[str]]] | None:
        """Returns the pruning to do between two steps, if any is due.

        That in turn returns the log folders that each host should delete.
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

        def work() -> dict[str, list[str]]:
            with self._lease.fenced() as connection:
                has_more = prune(connection, before, spared)
                folders = take_expired_logs(connection, hosts)
            self._due_at = time.monotonic() + (_BUSY_SECONDS if has_more else _IDLE_SECONDS)
            return folders

        return work
