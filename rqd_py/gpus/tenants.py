"""Compares what the frames on a card use of its memory with what they booked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cuefarm.values.units import format_size
from rqd_py.keeper.messages import Eviction, Meter
from rqd_py.keeper.platforms import machine

_SHORT = 0.05
_TIGHT = 0.1
_SAMPLES_ONCE_ENDED = 3
_SAMPLES_WHILE_RUNNING = 120  # a frame loads its scene before it opens a card


@dataclass(frozen=True, slots=True)
class Occupancy:
    """How much of one card's memory was in use at the last poll."""

    uuid: str
    index: int
    total_mib: int
    """All that programs can allocate, which leaves out the driver's reserve."""
    used_mib: int
    legible: bool
    """Whether the driver says whose memory it is, which it does not in some containers."""


def are_legible(pids: Iterable[int]) -> bool:
    """Returns whether all these pids name processes here.

    In a container, the driver may give the host's.
    """
    return all(map(machine.exists, pids))


def unbooked_mib(card: Occupancy, meters: Mapping[str, Meter]) -> int:
    """Returns the memory used by programs outside the farm, or by frames beyond their bookings."""
    accounted = 0
    for meter in tenants_of(card, meters).values():
        booked = meter.claims[card.uuid]
        assumed = 0 if card.legible else booked
        accounted += min(meter.on_cards.get(card.uuid) or assumed, booked)
    return max(card.used_mib - accounted, 0)


def eviction(card: Occupancy, meters: Mapping[str, Meter]) -> Eviction | None:
    """Picks the frame that is furthest over its booking, if the card is shared and runs short."""
    tenants = tenants_of(card, meters)
    if len(tenants) < 2 or any(meter.ending for meter in tenants.values()):
        return None
    used = {id: meter.on_cards.get(card.uuid, 0) for id, meter in tenants.items()}
    over = {id: used[id] - meter.claims[card.uuid] for id, meter in tenants.items()}
    free, owed = card.total_mib - card.used_mib, -sum(min(mib, 0) for mib in over.values())
    short = free < card.total_mib * _SHORT or free < min(card.total_mib * _TIGHT, owed)
    worst = max(over, key=over.__getitem__)
    if not short or over[worst] <= 0:
        return None
    reason = (
        f"shared GPU {card.index} ran short of memory, and it used {format_size(used[worst])} "
        f"where it had booked {format_size(used[worst] - over[worst])}"
    )
    return Eviction(worst, reason, used[worst])


def flags_of(meter: Meter, *, ended: bool) -> tuple[str, ...]:
    """Returns whether a frame used a card that it did not book, or left one unused, as flags."""
    enough = _SAMPLES_ONCE_ENDED if ended else _SAMPLES_WHILE_RUNNING
    watched = {uuid for uuid, count in meter.samples.items() if count >= enough}
    flags = {
        "unbooked_gpu": set(meter.cards_used) - set(meter.claims),
        "unused_gpu": watched - set(meter.cards_used),
    }
    return tuple(flag for flag, cards in flags.items() if cards)


def tenants_of(card: Occupancy, meters: Mapping[str, Meter]) -> dict[str, Meter]:
    return {id: m for id, m in meters.items() if card.uuid in m.claims and not m.parked}


def intruders_on(card: Occupancy, meters: Mapping[str, Meter]) -> tuple[str, ...]:
    """Returns the ids of the attempts that use the card without having booked it."""
    users = (id for id, meter in meters.items() if card.uuid in meter.on_cards)
    return tuple(sorted(id for id in users if card.uuid not in meters[id].claims))
