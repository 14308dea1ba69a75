"""Carries the frames' waits and the hosts' drains from one dispatcher to the next.

A ticket's wait is saved with its first layer, and a drain with its host.
"""

from datetime import timedelta

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host
from cuebot_py.scheduling.queues import Queues, Ticket
from cuebot_py.scheduling.reservations import Reservation, Reservations


class SavedWaits:
    """Notes in the farm what the queues and reservations know, and reads that back at a start."""

    def __init__(self, queues: Queues, reservations: Reservations) -> None:
        self._queues, self._reservations = queues, reservations
        self._drained: set[Host] = set()
        """The hosts that have a drain noted."""
        self._has_resumed = False

    def resume(self, farm: Farm) -> None:
        """Takes up what the last dispatcher saved, once. The queues must have been filled."""
        if self._has_resumed:
            return
        self._has_resumed, tickets = True, dict[str, Ticket]()
        for ticket in self._queues.tickets():
            tickets |= {_name_of(ticket, layer.index): ticket for layer in ticket.layers}
            if since := ticket.layers[0].waiting_since:
                ticket.since = farm.clock - max((farm.now - since).total_seconds(), 0)
        for host in farm.hosts.values():
            if name := host.drained_for:
                self._drained.add(host)
                if parked := farm.attempts.get(name):
                    self._reservations.drain_for(farm, [parked])
                elif name in tickets:
                    self._reservations.reserve(tickets[name], host, preempting=False)

    def note(self, farm: Farm) -> None:
        """Notes the waits of the layers that this step has changed, and any change of drains."""
        for layer in [*farm.changes.layers]:
            if ticket := self._queues.ticket_of(layer):
                first = ticket.layers[0]
                first.waiting_since = farm.now - timedelta(seconds=farm.clock - ticket.since)
                farm.changes.layers[first] = None
            else:
                layer.waiting_since = None
        drains = {
            each.promise.host: _subject_of(each)
            for each in self._reservations.by_row.values()
            if not each.preempting
        }
        for host in sorted(self._drained | drains.keys(), key=lambda host: host.name):
            if host.drained_for != (name := drains.get(host)):
                host.drained_for = name
                farm.note_host(host)
        self._drained = set(drains)


def _subject_of(drain: Reservation) -> str | None:
    """Names what a host is drained for: a ticket by its first layer, or a parked attempt."""
    if ticket := drain.ticket:
        return _name_of(ticket, ticket.layers[0].index) if ticket.layers else None
    return drain.parked.id if drain.parked else None


def _name_of(ticket: Ticket, layer_index: int) -> str:
    return f"{ticket.job.id}.{layer_index}"
