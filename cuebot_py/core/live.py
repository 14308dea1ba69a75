"""What readers are told from memory, because no row has it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Card, Claim, Host
from cuebot_py.core.jobs import Attempt
from cuebot_py.core.mps import cap_method_of
from cuefarm.model.agent_messages import CardReading, Readings
from cuefarm.model.records.hosts import GpuFrame
from cuefarm.values.units import MILLI


class LiveCard(NamedTuple):
    """What memory alone knows of a card: its latest reading, its load and the frames on it."""

    reading: CardReading = CardReading()
    load: int | None = None
    """The percentage that placement assumes."""
    load_source: str | None = None
    frames: tuple[GpuFrame, ...] = ()
    intruders: tuple[GpuFrame, ...] = ()
    cap_method: str | None = None


def live_cards(
    farm: Farm, readings: Mapping[str, Readings], uuids: Collection[str] | None
) -> dict[str, LiveCard]:
    """Returns these cards, or all, by UUID. `readings` is by host."""
    by_host: dict[Host, list[str]] = {}
    for uuid in farm.card_hosts if uuids is None else uuids:
        if host := farm.card_hosts.get(uuid):
            by_host.setdefault(host, []).append(uuid)
    live = {}
    for host, wanted in by_host.items():
        tenants: dict[str, list[GpuFrame]] = {uuid: [] for uuid in wanted}
        for attempt in farm.attempts_on(host):
            for claim in attempt.booked_now.claims:
                if claim.card_uuid in tenants:
                    tenants[claim.card_uuid].append(_frame(attempt, claim))
        measured = readings[host.name].cards if host.name in readings else {}
        for uuid in wanted:
            reading = measured.get(uuid) or CardReading()
            strangers = filter(None, map(farm.attempts.get, reading.intruders))
            intruders = tuple(_frame(attempt, None) for attempt in strangers)
            load = _load(farm, host.cards[uuid])
            caps = None if host.cards[uuid].mig else cap_method_of(host)
            live[uuid] = LiveCard(reading, *load, tuple(tenants[uuid]), intruders, caps)
    return live


def _load(farm: Farm, card: Card) -> tuple[int, str]:
    if card.load.is_fresh(farm.clock):
        return min(round(card.load.expected(farm.clock)), 100), card.load.source
    return round(card.gpu_milli.booked / 10), "bookings"


def _frame(attempt: Attempt, claim: Claim | None) -> GpuFrame:
    layer, job = attempt.layer, attempt.layer.job
    booked = (claim.gpu_milli / MILLI, claim.memory_mib) if claim else (0.0, 0)
    names = job.id, job.spec.name, layer.spec.name
    parameters = layer.parameters_at(attempt.position)
    return GpuFrame(
        *names, attempt.frame, *booked, attempt.started_at, parameters, attempt.booking.capped
    )
