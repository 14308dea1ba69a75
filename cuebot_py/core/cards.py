"""What happens to single cards: readings, faults, and a wrangler's locks."""

from collections.abc import Mapping

from cuebot_py.core import attempts
from cuebot_py.core.events import ClearGpu, Done, LoadMeasured, LockGpu
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Card, Host
from cuefarm.errors import NotFound, Refused
from cuefarm.model.agent_messages import CardReading


def take_readings(farm: Farm, host: Host, readings: Mapping[str, CardReading]) -> None:
    trusts_agent = not farm.pools[host.pool].prometheus
    for uuid, reading in readings.items():
        if card := host.cards.get(uuid):
            card.used_mib = reading.memory_used_mib
            if trusts_agent and reading.utilization is not None:
                card.load.measure(reading.utilization, "nvml", farm.clock)
                farm.changes.loaded[host] = None
            if card.unbooked_mib != (unbooked_mib := reading.memory_unbooked_mib or 0):
                card.unbooked_mib = unbooked_mib
                farm.changes.measured[host] = None


def take_load(farm: Farm, event: LoadMeasured) -> None:
    for host in farm.hosts.values():
        if farm.pools[host.pool].prometheus == event.prometheus:
            for card in host.cards.values():
                place = host.name.partition(".")[0], card.index
                # Only a declared card has no UUID to go by.
                load = event.by_place.get(place) if card.declared else event.by_uuid.get(card.uuid)
                if load is not None:
                    card.load.measure(load, "prometheus", farm.clock)
                    farm.changes.loaded[host] = None


def take_faults(farm: Farm, host: Host, faults: Mapping[str, str]) -> None:
    for card in host.cards.values():
        fault = faults.get(card.uuid)
        if fault and fault != card.reported_fault:
            _quarantine(farm, host, card, fault)
        card.reported_fault = fault


def lock_card(farm: Farm, command: LockGpu) -> Done:
    card = _to_change(farm, command.uuid)
    card.locked = command.locked
    return _done(farm, "Locked" if card.locked else "Unlocked", card)


def clear_card(farm: Farm, command: ClearGpu) -> Done:
    card = _to_change(farm, command.uuid)
    if not card.fault:
        remedy = " It is locked: unlock it." if card.locked else ""
        raise Refused(f"GPU {card.uuid} is not quarantined.{remedy}")
    card.fault = None
    return _done(farm, "Ended the quarantine of", card)


def _done(farm: Farm, verb: str, card: Card) -> Done:
    return Done(f"{verb} GPU {card.index} ({card.uuid}).", host=farm.card_hosts[card.uuid].name)


def _quarantine(farm: Farm, host: Host, card: Card, fault: str) -> None:
    card.fault = fault
    text = f"GPU {card.index} of {host.name} is quarantined: {fault}."
    farm.record("quarantine", text, host=host.name)
    for attempt in farm.attempts_on(host):
        if card.uuid in attempt.booked_now.cards:
            attempts.recall(farm, attempt, f"its GPU {card.index} was quarantined: {fault}")


def _to_change(farm: Farm, uuid: str) -> Card:
    if not (host := farm.card_hosts.get(uuid)):
        raise NotFound(f"There is no GPU {uuid!r}. `cuefarm gpus` lists them.")
    farm.note_host(host)
    farm.note_cards([uuid])
    return host.cards[uuid]
