"""Decides whether a parked frame has room to go on.

It is apart from `fit.py` because nothing is left to choose: the frame needs the host, the cards and
the shares that it had.
"""

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Card, Claim, HostState
from cuebot_py.core.jobs import Attempt
from cuebot_py.scheduling.fit import Misfit
from cuebot_py.scheduling.shares import subscription

IN_USE = Misfit.GPUS_BUSY, Misfit.CORES_BUSY
"""The misfits that end when other frames on the host do."""
UNUSABLE = Misfit.RECLAIMED, Misfit.GPUS_OUT, Misfit.CORES, Misfit.GPU_MEMORY_BUSY
"""The misfits that would remain on an empty host, for however long."""


def misfit_of(farm: Farm, attempt: Attempt) -> Misfit | None:
    """Returns the first reason why a parked attempt cannot go on now, if there is one.

    A locked or quarantined host lets it finish, as it does its other frames.
    """
    host, booking, job = attempt.host, attempt.booking, attempt.layer.job
    claims = [(host.cards[claim.card_uuid], claim) for claim in booking.claims]
    contents_mib = attempt.parking.gpu_memory_mib // max(len(claims), 1)
    amounts, share = (
        (booking.millicores, booking.gpu_milli),
        subscription(farm, job.spec.show, attempt.pool),
    )
    of_show, most = (
        farm.booked.of_shows[job.spec.show][attempt.pool],
        farm.pools[host.pool].max_tenants,
    )
    applies = {
        Misfit.AWAY: host.state is not HostState.UP,
        Misfit.STRAYS: host.strays,
        Misfit.RECLAIMED: any(each.covers(booking.cards) for each in host.reclaims),
        Misfit.GPUS_OUT: any(card.missing or card.fault or card.locked for card, _ in claims),
        Misfit.CORES: host.millicores.offered < booking.millicores,
        Misfit.GPU_MEMORY_BUSY: any(_free_when_empty(card) < contents_mib for card, _ in claims),
        Misfit.JOB_CAP: not job.booked.has_room(
            *amounts, job.spec.max_millicores, job.spec.max_gpu_milli
        ),
        Misfit.CEILING: not of_show.has_room(*amounts, share.max_millicores, share.max_gpu_milli),
        Misfit.GPUS_BUSY: not all(_has_room(*each, contents_mib, most) for each in claims),
        Misfit.CORES_BUSY: host.millicores.free < booking.millicores,
    }
    return next(filter(applies.get, applies), None)


def _free_when_empty(card: Card) -> int:
    return max(card.usable_mib - card.unbooked_mib, 0)


def _has_room(card: Card, claim: Claim, contents_mib: int, max_tenants: int) -> bool:
    is_taken_whole = card.tenants == 1 and not card.gpu_milli.free
    return (
        card.tenants < (1 if claim.exclusive else max_tenants)
        and not is_taken_whole
        and card.gpu_milli.free >= claim.gpu_milli
        and card.memory_mib.free >= claim.memory_mib
        and _free_when_empty(card) - card.memory_mib.booked >= contents_mib
    )
