"""The queue within one play: whose turn it is, and how much its caps and limits let it start.

The order is the dispatcher's own, from `rank_for` and `shares`.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence

from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Layer
from cuebot_py.forecast.pieces import Group, PlayedJob, PlayedTicket
from cuebot_py.scheduling import shares
from cuebot_py.scheduling.caps import is_capped
from cuebot_py.scheduling.queues import Rank, rank_for
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.uses import Use, frames_under
from cuefarm.model.settings import Subscription

_Turn = tuple[bool, float]
"""Whether a show has its guarantee in a pool, and its place among such shows."""


class Line:
    """The tickets that wait, and what jobs, shows and limits have booked."""

    def __init__(
        self,
        farm: Farm,
        shapes: Sequence[Shape],
        seats: dict[str, int],
        shows: dict[str, dict[str, Subscription]],
    ) -> None:
        """The limits in `seats`, and the shows in `shows`, have those instead of their own."""
        self.queues: list[dict[str, list[tuple[Rank, PlayedTicket]]]] = [{} for _ in shapes]
        """By shape and show, sorted."""
        self._on_cards = [shape.gpus > 0 for shape in shapes]
        self._with_rush: set[str] = set()
        """The shows that have a rush job."""
        self.books = Farm()
        """A farm with only what `shares` reads."""
        self.books.shows.update({k: v for k, v in (farm.shows | shows).items() if v})
        self.with_ceilings = {
            show for show, pools in self.books.shows.items() if any(map(is_capped, pools.values()))
        }
        self.seats_free = {
            name: seats.get(name, farm.usable_seats(limit)) for name, limit in farm.limits.items()
        }
        self.by_host = {name for name, limit in farm.limits.items() if limit.per == "host"}
        self._held: dict[tuple[str, Group], list[int]] = {}
        """For such a limit and a group: the seats that it has, and the frames that use them."""
        self._turns = defaultdict[str, dict[tuple[str, bool], _Turn]](dict)
        """By show, until it next books or ends a frame."""
        self._known_turns: dict[tuple[object, ...], _Turn] = {}
        """By all that they depend on, since a show keeps coming back to the same bookings."""

    def ticket_for(self, job: PlayedJob, index: int, shape: Shape, layer: Layer) -> PlayedTicket:
        is_bounded = is_capped(job.spec) or job.spec.show in self.with_ceilings or shape.limits
        ticket = PlayedTicket(job, index, shape, layer, is_bounded=bool(is_bounded))
        if job.spec.rush:
            self._with_rush.add(job.spec.show)
        return job.tickets.setdefault(index, ticket)

    def may_start(self, index: int, shape: Shape) -> bool:
        """Returns whether a shape has frames queued, and no limit that is plainly full."""
        if not self.queues[index]:
            return False
        return not shape.limits or all(
            self.seats_free.get(name, 1) > 0 or name in self.by_host for name in shape.limits
        )

    def heads(self, shape: int) -> list[PlayedTicket]:
        return [queue[0][1] for queue in self.queues[shape].values()]

    def update(self, ticket: PlayedTicket) -> bool:
        """Gives a ticket its place. Returns whether it is new in the queue, and at its head."""
        job, spec, earlier, rank = ticket.job, ticket.job.spec, ticket.rank, None
        if ticket.ready and (not ticket.is_bounded or self.has_room(ticket)):
            rank = rank_for(spec, job.booked, ticket.layer, ticket.shape.gpus > 0)
        if rank == earlier:
            return False
        ticket.rank, queues = rank, self.queues[ticket.index]
        queue = queues.setdefault(spec.show, [])
        if earlier:
            del queue[0 if queue[0][1] is ticket else bisect.bisect_left(queue, (earlier,))]
        if not rank:
            if not queue:
                del queues[spec.show]
            return False
        bisect.insort(queue, (rank, ticket))
        return not earlier and queue[0][1] is ticket

    def has_room(self, ticket: PlayedTicket) -> bool:
        """Returns whether the job's own cap leaves room for one more of the ticket's frames."""
        spec = ticket.job.spec
        return ticket.job.booked.has_room(
            *ticket.shape.least, spec.max_millicores, spec.max_gpu_milli
        )

    def book(self, ticket: PlayedTicket, group: Group, use: Use, frames: int) -> None:
        """Counts frames against the job, its show and its limits. Below 0, they have ended."""
        show = ticket.job.spec.show
        for amount in ticket.job.booked, self.books.booked.of_shows[show][group.kind.pool]:
            amount.millicores += frames * use.millicores
            amount.gpu_milli += frames * use.gpu_milli
        self._turns[show].clear()
        for name in ticket.shape.limits:
            if name in self.by_host:
                held = self._held.setdefault((name, group), [0, 0])
                held[1] += frames
                seats = min(held[1], group.hosts)
                self.seats_free[name] -= seats - held[0]
                held[0] = seats
            elif name in self.seats_free:
                self.seats_free[name] -= frames

    def allowed(self, ticket: PlayedTicket, group: Group) -> float:
        """Returns how many more of a ticket's frames its cap, its ceiling and its limits allow."""
        if not ticket.is_bounded:
            return math.inf
        spec, most, use = ticket.job.spec, math.inf, group.kind.uses[ticket.index]
        if is_capped(spec):
            most = frames_under(spec, ticket.job.booked, use)
        if spec.show in self.with_ceilings:
            most = min(most, self.under_ceiling(spec.show, group.kind.pool, use))
        for name in ticket.shape.limits:
            seats, frames = self._held.get((name, group), (0, 0))
            free = self.seats_free.get(name, math.inf)
            if name not in self.by_host:
                most = min(most, free)
            elif seats + free < group.hosts:
                most = min(most, (seats + max(free, 0)) * use.seats - frames)
        return most

    def under_ceiling(self, show: str, pool: str, use: Use) -> float:
        booked = self.books.booked.of_shows[show][pool]
        return frames_under(shares.subscription(self.books, show, pool), booked, use)

    def is_owed(self, ticket: PlayedTicket, pool: str) -> bool:
        return not self._turn_of(ticket.job.spec.show, pool, ticket.shape.gpus > 0)[0]

    def first(self, group: Group, shapes: list[int]) -> PlayedTicket | None:
        """Returns the ticket that goes first on a group, of those with these shapes."""
        best: tuple[tuple[bool, bool, bool, float], Rank, PlayedTicket] | None = None
        pool = group.kind.pool
        for on_cards in (True, False):
            if not (queues := [self.queues[x] for x in shapes if self._on_cards[x] is on_cards]):
                continue
            turns = [
                (self._turns[x].get((pool, on_cards)) or self._turn_of(x, pool, on_cards), x)
                for x in set().union(*queues)
            ]
            for (borrows, order), show in sorted(turns):
                # Frames without cards leave the cores that idle cards need, as if they came later.
                place = not on_cards, borrows, True, order
                if best and best[0] < place and show not in self._with_rush:
                    continue
                for rank, ticket in sorted([each[show][0] for each in queues if show in each]):
                    if self.allowed(ticket, group) > 0:
                        key = place if rank[0] else (False, borrows, False, order)
                        if not best or (key, rank) < best[:2]:
                            best = key, rank, ticket
                        break
        return best[2] if best else None

    def _turn_of(self, show: str, pool: str, on_cards: bool) -> _Turn:
        booked = self.books.booked.of_shows[show].values()
        key = show, pool, on_cards, *[x.gpu_milli if on_cards else x.millicores for x in booked]
        if not (turn := self._known_turns.get(key)):
            borrows = shares.excess(self.books, show, pool, on_cards) >= 0
            order = shares.serving_order(self.books, show, None if borrows else pool, on_cards)
            turn = self._known_turns[key] = borrows, order
        self._turns[show][pool, on_cards] = turn
        return turn
