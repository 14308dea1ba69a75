"""Lets parked frames go on, and sees that none waits for ever.

A parked frame that smaller ones keep overtaking has its host drained. One that could long since
have been redone elsewhere starts again. A restart keeps the drains, and begins the waits anew.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from cuebot_py.core import attempts
from cuebot_py.core.attempts import Phase, phase_of
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host, HostState
from cuebot_py.core.jobs import Attempt, Job, Layer
from cuebot_py.core.outcomes import record_failed_parking
from cuebot_py.scheduling.fit import Condition, Misfit, misfits
from cuebot_py.scheduling.parked_fit import IN_USE, UNUSABLE, misfit_of
from cuebot_py.scheduling.reservations import Reservations
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.shares import excess
from cuebot_py.scheduling.table import Table, View

Obstacles = Callable[[Farm, Job, Shape, View], Iterator[Condition]]

_SEARCHES_PER_TICK = 8
"""For so many layers, a tick looks whether their parked frames would fit elsewhere."""
_BOUNDS = Misfit.JOB_CAP, Misfit.CEILING
"""The misfits that would hold up a new attempt just as much, so that starting again is no help."""
_OFF_THE_HOST = *_BOUNDS, Misfit.RESERVED
"""The misfits that can end with no change to the host."""
_ITS_OWN = Misfit.JOB_CAP, Misfit.LIMIT
"""The bounds under which a parked frame has a place, which it would take along."""


@dataclass(slots=True)
class _Wait:
    """One parked frame's wait for room. The times are on the farm's clock."""

    since: float
    searched_at: float
    seconds_missed: float = 0
    """For how long it would have fitted elsewhere."""
    is_overtaken: bool = False


class Unparking:
    """Chooses the parked frames that go on, of those that no wrangler keeps parked."""

    def __init__(self, table: Table, reservations: Reservations, obstacles: Obstacles) -> None:
        self._table, self._reservations, self._obstacles = table, reservations, obstacles
        self._waits: dict[Attempt, _Wait] = {}
        self._due: dict[Host, None] = {}
        """The hosts on which a parked frame may have found room since the last `with_room`."""

    def note_changes(self, farm: Farm, hosts: Iterable[Host]) -> None:
        self._due |= dict.fromkeys(filter(farm.booked.returning.__contains__, hosts))

    def note_start(self, farm: Farm, started: Attempt) -> None:
        """Notes the parked frames of which a new one has taken what they wait for."""
        for attempt in _waiting_on(farm, started.host):
            took_a_card = not attempt.booking.cards.isdisjoint(started.booking.cards)
            if took_a_card or misfit_of(farm, attempt) is Misfit.CORES_BUSY:
                self._wait_of(farm, attempt).is_overtaken = True

    def misfit(self, farm: Farm, attempt: Attempt) -> Misfit | None:
        """Returns why a parked frame cannot go on now. A drain lets it, since it must finish."""
        reservation = self._reservations.by_row.get(self._table.rows[attempt.host.name])
        is_reserved = reservation and reservation.preempting
        return misfit_of(farm, attempt) or (Misfit.RESERVED if is_reserved else None)

    def ahead_of(self, farm: Farm, host: Host, job: Job, is_owed: bool) -> Attempt | None:
        """Returns a parked frame that has room on a host, and goes before a new one of this job.

        `is_owed` says that the new one is within its show's guarantee.
        """
        for attempt in _waiting_on(farm, host):
            if not (_outranks(farm, job, is_owed, attempt) or self.misfit(farm, attempt)):
                return attempt
        return None

    def with_room(self, farm: Farm) -> Iterator[Attempt]:
        """Yields the parked frames that have room. Each must be unparked before the next."""
        for host in list(self._due):
            misfits_left = set()
            for attempt in _waiting_on(farm, host):
                if misfit := self.misfit(farm, attempt):
                    misfits_left.add(misfit)
                else:
                    yield attempt
            if misfits_left.isdisjoint(_OFF_THE_HOST):
                del self._due[host]

    def forget(self, attempt: Attempt) -> None:
        self._waits.pop(attempt, None)

    def end_long_waits(self, farm: Farm) -> None:
        """Drains hosts for overtaken frames, and has those start again that have waited in vain."""
        returning = [x for on_host in farm.booked.returning.values() for x in on_host]
        self._waits = {x: self._wait_of(farm, x) for x in returning if phase_of(x) is Phase.PARKED}
        ripe = farm.clock - farm.own_settings.reserve_after_seconds
        by_layer: dict[Layer, list[Attempt]] = defaultdict(list)
        overtaken = []
        for attempt, wait in self._waits.items():
            by_layer[attempt.layer].append(attempt)
            if wait.is_overtaken and wait.since <= ripe:
                overtaken.append(attempt)
        self._reservations.drain_for(farm, (x for x in overtaken if misfit_of(farm, x) in IN_USE))
        leaving = sum(x.must_stop and x.host.state is HostState.UP for x in returning)
        for listed in heapq.nsmallest(
            _SEARCHES_PER_TICK, by_layer.values(), key=lambda xs: self._waits[xs[0]].searched_at
        ):
            leaving += self._restart_one(farm, listed, leaving)

    def _restart_one(self, farm: Farm, of_one_layer: list[Attempt], leaving: int) -> bool:
        """Recalls a frame that would have fitted elsewhere for longer than it had run, if any has.

        Waiting has then cost more than starting again does. `leaving` parked frames are being
        stopped already, and may each take one of the hosts that have room.
        """
        overdue = []
        hosts_now, hosts_later = self._hosts_elsewhere(farm, of_one_layer[0])
        for attempt in of_one_layer:
            wait, misfit = self._waits[attempt], misfit_of(farm, attempt) if hosts_later else None
            # A busy farm has no room to spare, yet a frame whose own host is of no use must move.
            must_move = misfit in UNUSABLE
            if must_move or (hosts_now and misfit not in _BOUNDS):
                wait.seconds_missed += farm.clock - wait.searched_at
                has_room = must_move or hosts_now > leaving
                if has_room and wait.seconds_missed > attempt.seconds_run(farm.now):
                    overdue.append(attempt)
            wait.searched_at = farm.clock
        if overdue:
            attempt = min(overdue, key=lambda each: each.seconds_run(farm.now))
            reason = f"{attempt.parking.reason}, and it then waited for longer than it had run"
            attempts.recall(farm, attempt, reason)
            record_failed_parking(farm, [attempt], reason)
        return bool(overdue)

    def _hosts_elsewhere(self, farm: Farm, attempt: Attempt) -> tuple[int, int]:
        """Counts the hosts on which a new attempt could start now, and once other frames end."""
        layer, shape, view = attempt.layer, Shape.of(attempt.layer), self._table.view()
        if layer.paused or layer.parked or layer.job.paused:
            return 0, 0
        shapes = side_by_side(shape)
        now = [*misfits(shapes, view)]
        for misfit, mask in self._obstacles(farm, layer.job, shape, view):
            if misfit not in _ITS_OWN:
                now.append(
                    (misfit, mask | (view.in_pool(attempt.pool) & (misfit is Misfit.CEILING)))
                )
        return _count_hosts(now, view), _count_hosts(misfits(shapes, view.emptied()), view)

    def _wait_of(self, farm: Farm, attempt: Attempt) -> _Wait:
        return self._waits.setdefault(attempt, _Wait(farm.clock, farm.clock))


def _waiting_on(farm: Farm, host: Host) -> list[Attempt]:
    """Returns the frames that wait for room on a host, in the order in which they go on."""
    waiting = [each for each in farm.booked.returning.get(host, ()) if not each.must_stop]
    return sorted(
        waiting, key=lambda x: (not x.layer.job.spec.rush, -x.layer.job.spec.priority, x.started_at)
    )


def _outranks(farm: Farm, job: Job, is_owed: bool, parked: Attempt) -> bool:
    """Returns whether a new frame of a job goes before a parked one."""
    ours, theirs = job.spec, parked.layer.job.spec
    if ours.rush != theirs.rush:
        return ours.rush
    if ours.show == theirs.show:
        return ours.priority > theirs.priority
    return is_owed and excess(farm, theirs.show, parked.pool, bool(parked.booking.claims)) >= 0


def _count_hosts(conditions: Iterable[Condition], view: View) -> int:
    met = np.ones(len(view), bool)
    for _, mask in conditions:
        met &= mask.ravel()
    return int(met.sum())
