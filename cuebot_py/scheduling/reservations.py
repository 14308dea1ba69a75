"""Clears hosts for single frames, by draining them or by preempting what is on them.

A reserved frame counts against its caps and limits at once, or others would use those up.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from cuebot_py.core import attempts, parking
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Amount, Booking, Host, HostState
from cuebot_py.core.jobs import Attempt, Job
from cuebot_py.scheduling.caps import Counted, Promise, cap_conditions, sizes
from cuebot_py.scheduling.fit import Misfit, misfits
from cuebot_py.scheduling.packing import room
from cuebot_py.scheduling.parked_fit import IN_USE, misfit_of
from cuebot_py.scheduling.preemption import Victims, find_victims, parks
from cuebot_py.scheduling.queues import Ticket, rank_of
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.shares import guarantee
from cuebot_py.scheduling.table import Mask, Table, View

_HOSTS_PER_DRAIN = 10
_SEARCHES_PER_TICK = 4
"""How many tickets may search for a host in one tick. Each search looks at every host."""
_PREEMPTIONS_PER_TICK = 32


@dataclass(frozen=True, slots=True)
class Reservation:
    """A host that is kept for one frame of a ticket, or one that is parked, while it is cleared."""

    ticket: Ticket | None
    promise: Promise
    preempting: bool
    parked: Attempt | None = None

    def is_for(self, job: Job, shape: Shape) -> bool:
        return (self.promise.job, self.promise.shape) == (job, shape)


class Reservations:
    """Makes and ends the farm's reservations, of which a host has at most one."""

    def __init__(self, table: Table) -> None:
        self.by_row: dict[int, Reservation] = {}
        self._table = table
        self._searched_at: dict[Ticket, float] = {}
        self._drained_for: set[str] = set()
        """The ids of attempts that a host was drained for.

        Preempting one would only start its drain again.
        """

    def against(self, job: Job, shape: Shape) -> dict[int, Reservation]:
        """Returns the reservations that this job's frames must respect, by row.

        A rush job waits for no drain.
        """
        return {
            row: each
            for row, each in self.by_row.items()
            if not each.is_for(job, shape) and (each.preempting or not job.spec.rush)
        }

    def reserve(self, ticket: Ticket, host: Host, preempting: bool) -> None:
        row = self._table.rows[host.name]
        millicores, gpu_milli = sizes(ticket.shape, self._table.view([row]))
        amount = Amount(int(millicores[0]), 0, int(gpu_milli[0]))
        promise = Promise(ticket.job, ticket.shape, host, amount)
        self.by_row[row] = Reservation(ticket, promise, preempting)

    def note_start(self, ticket: Ticket, attempt: Attempt) -> None:
        """Ends the ticket's drain, and any reservation of it on the host that the attempt got."""
        for row, each in list(self.by_row.items()):
            if each.ticket is ticket and (each.promise.host is attempt.host or not each.preempting):
                del self.by_row[row]
                if not each.preempting:
                    self._drained_for.add(attempt.id)

    def end_hopeless(self, farm: Farm) -> None:
        """Ends reservations whose frame has left its queue, or could not use the emptied host."""
        for row, each in list(self.by_row.items()):
            if not self._has_hope(farm, row, each):
                del self.by_row[row]

    def drain_for(self, farm: Farm, parked: Iterable[Attempt]) -> None:
        """Reserves the hosts of these parked frames, as far as more hosts may be drained."""
        most = None
        for attempt in parked:
            if self._drains >= (most := most or most_drains(farm)):
                return
            # It has its licences, and room is kept for it under caps and ceilings already.
            promise = Promise(attempt.layer.job, Shape(0, 0), attempt.host, Amount())
            reservation = Reservation(None, promise, preempting=False, parked=attempt)
            self.by_row.setdefault(self._table.rows[attempt.host.name], reservation)

    def parked_with_room(self, farm: Farm) -> Iterator[Attempt]:
        """Yields the parked frames whose hosts have been drained enough, and ends those drains."""
        for row, each in list(self.by_row.items()):
            if each.parked and not misfit_of(farm, each.parked):
                del self.by_row[row]
                self._drained_for.add(each.parked.id)
                yield each.parked

    def end_spent(self, farm: Farm) -> bool:
        """Ends preemptions whose victims have gone, yet whose frame has not started.

        Returns whether it ended any.
        """
        before = len(self.by_row)
        for row, each in list(self.by_row.items()):
            running = farm.attempts_on(each.promise.host)
            if each.preempting and not any(attempt.is_leaving for attempt in running):
                del self.by_row[row]
        return len(self.by_row) < before

    def make_room(self, farm: Farm, heads: list[Ticket]) -> None:
        """Reserves hosts for the first tickets of the queues, by preempting or draining.

        Tickets take turns at the searches, so that a hopeless one keeps no other from them.
        """
        self._drained_for = {id for id in self._drained_for if id in farm.attempts}
        self._searched_at = {t: self._searched_at[t] for t in heads if t in self._searched_at}
        self._prolong_refusals(farm)
        searches, ripe = 0, farm.clock - farm.own_settings.reserve_after_seconds
        if not any(pool.preempt for pool in farm.pools.values()):
            heads = [ticket for ticket in heads if ticket.since <= ripe]
        most = most_drains(farm) if heads else 0
        for ticket in sorted(heads, key=lambda t: (self._searched_at.get(t, -1), rank_of(t))):
            searched = self._preempt(farm, ticket)
            if self._drain(farm, ticket, most) or searched:
                self._searched_at[ticket] = farm.clock
                if (searches := searches + 1) == _SEARCHES_PER_TICK:
                    break

    @property
    def _drains(self) -> int:
        return sum(not each.preempting for each in self.by_row.values())

    def _has_hope(self, farm: Farm, row: int, reservation: Reservation) -> bool:
        is_expected = _is_expected_back(farm, reservation.promise.host)
        if attempt := reservation.parked:
            waits = attempt in farm.booked.returning.get(attempt.host, ()) and not attempt.must_stop
            return waits and (is_expected or misfit_of(farm, attempt) in (None, *IN_USE))
        if not ((ticket := reservation.ticket) and ticket.rank):
            return False
        if is_expected and not reservation.preempting:
            return True
        counted = Counted.now(farm, ticket.job) if reservation.preempting else Counted.nothing()
        return bool(_fits_if_empty(farm, ticket, self._table.view([row]), counted)[0])

    def _prolong_refusals(self, farm: Farm) -> None:
        """Keeps a frame off the hosts that refused it, for as long as another is cleared for it.

        A launch ends the reservation, so each new try there would undo the clearing.
        """
        for reservation in self.by_row.values():
            for layer in reservation.ticket.layers if reservation.ticket else ():
                farm.refused_at |= {(layer, host): farm.clock for host in layer.refusals}

    def _preempt(self, farm: Farm, ticket: Ticket) -> bool:
        """Stops or parks borrowers, and reserves their hosts, for a rush job or a guarantee.

        Returns whether it searched the hosts.
        """
        job, on_cards, searched = ticket.job, ticket.shape.gpus > 0, False
        for _ in range(_PREEMPTIONS_PER_TICK):
            coming = {row: each for row, each in self.by_row.items() if each.preempting}
            counted = Counted.now(farm, job, [each.promise for each in coming.values()])
            owed = {
                pool: guarantee(farm, job.spec.show, pool, on_cards)
                - counted.by_show[pool].of(on_cards)
                for pool, settings in farm.pools.items()
                if settings.preempt
            }
            owed = {pool: amount for pool, amount in owed.items() if job.spec.rush or amount > 0}
            if not owed or sum(each.ticket is ticket for each in coming.values()) >= ticket.frames:
                break
            searched, view = True, self._without(self.against(job, ticket.shape) | coming)
            millicores, gpu_milli = sizes(ticket.shape, view)
            size = gpu_milli if on_cards else millicores
            within = [view.in_pool(pool) & ((size <= owed[pool]) | job.spec.rush) for pool in owed]
            hosts = np.logical_or.reduce(within) & _fits_if_empty(farm, ticket, view, counted)
            spared = set() if job.spec.rush else self._drained_for
            if not (found := find_victims(farm, ticket, view.take(np.flatnonzero(hosts)), spared)):
                break
            _take_back(farm, found[1], f"it was preempted for job {job.spec.name!r}")
            host = self._table.hosts[found[0]]
            self._table.refresh(host, farm.pools[host.pool])  # parking has booked memory
            self.reserve(ticket, host, preempting=True)
        return searched

    def _drain(self, farm: Farm, ticket: Ticket, most: int) -> bool:
        """Reserves a host for a frame that smaller ones keep overtaking.

        Returns whether it searched the hosts.
        """
        if (
            farm.clock - ticket.since < farm.own_settings.reserve_after_seconds
            or self._drains >= most
            or any(each.ticket is ticket for each in self.by_row.values())
        ):
            return False
        if (row := next(_overtaken_on(farm, ticket, self._without(self.by_row)), None)) is not None:
            self.reserve(ticket, self._table.hosts[row], preempting=False)
        return True

    def _without(self, rows: dict[int, Reservation]) -> View:
        return self._table.view(np.setdiff1d(np.arange(len(self._table.hosts)), [*rows]))


def most_drains(farm: Farm) -> int:
    present = sum(host.state is not HostState.REMOVED for host in farm.hosts.values())
    return max(present // _HOSTS_PER_DRAIN, 1)


def _is_expected_back(farm: Farm, host: Host) -> bool:
    """Returns whether a host is away only because this dispatcher has just taken over."""
    return host.state is HostState.SILENT and farm.clock <= farm.own_settings.lost_after_seconds


def _take_back(farm: Farm, victims: Victims, reason: str) -> None:
    for victim, is_kept in victims.items():
        if is_kept:
            parking.make_way(farm, [victim], reason)
        elif parks(farm, victim):
            trouble = parking.why_not(victim) or "its host has too little memory for both"
            parking.fall_back(farm, [victim], reason, trouble)
        else:
            attempts.recall(farm, victim, reason)


def _fits_if_empty(farm: Farm, ticket: Ticket, view: View, counted: Counted) -> Mask:
    """Returns the hosts that could take the frame once empty, given what is `counted`."""
    empty, suited = view.emptied(), np.ones(len(view), bool)
    if kept := farm.booked.kept_by_hand_mib:  # which no drain or preemption would free
        empty.hosts.memory_free[:] -= np.array(
            [kept[view.table.hosts[r]] for r in view.hosts.row], int
        )
    bounds = cap_conditions(farm, ticket.job, ticket.shape, empty, counted)
    for _, mask in [*misfits(side_by_side(ticket.shape), empty), *bounds]:
        suited &= mask.ravel()
    return suited


def _overtaken_on(farm: Farm, ticket: Ticket, view: View) -> Iterator[int]:
    """Yields the rows of the hosts on which a smaller frame has overtaken it, emptiest first."""
    job, shape = ticket.job, ticket.shape
    view = view.take(np.flatnonzero(_fits_if_empty(farm, ticket, view, Counted.nothing())))
    bounds = dict(cap_conditions(farm, job, shape, view, Counted.now(farm, job)))
    waiting_since = farm.now - timedelta(seconds=farm.clock - ticket.since)
    free = view.hosts.millicores_free, room(view).sum(axis=0) * bool(shape.gpus)
    for position in np.lexsort([-each for each in free]):
        row = int(view.hosts.row[position])
        binding = {misfit for misfit, mask in bounds.items() if not mask[position]}
        for attempt in farm.attempts_on(view.table.hosts[row]):
            # A bound that others use up is no reason to drain this frame's host.
            shared = {
                Misfit.JOB_CAP: attempt.layer.job is job,
                Misfit.CEILING: attempt.layer.job.spec.show == job.spec.show,
                Misfit.LIMIT: not set(shape.limits).isdisjoint(attempt.layer.spec.limits),
            }
            overtook = attempt.started_at > waiting_since and _is_smaller(attempt.booking, shape)
            if overtook and all(map(shared.get, binding)):
                yield row


def _is_smaller(booking: Booking, shape: Shape) -> bool:
    """Returns whether a booking is less than the shape needs, in any respect.

    If not, its end alone would make room, and the order of the queue decides who gets it.
    """
    return (
        shape.whole_host
        or booking.millicores < shape.millicores
        or booking.memory_mib < shape.memory_mib
        or booking.gpu_milli < shape.gpus * shape.gpu_milli
        or any(claim.memory_mib < shape.gpu_memory_mib for claim in booking.claims)
    )
