"""Queues the layers that have frames waiting, by show and shape, in the order of serving."""

import bisect
import operator
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cuebot_py.core.hosts import Amount
from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.scheduling.caps import is_capped
from cuebot_py.scheduling.shape import Shape
from cuefarm.model.spec import JobSpec

Rank = tuple[bool, bool, int, int, bool, int, int]


@dataclass(slots=True, eq=False)
class Ticket:
    """A place in a queue, for all of one job's waiting layers of one shape."""

    job: Job
    shape: Shape
    since: float
    """When it began to wait, or last started a frame, on the farm's clock."""
    layers: list[Layer] = field(default_factory=list)
    frames: int = 0
    rank: Rank | None = None
    """Its sort key, or None while it is in no queue: it has no frame, or its job is at a cap."""
    queue: list["Ticket"] = field(default_factory=list, repr=False)
    """The queue that it is in, while it has a rank."""


class Queues:
    """A queue of tickets for each show and shape, sorted by rank."""

    def __init__(self) -> None:
        self.by_show: dict[str, dict[Shape, list[Ticket]]] = {}
        self.heads_by_show: dict[str, list[Ticket]] = {}
        """The first ticket of each of a show's queues, also sorted by rank."""
        self.frames = Counter[tuple[str, Shape]]()
        """The number of frames in each queue."""
        self.shapes = Counter[Shape]()
        """The number of queued frames of each shape, over all shows."""
        self._tickets: dict[Job, dict[Shape, Ticket]] = {}
        self._entries: dict[Layer, tuple[Ticket, int]] = {}

    def heads(self) -> list[Ticket]:
        return [queue[0] for queues in self.by_show.values() for queue in queues.values()]

    def tickets(self) -> list[Ticket]:
        """Returns all the tickets that are in a queue."""
        return [each for queues in self.by_show.values() for q in queues.values() for each in q]

    def ticket_of(self, layer: Layer) -> Ticket | None:
        return entry[0] if (entry := self._entries.get(layer)) else None

    def count_of(self, job: Job) -> int:
        """Returns how many tickets a job has."""
        return len(self._tickets.get(job, ()))

    def update(self, job: Job, layers: Iterable[Layer], clock: float) -> None:
        """Queues the job's tickets anew, after a change to these layers or to its bookings."""
        tickets = self._tickets.pop(job, {})
        for ticket in tickets.values():
            self._dequeue(ticket)
        for layer in layers:
            since = clock
            if entry := self._entries.pop(layer, None):
                since = entry[0].since  # the wait goes on, even under another shape
                entry[0].layers.remove(layer)
                entry[0].frames -= entry[1]
            if layer.wants_hosts:
                shape, waiting = Shape.of(layer), layer.counts[FrameState.WAITING]
                ticket = tickets.get(shape) or tickets.setdefault(shape, Ticket(job, shape, clock))
                bisect.insort(ticket.layers, layer, key=lambda each: each.place_in_line)
                ticket.frames, ticket.since = ticket.frames + waiting, min(ticket.since, since)
                self._entries[layer] = ticket, waiting
        if tickets := {shape: ticket for shape, ticket in tickets.items() if ticket.layers}:
            self._tickets[job] = tickets
        for ticket in tickets.values():
            # `cap_conditions` has the last word, host by host.
            if job.booked.has_room(
                *ticket.shape.least, job.spec.max_millicores, job.spec.max_gpu_milli
            ):
                self._enqueue(ticket)
            else:
                ticket.since = clock

    def resume_wait(self, layer: Layer, since: float) -> None:
        """Counts the layer as having waited since before a launch that its host refused."""
        if ticket := self.ticket_of(layer):
            ticket.since = min(ticket.since, since)

    def note_start(self, ticket: Ticket, clock: float) -> None:
        """Updates the queues after a frame of the ticket's first layer has started.

        It is a faster `update`, since mostly only ranks change.
        """
        job, layer = ticket.job, ticket.layers[0]
        if not layer.wants_hosts or is_capped(job.spec) or layer.alternates:
            return self.update(job, [layer], clock)
        ticket.frames -= 1
        self._entries[layer] = ticket, self._entries[layer][1] - 1
        self.frames[job.spec.show, ticket.shape] -= 1
        self.shapes[ticket.shape] -= 1
        for each in self._tickets[job].values():
            # A frame without cards changes no rank of those with, which go by cards.
            if (ticket.shape.gpus or not each.shape.gpus) and (rank := _rank(each)) != each.rank:
                self._remove(each)
                self._insert(each, rank)
        return None

    def _enqueue(self, ticket: Ticket) -> None:
        show = ticket.job.spec.show
        ticket.queue = self.by_show.setdefault(show, {}).setdefault(ticket.shape, [])
        self.heads_by_show.setdefault(show, [])
        self._insert(ticket, _rank(ticket))
        self.frames[show, ticket.shape] += ticket.frames
        self.shapes[ticket.shape] += ticket.frames

    def _dequeue(self, ticket: Ticket) -> None:
        if ticket.rank is None:
            return
        show = ticket.job.spec.show
        self._remove(ticket)
        ticket.rank = None
        self.frames[show, ticket.shape] -= ticket.frames
        self.shapes[ticket.shape] -= ticket.frames
        if not self.shapes[ticket.shape]:
            del self.shapes[ticket.shape]
        if not self.by_show[show][ticket.shape]:
            del self.by_show[show][ticket.shape], self.frames[show, ticket.shape]
            if not self.by_show[show]:
                del self.by_show[show], self.heads_by_show[show]

    def _insert(self, ticket: Ticket, rank: Rank) -> None:
        ticket.rank, queue = rank, ticket.queue
        heads = self.heads_by_show[ticket.job.spec.show]
        if (index := bisect.bisect_left(queue, rank, key=rank_of)) == 0:
            if queue:
                _take_out(heads, queue[0])
            bisect.insort(heads, ticket, key=rank_of)
        queue.insert(index, ticket)

    def _remove(self, ticket: Ticket) -> None:
        queue, heads = ticket.queue, self.heads_by_show[ticket.job.spec.show]
        if queue[0] is ticket:
            _take_out(heads, ticket)
            if len(queue) > 1:
                bisect.insort(heads, queue[1], key=rank_of)
        _take_out(queue, ticket)


def _take_out(tickets: list[Ticket], ticket: Ticket) -> None:
    """Removes a ticket from a sorted list. No two tickets have one rank."""
    is_first = tickets[0] is ticket
    del tickets[0 if is_first else bisect.bisect_left(tickets, rank_of(ticket), key=rank_of)]


def _rank(ticket: Ticket) -> Rank:
    return rank_for(ticket.job.spec, ticket.job.booked, ticket.layers[0], ticket.shape.gpus > 0)


def rank_for(spec: JobSpec, amount: Amount, layer: Layer, on_cards: bool) -> Rank:
    """Returns a layer's sort key within its show, given its job's spec and what that has booked.

    Rush jobs go first, then jobs below their minimum, then higher priorities, and then whichever
    job has booked the least. Of equals, a layer whose share is yet to be measured goes first: it
    needs a whole card, and would not see another until the layers that share had ended.
    """
    booked, sequence = amount.of(on_cards), layer.job.sequence
    has_minimum = booked >= (spec.min_gpu_milli if on_cards else spec.min_millicores)
    is_known = bool(layer.running or layer.lessons.successes) or not layer.has_auto_share
    return not spec.rush, has_minimum, -spec.priority, booked, is_known, sequence, layer.turn


rank_of: Callable[[Ticket], Rank] = operator.attrgetter("rank")
"""Returns the rank of a ticket that is in a queue, and so is known to have one."""
