"""What keeps a frame off a host that it fits: caps, ceilings and limits."""

from collections.abc import Iterator

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Amount
from cuebot_py.core.jobs import Job
from cuebot_py.scheduling.fit import Condition, Misfit, milli_to_book
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.table import Mask, View
from cuefarm.records import LimitInfo


def holds(farm: Farm, job: Job, shape: Shape, view: View) -> Iterator[Condition]:
    """By host, like the conditions of `fit`. Those that cannot apply are left out."""
    spec = job.spec
    if spec.max_millicores is not None or spec.max_gpu_milli is not None:
        yield (
            Misfit.JOB_CAP,
            _has_room(job.held, shape, view, spec.max_millicores, spec.max_gpu_milli),
        )
    below_ceiling = None
    for pool, share in farm.shows.get(spec.show, {}).items():
        if share.max_millicores is not None or share.max_gpu_milli is not None:
            held = farm.holdings.of_shows[spec.show][pool]
            mask = _has_room(held, shape, view, share.max_millicores, share.max_gpu_milli)
            mask |= ~view.in_pool(pool)
            below_ceiling = mask if below_ceiling is None else below_ceiling & mask
    if below_ceiling is not None:
        yield Misfit.CEILING, below_ceiling
    if full := full_limits(farm, shape):
        seated = np.ones(len(view), bool)
        for limit in full:
            hosts = farm.holdings.seats[limit.name] if limit.per == "host" else ()
            seated &= np.isin(view.hosts.row, [view.table.rows[name] for name in hosts])
        yield Misfit.LIMIT, seated


def full_limits(farm: Farm, shape: Shape) -> list[LimitInfo]:
    limits = filter(None, map(farm.limits.get, shape.limits))
    return [limit for limit in limits if farm.holdings.is_full(limit)]


def _has_room(
    held: Amount, shape: Shape, view: View, millicores: int | None, gpu_milli: int | None
) -> Mask:
    room = np.ones(len(view), bool)
    if millicores is not None:
        wanted = view.hosts.millicores if shape.whole_host else shape.millicores
        room &= held.millicores + wanted <= millicores
    if gpu_milli is not None and shape.gpus:
        each = milli_to_book(side_by_side(shape), view).ravel()
        room &= held.gpu_milli + np.maximum(shape.gpus * each, 1) <= gpu_milli
    return room
