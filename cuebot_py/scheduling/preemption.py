"""Chooses the frames to stop, so that a rush job or a show below its guarantee gets a host."""

import copy
from collections import Counter, defaultdict
from collections.abc import Container, Sequence

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host
from cuebot_py.core.jobs import Attempt
from cuebot_py.scheduling.fit import fitting_cards, fitting_hosts
from cuebot_py.scheduling.queues import Ticket
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.shares import excess
from cuebot_py.scheduling.table import Table, View

_MOST_TRIALS = 200


def find_victims(
    farm: Farm, ticket: Ticket, view: View, spared: Container[str]
) -> tuple[int, list[Attempt]] | None:
    """Returns a host's row, and the attempts on it whose end makes room and loses the least work.

    Returns None if it finds no such host. `spared` has the ids of attempts that must go on.
    """
    shape, shapes = ticket.shape, side_by_side(ticket.shape)
    for position in np.flatnonzero(fitting_hosts(shapes, view, fitting_cards(shapes, view))):
        return int(view.hosts.row[position]), []  # only headroom kept it off
    attempts = (each for row in view.hosts.row for each in farm.attempts_on(view.table.hosts[row]))
    leaving = Counter[tuple[str, str, bool]]()
    for attempt in farm.attempts.values():
        if attempt.must_stop:
            leaving[_account(attempt)] += _booked(attempt)
    chosen: dict[Host, list[Attempt]] = defaultdict(list)
    trials = 0
    for attempt in sorted(attempts, key=lambda each: _work_done(farm, each)):
        others, account = chosen[attempt.host], _account(attempt)
        taken = leaving[account] + sum(
            _booked(each) for each in others if _account(each) == account
        )
        if attempt.id in spared or not _is_borrowed(farm, attempt, ticket, taken):
            continue
        others.append(attempt)
        if _might_fit(shape, attempt.host, others):
            if _fits_without(farm, shape, others):
                return view.table.rows[attempt.host.name], _fewest(farm, shape, others)
            if (trials := trials + 1) == _MOST_TRIALS:
                break
    return None


def _is_borrowed(farm: Farm, attempt: Attempt, ticket: Ticket, taken: int) -> bool:
    """Returns whether the ticket may preempt an attempt, as running on borrowed capacity.

    It does, even if only in part, while its show is over its guarantee by more than is `taken`.
    """
    theirs, ours = attempt.layer.job.spec, ticket.job.spec
    if attempt.must_stop or theirs.rush or (theirs.show == ours.show and not ours.rush):
        return False
    return excess(farm, *_account(attempt)) > taken


def _account(attempt: Attempt) -> tuple[str, str, bool]:
    """Returns the guarantee that an attempt counts against: show, pool, and whether of GPUs."""
    return attempt.layer.job.spec.show, attempt.pool, bool(attempt.booking.claims)


def _booked(attempt: Attempt) -> int:
    return attempt.booking.gpu_milli if attempt.booking.claims else attempt.booking.millicores


def _work_done(farm: Farm, attempt: Attempt) -> tuple[float, int]:
    size = attempt.booking.millicores + attempt.booking.gpu_milli
    return (farm.now - attempt.started_at).total_seconds() * size, size


def _might_fit(shape: Shape, host: Host, without: Sequence[Attempt]) -> bool:
    """Checks roughly whether the shape fits without these attempts, to spare most real trials.

    It allows for slices, which can round a share down a little.
    """
    bookings = [attempt.booking for attempt in without]
    gpu_milli = sum(card.gpu_milli.free for card in host.cards.values())
    return (
        host.millicores.free + sum(each.millicores for each in bookings) >= shape.millicores
        and host.memory_mib.free + sum(each.memory_mib for each in bookings) >= shape.memory_mib
        and gpu_milli + sum(each.gpu_milli for each in bookings)
        >= shape.gpus * shape.gpu_milli * 0.9
    )


def _fits_without(farm: Farm, shape: Shape, attempts: Sequence[Attempt]) -> bool:
    """Checks on a copy of their host whether the shape fits once these attempts have ended."""
    host, table = copy.deepcopy(attempts[0].host), Table()
    for attempt in attempts:
        host.release(attempt.booking)
    table.refresh(host, farm.pools[host.pool])
    shapes, view = side_by_side(shape), table.view()
    return bool(fitting_hosts(shapes, view, fitting_cards(shapes, view)).all())


def _fewest(farm: Farm, shape: Shape, victims: list[Attempt]) -> list[Attempt]:
    """Returns the victims less any that turn out not to be in the way, costliest spared first."""
    for victim in reversed(victims[:-1]):
        if _fits_without(farm, shape, rest := [each for each in victims if each is not victim]):
            victims = rest
    return victims
