"""Checks a frame against its job's cap, its show's ceilings and its layer's limits.

These are obstacles: they keep a frame off a host that it fits.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Amount, Host, is_model
from cuebot_py.core.jobs import Job
from cuebot_py.scheduling.fit import Condition, Misfit, milli_to_book
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.table import Mask, Numbers, View
from cuefarm.model.needs import BY_MEMORY
from cuefarm.model.records.settings import LimitInfo
from cuefarm.model.settings import Subscription
from cuefarm.model.spec import JobSpec
from cuefarm.values.units import MILLI


class Promise(NamedTuple):
    """A frame that has a host reserved, and already counts against caps, ceilings and limits."""

    job: Job
    shape: Shape
    host: Host
    amount: Amount


@dataclass(frozen=True, slots=True)
class Counted:
    """What is booked or promised, and so counts against one job's cap, ceilings and limits."""

    by_job: Amount
    by_show: Mapping[str, Amount]
    """What the job's show has, by pool."""
    seats: Mapping[str, Counter[str]]
    """The frames that use each limit, by the limit's name and then the host's."""

    @classmethod
    def nothing(cls) -> "Counted":
        return cls(Amount(), defaultdict(Amount), defaultdict(Counter))

    @classmethod
    def now(cls, farm: Farm, job: Job, promises: Iterable[Promise] = ()) -> "Counted":
        """Returns what is booked now or kept for parked frames, with these promises added."""
        counted = cls(job.booked, farm.booked.of_shows[job.spec.show], farm.booked.seats)
        if kept := farm.booked.kept_from(job):
            more = {pool: counted.by_show[pool] + amount for pool, amount in kept.items()}
            by_job = job.booked + farm.booked.kept_for_jobs.get(job, Amount())
            counted = cls(by_job, defaultdict(Amount, {**counted.by_show, **more}), counted.seats)
        for other, shape, host, amount in promises:
            if other is job:
                counted = replace(counted, by_job=counted.by_job + amount)
            if other.spec.show == job.spec.show:
                more = {host.pool: counted.by_show[host.pool] + amount}
                counted = replace(counted, by_show=defaultdict(Amount, {**counted.by_show, **more}))
            if taken := {name: counted.seats[name] + Counter([host.name]) for name in shape.limits}:
                counted = replace(counted, seats=defaultdict(Counter, {**counted.seats, **taken}))
        return counted


def cap_conditions(
    farm: Farm, job: Job, shape: Shape, view: View, counted: Counted
) -> Iterator[Condition]:
    """Yields a mask of the hosts that the job's cap, its ceilings and its limits each allow.

    They are conditions like those of `fit`. Any that cannot apply is left out.
    """
    if is_capped(job.spec):
        yield Misfit.JOB_CAP, _has_room(counted.by_job, job.spec, shape, view)
    ceilings = [
        _has_room(counted.by_show[pool], share, shape, view) | ~view.in_pool(pool)
        for pool, share in farm.shows.get(job.spec.show, {}).items()
        if is_capped(share)
    ]
    if ceilings:
        yield Misfit.CEILING, np.logical_and.reduce(ceilings)
    if full := full_limits(farm, shape, counted.seats):
        seated = np.ones(len(view), bool)
        for limit in full:
            hosts = counted.seats[limit.name] if limit.per == "host" else ()
            seated &= np.isin(view.hosts.row, [view.table.rows.get(name, -1) for name in hosts])
        yield Misfit.LIMIT, seated


def is_bounded(farm: Farm, job: Job, shape: Shape) -> bool:
    """Returns whether any cap, ceiling or limit applies. If not, `cap_conditions` is empty."""
    if shape.limits or is_capped(job.spec):
        return True
    return (
        any(map(is_capped, shares.values())) if (shares := farm.shows.get(job.spec.show)) else False
    )


def is_capped(most: JobSpec | Subscription) -> bool:
    return most.max_millicores is not None or most.max_gpu_milli is not None


def full_limits(farm: Farm, shape: Shape, seats: Mapping[str, Counter[str]]) -> list[LimitInfo]:
    """Returns those of the shape's limits that have no seat left."""

    if not shape.limits:
        return []
    limits = filter(None, map(farm.limits.get, shape.limits))
    return [limit for limit in limits if seats_used(limit, seats) >= farm.usable_seats(limit)]


def seats_used(limit: LimitInfo, seats: Mapping[str, Counter[str]]) -> int:
    return len(seats[limit.name]) if limit.per == "host" else seats[limit.name].total()


def sizes(shape: Shape, view: View) -> tuple[Numbers, Numbers]:
    """Returns the most millicores and thousandths of cards that a frame counts as, by host."""
    millicores = np.maximum(view.hosts.millicores * shape.whole_host, shape.millicores)
    milli = milli_to_book(side_by_side(shape), view)
    if shape.model_shares:
        allowed = view.table.models.answers(is_model, (shape.gpu_models,))[0][view.cards.model]
        milli = (milli[0] * (view.cards.present * allowed)).max(axis=0)
    each = np.broadcast_to(milli.ravel(), len(view))
    if shape.gpu_milli == BY_MEMORY:
        memory, wanted = view.cards.memory_mib, shape.gpu_memory_mib
        part = np.where(memory >= wanted, -(-wanted * MILLI // memory.clip(1)), 0).max(axis=0)
        each = np.where(each, each, part)
    return millicores, shape.gpus * each


def _has_room(booked: Amount, most: JobSpec | Subscription, shape: Shape, view: View) -> Mask:
    room, (millicores, gpu_milli) = np.ones(len(view), bool), sizes(shape, view)
    if most.max_millicores is not None:
        room &= booked.millicores + millicores <= most.max_millicores
    if most.max_gpu_milli is not None and shape.gpus:
        room &= booked.gpu_milli + gpu_milli <= most.max_gpu_milli
    return room
