"""Starts waiting frames: on reserved hosts, then within guarantees, then on borrowed capacity.

For each queued shape it keeps a ranking of the hosts that it fits. A host leaves that when it is
seen not to fit, and returns when it changes. So a full farm costs nothing to look at.
"""

import functools
import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from cuebot_py.core import attempts, slots
from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Attempt, Job, Layer
from cuebot_py.scheduling import shares
from cuebot_py.scheduling.borrowing import Borrowing
from cuebot_py.scheduling.caps import Counted, cap_conditions, full_limits, is_bounded, is_capped
from cuebot_py.scheduling.fit import (
    Condition,
    Misfit,
    card_conditions,
    fitting_cards,
    open_hosts,
    suited_hosts,
)
from cuebot_py.scheduling.headroom import Headroom
from cuebot_py.scheduling.host_costs import CostCache
from cuebot_py.scheduling.offers import Offers
from cuebot_py.scheduling.packing import Mix
from cuebot_py.scheduling.placement import Ranking
from cuebot_py.scheduling.prefilter import ShapePrefilter
from cuebot_py.scheduling.queues import Queues, Ticket, rank_of
from cuebot_py.scheduling.reservations import Reservations
from cuebot_py.scheduling.saved_waits import SavedWaits
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.show_queue import ShowQueue
from cuebot_py.scheduling.table import Table, View
from cuebot_py.scheduling.unparking import Unparking
from cuefarm.model.agent_messages import Launch, Outcome

_EFFORT_OF_A_START = 10
"""The effort that starting a frame counts as, in hosts looked at."""
_TICKETS_PER_EFFORT = 4
"""A start ranks all the tickets of its job again, and so many count as one host looked at."""
_LETTERS_PER_EFFORT = 2000
_WORDS_PER_EFFORT = 50
"""So much of a launch takes as long to make and send as one host does to look at."""
_MOST_SECONDS = 0.05
"""Placing for so long spends a step's effort, since a start can cost far more than it counts as."""
_MOST_TICKS_PUT_OFF = 5
"""Reserving waits for placement to catch up, but a farm of very short frames may never let it."""
_MIXES_KEPT = 8
_FEW_SHAPES = 4
"""With more queued shapes than this, it pays to prefilter the hosts that have changed."""
_MOST_PAIRS = 4000
"""The most pairs of a queued shape and a changed host to offer at once.

With many shapes, further hosts are offered in turns: each shape ranks all that are on offer, so a
long step would make the next one longer still.
"""
_FEWEST_ON_OFFER = 8
_ADDED_WHEN_BEHIND = 2
"""While the last batch still has room, only so many hosts join it, or it would grow without end."""


class Scheduler:
    """Places the farm's waiting frames at each step, and keeps its rankings between steps."""

    def __init__(self, effort: float = math.inf) -> None:
        """Limits each `place` to looking at `effort` hosts, and in time. The next does the rest."""
        self._effort = self._effort_left = effort
        self._clock: Callable[[], float] = lambda: 0.0
        self._stops_at = math.inf
        self._ticks_put_off = 0
        """How many ticks have come since placement was last caught up."""
        self.table = Table()
        self.queues = Queues()
        self.reservations = Reservations(self.table)
        self.unparking = Unparking(self.table, self.reservations, self.obstacles)
        self.borrowing = Borrowing(self.table, self.queues)
        self._saved_waits = SavedWaits(self.queues, self.reservations)
        self._rankings: dict[Shape, Ranking] = {}
        self._prefilter: ShapePrefilter | None = None
        self._gpu_frames: Counter[Shape] | None = None
        self._headroom = Headroom(self.table, [])
        self._offers = Offers(self.table)
        self._cost_cache = CostCache(self.table, Mix({}, self.table), self._offers)
        self._cost_caches: dict[frozenset[tuple[Shape, int]], CostCache] = {}
        """The cost cache of each recent mix, with the one that was used last at the end."""
        self._was_blocked = False
        """Whether an obstacle may have kept a frame off a host in this round."""
        self._filled: set[int] = set()
        """The rows of the hosts that have got frames since they were last prefiltered."""
        self._unoffered: dict[int, None] = {}
        """The rows that have changed and are yet to be offered to the rankings, oldest first."""

    @property
    def is_behind(self) -> bool:
        """Whether `place` has used up its effort, and so may have left frames that could start."""
        return self._effort_left <= 0

    def place(self, farm: Farm, clock: Callable[[], float] = lambda: 0.0) -> None:
        """Takes in the step's changes and starts what it can. At a tick it also reserves hosts."""
        was_behind, self._effort_left = self.is_behind, self._effort
        ticked = self.table.set_clock(farm.clock)
        self._unoffered |= dict.fromkeys(self._refresh(farm))
        self._saved_waits.resume(farm)
        self._clock, self._stops_at = clock, clock() + _MOST_SECONDS
        is_due = was_behind or bool(
            farm.changes.jobs or farm.changes.settings or farm.changes.seats_read
        )
        while is_due or (self._unoffered and not self.is_behind):
            self._wake(self._next_on_offer(was_behind))
            self._start_all(farm)
            is_due = was_behind = False
        self._ticks_put_off += ticked
        if not self.is_behind:
            self._reserve_and_unpark(farm, ticked=self._ticks_put_off > 0)
            self._ticks_put_off = 0
        elif ticked and self._ticks_put_off > _MOST_TICKS_PUT_OFF:
            self._reserve(farm)
        self._saved_waits.note(farm)

    def obstacles(self, farm: Farm, job: Job, shape: Shape, view: View) -> Iterator[Condition]:
        """Yields the conditions besides fit: caps, ceilings, limits, reservations and headroom."""
        theirs = self.reservations.against(job, shape)
        counted = Counted.now(farm, job, [each.promise for each in theirs.values()])
        yield from cap_conditions(farm, job, shape, view, counted)
        if theirs:
            yield Misfit.RESERVED, np.isin(view.hosts.row, [*theirs], invert=True)
        if headroom := self._headroom_against(farm, job, shape):
            leaves = headroom.is_left(shape, view, self._waiting_for_gpus(farm))
            if reserved := [*self.reservations.by_row]:  # cleared for this frame, and no other
                leaves |= np.isin(view.hosts.row, reserved)
            yield Misfit.HEADROOM, leaves

    def most_memory(self, farm: Farm, layer: Layer, on_card: bool) -> int:
        """Returns the memory of the largest connected host or card that the layer fits, or 0."""
        for host in farm.changes.hosts:  # it is asked in the middle of a step, before `place`
            self.table.refresh(host, farm.pools[host.pool])
        view, shape = self.table.view(), replace(Shape.of(layer), memory_mib=0)
        suited = suited_hosts(shape, view) & (view.hosts.up == 1)
        if not on_card:
            return int(view.hosts.memory_mib[suited].max(initial=0))
        is_allowed = dict(card_conditions(side_by_side(shape), view))[Misfit.GPU_MODEL][0]
        sizes = np.sort((view.cards.memory_mib * is_allowed)[:, suited], axis=0)
        return int(sizes[-shape.gpus :][:1].max(initial=0))

    def _reserve(self, farm: Farm) -> None:
        if self.queues.by_show:
            self.reservations.make_room(farm, self.queues.heads())
            if self.reservations.by_row:
                self._start_all(farm)

    def _reserve_and_unpark(self, farm: Farm, ticked: bool) -> None:
        if ticked:
            self._reserve(farm)
        for attempt in self.unparking.with_room(farm):
            self._unpark(farm, attempt)
            if self.is_behind:
                break
        if ticked:
            self.unparking.end_long_waits(farm)

    def _refresh(self, farm: Farm) -> list[int]:
        """Copies the step's changes into the table and the queues.

        Returns the rows of the hosts that may now fit more.
        """
        changed = []
        for host in farm.changes.loaded:
            self.table.note_loads(host)
        for host in farm.changes.hosts | farm.changes.measured:
            if self.table.refresh(host, farm.pools[host.pool]) or host in farm.changes.hosts:
                changed.append(self.table.rows[host.name])
        self.unparking.note_changes(farm, farm.changes.hosts | farm.changes.measured)
        layers: dict[Job, list[Layer]] = defaultdict(list)
        for layer in farm.changes.layers:
            layers[layer.job].append(layer)
        for job, listed in layers.items():
            self.queues.update(job, listed, farm.clock)
        for attempt in farm.changes.attempts:
            if attempt.result and attempt.result.outcome is Outcome.REFUSED:
                self.queues.resume_wait(attempt.layer, attempt.waited_since)
        self._gpu_frames = None
        return sorted(changed)

    def _next_on_offer(self, was_behind: bool) -> list[int]:
        """Takes the next batch of changed hosts, and any changed host that is reserved."""
        shapes = len(self.queues.shapes)
        most = max(_MOST_PAIRS // shapes, _FEWEST_ON_OFFER) if shapes > _FEW_SHAPES else None
        if most and was_behind:
            most = _ADDED_WHEN_BEHIND
        rows = {*itertools.islice(self._unoffered, most)}
        rows |= self._unoffered.keys() & self.reservations.by_row.keys()  # or they would lapse
        for row in rows:
            del self._unoffered[row]
        return sorted(rows)

    def _wake(self, changed: list[int]) -> None:
        """Gives each queued shape a ranking, and has the rankings consider these hosts."""
        known, shapes = self._rankings, self.queues.shapes
        if known.keys() != shapes.keys():
            self._prefilter = (
                ShapePrefilter(self.table, [*shapes]) if len(shapes) > _FEW_SHAPES else None
            )
            rows = list(range(len(self.table.hosts)))
            # Many new shapes would each have to look at every host, to learn that they fit none.
            is_flood = rows and len(shapes.keys() - known.keys()) > _FEW_SHAPES
            passes = self._prefilter.passes(rows) if self._prefilter and is_flood else None
            self._rankings = {
                shape: known.get(shape)
                or Ranking(shape, self.table, None if passes is None else passes[index])
                for index, shape in enumerate(shapes)
            }
        if not self._prefilter:
            for ranking in self._rankings.values():
                ranking.consider(changed)
        elif changed:
            by_shape = self._prefilter.passing(changed)
            for ranking, fitting in zip(self._rankings.values(), by_shape, strict=True):
                if fitting:
                    ranking.consider(fitting)
        for ranking in self._rankings.values() if self._unoffered else ():
            ranking.withhold(self._unoffered.keys())
        self._filled = set()

    def _prefilter_filled(self) -> None:
        """Drops the hosts that have just got frames from the rankings that they no longer fit."""
        if self._prefilter and self._filled:
            filled, self._filled = self._filled, set()
            by_shape = self._prefilter.passing(sorted(filled))
            for ranking, fitting in zip(self._rankings.values(), by_shape, strict=True):
                if ranking.is_hopeful and len(fitting) < len(filled):
                    ranking.forget(filled - fitting)

    @property
    def _is_hopeful(self) -> bool:
        return any(ranking.is_hopeful for ranking in self._rankings.values())

    def _start_all(self, farm: Farm) -> None:
        """Starts frames in rounds, until another round could start none or the effort is spent."""
        while True:
            self.reservations.end_hopeless(farm)
            for attempt in self.reservations.parked_with_room(farm):
                self._unpark(farm, attempt)
            self._was_blocked, running = False, len(farm.attempts)
            if self._is_hopeful:
                self._renew_mix(farm)
                for row, reservation in list(self.reservations.by_row.items()):
                    if reservation.ticket and reservation.ticket.rank:
                        self._start(farm, reservation.ticket, row=row)
                for pool in [*shares.guaranteed_pools(farm), None]:
                    self._serve(farm, pool)
            # A start can remove an obstacle: it shortens the GPU queue, or licenses a host.
            lifted = self._was_blocked and len(farm.attempts) > running
            if not (self.reservations.end_spent(farm) or lifted) or self.is_behind:
                return

    def _serve(self, farm: Farm, pool: str | None) -> None:
        """Starts frames show by show, always for the show that is first in the serving order.

        With a pool, it serves the shows that are below their guarantees there. With None, it serves
        all shows anywhere.
        """
        show_queues = {
            show: ShowQueue(self.queues, show, self._rankings) for show in self.queues.by_show
        }

        def turn(show: str) -> list[tuple[object, str, Ticket]]:
            due = [pool is None or shares.excess(farm, show, pool, k) < 0 for k in (False, True)]
            if not (ticket := show_queues[show].head(due)):
                return []
            order = shares.serving_order(farm, show, pool, ticket.shape.gpus > 0)
            return [((not ticket.job.spec.rush, order, rank_of(ticket)), show, ticket)]

        turns = sorted(each for show in show_queues for each in turn(show))
        while turns and not self.is_behind:
            _, show, ticket = heapq.heappop(turns)
            if not self._start(farm, ticket, pool=pool):
                # What turned it away turns away its whole queue, unless it was about this job.
                its_own = is_capped(ticket.job.spec) or self.reservations.by_row
                show_queues[show].passed.add(ticket if its_own else ticket.shape)
                self._prefilter_filled()
                if not self._is_hopeful:
                    return
            for each in turn(show):
                heapq.heappush(turns, each)

    def _start(
        self, farm: Farm, ticket: Ticket, pool: str | None = None, row: int | None = None
    ) -> bool:
        """Starts the ticket's next frame, in this pool or row if given, or a parked one before it.

        Returns whether it did either.
        """
        shape, layer = ticket.shape, ticket.layers[0]
        ranking, full = self._rankings[shape], full_limits(farm, shape, farm.booked.seats)
        if not ranking.is_hopeful or any(limit.per == "frame" for limit in full):
            return False
        looked_at = ranking.catch_up(self._cost_cache)
        if (chosen := self._choose(farm, ticket, ranking, pool, row)) is None:
            return False
        idle = self._idle_slot(farm, ticket, ranking, pool, row) if farm.idle_slots else None
        if idle:
            chosen = self.table.rows[idle.host.name]
        elif shape.model_shares and row is None and self._has_a_card_for_each(farm, ticket):
            alone = Ranking(whole := shape.on_whole_cards(), self.table)
            looked_at += alone.catch_up(self._cost_cache)
            if (
                own := self._choose(farm, replace(ticket, shape=whole), alone, pool, None)
            ) is not None:
                chosen, ranking = own, alone
        host = self.table.hosts[chosen]
        has_parked = row is None and host in farm.booked.returning
        if has_parked and (x := self.unparking.ahead_of(farm, host, ticket.job, pool is not None)):
            self._unpark(farm, x)
            return True
        booking = ranking.booking(chosen, self._positions_of(idle) if idle else None)
        self._effort_left -= _EFFORT_OF_A_START + looked_at
        self._effort_left -= self.queues.count_of(ticket.job) // _TICKETS_PER_EFFORT
        self._was_blocked |= bool(self.reservations.by_row)
        attempt = attempts.start(farm, layer, host, booking)
        self._effort_left -= _effort_of(farm.orders_for(host).launches[-1])
        if self._clock() > self._stops_at:
            self._effort_left = 0
        attempt.waited_since = ticket.since
        if idle:
            slots.let_go(farm, idle)
        self.reservations.note_start(ticket, attempt)
        if has_parked and not ticket.job.spec.rush:
            self.unparking.note_start(farm, attempt)
        self.table.note_booking(chosen, booking)
        self._filled.add(chosen)
        ticket.since, spec = farm.clock, ticket.job.spec
        self.queues.note_start(ticket, farm.clock)
        if ticket.layers and ticket.layers[0] is not layer:
            farm.note_layer(ticket.layers[0])  # whose row now has the ticket's wait
        if shape.gpus or shape.limits or is_capped(spec) or farm.shows.get(spec.show):
            self._gpu_frames = None
        return True

    def _idle_slot(
        self, farm: Farm, ticket: Ticket, ranking: Ranking, pool: str | None, row: int | None
    ) -> Attempt | None:
        """Returns the last attempt of an idle slot in which the ticket's next frame may run."""
        layer = ticket.layers[0]
        for last in farm.idle_slots.get(layer, ()):
            host, its_row = last.host, self.table.rows[last.host.name]
            tries = layer.tries.get(layer.next_waiting(host.name))
            if (
                row in (None, its_row)
                and pool in (None, host.pool)
                and not (tries and tries.failed_on == host.name)
                and self._choose(farm, ticket, ranking, pool, its_row) is not None
                and ranking.fits_cards(its_row, self._positions_of(last))
            ):
                return last
        return None

    def _positions_of(self, attempt: Attempt) -> list[int]:
        """Returns where an attempt's cards are among those of its host's row."""
        cards, uuids = self.table.cards[self.table.rows[attempt.host.name]], attempt.booking.cards
        return [position for position, card in enumerate(cards) if card.uuid in uuids]

    def _unpark(self, farm: Farm, attempt: Attempt) -> None:
        row = self.table.rows[attempt.host.name]
        attempts.unpark(farm, attempt)
        self.unparking.forget(attempt)
        self.table.note_booking(row, attempt.booking)
        self._filled.add(row)
        self.queues.update(attempt.layer.job, [], farm.clock)
        self._effort_left -= _EFFORT_OF_A_START
        self._gpu_frames = None

    def _has_a_card_for_each(self, farm: Farm, ticket: Ticket) -> bool:
        """Returns whether idle cards outnumber the queued frames, so that sharing would only slow.

        Under a cap or a ceiling, whole cards would let fewer frames run.
        """
        wanted = sum(shape.gpus * frames for shape, frames in self.queues.shapes.items())
        if wanted > self.table.supply.total() or is_bounded(farm, ticket.job, ticket.shape):
            return False
        shapes, view = side_by_side(ticket.shape.on_whole_cards()), self.table.view()
        return bool((fitting_cards(shapes, view) & open_hosts(shapes, view)).sum() >= wanted)

    def _choose(
        self, farm: Farm, ticket: Ticket, ranking: Ranking, pool: str | None, row: int | None
    ) -> int | None:
        """Returns the row of the best host that no obstacle keeps the frame off, or None.

        The host that the frame last failed on is chosen only if there is no other.
        """
        best = ranking.best(pool) if row is None else row if ranking.fits(row) else None
        if best is None:
            return None
        layer = ticket.layers[0]
        tries = layer.tries.get(layer.next_waiting())
        shunned = self.table.rows[tries.failed_on] if tries and tries.failed_on else None
        if best != shunned and self._allowed(farm, ticket, [best]):
            return best
        rows = ranking.rows if row is None else [row]
        allowed = self._allowed(
            farm, ticket, [r for r in rows if pool in (None, self.table.pools[r].name)]
        )
        self._was_blocked |= not allowed
        return ranking.best_of([each for each in allowed if each != shunned] or allowed)

    def _allowed(self, farm: Farm, ticket: Ticket, rows: list[int]) -> list[int]:
        """Returns those of the rows on which the ticket's frame meets no obstacle."""
        job, shape = ticket.job, ticket.shape
        if not (is_bounded(farm, job, shape) or self.reservations.by_row):
            headroom = self._headroom_against(farm, job, shape)
            if not headroom or (len(rows) == 1 and headroom.is_ample(shape, rows[0])):
                return rows
        masks = (mask for _, mask in self.obstacles(farm, job, shape, self.table.view(rows)))
        allowed = functools.reduce(np.logical_and, masks, np.ones(len(rows), bool))
        return list(itertools.compress(rows, allowed.ravel().tolist()))

    def _headroom_against(self, farm: Farm, job: Job, shape: Shape) -> Headroom | None:
        """Returns the headroom that this frame must leave, or None if it need leave none."""
        if shape.gpus or job.spec.rush or not (queued := list(self._waiting_for_gpus(farm))):
            return None
        if queued != self._headroom.queued and set(queued) != set(self._headroom.queued):
            self._headroom = Headroom(self.table, queued)
        return self._headroom

    def _waiting_for_gpus(self, farm: Farm) -> Counter[Shape]:
        """Counts the GPU frames that lack only a host, by shape.

        Those of a show at its ceiling in one pool count as wanting a host in the others.
        """
        if self._gpu_frames is None and not (farm.limits or any(farm.shows.values())):
            self._gpu_frames = Counter({s: n for s, n in self.queues.shapes.items() if s.gpus})
        elif self._gpu_frames is None:
            self._gpu_frames = Counter()
            for (show, shape), frames in self.queues.frames.items():
                if shape.gpus and not full_limits(farm, shape, farm.booked.seats):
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
        """Switches to the cost cache for the GPU work that is queued now.

        Counts are rounded to powers of two, so that what a mix has worked out lasts a while.
        """
        sizes = {shape: 1 << n.bit_length() for shape, n in self._waiting_for_gpus(farm).items()}
        least = min(sizes.values(), default=1)
        mix = frozenset((shape, size // least) for shape, size in sizes.items())
        known = self._cost_caches.pop(mix, None)
        self._cost_cache = known or CostCache(self.table, Mix(sizes, self.table), self._offers)
        self._cost_caches[mix] = self._cost_cache
        if len(self._cost_caches) > _MIXES_KEPT:
            del self._cost_caches[next(iter(self._cost_caches))]


def _effort_of(launch: Launch) -> int:
    """Returns what a launch costs for its size, which for most is nothing."""
    words = [*launch.command, *launch.env.values(), *launch.required_files]
    if launch.slot:
        words += [*launch.slot.setup, launch.step.definition if launch.step else ""]
    return sum(map(len, words)) // _LETTERS_PER_EFFORT + len(words) // _WORDS_PER_EFFORT
