"""Starts waiting frames: on reserved hosts, then within guarantees, then on borrowed capacity.

For each queued shape it keeps the hosts that the shape may fit. A host leaves that list when it is
seen not to fit, and returns when it changes. So a full farm costs nothing to look at.
"""

import functools
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Job, Layer
from cuebot_py.scheduling import shares
from cuebot_py.scheduling.fit import Condition, Misfit, fitting_cards, fitting_hosts
from cuebot_py.scheduling.headroom import leaves_headroom
from cuebot_py.scheduling.holds import Held, full_limits, holds, is_capped
from cuebot_py.scheduling.packing import Mix
from cuebot_py.scheduling.placement import choose
from cuebot_py.scheduling.queues import Queues, Ticket, rank_of
from cuebot_py.scheduling.reservations import Reservations
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.table import Numbers, Table, View

_EFFORT_OF_A_START = 1500
"""As much as looking at this many cards."""


class Scheduler:
    def __init__(self, effort: float = math.inf) -> None:
        """After looking at `effort` cards, a call of `place` leaves the rest for the next."""
        self._effort = self._effort_left = effort
        self.table = Table()
        self.queues = Queues()
        self.reservations = Reservations(self.table)
        self._may_fit: dict[Shape, Numbers] = {}
        self._gpu_frames: Counter[Shape] | None = None
        self._mix, self._mix_sizes = Mix({}), dict[Shape, int]()
        self._was_held = False

    @property
    def is_behind(self) -> bool:
        return self._effort_left <= 0

    def place(self, farm: Farm) -> None:
        was_behind, self._effort_left = self.is_behind, self._effort
        ticked, self.table.clock = farm.clock > self.table.clock, farm.clock
        changed = self._refresh(farm)
        if was_behind or changed or farm.changes.jobs or farm.changes.settings:
            self._wake(changed)
            self._start_all(farm)
        if ticked and self.queues.by_show and not self.is_behind:
            self.reservations.make_room(farm, self.queues.heads())
            if self.reservations.by_row:
                self._start_all(farm)

    def holds(self, farm: Farm, job: Job, shape: Shape, view: View) -> Iterator[Condition]:
        """Everything besides fit that keeps this job's frame off a host."""
        theirs = self.reservations.against(job, shape)
        held = Held.now(farm, job, [each.promise for each in theirs.values()])
        yield from holds(farm, job, shape, view, held)
        if theirs:
            yield Misfit.RESERVED, np.isin(view.hosts.row, [*theirs], invert=True)
        if not (shape.gpus or job.spec.rush):
            leaves = leaves_headroom(shape, view, self._waiting_for_gpus(farm))
            if reserved := [*self.reservations.by_row]:  # cleared for this frame, and no other
                leaves |= np.isin(view.hosts.row, reserved)
            yield Misfit.HEADROOM, leaves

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
            self.reservations.end_hopeless(farm)
            self._was_held, running = False, len(farm.attempts)
            if any(rows.size for rows in self._may_fit.values()):
                self._renew_mix(farm)
                for row, reservation in list(self.reservations.by_row.items()):
                    if reservation.ticket.rank:
                        self._start(farm, reservation.ticket, row=row)
                for pool in [*shares.guaranteed_pools(farm), None]:
                    self._serve(farm, pool)
            # A start can lift a hold: it shortens the GPU queue, or brings a licence to a host.
            lifted = self._was_held and len(farm.attempts) > running
            if not (self.reservations.end_spent(farm) or lifted) or self.is_behind:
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
        while turns and not self.is_behind:
            _, show, ticket = heapq.heappop(turns)
            if not self._start(farm, ticket, pool=pool):
                # What turned it away turns away its whole queue, unless it was about this job.
                its_own = is_capped(ticket.job.spec) or self.reservations.by_row
                passed.add(ticket if its_own else (show, ticket.shape))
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
        if any(limit.per == "frame" for limit in full_limits(farm, shape, farm.holdings.seats)):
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
        self._effort_left -= _EFFORT_OF_A_START + view.cards.present.size
        self._was_held |= bool(self.reservations.by_row)
        self.reservations.note_start(ticket, farm.start_attempt(layer, host, booking))
        self.table.refresh(host, farm.pools[host.pool])
        ticket.since, spec = farm.clock, ticket.job.spec
        self.queues.update(ticket.job, [layer], farm.clock)
        if shape.gpus or shape.limits or is_capped(spec) or farm.shows.get(spec.show):
            self._gpu_frames = None
        return True

    def _waiting_for_gpus(self, farm: Farm) -> Counter[Shape]:
        """The frames that only want a host, by shape. A show at a ceiling wants one elsewhere."""
        if self._gpu_frames is None:
            self._gpu_frames = Counter()
            for (show, shape), frames in self.queues.frames.items():
                if shape.gpus and not full_limits(farm, shape, farm.holdings.seats):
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
