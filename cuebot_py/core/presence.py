"""Hosts joining, reporting and falling silent, and squaring their attempts with the farm's."""

from cuebot_py.core.cards import take_faults, take_readings
from cuebot_py.core.events import HostJoined, HostLeft, HostReported
from cuebot_py.core.farm import Farm
from cuebot_py.core.host_commands import apply_settings, honour_owner, take_back_frames
from cuebot_py.core.hosts import Card, Host, HostState
from cuebot_py.core.jobs import Layer
from cuebot_py.core.launches import launch_of
from cuefarm.errors import NOT_READY, Error, Refused, Unreachable
from cuefarm.link import CardOffer, Hello, Inventory, Outcome, Result
from cuefarm.units import counted, format_duration

GRACE_SECONDS = 300
"""How long a silent host's frames are left to it."""
REFUSAL_SECONDS = 300
"""How long a layer keeps off a host that refused it, unless the host's agent restarts."""


def host_joined(farm: Farm, event: HostJoined) -> None:
    hello = event.hello
    if refusal := _refuse_new_name(farm, hello):
        farm.effects.dismissals[event.link] = refusal
        return
    host = farm.hosts.setdefault(hello.name, Host(hello.name, hello.identity))
    if host.identity != hello.identity and (refusal := _refuse_namesake(host, hello)):
        farm.effects.dismissals[event.link] = refusal
        return
    if host.link is not None:
        del farm.links[host.link]
        farm.effects.dismissals[host.link] = Refused(
            f"Another agent has joined as {host.name!r} from a copy of this data folder. "
            "Give each host a data folder and a name of its own."
        )
    farm.links[event.link] = host
    host.identity, host.link, host.state = hello.identity, event.link, HostState.UP
    _take_stock(farm, host, hello.inventory)
    take_readings(farm, host, event.readings)
    _reconcile(farm, host, set(hello.attempt_ids))
    _forget_refusals(farm, [key for key in farm.refused_at if key[1] == host.name])
    farm.effects.notices.append(f"Host {host.name} joined.")


def host_reported(farm: Farm, event: HostReported) -> None:
    host = farm.links.get(event.link)
    if not host:
        return
    if event.inventory:
        _take_stock(farm, host, event.inventory)
    take_readings(farm, host, event.readings)
    for result in event.results:
        if result.attempt_id in host.attempt_ids:
            farm.end_attempt(farm.attempts[result.attempt_id], result)
        elif result.attempt_id in host.strays:
            host.strays.remove(result.attempt_id)
            farm.changes.hosts[host] = None
        farm.orders_for(host).acknowledged.append(result.attempt_id)


def host_left(farm: Farm, event: HostLeft) -> None:
    if host := farm.links.pop(event.link, None):
        host.link, host.state, host.silent_seconds = None, HostState.SILENT, 0
        farm.changes.hosts[host] = None
        farm.effects.notices.append(f"Host {host.name} is no longer connected.")


def time_passed(farm: Farm, seconds: float) -> None:
    farm.clock += seconds
    for host in farm.hosts.values():
        if host.reclaimed_until and host.reclaimed_until <= farm.now:
            host.reclaim = host.reclaimed_until = farm.changes.hosts[host] = None
            farm.changes.cards.update(dict.fromkeys(host.cards))
        if host.state is HostState.SILENT:
            host.silent_seconds += seconds
            if host.silent_seconds >= GRACE_SECONDS:
                _give_up(farm, host)
        elif host.state is HostState.UP and host.contested:
            host.contested = [offer for offer in host.contested if not _take(farm, host, offer)]
    old = farm.clock - REFUSAL_SECONDS
    _forget_refusals(farm, [key for key, at in farm.refused_at.items() if at <= old])


def _forget_refusals(farm: Farm, keys: list[tuple[Layer, str]]) -> None:
    for layer, host in keys:
        del farm.refused_at[layer, host], layer.refusals[host]
        if farm.jobs.get(layer.job.id) is layer.job:
            farm.note_layer(layer)


def _give_up(farm: Farm, host: Host) -> None:
    host.state = HostState.DOWN
    farm.changes.hosts[host] = None
    requeued = counted(len(host.attempt_ids), "frame")
    farm.effects.notices.append(f"Host {host.name} is down. Took back {requeued}.")
    take_back_frames(farm, host, f"its host was silent for {format_duration(GRACE_SECONDS)}")


def _refuse_new_name(farm: Farm, hello: Hello) -> Error | None:
    """Under it, the frames that the agent is running would be stopped as strays."""
    for attempt in filter(None, map(farm.attempts.get, hello.attempt_ids)):
        if (name := attempt.host.name) != hello.name:
            return Refused(
                f"This data folder has frames on the farm as {name!r}. Start with --name {name}, "
                "and rename the host once it is locked and idle."
            )
    return None


def _refuse_namesake(host: Host, hello: Hello) -> Error | None:
    """Another identity may know nothing of the frames that run under this name."""
    if host.link is not None:
        return Refused(f"A host named {host.name!r} is already up. Choose another with --name.")
    if not host.attempt_ids <= set(hello.attempt_ids):
        return Unreachable(
            f"{NOT_READY} for this host: an agent with another data folder was running frames "
            f"as {host.name!r}. It has {format_duration(GRACE_SECONDS)} to return."
        )
    return None


def _take_stock(farm: Farm, host: Host, inventory: Inventory) -> None:
    host.agent_tags, host.agent_pool = inventory.tags, inventory.pool
    host.log_root, host.agent_reclaim = inventory.log_root, inventory.reclaim
    host.gpu_variable, host.mps = inventory.gpu_variable, inventory.mps
    apply_settings(farm, host)
    honour_owner(farm, host)
    host.millicores.offer(inventory.millicores)
    host.memory_mib.offer(inventory.memory_mib)
    for card in host.cards.values():
        card.missing = True
    host.contested = [offer for offer in inventory.cards if not _take(farm, host, offer)]
    for offer in host.contested:
        owner = farm.card_hosts[offer.uuid].name
        farm.effects.notices.append(f"{host.name} goes without {offer.uuid} while {owner} has it.")
    take_faults(farm, host, inventory.faults)
    farm.changes.hosts[host] = None
    farm.changes.cards.update(dict.fromkeys(host.cards))


def _take(farm: Farm, host: Host, offer: CardOffer) -> bool:
    """False while another host has the card."""
    owner = farm.card_hosts.get(offer.uuid, host)
    card = owner.cards.get(offer.uuid) or Card(offer.uuid)
    if owner is not host:
        if card.tenants or not (card.missing or owner.link is None):
            return False
        del owner.cards[offer.uuid]
        farm.changes.hosts[owner] = None
    farm.card_hosts[offer.uuid], host.cards[offer.uuid] = host, card
    card.offer(offer)
    farm.changes.hosts[host] = farm.changes.cards[offer.uuid] = None
    return True


def _reconcile(farm: Farm, host: Host, known: set[str]) -> None:
    """The agent forgets an attempt only once its result is stored, so one it lacks never ran."""
    orders = farm.orders_for(host)
    host.strays = known - host.attempt_ids
    orders.stops += sorted(host.strays)
    for attempt in farm.attempts_on(host):
        cards_gone = any(host.cards[claim.card_uuid].missing for claim in attempt.booking.claims)
        if attempt.id in known:
            if attempt.must_stop:
                orders.stops.append(attempt.id)
        elif attempt.must_stop or cards_gone:
            farm.end_attempt(attempt, Result(attempt.id, Outcome.LOST, reason="it never started"))
        else:
            orders.launches.append(launch_of(attempt))
