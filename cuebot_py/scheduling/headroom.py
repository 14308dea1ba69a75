"""While GPU work is queued, CPU frames leave the cores and memory that idle cards need for it."""

from collections.abc import Mapping

import numpy as np

from cuebot_py.scheduling.fit import (
    Misfit,
    fitting_cards,
    have_enough,
    host_conditions,
    memory_free,
    milli_to_book,
)
from cuebot_py.scheduling.shape import Shape, Shapes, side_by_side
from cuebot_py.scheduling.table import Mask, Numbers, View

_CURED_BY_WAITING = (Misfit.CORES_BUSY, Misfit.MEMORY_BUSY)


def leaves_headroom(shape: Shape, view: View, waiting: Mapping[Shape, int]) -> Mask:
    """By host, for a CPU frame. `waiting` has the number of queued frames of each GPU shape."""
    enough = np.ones(len(view), bool)
    if not (waiting and view.cards.milli_free.any()):
        return enough
    queued = list(waiting)
    wanting = [queued[n] for n in np.flatnonzero(_seats(side_by_side(*queued), view).any(axis=1))]
    if not wanting:
        return enough
    # Only as many seats as there are frames, on the hosts that are nearest to having the cores.
    shapes, farm = side_by_side(*wanting), view.table.view()
    order = np.lexsort([-farm.hosts.memory_free, -farm.hosts.millicores_free])
    seats = _seats(shapes, farm)[:, order]
    left = np.array([[waiting[each]] for each in wanting]) - (seats.cumsum(axis=1) - seats)
    kept = np.clip(left, 0, seats)[:, np.argsort(order)[view.hosts.row]]

    hosts = view.hosts
    millicores = (kept * _millicores(shapes, view)[:, 0]).max(axis=0)
    memory_mib = (kept * shapes.memory_mib[:, 0]).max(axis=0)
    taken = hosts.millicores if shape.whole_host else shape.millicores
    enough &= (hosts.millicores_free - taken >= millicores) | (millicores == 0)
    enough &= (hosts.memory_free - shape.memory_mib >= memory_mib) | (memory_mib == 0)
    return enough


def _seats(shapes: Shapes, view: View) -> Numbers:
    """(shapes, hosts): how many more frames a host could run, if its CPU frames were gone."""
    hosts, cards = view.hosts, fitting_cards(shapes, view)
    suited = have_enough(shapes, view, cards)
    for misfit, mask in host_conditions(shapes, view):
        if misfit not in _CURED_BY_WAITING:
            suited = suited & mask
    by_share = view.cards.milli_free // np.maximum(milli_to_book(shapes, view), 1)
    by_memory = memory_free(view) // shapes.gpu_memory_mib.clip(1)
    per_card = np.minimum(by_share, np.where(shapes.gpu_memory_mib, by_memory, by_share))
    per_card = np.clip(per_card, 1, hosts.max_tenants - view.cards.tenants)
    seats = (per_card * cards).sum(axis=1, keepdims=True) // shapes.gpus * suited
    seats = np.minimum(
        seats, (hosts.millicores - hosts.gpu_frames_millicores) // _millicores(shapes, view)
    )
    seats = np.minimum(seats, (hosts.memory_mib - hosts.gpu_frames_memory_mib) // shapes.memory_mib)
    return np.broadcast_to(seats.clip(0)[:, 0], (len(shapes.each), len(view)))


def _millicores(shapes: Shapes, view: View) -> Numbers:
    each: Numbers = np.maximum(shapes.millicores, shapes.whole_host * view.hosts.millicores)
    return each
