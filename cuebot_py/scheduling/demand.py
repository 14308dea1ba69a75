"""Counts the hosts that waiting frames need, by packing them onto hosts that have yet to come.

Frames that a cap, a ceiling or a limit would hold back on those hosts are left out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Amount
from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.core.providers import Provider
from cuebot_py.scheduling.caps import Counted, seats_used
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.shares import subscription
from cuebot_py.scheduling.table import Mask
from cuebot_py.scheduling.uses import Use, frames_under
from cuefarm.model.records.settings import LimitInfo
from cuefarm.values.units import MILLI

_SLACK = 1e-6


class Batch(NamedTuple):
    """Waiting frames of one shape and show, to which the same caps apply as to `job`."""

    job: Job
    shape: Shape
    frames: int
    uses: Mapping[str, Use]
    """What one frame would take of a host, by the pool of each provider whose hosts it fits."""


class Supply:
    """One provider's empty hosts: first those that are coming anyway, then those it may add."""

    def __init__(self, provider: Provider, coming: int, addable: int) -> None:
        size = provider.millicores, provider.memory_mib, len(provider.cards) * MILLI
        self.provider, self.coming = provider, coming
        self.free = np.tile(np.array(size, float) + _SLACK, (coming + addable, 1))
        self.needed = 0
        """How many of them have been given frames."""
        self.licensed = defaultdict[str, Mask](lambda: np.zeros(len(self.free), bool))
        """For each limit that counts hosts, which of them have taken a seat."""


class Demand:
    """One packing of waiting frames, which keeps count of what they would book."""

    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._of_jobs = defaultdict[Job, Amount](Amount)
        self._of_shows = defaultdict[tuple[str, str], Amount](Amount)
        self._seats: dict[str, int] = {}

    def is_free(self, job: Job, shape: Shape, uses: Mapping[str, Use], own_cap: bool) -> bool:
        """Returns whether the caps would let one more frame start on some provider's host."""
        return all(self._seats_left(limit) > 0 for limit in self._limits(shape)) and any(
            self._under_caps(job, pool, use, own_cap) > 0 for pool, use in uses.items()
        )

    def pack(self, batches: Sequence[Batch], supplies: Sequence[Supply]) -> None:
        """Sets how many hosts each supply needs. The first that fits a frame is preferred."""
        # Large frames go first, so that small ones fill the gaps and add no host.
        for batch in sorted(batches, key=_size, reverse=True):
            left, fitting = batch.frames, [x for x in supplies if x.provider.pool in batch.uses]
            fitting.sort(key=lambda supply: bool(supply.provider.cards))  # cards cost more
            for supply in fitting:
                left -= self._fill(batch, left, supply, max(supply.coming, supply.needed))
            for supply in fitting:
                left -= self._fill(batch, left, supply, len(supply.free))

    def _fill(self, batch: Batch, frames: int, supply: Supply, hosts: int) -> int:
        """Puts frames on the supply's first hosts, and returns how many found room."""
        if not (frames and hosts):
            return 0
        pool, limits = supply.provider.pool, self._limits(batch.shape)
        use, free = batch.uses[pool], supply.free[:hosts]
        by_frame = (self._seats_left(limit) for limit in limits if limit.per == "frame")
        frames = int(min(frames, self._under_caps(batch.job, pool, use, True), *by_frame))
        if frames <= 0:
            return 0
        room = np.array(use[:3], float)
        seats = (free[:, room > 0] // room[room > 0]).min(axis=1).clip(0, use.seats)
        for limit in (each for each in limits if each.per == "host"):
            is_new = (seats > 0) & ~supply.licensed[limit.name][:hosts]
            seats[is_new & (is_new.cumsum() > self._seats_left(limit))] = 0
        taken = np.diff(seats.cumsum().clip(max=frames), prepend=0)
        if not (placed := int(taken.sum())):
            return 0
        free -= taken[:, None] * room
        supply.needed = max(supply.needed, int(np.flatnonzero(taken)[-1]) + 1)
        for limit in limits:
            licensed = supply.licensed[limit.name][:hosts]
            new_hosts = int(((taken > 0) & ~licensed).sum())
            self._seats[limit.name] -= new_hosts if limit.per == "host" else placed
            licensed |= taken > 0
        more = Amount(placed * use.millicores, 0, placed * use.gpu_milli)
        self._of_jobs[batch.job] += more
        self._of_shows[batch.job.spec.show, pool] += more
        return placed

    def _under_caps(self, job: Job, pool: str, use: Use, own_cap: bool) -> float:
        """Returns how many more frames the show's ceiling, and perhaps the job's cap, allow."""
        counted, show = Counted.now(self._farm, job), job.spec.show
        booked = counted.by_show[pool] + self._of_shows[show, pool]
        most = frames_under(subscription(self._farm, show, pool), booked, use)
        if own_cap:
            most = min(most, frames_under(job.spec, counted.by_job + self._of_jobs[job], use))
        return most

    def _limits(self, shape: Shape) -> list[LimitInfo]:
        return [*filter(None, map(self._farm.limits.get, shape.limits))]

    def _seats_left(self, limit: LimitInfo) -> int:
        if limit.name not in self._seats:
            used = seats_used(limit, self._farm.booked.seats)
            self._seats[limit.name] = self._farm.usable_seats(limit) - used
        return self._seats[limit.name]


def still_waiting(farm: Farm, layer: Layer, seconds: float) -> int:
    """Returns how many of a layer's frames will still wait in so many seconds, at its pace."""
    waiting, lessons = layer.counts[FrameState.WAITING] if layer.wants_hosts else 0, layer.lessons
    if not (seconds and layer.running and lessons.success_seconds):
        return waiting
    oldest = next(iter(layer.running.values())).seconds_run(farm.now)
    each = max(lessons.success_seconds / lessons.successes, oldest)
    return max(waiting - len(layer.running) * int(seconds / each), 0)


def _size(batch: Batch) -> tuple[int, int, int, int]:
    shape = batch.shape
    return shape.gpus * shape.gpu_milli, shape.whole_host, shape.millicores, shape.memory_mib
