"""Taking back borrowed capacity, for a show below its guarantee or for a rush job."""

import copy
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host
from cuebot_py.core.jobs import Attempt
from cuebot_py.scheduling.fit import fitting_cards, fitting_hosts
from cuebot_py.scheduling.queues import Ticket
from cuebot_py.scheduling.reservations import Reservation, would_fit_if_empty
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.shares import excess
from cuebot_py.scheduling.table import Table, View

_MOST_TRIALS = 200


def pools_owed(
    farm: Farm, ticket: Ticket, reservations: Sequence[tuple[Host, Reservation]]
) -> list[str]:
    """Where it may preempt for one more frame."""
    job, on_cards = ticket.job, ticket.shape.gpus > 0
    if sum(1 for _, each in reservations if each.ticket is ticket) >= _frames_it_may_start(
        farm, ticket
    ):
        return []
    promised = Counter[str]()
    for host, each in reservations:
        if each.ticket.job.spec.show == job.spec.show:
            promised[host.pool] += _size(each.ticket.shape, on_cards)
    return [
        pool
        for pool, settings in farm.pools.items()
        if settings.preempt
        and (
            job.spec.rush
            or excess(farm, job.spec.show, pool, on_cards)
            + promised[pool]
            + max(_size(ticket.shape, on_cards), 1)
            <= 0
        )
    ]


def find_victims(farm: Farm, ticket: Ticket, view: View) -> list[Attempt]:
    """On one of the view's hosts, those whose end makes room and loses the least work."""
    shape = ticket.shape
    rows = view.hosts.row[np.flatnonzero(would_fit_if_empty(farm, ticket, view))]
    attempts = (each for row in rows for each in farm.attempts_on(view.table.hosts[row]))
    leaving = Counter[tuple[str, str, bool]]()
    for attempt in farm.attempts.values():
        if attempt.must_stop:
            leaving[_account(attempt)] += _held(attempt)
    chosen: dict[Host, list[Attempt]] = defaultdict(list)
    trials = 0
    for attempt in sorted(attempts, key=lambda each: _work_done(farm, each)):
        others = chosen[attempt.host]
        taken = leaving[_account(attempt)] + sum(
            _held(a) for a in others if _account(a) == _account(attempt)
        )
        if not _is_borrowed(farm, attempt, ticket, taken):
            continue
        others.append(attempt)
        if _might_fit(shape, attempt.host, others):
            if _fits_without(farm, shape, others):
                return _fewest(farm, shape, others)
            if (trials := trials + 1) == _MOST_TRIALS:
                break
    return []


def _frames_it_may_start(farm: Farm, ticket: Ticket) -> int:
    """One at a time under a cap or a limit, which might leave the next no way to run."""
    spec = ticket.job.spec
    ceilings = ((s.max_millicores, s.max_gpu_milli) for s in farm.shows.get(spec.show, {}).values())
    bounds = (
        spec.max_millicores,
        spec.max_gpu_milli,
        *(each for pair in ceilings for each in pair if spec.rush),
    )
    return 1 if ticket.shape.limits or any(each is not None for each in bounds) else ticket.frames


def _is_borrowed(farm: Farm, attempt: Attempt, ticket: Ticket, taken: int) -> bool:
    """Its show must keep its guarantee, even without it and what is already `taken`."""
    theirs, ours = attempt.layer.job.spec, ticket.job.spec
    if attempt.must_stop or theirs.rush or (theirs.show == ours.show and not ours.rush):
        return False
    return excess(farm, *_account(attempt)) - taken >= max(_held(attempt), 1)


def _account(attempt: Attempt) -> tuple[str, str, bool]:
    return attempt.layer.job.spec.show, attempt.pool, bool(attempt.booking.claims)


def _held(attempt: Attempt) -> int:
    return attempt.booking.gpu_milli if attempt.booking.claims else attempt.booking.millicores


def _size(shape: Shape, on_cards: bool) -> int:
    return shape.gpus * shape.gpu_milli if on_cards else shape.millicores


def _work_done(farm: Farm, attempt: Attempt) -> tuple[float, int]:
    size = attempt.booking.millicores + attempt.booking.gpu_milli
    return (farm.now - attempt.started_at).total_seconds() * size, size


def _might_fit(shape: Shape, host: Host, without: Sequence[Attempt]) -> bool:
    """Spares most of the real trials."""
    bookings = [attempt.booking for attempt in without]
    gpu_milli = sum(card.gpu_milli.free for card in host.cards.values())
    return (
        host.millicores.free + sum(each.millicores for each in bookings) >= shape.millicores
        and host.memory_mib.free + sum(each.memory_mib for each in bookings) >= shape.memory_mib
        and gpu_milli + sum(each.gpu_milli for each in bookings) >= _size(shape, True)
    )


def _fits_without(farm: Farm, shape: Shape, attempts: Sequence[Attempt]) -> bool:
    host, table = copy.deepcopy(attempts[0].host), Table()
    for attempt in attempts:
        host.release(attempt.booking)
    table.refresh(host, farm.pools[host.pool])
    shapes, view = side_by_side(shape), table.view()
    return bool(fitting_hosts(shapes, view, fitting_cards(shapes, view)).all())


def _fewest(farm: Farm, shape: Shape, victims: list[Attempt]) -> list[Attempt]:
    """Spares each that turns out not to be in the way, the costliest first."""
    for victim in reversed(victims[:-1]):
        if _fits_without(farm, shape, rest := [each for each in victims if each is not victim]):
            victims = rest
    return victims
