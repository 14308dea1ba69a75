"""Of the hosts and cards that fit a frame, the ones that their pool's policies choose."""

from collections.abc import Iterable

import numpy as np

from cuebot_py.core.hosts import Booking, Card, Claim, Host
from cuebot_py.scheduling.fit import fitting_cards, fitting_hosts
from cuebot_py.scheduling.options import Options
from cuebot_py.scheduling.packing import Mix, room
from cuebot_py.scheduling.policies import Cost, Judge
from cuebot_py.scheduling.shape import Shapes
from cuebot_py.scheduling.table import Mask, Numbers, View
from cuebot_py.scheduling.topology import best_connected, tightest_distance
from cuefarm.records import PoolInfo
from cuefarm.units import MILLI


def place(shapes: Shapes, view: View, mix: Mix) -> tuple[Host, Booking] | None:
    """For the one shape in `shapes`, on any of the view's hosts."""
    cards = fitting_cards(shapes, view)
    hosts = np.flatnonzero(fitting_hosts(shapes, view, cards))
    return choose(shapes, view, cards, hosts, mix) if hosts.size else None


def choose(
    shapes: Shapes, view: View, cards: Mask, hosts: Numbers, mix: Mix
) -> tuple[Host, Booking]:
    """Among these positions in the view, given the cards that fit."""
    host = _best_host(shapes, view, cards[0], hosts, mix)
    chosen = _best_cards(shapes, view.take(np.array([host])), cards[0, :, host], mix)
    return view.table.hosts[view.hosts.row[host]], _booking(chosen)


def _best_host(shapes: Shapes, view: View, cards: Mask, hosts: Numbers, mix: Mix) -> int:
    table, gpus = view.table, shapes.each[0].gpus
    if gpus > 1 and len(hosts) > 1:
        rows = zip(hosts, view.hosts.row[hosts], strict=True)
        distances = np.array(
            [tightest_distance(table.cards[r], cards[:, h], gpus) for h, r in rows]
        )
        hosts = hosts[distances == distances.min()]
    if len(hosts) == 1:
        return int(hosts[0])
    # Each pool puts forward its own best, and the one that packs best wins.
    pools = view.hosts.pool[hosts]
    bests = []
    for members in (hosts[pools == number] for number in np.unique(pools)):
        pool = table.pools[view.hosts.row[members[0]]]
        judge = Judge(pool, mix, by_host=True)
        bests.append(
            _best(_options(shapes, view, cards, members), judge.costs(pool.policy, gpus > 0))
        )
    if len(bests) > 1:
        judge = Judge(PoolInfo(""), mix, by_host=True)
        return _best(_options(shapes, view, cards, np.array(bests)), judge.costs("pack", gpus > 0))
    return bests[0]


def _options(shapes: Shapes, view: View, cards: Mask, hosts: Numbers) -> Options:
    """Every card for a frame that takes one. For others, each host's fullest will do to rank it."""
    gpus = shapes.each[0].gpus
    if gpus == 1:
        among, positions = np.nonzero(cards[:, hosts].T)
        return Options(shapes, view, hosts[among], positions[None])
    fullness = (room(view) << 32) + view.cards.memory_mib
    order = np.argsort(np.where(cards, fullness, np.inf)[:, hosts], axis=0, kind="stable")
    return Options(shapes, view, hosts, order[:gpus])


def _best(options: Options, costs: Iterable[Cost]) -> int:
    """The position of its host. Of equals, the first by name, whatever order they joined in."""
    view, hosts = options.view, options.hosts
    for cost in costs:
        if (hosts == hosts[0]).all():
            break
        values = cost(options)
        best = np.flatnonzero(values == values.min())
        options, hosts = options.take(best), hosts[best]
        if len(options) < len(options.view) // 2:
            options = options.compact()
    names = [view.table.hosts[row].name for row in view.hosts.row[hosts].tolist()]
    return int(hosts[names.index(min(names))])


def _best_cards(shapes: Shapes, view: View, fitting: Mask, mix: Mix) -> Options:
    """The one option to take, on the view's one host."""
    gpus, row = shapes.each[0].gpus, view.hosts.row[0]
    positions = np.flatnonzero(fitting)
    if 0 < gpus < len(positions):
        singly = Options(shapes, view, np.zeros_like(positions), positions[None])
        pool, cards = view.table.pools[row], view.table.cards[row]
        costs = Judge(pool, mix, by_host=False).costs(pool.card_policy, on_cards=True)
        if gpus == 1:
            ranked = _least(singly, costs).cards[0]
        else:
            ranked = positions[np.lexsort([cost(singly) for cost in costs][::-1])]
        chosen = best_connected([cards[position] for position in ranked], gpus)
        positions = np.array(sorted(p for p in ranked if any(cards[p] is c for c in chosen)))
    return Options(shapes, view, np.zeros(1, int), positions[:gpus, None])


def _least(options: Options, costs: Iterable[Cost]) -> Options:
    for cost in costs:
        if len(options) > 1:
            values = cost(options)
            options = options.take(np.flatnonzero(values == values.min()))
    return options


def _booking(option: Options) -> Booking:
    table, row, shape = option.view.table, option.view.hosts.row[0], option.shape
    host, milli = table.hosts[row], int(option.milli()[0])

    def claim(card: Card, memory_mib: int) -> Claim:
        # All of the memory, whatever the pool allows, so that the database refuses any neighbour.
        memory_mib = card.memory_mib.offered if milli == MILLI else memory_mib
        weight = milli or -(-memory_mib * MILLI // card.allocatable_mib(table.pools[row]))
        return Claim(card.uuid, card.index, milli, memory_mib, weight)

    cards = [table.cards[row][position] for position in option.cards[:, 0]]
    claims = tuple(map(claim, cards, option.memory_mib()[:, 0].tolist()))
    if shape.whole_host:
        return Booking(host.millicores.offered, host.memory_mib.offered, claims)
    return Booking(shape.millicores, shape.memory_mib, claims)
