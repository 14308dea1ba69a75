"""Starts waiting frames: on reserved hosts, then within guarantees, then on borrowed capacity.

For each queued shape it keeps the hosts that the shape may fit. A host leaves that list when it is
seen not to fit, and returns when it changes. So a full farm costs nothing to look at.
"""

import functools
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Job, Layer
from cuebot_py.scheduling import shares
from cuebot_py.scheduling.fit import Condition, Misfit, fitting_cards, fitting_hosts
from cuebot_py.scheduling.headroom import leaves_headroom
from cuebot_py.scheduling.holds import full_limits, holds
from cuebot_py.scheduling.packing import Mix
from cuebot_py.scheduling.placement import choose
from cuebot_py.scheduling.preemption import find_victims, pools_owed
from cuebot_py.scheduling.queues import Queues, Ticket, rank_of
from cuebot_py.scheduling.reservations import Reservation, host_to_drain, would_fit_if_empty
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.table import Numbers, Table, View

_HOSTS_PER_RESERVATION = 10
_SEARCHES_PER_TICK = 4
"""That find nothing. Each looks at every host."""
_PREEMPTIONS_PER_TICK = 32


class Scheduler:
    def __init__(self) -> None:
        self.table = Table()
        self.queues = Queues()
        self.reservations: dict[int, Reservation] = {}
        """By the host's row. Not stored, so a restart begins each wait again."""
        self._may_fit: dict[Shape, Numbers] = {}
        self._searched_at: dict[Ticket, float] = {}
        self._gpu_frames: Counter[Shape] | None = None
        self._mix, self._mix_sizes = Mix({}), dict[Shape, int]()
        self._was_held = False

    def place(self, farm: Farm) -> None:
        ticked, self.table.clock = farm.clock > self.table.clock, farm.clock
        changed = self._refresh(farm)
        if changed or farm.changes.jobs or farm.changes.settings:
            self._wake(changed)
            self._start_all(farm)
        if ticked and self.queues.by_show:
            self._make_room(farm)

    def holds(self, farm: Farm, job: Job, shape: Shape, view: View) -> Iterator[Condition]:
        """Everything besides fit that keeps this job's frame off a host."""
        yield from holds(farm, job, shape, view)
        theirs = [
            r
            for r, each in self.reservations.items()
            if (each.ticket.job, each.ticket.shape) != (job, shape)
        ]
        if theirs:
            yield Misfit.RESERVED, np.isin(view.hosts.row, theirs, invert=True)
        if not shape.gpus:
            # A host that was cleared for this very frame is not then kept for another.
            ours = np.isin(view.hosts.row, [*self.reservations]) if self.reservations else False
            yield Misfit.HEADROOM, leaves_headroom(shape, view, self._waiting_for_gpus(farm)) | ours

    def _refresh(self, farm: Farm) -> list[int]:
        """Returns the rows of the hosts that may now fit more."""
        changed = []
        for host in farm.changes.hosts | farm.changes.measured:
            if self.table.refresh(host, farm.pools[host.pool]) or host in farm.changes.hosts:
                changed.append(self.table.rows[host.name])
        layers: dict[Job, list[Layer]] = defaultdict(list)
        for layer in farm.changes.layers:
            layers[layer.job].append(layer)
        for job, listed in layers.items():
            self.queues.update(job, listed, farm.clock)
        self._gpu_frames = None
        return sorted(changed)

    def _wake(self, changed: list[int]) -> None:
        queued = {shape: None for _, shape in self.queues.frames}
        parked = [shape for shape in queued if shape in self._may_fit]
        everywhere = np.arange(len(self.table.hosts))
        self._may_fit = {shape: self._may_fit.get(shape, everywhere) for shape in queued}
        if parked and changed:
            shapes, view = side_by_side(*parked), self.table.view(changed)
            fits = fitting_hosts(shapes, view, fitting_cards(shapes, view))[:, 0]
            for n in np.flatnonzero(fits.any(axis=1)):
                self._may_fit[parked[n]] = np.union1d(
                    self._may_fit[parked[n]], view.hosts.row[fits[n]]
                )

    def _start_all(self, farm: Farm) -> None:
        while True:
            self._end_reservations(farm)
            if not any(rows.size for rows in self._may_fit.values()):
                return
            self._renew_mix(farm)
            self._was_held, started = False, len(farm.attempts)
            for row, reservation in list(self.reservations.items()):
                if reservation.ticket.rank:
                    self._start(farm, reservation.ticket, row=row)
            for pool in [*shares.guaranteed_pools(farm), None]:
                self._serve(farm, pool)
            # A start can lift a hold: it shortens the GPU queue, or brings a licence to a host.
            if not (self._was_held and len(farm.attempts) > started):
                return

    def _serve(self, farm: Farm, pool: str | None) -> None:
        """The shows that are below their guarantees in a pool. With None, all shows anywhere."""
        passed: set[Ticket | tuple[str, Shape]] = set()

        def turn(show: str) -> list[tuple[object, str, Ticket]]:
            if not (ticket := self._next_of(farm, show, pool, passed)):
                return []
            standing = shares.standing(farm, show, pool, ticket.shape.gpus > 0)
            return [((not ticket.job.spec.rush, standing, rank_of(ticket)), show, ticket)]

        turns = sorted(each for show in self.queues.by_show for each in turn(show))
        while turns:
            _, show, ticket = heapq.heappop(turns)
            if not self._start(farm, ticket, pool=pool):
                spec = ticket.job.spec
                capped = spec.max_millicores is not None or spec.max_gpu_milli is not None
                passed.add(ticket if capped else (show, ticket.shape))
            for each in turn(show):
                heapq.heappush(turns, each)

    def _next_of(
        self, farm: Farm, show: str, pool: str | None, passed: set[Ticket | tuple[str, Shape]]
    ) -> Ticket | None:
        due = [pool is None or shares.excess(farm, show, pool, kind) < 0 for kind in (False, True)]
        heads = (
            next((ticket for ticket in queue if ticket not in passed), None)
            for shape, queue in self.queues.by_show.get(show, {}).items()
            if due[shape.gpus > 0] and self._may_fit[shape].size and (show, shape) not in passed
        )
        return min(filter(None, heads), key=rank_of, default=None)

    def _start(
        self, farm: Farm, ticket: Ticket, pool: str | None = None, row: int | None = None
    ) -> bool:
        shape, layer = ticket.shape, ticket.layers[0]
        if any(limit.per == "frame" for limit in full_limits(farm, shape)):
            return False
        shapes, view = side_by_side(shape), self.table.view(self._may_fit[shape])
        cards = fitting_cards(shapes, view)
        allowed = fitting_hosts(shapes, view, cards)[0, 0]
        self._may_fit[shape] = view.hosts.row[allowed]
        if pool is not None or row is not None:
            allowed &= view.in_pool(pool) if pool is not None else view.hosts.row == row
        if not allowed.any():
            return False
        masks = (mask for _, mask in self.holds(farm, ticket.job, shape, view))
        if not (allowed := functools.reduce(np.logical_and, masks, allowed)).any():
            self._was_held = True
            return False
        tries = layer.tries.get(layer.next_waiting())
        if tries and tries.failed_on and allowed.sum() > 1:
            allowed &= view.hosts.row != self.table.rows[tries.failed_on]
        host, booking = choose(shapes, view, cards, np.flatnonzero(allowed), self._mix)
        farm.start_attempt(layer, host, booking)
        self.table.refresh(host, farm.pools[host.pool])
        self._note_start(farm, ticket, self.table.rows[host.name])
        return True

    def _note_start(self, farm: Farm, ticket: Ticket, row: int) -> None:
        ticket.since = farm.clock
        self.queues.update(ticket.job, ticket.layers[:1], farm.clock)
        if (
            ticket.shape.gpus
            or ticket.shape.limits
            or farm.shows.get(ticket.job.spec.show)
            or not ticket.rank
        ):
            self._gpu_frames = None
        for reserved, each in list(self.reservations.items()):
            if each.ticket is ticket and (reserved == row or not each.preempting):
                del self.reservations[reserved]
                self._was_held = True
        self._was_held |= bool(self.reservations)

    def _waiting_for_gpus(self, farm: Farm) -> Counter[Shape]:
        """The frames that only want a host, by shape. A show at a ceiling wants one elsewhere."""
        if self._gpu_frames is None:
            self._gpu_frames = Counter()
            for (show, shape), frames in self.queues.frames.items():
                if shape.gpus and not full_limits(farm, shape):
                    closed = [
                        p
                        for p in farm.shows.get(show, ())
                        if not shares.is_below_ceiling(farm, show, p, shape)
                    ]
                    pools = [p for p in farm.pools if p not in closed and shape.pool in (None, p)]
                    for each in (
                        [replace(shape, pool=pool) for pool in pools] if closed else [shape]
                    ):
                        self._gpu_frames[each] += frames
        return self._gpu_frames

    def _renew_mix(self, farm: Farm) -> None:
        """Counts go in powers of two, so that what the mix has worked out lasts a while."""
        sizes = {shape: 1 << n.bit_length() for shape, n in self._waiting_for_gpus(farm).items()}
        if sizes != self._mix_sizes:
            self._mix, self._mix_sizes = Mix(sizes), sizes

    def _end_reservations(self, farm: Farm) -> None:
        """Those that waiting longer would not help."""
        for row, each in list(self.reservations.items()):
            ticket, host = each.ticket, self.table.hosts[row]
            if not (ticket.rank and would_fit_if_empty(farm, ticket, self.table.view([row])).all()):
                self.reservations.pop(row, None)
            elif each.preempting and not any(a.must_stop for a in farm.attempts_on(host)):
                self._start(farm, ticket, row=row)
                self.reservations.pop(row, None)

    def _make_room(self, farm: Farm) -> None:
        """Tickets take turns at the searches, so that a hopeless one keeps no other from them."""
        heads = sorted(
            self.queues.heads(), key=lambda t: (self._searched_at.get(t, -1), rank_of(t))
        )
        self._searched_at = {t: self._searched_at[t] for t in heads if t in self._searched_at}
        may_preempt = any(pool.preempt for pool in farm.pools.values())
        searches = 0
        for ticket in heads:
            preempted = may_preempt and self._preempt(farm, ticket)
            if self._reserve(farm, ticket) or preempted:
                self._searched_at[ticket] = farm.clock
                if (searches := searches + 1) == _SEARCHES_PER_TICK:
                    break
        if self.reservations:
            self._start_all(farm)

    def _preempt(self, farm: Farm, ticket: Ticket) -> bool:
        """True if it searched."""
        searched = False
        for _ in range(_PREEMPTIONS_PER_TICK):
            promised = [
                (self.table.hosts[r], each)
                for r, each in self.reservations.items()
                if each.preempting
            ]
            if not (pools := pools_owed(farm, ticket, promised)):
                break
            searched, view = True, self._unreserved()
            inside = np.flatnonzero(np.any([view.in_pool(pool) for pool in pools], axis=0))
            if not (victims := find_victims(farm, ticket, view.take(inside))):
                break
            for victim in victims:
                farm.recall(victim, f"it was preempted for job {ticket.job.spec.name!r}")
            self.reservations[self.table.rows[victims[0].host.name]] = Reservation(ticket, True)
        return searched

    def _reserve(self, farm: Farm, ticket: Ticket) -> bool:
        """True if it searched."""
        if farm.clock - ticket.since < farm.own_settings.reserve_after_seconds:
            return False
        draining = [each for each in self.reservations.values() if not each.preempting]
        if len(draining) >= max(len(self.table.hosts) // _HOSTS_PER_RESERVATION, 1):
            return False
        if any(each.ticket is ticket for each in self.reservations.values()):
            return False
        if (row := host_to_drain(farm, ticket, self._unreserved())) is not None:
            self.reservations[row] = Reservation(ticket)
        return True

    def _unreserved(self) -> View:
        return self.table.view(np.setdiff1d(np.arange(len(self.table.hosts)), [*self.reservations]))
