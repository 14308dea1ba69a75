"""Places tasks one at a time, as the dispatcher would. A task that is placed never leaves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cuebot_py.core.hosts import Host
from cuebot_py.planning.workload import Task
from cuebot_py.scheduling.host_costs import CostCache
from cuebot_py.scheduling.packing import Mix
from cuebot_py.scheduling.placement import Ranking
from cuebot_py.scheduling.table import Table
from cuefarm.model.records.settings import PoolInfo


@dataclass(frozen=True, slots=True)
class Arrival:
    """One task, and the host and cards that it got."""

    task: Task
    host: str | None = None
    """The host's name, or None if the task fitted nowhere and was dropped."""
    cards: tuple[int, ...] = ()


def replay(hosts: Sequence[Host], tasks: Sequence[Task], pool: PoolInfo) -> list[Arrival]:
    """Places the tasks in order, and books them on the hosts.

    The policy knows the mix of the tasks, and not their order.
    """
    table = Table()
    for host in hosts:
        table.refresh(host, pool)
    counts = Counter(task.shape for task in tasks)
    cost_cache = CostCache(table, Mix(counts, table))
    rankings = {shape: Ranking(shape, table) for shape in counts}
    arrivals = []
    for task in tasks:
        ranking = rankings[task.shape]
        ranking.catch_up(cost_cache)
        if (row := ranking.best()) is None:
            arrivals.append(Arrival(task))
            continue
        host, booking = table.hosts[row], ranking.booking(row)
        host.book(booking)
        table.note_booking(row, booking)
        arrivals.append(Arrival(task, host.name, tuple(c.card_index for c in booking.claims)))
    return arrivals
