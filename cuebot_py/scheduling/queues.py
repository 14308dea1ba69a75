"""The layers that have frames waiting, by show and shape, in the order in which they are served."""

import bisect
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.scheduling.shape import Shape

Rank = tuple[bool, int, int, int, int]


@dataclass(slots=True, eq=False)
class Ticket:
    """One job's layers of one shape."""

    job: Job
    shape: Shape
    since: float
    """When it began to wait, or last started a frame, on the farm's clock."""
    layers: list[Layer] = field(default_factory=list)
    frames: int = 0
    rank: Rank | None = None
    """None while it is in no queue: it has no frame, or its job is at a cap."""


class Queues:
    def __init__(self) -> None:
        self.by_show: dict[str, dict[Shape, list[Ticket]]] = {}
        self.frames = Counter[tuple[str, Shape]]()
        """In each queue."""
        self._tickets: dict[Job, dict[Shape, Ticket]] = {}
        self._entries: dict[Layer, tuple[Ticket, int]] = {}

    def heads(self) -> list[Ticket]:
        return [queue[0] for queues in self.by_show.values() for queue in queues.values()]

    def update(self, job: Job, layers: Iterable[Layer], clock: float) -> None:
        """After a change to these layers, or to what the job holds."""
        tickets = self._tickets.pop(job, {})
        for ticket in tickets.values():
            self._dequeue(ticket)
        for layer in layers:
            if entry := self._entries.pop(layer, None):
                entry[0].layers.remove(layer)
                entry[0].frames -= entry[1]
            if layer.wants_hosts:
                shape, waiting = Shape.of(layer), layer.counts[FrameState.WAITING]
                ticket = tickets.get(shape) or tickets.setdefault(shape, Ticket(job, shape, clock))
                bisect.insort(ticket.layers, layer, key=lambda each: each.index)
                ticket.frames += waiting
                self._entries[layer] = ticket, waiting
        if tickets := {shape: ticket for shape, ticket in tickets.items() if ticket.layers}:
            self._tickets[job] = tickets
        for ticket in tickets.values():
            # `holds` has the last word, host by host.
            if job.held.has_room(
                *ticket.shape.least, job.spec.max_millicores, job.spec.max_gpu_milli
            ):
                self._enqueue(ticket)
            else:
                ticket.since = clock

    def _enqueue(self, ticket: Ticket) -> None:
        job, spec = ticket.job, ticket.job.spec
        # Of equal priorities, whoever holds the least goes next.
        held = job.held.of(on_cards=ticket.shape.gpus > 0)
        ticket.rank = not spec.rush, -spec.priority, held, job.sequence, ticket.layers[0].index
        queue = self.by_show.setdefault(spec.show, {}).setdefault(ticket.shape, [])
        bisect.insort(queue, ticket, key=rank_of)
        self.frames[spec.show, ticket.shape] += ticket.frames

    def _dequeue(self, ticket: Ticket) -> None:
        if ticket.rank is None:
            return
        show = ticket.job.spec.show
        queue = self.by_show[show][ticket.shape]
        del queue[bisect.bisect_left(queue, ticket.rank, key=rank_of)]
        ticket.rank = None
        self.frames[show, ticket.shape] -= ticket.frames
        if not queue:
            del self.by_show[show][ticket.shape], self.frames[show, ticket.shape]
            if not self.by_show[show]:
                del self.by_show[show]


def rank_of(ticket: Ticket) -> Rank:
    assert ticket.rank
    return ticket.rank
