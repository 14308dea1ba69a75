"""The farm as it is now, in Prometheus's terms."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Card, HostState
from cuefarm.model.agent_messages import CardReading, Readings
from cuefarm.model.records.jobs import FRAME_STATES
from cuefarm.values.units import MILLI

_MIB = 1 << 20


class Gauge(NamedTuple):
    """One metric of the farm, with its present values."""

    name: str
    meaning: str
    labels: tuple[str, ...]
    values: Mapping[Any, float | None]
    """By a tuple of the labels' values. What is not known is left out."""


def _bytes(mib: int | None) -> int | None:
    return None if mib is None else mib * _MIB


_OF_A_CARD: dict[str, tuple[str, Callable[[Card, CardReading], float | None]]] = {
    "bookable": ("0 if it is locked or quarantined.", lambda c, r: not (c.locked or c.fault)),
    "share_booked": ("From 0 to 1.", lambda c, r: c.gpu_milli.booked / MILLI),
    "memory_bytes": ("All that it has.", lambda c, r: _bytes(c.memory_mib.offered or None)),
    "memory_booked_bytes": ("By frames.", lambda c, r: _bytes(c.memory_mib.booked)),
    "memory_used_bytes": ("By anything.", lambda c, r: _bytes(r.memory_used_mib)),
    "utilization_ratio": ("From 0 to 1.", lambda c, r: r.utilization and r.utilization / 100),
    "temperature_celsius": ("Of its core.", lambda c, r: r.temperature_c),
    "power_watts": ("What it draws.", lambda c, r: r.power_w),
}


def gauges_of(farm: Farm, readings: Mapping[str, Readings]) -> Iterator[Gauge]:
    paused = {(): float(farm.mass_silence > 0)}
    yield Gauge("requeueing_paused", "1 while many hosts are silent together.", (), paused)
    yield from _queue(farm)
    yield from _shows(farm)
    yield from _hosts(farm)
    yield from _cards(farm, readings)


def _queue(farm: Farm) -> Iterator[Gauge]:
    jobs = Counter({(show, s): 0 for show in farm.shows for s in ("queued", "running", "paused")})
    frames = Counter({(show, state): 0 for show in farm.shows for state in FRAME_STATES})
    parked = Counter({(show,): 0 for show in farm.shows})
    for job in (each for each in farm.jobs.values() if not each.finished_at):
        parked[job.spec.show,] += job.frames_parked
        jobs[job.spec.show, job.state] += 1
        for layer in job.layers:
            for state, count in layer.counts.items():
                frames[job.spec.show, state.word] += count
    yield Gauge("jobs", "Unfinished jobs.", ("show", "state"), jobs)
    yield Gauge("frames", "The frames of unfinished jobs.", ("show", "state"), frames)
    yield Gauge("frames_parked", "Those of the running frames that are parked.", ("show",), parked)


def _shows(farm: Farm) -> Iterator[Gauge]:
    booked = {(s, p): a for s, pools in farm.booked.of_shows.items() for p, a in pools.items()}
    owed = {(s, p): share for s, pools in farm.shows.items() for p, share in pools.items()}
    for word, amounts in (("booked", booked), ("guaranteed", owed)):
        for unit, field in (("cores", "millicores"), ("gpus", "gpu_milli")):
            values = {key: getattr(amount, field) / MILLI for key, amount in amounts.items()}
            yield Gauge(f"show_{unit}_{word}", f"A show's {unit}.", ("show", "pool"), values)


def _hosts(farm: Farm) -> Iterator[Gauge]:
    states = ("up", "quarantined", "silent", "down")
    hosts = Counter({(pool, state): 0 for pool in farm.pools for state in states})
    cores = {(pool,): 0.0 for pool in farm.pools}
    booked = dict(cores)
    for host in (each for each in farm.hosts.values() if each.state is not HostState.REMOVED):
        is_up = host.state is HostState.UP
        state = "quarantined" if is_up and host.fault else host.state.value
        if state == "down" and (loan := farm.loans.get(host.name)):
            state = loan.phase.value
        hosts[host.pool, state] += 1
        cores[host.pool,] += host.millicores.offered / MILLI if is_up else 0
        booked[host.pool,] += host.millicores.booked / MILLI
    yield Gauge("hosts", "Hosts.", ("pool", "state"), hosts)
    yield Gauge("cores", "On hosts that are connected.", ("pool",), cores)
    yield Gauge("cores_booked", "On all hosts.", ("pool",), booked)


def _cards(farm: Farm, readings: Mapping[str, Readings]) -> Iterator[Gauge]:
    cards = {}
    for host in farm.hosts.values():
        measured = readings[host.name].cards if host.name in readings else {}
        for card in (each for each in host.cards.values() if not each.missing):
            reading = measured.get(card.uuid) or CardReading()
            cards[host.name, str(card.index), card.uuid, card.model] = card, reading
    for name, (meaning, figure) in _OF_A_CARD.items():
        values = {labels: figure(*pair) for labels, pair in cards.items()}
        yield Gauge(f"gpu_{name}", meaning, ("host", "index", "uuid", "model"), values)
