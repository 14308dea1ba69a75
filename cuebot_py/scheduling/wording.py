"""Words each misfit as a clause about the hosts that have it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Amount, Host
from cuebot_py.core.jobs import Layer
from cuebot_py.scheduling.caps import Counted, full_limits
from cuebot_py.scheduling.fit import Misfit, card_conditions
from cuebot_py.scheduling.reservations import Reservation
from cuebot_py.scheduling.shape import Shape, Shapes, Tenancy
from cuebot_py.scheduling.shares import guaranteed, subscription
from cuebot_py.scheduling.table import View
from cuefarm.model.records.settings import LimitInfo
from cuefarm.model.settings import Subscription
from cuefarm.model.spec import ANY_OS, LINUX, WINDOWS, JobSpec
from cuefarm.values.units import MILLI, counted, format_size

_REMEDIES = {
    Misfit.OS: "If its command suits them, `cuefarm edit --os any` lets it run there.",
    Misfit.CAPABILITY: "Upgrade a host's agent, or install the extra of that name there.",
    Misfit.AWAY: "Check its agent.",
    Misfit.RECLAIMED: "`cuefarm hosts` says why.",
    Misfit.LOCKED: "`cuefarm host unlock` puts a host back.",
    Misfit.QUARANTINED: "`cuefarm host clear` ends a quarantine.",
    Misfit.GPUS_OUT: "`cuefarm gpus` says why each is out.",
    Misfit.JOB_CAP: "`cuefarm edit` raises the cap.",
    Misfit.CEILING: "`cuefarm show set` raises the ceiling.",
    Misfit.LIMIT: "`cuefarm limit set` adds seats.",
}
_NAMED_HOSTS = 3
_SYSTEMS = {LINUX: "Linux", WINDOWS: "Windows", ANY_OS: "Linux and Windows"}
_LINKS = {"nvlink": "joined by NVLink", "switch": "on one PCIe switch", "numa": "on one NUMA node"}
_PLAIN = {
    Misfit.AWAY: "not connected",
    Misfit.LOCKED: "locked",
    Misfit.QUARANTINED: "quarantined",
    Misfit.RECLAIMED: "its owner is using it",
    Misfit.STRAYS: "frames from before an outage are still being stopped",
    Misfit.HEADROOM: "the free cores and memory are kept for idle cards, while GPU work is queued",
    Misfit.GPU_SHARING: "it shares cards, and these are in exclusive-process mode",
    Misfit.GPUS_OUT: "the cards that it needs are locked or quarantined, or their owner has them",
}


@dataclass(frozen=True, slots=True)
class Case:
    """A waiting layer, and the hosts that all have one misfit for it."""

    farm: Farm
    reservations: Mapping[int, Reservation]
    layer: Layer
    shape: Shape
    view: View

    @property
    def hosts(self) -> list[Host]:
        return [self.view.table.hosts[row] for row in self.view.hosts.row]


def remedy_for(misfit: Misfit, case: Case) -> str | None:
    if misfit is Misfit.LIMIT:
        full = full_limits(farm := case.farm, case.shape, farm.booked.seats)
        if any(farm.usable_seats(limit) < limit.seats for limit in full):
            return "`cuefarm limit list` shows what the licence server has free."
    if misfit is Misfit.CAPABILITY and all(host.os == WINDOWS for host in case.hosts):
        return "`cuefarm doctor` there says what a Windows host cannot do."
    return _REMEDIES.get(misfit)


def hosts_of(view: View) -> str:
    names = sorted(view.table.hosts[row].name for row in view.hosts.row)
    listed = ", ".join(names[:_NAMED_HOSTS])
    if len(names) > _NAMED_HOSTS:
        listed += ", ..."
    return listed if len(names) == 1 else f"{len(names):,} hosts: {listed}"


def share_booked(farm: Farm, show: str, on_cards: bool) -> str:
    booked = sum(amount.of(on_cards) for amount in farm.booked.of_shows[show].values())
    amount = counted(booked / MILLI, "GPU" if on_cards else "core")
    return f"has booked {amount} with {guaranteed(farm, show, on_cards) / MILLI:g} guaranteed"


def describe(misfit: Misfit, case: Case) -> str:
    return (
        _PLAIN.get(misfit)
        or _of_hosts(misfit, case)
        or _of_caps(misfit, case)
        or _of_cards(misfit, case)
    )


def _of_hosts(misfit: Misfit, case: Case) -> str | None:
    shape, hosts = case.shape, case.view.hosts
    cores, memory = (
        counted(shape.millicores / MILLI, "core"),
        f"{format_size(shape.memory_mib)} of memory",
    )
    if shape.memory_mib == case.layer.lessons.memory_mib:
        memory += " (going by its earlier frames)"
    match misfit:
        case Misfit.POOL:
            return f"it runs only in pool {shape.pool!r}"
        case Misfit.OS:
            return f"it runs only on {_SYSTEMS[shape.os or LINUX]}"
        case Misfit.TAGS:
            return f"it needs the tag{'s' if shape.tags[1:] else ''} {', '.join(shape.tags)}"
        case Misfit.CAPABILITY:
            lacking = {name for h in case.hosts for name in shape.capabilities - {*h.capabilities}}
            return f"it needs an agent that can do {', '.join(sorted(lacking))}"
        case Misfit.CORES:
            return f"it needs {cores}, and the most is {hosts.millicores.max() / MILLI:g}"
        case Misfit.MEMORY:
            return f"it needs {memory}, and the most is {format_size(hosts.memory_mib.max())}"
        case Misfit.REFUSED:
            return f"refused, as {case.layer.refusals[case.hosts[0].name]}"
        case Misfit.CORES_BUSY:
            left = "the whole host" if shape.whole_host else cores
            return f"other frames leave less than {left} free"
        case Misfit.MEMORY_BUSY:
            attempts = (each for host in case.hosts for each in case.farm.attempts_on(host))
            some = ", some of them parked," if any(x.parking.is_parked for x in attempts) else ""
            return f"other frames{some} leave less than {memory} free"
    return None


def _of_caps(misfit: Misfit, case: Case) -> str | None:
    farm, job = case.farm, case.layer.job
    booked = Counted.now(farm, job, [each.promise for each in case.reservations.values()])
    counts_reserved = booked != Counted.now(farm, job)
    kept = " (counting a frame that has a host reserved)" if counts_reserved else ""
    parked = ", with its parked frames" if farm.booked.kept_from(job) else ""
    match misfit:
        case Misfit.JOB_CAP:
            parked = parked if job in farm.booked.kept_for_jobs else ""
            return f"the job has booked {_against(booked.by_job, job.spec)}{parked}{kept}"
        case Misfit.CEILING:
            show, pool = job.spec.show, case.hosts[0].pool
            amounts = _against(booked.by_show[pool], subscription(farm, show, pool))
            return f"in pool {pool!r}, show {show!r} has booked {amounts}{parked}{kept}"
        case Misfit.LIMIT:
            return (
                " and ".join(
                    _no_seat(farm, each) + _parked_on_seats(farm, each.name)
                    for each in full_limits(farm, case.shape, booked.seats)
                )
                + kept
            )
        case Misfit.RESERVED:
            other = case.reservations[case.view.hosts.row[0]].promise.job
            return f"reserved for a frame of job {other.spec.name!r}"
    return None


def _no_seat(farm: Farm, limit: LimitInfo) -> str:
    reading, usable = farm.seat_readings.get(limit.name), farm.usable_seats(limit)
    if reading and reading.trouble:
        return f"limit {limit.name!r} gives no new seat: its --free-seats command {reading.trouble}"
    if usable < limit.seats:
        seats = f"the {usable} that its licence server has for the farm"
    else:
        seats = f"its {limit.seats}"
    return f"limit {limit.name!r} has no seat left of {seats}, one to a {limit.per}"


def _parked_on_seats(farm: Farm, limit: str) -> str:
    """Returns words for the parked frames that hold a limit's seats, which no listing shows."""
    layers = (x for job in farm.jobs.values() if job.frames_parked for x in job.layers)
    attempts = (x for each in layers if limit in each.spec.limits for x in each.running.values())
    if not (parked := [attempt for attempt in attempts if attempt.parking.is_parked]):
        return ""
    return f", counting {counted(len(parked), 'parked frame')}"


def _against(booked: Amount, most: JobSpec | Subscription) -> str:
    caps = [
        (booked.millicores, most.max_millicores, "core"),
        (booked.gpu_milli, most.max_gpu_milli, "GPU"),
    ]
    return " and ".join(
        f"{counted(has / MILLI, noun)} against max_{noun.lower()}s {cap / MILLI:g}"
        for has, cap, noun in caps
        if cap is not None
    )


def _of_cards(misfit: Misfit, case: Case) -> str:
    shape, view = case.shape, case.view
    cards, memory = counted(shape.gpus, "GPU"), format_size(shape.gpu_memory_mib)
    link = _LINKS.get(case.layer.spec.gpu_link or "")
    conditions = dict(card_conditions(Shapes([shape]), view))
    countable = conditions[Misfit.GPU_COUNT][0]
    outgrew = ", since it outgrew a shared one" if case.layer.lessons.outgrew_sharing else ""
    match misfit:
        case Misfit.GPU_COUNT:
            most = countable.sum(axis=0).max()
            text = f"it needs {cards}, and {f'the most is {most}' if most else 'there is none'}"
            if missing := sum(card.missing for host in case.hosts for card in host.cards.values()):
                text += f", besides {missing} that went missing or were quarantined"
            if (view.cards.present.sum(axis=0) >= shape.gpus).any():
                text += ", as a frame can have only one MIG instance"
            return text
        case Misfit.GPU_MODEL:
            models = {card.model for row in view.hosts.row for card in view.table.cards[row]}
            wanted, known = " or ".join(map(repr, shape.gpu_models)), ", ".join(sorted(models))
            return f"it needs {cards} matching {wanted}, and the models are {known}"
        case Misfit.GPU_MEMORY:
            sizes = view.cards.memory_mib * (countable & conditions[Misfit.GPU_MODEL][0])
            largest = format_size(np.sort(sizes, axis=0)[-shape.gpus].max())
            if any(view.table.pools[row].card_memory_mib for row in view.hosts.row):
                largest += " that its pool's card_memory allows"
            if shape.gpu_memory_mib == case.layer.lessons.gpu_memory_mib:
                memory += " (going by its earlier frames)"
            if shape.gpus == 1:
                return f"it needs {memory} on a card, and the largest has {largest}"
            return f"it needs {shape.gpus} cards of {memory}, and the best set has {largest} each"
        case Misfit.GPU_LINK:
            return f"it needs {cards} {link}, and no such set is known"
        case Misfit.GPUS_BUSY if shape.tenancy is Tenancy.ALONE:
            return f"other frames leave less than {cards} free{outgrew}"
        case Misfit.GPUS_BUSY:
            full = (view.cards.tenants >= view.hosts.max_tenants).any()
            limit = ", or are as many as the pool's max_tenants" if full else ""
            return f"other frames leave less than its share of {cards} free{limit}"
        case Misfit.GPU_MEMORY_BUSY:
            also = ""
            if outside := view.cards.memory_unbooked.max():
                also = f", with up to {format_size(outside)} in use outside any booking"
            unstated = "half" if shape.tenancy is Tenancy.ALONE else "its share"
            amount = memory if shape.gpu_memory_mib else unstated
            return f"less than {amount} of a card's memory is free{also}"
    return f"other frames leave no {cards} {link} free"
