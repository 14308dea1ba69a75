"""Finds what holds up each late job the most, by looking in on one play from time to time."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from cuebot_py.core.jobs import Job
from cuebot_py.forecast.pieces import PlayedJob, PlayedTicket
from cuebot_py.forecast.play import Change, Play
from cuebot_py.forecast.scenario import Draw, Scenario
from cuefarm.values.units import MILLI, counted

_LOOKS = 30


class Cause(Enum):
    """Why a job is not going faster at one moment."""

    START_AT = auto()
    DEPENDENCY = auto()
    CAP = auto()
    LIMIT = auto()
    CEILING = auto()
    OTHER_JOBS = auto()
    HOSTS = auto()
    OWN_FRAMES = auto()


class Bottleneck(NamedTuple):
    """A cause, with the limit, the pool or the job that it is about, and words for it."""

    cause: Cause
    text: str
    name: str = ""


def find_bottlenecks(
    scenario: Scenario, draw: Draw, ends: Mapping[Job, float]
) -> dict[Job, Bottleneck]:
    """Returns the bottleneck of each of these jobs, which end at about those times."""
    play, seconds = Play(scenario, draw, Change()), defaultdict[Job, Counter[Bottleneck]](Counter)
    soonest, latest = (max(bound(ends.values()), 0.001) for bound in (min, max))
    edges = [0, *np.geomspace(soonest / 8, latest, _LOOKS).tolist()]
    for start, end in itertools.pairwise(edges):
        play.run((start + end) / 2)
        for job in ends:
            if play.jobs[job].bundles_left or job not in seconds:
                found = _bottleneck(scenario, play, play.jobs[job], (start + end) / 2)
                seconds[job][found] += end - start
    return {job: each.most_common(1)[0][0] for job, each in seconds.items()}


def _bottleneck(scenario: Scenario, play: Play, played: PlayedJob, now: float) -> Bottleneck:
    job, farm = played.job, scenario.farm
    if job.spec.start_at and (job.spec.start_at - farm.now).total_seconds() > now:
        return Bottleneck(Cause.START_AT, "Its start_at leaves too little time.")
    if ticket := next((each for each in played.tickets.values() if each.ready), None):
        return _of_ticket(scenario, play, ticket)
    for awaited in map(farm.jobs.__getitem__, sorted(job.awaited_ids)):
        if (
            not played.booked.millicores
            and awaited in play.jobs
            and play.jobs[awaited].bundles_left
        ):
            text = f"It waits for job {awaited.spec.name!r}."
            return Bottleneck(Cause.DEPENDENCY, text, awaited.id)
    return Bottleneck(Cause.OWN_FRAMES, "Its frames are too slow, or wait for each other.")


def _of_ticket(scenario: Scenario, play: Play, ticket: PlayedTicket) -> Bottleneck:
    line, spec = play.line, ticket.job.spec
    uses = {kind: use for kind in scenario.kinds if (use := kind.uses.get(ticket.index))}
    if not line.has_room(ticket):
        key, milli = cap_of(ticket)
        return Bottleneck(Cause.CAP, f"Its own {key} of {milli / MILLI:g} holds it back.", key)
    for name in ticket.shape.limits:
        if line.seats_free.get(name, 1) < 1:
            seats = counted(scenario.farm.usable_seats(scenario.farm.limits[name]), "seat")
            return Bottleneck(Cause.LIMIT, f"The limit {name!r} has only {seats}.", name)
    full = [k.pool for k, use in uses.items() if line.under_ceiling(spec.show, k.pool, use) < 1]
    if full and len(full) == len(uses):
        text = f"Show {spec.show} is at its ceiling in pool {full[0]!r}."
        return Bottleneck(Cause.CEILING, text, full[0])
    hosts, on_cards = sum(len(kind.hosts) for kind in uses), ticket.shape.gpus > 0
    room = sum(
        len(kind.hosts) * use.seats * (use.gpu_milli if on_cards else use.millicores)
        for kind, use in uses.items()
    )
    if ticket.job.booked.of(on_cards) * 2 <= room and _has_rivals(play, ticket):
        return Bottleneck(Cause.OTHER_JOBS, "Other jobs have most of the hosts that it can use.")
    return Bottleneck(Cause.HOSTS, f"It can use only {counted(hosts, 'host')}.")


def _has_rivals(play: Play, ticket: PlayedTicket) -> bool:
    """Returns whether other jobs have more than this one. If not, owners have the hosts."""
    pools = (pool for show in play.line.books.booked.of_shows.values() for pool in show.values())
    return sum(each.millicores for each in pools) > 2 * ticket.job.booked.millicores


def cap_of(ticket: PlayedTicket) -> tuple[str, int]:
    """Returns the field of the cap that keeps a ticket waiting, and its value in thousandths."""
    spec, (millicores, _) = ticket.job.spec, ticket.shape.least
    if ticket.job.booked.has_room(millicores, 0, spec.max_millicores, None):
        return "max_gpus", spec.max_gpu_milli or 0
    return "max_cores", spec.max_millicores or 0
