"""While GPU work is queued, CPU frames leave the cores and memory that idle cards need for it."""

from collections.abc import Mapping

import numpy as np

from cuebot_py.scheduling.fit import (
    Misfit,
    fitting_cards,
    have_enough,
    host_conditions,
    milli_to_book,
)
from cuebot_py.scheduling.shape import Shape, Shapes
from cuebot_py.scheduling.table import Mask, View

_CURED_BY_WAITING = (Misfit.CORES_BUSY, Misfit.MEMORY_BUSY)


def leaves_headroom(shape: Shape, view: View, waiting: Mapping[Shape, int]) -> Mask:
    """By host. `waiting` has the number of queued frames of each GPU shape."""
    hosts = view.hosts
    if shape.gpus or not waiting or not view.cards.milli_free.any():
        return np.ones(len(view), bool)
    shapes = Shapes(list(waiting))
    cards = fitting_cards(shapes, view)
    suited = have_enough(shapes, view, cards)
    for misfit, mask in host_conditions(shapes, view):
        if misfit not in _CURED_BY_WAITING:
            suited = suited & mask

    by_share = view.cards.milli_free // np.maximum(milli_to_book(shapes, view), 1)
    memory_left = view.cards.memory_mib - view.cards.memory_booked - view.cards.memory_unbooked
    by_memory = np.where(
        shapes.gpu_memory_mib, memory_left // shapes.gpu_memory_mib.clip(1), by_share
    )
    seats = np.minimum(np.minimum(by_share, by_memory), hosts.max_tenants - view.cards.tenants)
    frames = np.minimum(
        (seats * cards).sum(axis=1, keepdims=True) // shapes.gpus * suited,
        np.reshape(list(waiting.values()), (-1, 1, 1)),
    )
    # No more than an empty host could run.
    frames = np.minimum(frames, hosts.millicores // shapes.millicores)
    frames = np.minimum(frames, hosts.memory_mib // shapes.memory_mib)
    each = np.maximum(shapes.millicores, shapes.whole_host * hosts.millicores)
    millicores, memory_mib = (frames * each).max(axis=0), (frames * shapes.memory_mib).max(axis=0)

    taken = hosts.millicores if shape.whole_host else shape.millicores
    enough: Mask = (hosts.millicores_free - taken >= millicores) | (millicores == 0)
    enough &= (hosts.memory_free - shape.memory_mib >= memory_mib) | (memory_mib == 0)
    return enough.ravel()
