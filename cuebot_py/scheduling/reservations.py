"""A large frame that small ones keep overtaking gets a host, which then takes nothing else."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Booking
from cuebot_py.scheduling.fit import misfits
from cuebot_py.scheduling.holds import holds
from cuebot_py.scheduling.packing import room
from cuebot_py.scheduling.queues import Ticket
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.table import Mask, View


@dataclass(frozen=True, slots=True)
class Reservation:
    ticket: Ticket
    preempting: bool = False
    """Frames are being stopped for it, so it is not for long."""


def would_fit_if_empty(farm: Farm, ticket: Ticket, view: View) -> Mask:
    empty, suited = view.emptied(), np.ones(len(view), bool)
    shapes = side_by_side(ticket.shape)
    for _, mask in [*misfits(shapes, empty), *holds(farm, ticket.job, ticket.shape, empty)]:
        suited &= mask.ravel()
    return suited


def host_to_drain(farm: Farm, ticket: Ticket, view: View) -> int | None:
    """The row of the emptiest host on which a smaller frame has overtaken it."""
    view = view.take(np.flatnonzero(would_fit_if_empty(farm, ticket, view)))
    waiting_since = farm.now - timedelta(seconds=farm.clock - ticket.since)
    free = view.hosts.millicores_free, room(view).sum(axis=0) * bool(ticket.shape.gpus)
    for row in view.hosts.row[np.lexsort([-each for each in free])].tolist():
        for attempt in map(farm.attempts.__getitem__, view.table.hosts[row].attempt_ids):
            if attempt.started_at > waiting_since and _is_smaller(attempt.booking, ticket.shape):
                return int(row)
    return None


def _is_smaller(booking: Booking, shape: Shape) -> bool:
    """If not, its end alone would make room, and the order of the queue decides who gets it."""
    claims = booking.claims
    return (
        shape.whole_host
        or booking.millicores < shape.millicores
        or booking.memory_mib < shape.memory_mib
        or booking.gpu_milli < shape.gpus * shape.gpu_milli
        or any(claim.memory_mib < shape.gpu_memory_mib for claim in claims)
    )
