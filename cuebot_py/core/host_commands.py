"""What wranglers, and the owners of workstations, do to a host."""

from datetime import timedelta

from cuebot_py.core import attempts, events, parking
from cuebot_py.core.events import Done
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host, HostState
from cuefarm.errors import NotFound, Refused
from cuefarm.model.agent_messages import DEFAULT_POOL, Reclaim
from cuefarm.model.capabilities import OWNER_PARKING
from cuefarm.model.settings import HostSettings
from cuefarm.values.units import format_duration


def lock(farm: Farm, command: events.LockHost) -> Done:
    host = _to_change(farm, command.host)
    host.locked = command.locked
    if command.locked and command.recall:
        for attempt in farm.attempts_on(host):
            attempts.recall(farm, attempt, "its host was drained")
        return Done("Locked it, and moved its frames.", host=host.name)
    return Done("Locked it." if host.locked else "Unlocked it.", host=host.name)


def quarantine(farm: Farm, command: events.QuarantineHost) -> Done:
    host = _to_change(farm, command.host)
    host.fault = host.fault or f"{command.user or 'a wrangler'} set it aside for repair"
    return Done("Quarantined it.", host=host.name)


def clear(farm: Farm, command: events.ClearHost) -> Done:
    host = _to_change(farm, command.host)
    if not host.fault:
        raise Refused(f"{host.name} is not quarantined. For one of its cards, use `gpu clear`.")
    host.fault = None
    return Done("Ended its quarantine.", host=host.name)


def remove(farm: Farm, command: events.RemoveHost) -> Done:
    host = _to_change(farm, command.host)
    if host.stream_id is not None:
        raise Refused(f"{host.name} is connected, and would join again. Stop its agent first.")
    forget(farm, host)
    return Done("Removed it.", host=host.name)


def forget(farm: Farm, host: Host) -> None:
    """Removes a host, and loses its attempts.

    If it returns, nothing is booked on it until their processes are gone.
    """
    for attempt in farm.attempts_on(host):
        attempts.lose(farm, attempt, "its host was removed")
    host.state, host.locked, host.fault = HostState.REMOVED, False, None
    host.reclaim, host.reclaimed_until, host.agent_reclaim = None, None, None
    host.agent_pool, host.agent_tags = DEFAULT_POOL, ()
    host.token_pool = None
    host.memory_mib.offer(0)
    for card in host.cards.values():
        card.missing = True
    farm.note_cards(host.cards)
    if host.name in farm.host_settings:
        farm.configure("host", host.name, None)
    apply_settings(farm, host)


def reclaim(farm: Farm, command: events.ReclaimHost) -> Done:
    host = _to_change(farm, command.host)
    farm.note_cards(host.cards)  # they show as locked while reclaimed
    if not command.reclaimed:
        host.reclaim = host.reclaimed_until = None
        return Done("Lent it to the farm.", host=host.name)
    present = [card for card in host.cards.values() if not card.missing]
    for index in sorted(set(command.gpus) - {card.index for card in present}):
        raise NotFound(f"There is no GPU {index} on {host.name}. `cuefarm gpus` lists them.")
    # A second command adds to the first, in cards and in time.
    earlier = host.reclaim
    whole = not command.gpus or (earlier and not earlier.cards)
    kept = earlier.cards if earlier else ()
    cards = [] if whole else [c for c in present if c.index in command.gpus or c.uuid in kept]
    ends = [farm.now + timedelta(seconds=command.seconds) if command.seconds else None]
    if earlier:
        ends.append(host.reclaimed_until)
    until = host.reclaimed_until = None if None in ends else max(filter(None, ends))
    what = f"GPU {','.join(sorted({str(card.index) for card in cards}))}" if cards else "it"
    time = f" for {format_duration((until - farm.now).total_seconds())}" if until else ""
    reason = f"{command.user or 'its owner'} took {what} back{time}"
    host.reclaim = Reclaim(reason, tuple(card.uuid for card in cards))
    honour_owner(farm, host)
    return Done(f"Took {what} back from the farm{time}.", host=host.name)


def honour_owner(farm: Farm, host: Host) -> None:
    """Parks or recalls the attempts that are on what a workstation's owner has taken back."""
    for claim in host.reclaims:
        reason = f"its host was taken back: {claim.reason}"
        in_the_way = [x for x in farm.attempts_on(host) if claim.covers(x.booked_now.cards)]
        if OWNER_PARKING in host.capabilities and not claim.for_good:
            parking.make_way(farm, in_the_way, reason)
        else:
            for attempt in in_the_way:
                attempts.recall(farm, attempt, reason)


def apply_settings(farm: Farm, host: Host) -> None:
    """Works out a host's pool and tags, from its agent's and a wrangler's settings."""
    settings = farm.host_settings.get(host.name, HostSettings())
    host.pool = settings.pool or host.agent_pool
    host.tags = tuple(dict.fromkeys(host.agent_tags + settings.tags))
    if host.pool not in farm.pools:
        farm.configure("pool", host.pool, {})
    farm.note_host(host)


def _to_change(farm: Farm, name: str) -> Host:
    host = farm.host_named(name)
    farm.note_host(host)
    return host
