"""Hosts joining, reporting and falling silent, and squaring their attempts with the farm's."""

from cuebot_py.core.events import HostJoined, HostLeft, HostReported
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Card, Host, HostState
from cuebot_py.core.launches import launch_of
from cuefarm.errors import NOT_READY, Error, Refused, Unreachable
from cuefarm.link import Inventory, Outcome, Result
from cuefarm.units import counted, format_duration

GRACE_SECONDS = 300
"""How long a silent host's frames are left to it."""


def host_joined(farm: Farm, event: HostJoined) -> None:
    hello = event.hello
    host = farm.hosts.setdefault(hello.name, Host(hello.name, hello.identity))
    if host.identity != hello.identity and (refusal := _refuse_namesake(host)):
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
    _reconcile(farm, host, set(hello.attempt_ids))
    farm.effects.notices.append(f"Host {host.name} joined.")


def host_reported(farm: Farm, event: HostReported) -> None:
    host = farm.links.get(event.link)
    if not host:
        return
    if event.inventory:
        _take_stock(farm, host, event.inventory)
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
        farm.effects.notices.append(f"Host {host.name} has gone silent.")


def count_silence(farm: Farm, seconds: float) -> None:
    for host in farm.hosts.values():
        if host.state is HostState.SILENT:
            host.silent_seconds += seconds
            if host.silent_seconds >= GRACE_SECONDS:
                _give_up(farm, host)


def _give_up(farm: Farm, host: Host) -> None:
    """Its books are cleared, but nothing is booked on it until its strays are gone."""
    host.state = HostState.DOWN
    farm.changes.hosts[host] = None
    requeued = counted(len(host.attempt_ids), "frame")
    farm.effects.notices.append(f"Host {host.name} is down. Took back {requeued}.")
    reason = f"its host was silent for {format_duration(GRACE_SECONDS)}"
    for attempt in farm.attempts_on(host):
        farm.end_attempt(attempt, Result(attempt.id, Outcome.LOST, reason=reason))


def _refuse_namesake(host: Host) -> Error | None:
    """Another identity knows nothing of the frames that run under this name."""
    if host.link is not None:
        return Refused(f"A host named {host.name!r} is already up. Choose another with --name.")
    if host.attempt_ids:
        return Unreachable(
            f"{NOT_READY} for this host: an agent with another data folder was running frames "
            f"as {host.name!r}. It has {format_duration(GRACE_SECONDS)} to return."
        )
    return None


def _take_stock(farm: Farm, host: Host, inventory: Inventory) -> None:
    host.tags, host.log_root = inventory.tags, inventory.log_root
    host.millicores.offer(inventory.millicores)
    host.memory_mib.offer(inventory.memory_mib)
    for card in host.cards.values():
        card.missing = True
    for offer in inventory.cards:
        owner = farm.card_hosts.get(offer.uuid, host)
        if owner is not host:
            card = owner.cards[offer.uuid]
            if card.gpu_milli.booked or not (card.missing or owner.state is HostState.DOWN):
                notice = f"Card {offer.uuid} belongs to {owner.name}, so {host.name} goes without."
                farm.effects.notices.append(notice)
                continue
            del owner.cards[offer.uuid]
        farm.card_hosts[offer.uuid] = host
        host.cards.setdefault(offer.uuid, Card(offer.uuid)).offer(offer)
    farm.changes.hosts[host] = None
    farm.changes.cards.update(dict.fromkeys(host.cards))


def _reconcile(farm: Farm, host: Host, known: set[str]) -> None:
    """The agent forgets an attempt only once its result is stored, so one it lacks never ran."""
    orders = farm.orders_for(host)
    host.strays = known - host.attempt_ids
    orders.stops += sorted(host.strays)
    for attempt in farm.attempts_on(host):
        cards_gone = any(host.cards[claim.card_uuid].missing for claim in attempt.booking.claims)
        if attempt.id in known:
            if attempt.verdict is not None:
                orders.stops.append(attempt.id)
        elif attempt.verdict is not None or cards_gone:
            farm.end_attempt(attempt, Result(attempt.id, Outcome.LOST, reason="it never started"))
        else:
            orders.launches.append(launch_of(attempt))
