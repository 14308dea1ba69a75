"""Chooses the frames that make way for a rush job, or for a show below its guarantee."""

import copy
from collections import Counter, defaultdict
from collections.abc import Container

import numpy as np

from cuebot_py.core import parking
from cuebot_py.core.attempts import phase_of
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Booking, Host
from cuebot_py.core.jobs import Attempt
from cuebot_py.scheduling.fit import fitting_cards, fitting_hosts
from cuebot_py.scheduling.queues import Ticket
from cuebot_py.scheduling.shape import Shape, side_by_side
from cuebot_py.scheduling.shares import excess
from cuebot_py.scheduling.table import Table, View
from cuefarm.model.settings import BY_PARKING
from cuefarm.model.spec import JobSpec

Victims = dict[Attempt, bool]
"""Attempts on one host, each with whether it is to be parked and not stopped."""

_MOST_TRIALS = 200
_MIB_PER_SECOND = 1024
"""About how fast a card's contents were seen to move to the host."""


def find_victims(
    farm: Farm, ticket: Ticket, view: View, spared: Container[str]
) -> tuple[int, Victims] | None:
    """Returns a host's row and the attempts on it that must make way, or None if it finds no host.

    Where parking alone makes room, it takes those that park soonest. Otherwise it takes those whose
    end loses the least work. `spared` has the ids of attempts that must go on.
    """
    shapes = side_by_side(ticket.shape)
    for position in np.flatnonzero(fitting_hosts(shapes, view, fitting_cards(shapes, view))):
        return int(view.hosts.row[position]), {}  # only headroom kept it off
    present = (each for row in view.hosts.row for each in farm.attempts_on(view.table.hosts[row]))
    attempts = sorted((x for x in present if x.id not in spared), key=lambda x: _work_done(farm, x))
    parkable = sorted((x for x in attempts if _can_park(farm, x)), key=_seconds_to_park)
    victims = _first_room(farm, ticket, parkable, True) or _first_room(
        farm, ticket, attempts, False
    )
    if not victims:
        return None
    for victim in reversed(victims):
        is_stopped = not victims[victim] and _can_park(farm, victim)
        if is_stopped and _fits_without(farm, ticket.shape, victims | {victim: True}):
            victims[victim] = True
    return view.table.rows[next(iter(victims)).host.name], victims


def parks(farm: Farm, attempt: Attempt) -> bool:
    """Returns whether the pool of an attempt's host preempts by parking."""
    return farm.pools[attempt.host.pool].preempt_by == BY_PARKING


def _can_park(farm: Farm, attempt: Attempt) -> bool:
    is_able = parks(farm, attempt) and phase_of(attempt) in parking.CAN_BE_PARKED
    return is_able and not parking.why_not(attempt)


def _first_room(farm: Farm, ticket: Ticket, attempts: list[Attempt], by_parking: bool) -> Victims:
    """Takes the attempts in their order, until those of some host make room for the ticket."""
    shape, leaving = ticket.shape, Counter[tuple[str, str, bool]]()
    for attempt in farm.attempts.values() if attempts else ():
        if attempt.is_leaving:
            leaving[_account(attempt)] += _booked(attempt)
    chosen: dict[Host, Victims] = defaultdict(dict)
    trials = 0
    for attempt in attempts:
        host, others, account = attempt.host, chosen[attempt.host], _account(attempt)
        taken = leaving[account] + sum(_booked(x) for x in others if _account(x) == account)
        if not _is_borrowed(farm, attempt, ticket, taken):
            continue
        if by_parking and _memory_left(host, others | {attempt: True}) < shape.memory_mib:
            continue
        others[attempt] = by_parking
        if _might_fit(shape, host, others):
            if _fits_without(farm, shape, others):
                return _fewest(farm, shape, others)
            if (trials := trials + 1) == _MOST_TRIALS:
                break
    return {}


def may_preempt(ours: JobSpec, theirs: JobSpec) -> bool:
    """Returns whether one job may take what another has borrowed."""
    return not theirs.rush and (ours.rush or theirs.show != ours.show)


def _is_borrowed(farm: Farm, attempt: Attempt, ticket: Ticket, taken: int) -> bool:
    """Returns whether the ticket may preempt an attempt, as running on borrowed capacity.

    It does, even if only in part, while its show is over its guarantee by more than is `taken`. A
    parked one is stopped only for its memory, and never if a wrangler has parked it.
    """
    if attempt.is_leaving or attempt.parking.by_hand:
        return False
    if not may_preempt(ticket.job.spec, attempt.layer.job.spec):
        return False
    over = excess(farm, *_account(attempt)) - taken
    return over >= 0 if attempt.parking.is_parked else over > 0


def _account(attempt: Attempt) -> tuple[str, str, bool]:
    """Returns the guarantee that an attempt counts against: show, pool, and whether of GPUs."""
    return attempt.layer.job.spec.show, attempt.pool, bool(attempt.booking.claims)


def _booked(attempt: Attempt) -> int:
    booking = attempt.booked_now
    return booking.gpu_milli if booking.claims else booking.millicores


def _work_done(farm: Farm, attempt: Attempt) -> tuple[float, int]:
    size = attempt.booking.millicores + attempt.booking.gpu_milli
    return attempt.seconds_run(farm.now) * size, size


def _seconds_to_park(attempt: Attempt) -> int:
    return parking.gpu_memory_of(attempt) // _MIB_PER_SECOND


def _memory_left(host: Host, victims: Victims) -> int:
    """Returns the host's free memory once those of the victims that are to be parked have been."""
    return host.memory_mib.free - sum(parking.more_memory(x) for x in victims if victims[x])


def _might_fit(shape: Shape, host: Host, without: Victims) -> bool:
    """Checks roughly whether the shape fits without these attempts, to spare most real trials.

    It allows for slices, which can round a share down a little.
    """
    bookings = [attempt.booked_now for attempt in without]
    gpu_milli = sum(card.gpu_milli.free for card in host.cards.values())
    return (
        host.millicores.free + sum(each.millicores for each in bookings) >= shape.millicores
        and host.memory_mib.free + sum(each.memory_mib for each in bookings) >= shape.memory_mib
        and gpu_milli + sum(each.gpu_milli for each in bookings)
        >= shape.gpus * shape.gpu_milli * 0.9
    )


def _fits_without(farm: Farm, shape: Shape, victims: Victims) -> bool:
    """Checks on a copy of their host whether the shape fits once these attempts have made way."""
    host, table = copy.deepcopy(next(iter(victims)).host), Table()
    if _memory_left(host, victims) < min(host.memory_mib.free, 0):
        return False  # what is stopped frees its memory too late for what is parked
    for attempt, is_kept in victims.items():
        host.release(attempt.booked_now)
        if is_kept:
            host.book(Booking(0, parking.memory_to_keep(attempt)))
    table.refresh(host, farm.pools[host.pool])
    shapes, view = side_by_side(shape), table.view()
    return bool(fitting_hosts(shapes, view, fitting_cards(shapes, view)).all())


def _fewest(farm: Farm, shape: Shape, victims: Victims) -> Victims:
    """Returns the victims less any that turn out not to be in the way, costliest spared first."""
    for victim in reversed([*victims][:-1]):
        rest = {each: is_kept for each, is_kept in victims.items() if each is not victim}
        if _fits_without(farm, shape, rest):
            victims = rest
    return victims
