"""Hosts joining, reporting and leaving."""

from cuebot_py.core import attempts, loans, parking, slots
from cuebot_py.core.cards import take_faults, take_readings
from cuebot_py.core.events import HostJoined, HostLeft, HostReported
from cuebot_py.core.farm import Farm
from cuebot_py.core.host_commands import apply_settings, forget, honour_owner
from cuebot_py.core.hosts import Card, Host, HostState
from cuebot_py.core.jobs import Layer
from cuebot_py.core.lessons import MostMemory
from cuebot_py.core.providers import LoanPhase
from cuebot_py.core.silence import count_silence, note_return
from cuefarm.errors import NOT_READY, Error, NotReady, Refused
from cuefarm.model.agent_messages import DEFAULT_POOL, CardOffer, Hello, Inventory, Result
from cuefarm.model.spec import LINUX
from cuefarm.values.units import format_duration

REFUSAL_SECONDS = 300
"""How long a layer keeps off a host that refused it, unless the host's agent restarts."""


def host_joined(farm: Farm, event: HostJoined) -> None:
    hello = event.hello
    if refusal := _refuse_new_name(farm, hello):
        farm.effects.dismissals[event.stream_id] = refusal
        return
    if (loan := farm.loans.get(hello.name)) and loan.phase is LoanPhase.STOPPING:
        farm.effects.dismissals[event.stream_id] = loans.given_back(loan)
        return
    host = farm.hosts.setdefault(hello.name, Host(hello.name, hello.identity))
    is_the_same = (host.identity, host.boot) == (hello.identity, hello.boot)
    refusal = _refuse_overtaken(host, hello) if is_the_same else _refuse_namesake(farm, host, hello)
    if refusal:
        farm.effects.dismissals[event.stream_id] = refusal
        return
    if host.stream_id is not None:
        del farm.hosts_by_stream[host.stream_id]
        farm.effects.dismissals[host.stream_id] = NotReady(
            f"{NOT_READY}: the host has dialled anew."
        )
    note_return(farm, host)
    farm.hosts_by_stream[event.stream_id] = host
    host.identity, host.boot, host.hello_made_at = hello.identity, hello.boot, hello.made_at
    host.os, host.capabilities = hello.os or LINUX, hello.capabilities
    host.stream_id, host.state = event.stream_id, HostState.UP
    if loan:
        loans.note_joined(farm, loan)
    _bind_to_pool(farm, host, loan.pool if loan else event.token_pool, hello.inventory.pool)
    _take_stock(farm, host, hello.inventory)
    take_readings(farm, host, event.readings)
    # A stray that has ended may have left a slot open, whose room has gone to a launch that is now
    # sent again. Only an acknowledgement in the same orders makes that launch wait for the slot.
    over = set(event.ended) - host.attempt_ids
    farm.orders_for(host).acknowledged += sorted(over)
    attempts.reconcile(farm, host, set(hello.attempt_ids) - over, is_the_same)
    parking.recall_if_unable(farm, host)
    honour_owner(farm, host)  # again, for the attempts that were held until now
    _forget_refusals(farm, [key for key in farm.refused_at if key[1] == host.name])
    farm.notice(host, "joined")
    _warn_of_other_spellings(farm, host)


def host_reported(farm: Farm, event: HostReported, most_memory: MostMemory) -> None:
    host = farm.hosts_by_stream.get(event.stream_id)
    if not host:
        return
    if event.inventory:
        _take_stock(farm, host, event.inventory)
    take_readings(farm, host, event.readings)
    for made in event.moves:
        if made.attempt_id in host.attempt_ids:
            parking.take_move(farm, farm.attempts[made.attempt_id], made)
    for result in event.results:
        _take_result(farm, host, result, most_memory)
    if event.leaving:
        _see_off(farm, host, event.stream_id)


def host_left(farm: Farm, event: HostLeft) -> None:
    if host := farm.hosts_by_stream.pop(event.stream_id, None):
        host.stream_id, host.state, host.silent_seconds = None, HostState.SILENT, 0
        farm.note_host(host)
        farm.notice(host, "is no longer connected")


def time_passed(farm: Farm, seconds: float) -> None:
    farm.clock += seconds
    count_silence(farm, seconds)
    for host in farm.hosts.values():
        if host.reclaimed_until and host.reclaimed_until <= farm.now:
            host.reclaim = host.reclaimed_until = None
            farm.note_host(host)
            farm.note_cards(host.cards)
        if host.state is HostState.UP and host.contested:
            host.contested = [offer for offer in host.contested if not _take(farm, host, offer)]
    for job in farm.jobs.values():
        if job.is_early and not job.is_early_at(farm.now):
            farm.note_job(job)
    old = farm.clock - REFUSAL_SECONDS
    _forget_refusals(farm, [key for key, at in farm.refused_at.items() if at <= old])


def _take_result(farm: Farm, host: Host, result: Result, most_memory: MostMemory) -> None:
    if result.attempt_id in host.attempt_ids:
        attempt = farm.attempts[result.attempt_id]
        if result.slot_open and not slots.could_go_on(farm, attempt):
            farm.orders_for(host).stops.append(attempt.id)
            return
        attempts.take_result(farm, attempt, result, most_memory)
        if result.slot_open:
            slots.keep_idle(farm, attempt)
            return
    elif result.attempt_id in host.strays:
        host.strays.remove(result.attempt_id)
        farm.note_host(host)
    farm.orders_for(host).acknowledged.append(result.attempt_id)


def _forget_refusals(farm: Farm, keys: list[tuple[Layer, str]]) -> None:
    for layer, host in keys:
        del farm.refused_at[layer, host], layer.refusals[host]
        if farm.jobs.get(layer.job.id) is layer.job:
            farm.note_layer(layer)


def _see_off(farm: Farm, host: Host, stream_id: int) -> None:
    """Takes down a host that is leaving for good.

    It leaves no entry behind, unless a wrangler's wish for it must be kept.
    """
    del farm.hosts_by_stream[stream_id]
    farm.effects.dismissals[stream_id] = Refused(f"{host.name} has left the farm.")
    host.stream_id, host.state = None, HostState.DOWN
    farm.note_host(host)
    for attempt in farm.attempts_on(host):
        attempts.lose_unstarted(farm, attempt)
    if loan := farm.loans.get(host.name):
        loans.give_up(farm, loan, "its agent left the farm")
    elif not (host.locked or host.fault or host.reclaim or host.name in farm.host_settings):
        forget(farm, host)
    farm.notice(host, "has left")


def _warn_of_other_spellings(farm: Farm, host: Host) -> None:
    """Tells an agent of each host whose name differs from its own only in letter case."""
    folded = host.name.casefold()
    # One search of all the names is far quicker than a loop, and every host comes this way.
    if f"/{'//'.join(farm.hosts)}/".casefold().count(f"/{folded}/") < 2:
        return
    for other in farm.hosts.values():
        if other is not host and other.name.casefold() == folded:
            lock = ", which is locked" if other.locked else ""
            farm.orders_for(host).warnings.append(
                f"The name {host.name!r} differs only in letter case from the host {other.name!r}"
                f"{lock}. They are two hosts. If they are one machine, start with --name "
                f"{other.name}, or remove that host."
            )


def _refuse_new_name(farm: Farm, hello: Hello) -> Error | None:
    """Refuses an agent that has changed its name while it has frames, which would be stopped.

    After a restore, another host can have been given the same attempt id. That is a stray indeed.
    """
    for attempt in filter(None, map(farm.attempts.get, hello.attempt_ids)):
        if attempt.host.identity == hello.identity and (name := attempt.host.name) != hello.name:
            return Refused(
                f"This data folder has frames on the farm as {name!r}. Start with --name {name}, "
                "and rename the host once it is locked and idle."
            )
    return None


def _refuse_overtaken(host: Host, hello: Hello) -> Error | None:
    """Refuses a hello that a later one has overtaken, since it lacks the frames started since."""
    if not 0 < hello.made_at < host.hello_made_at:
        return None
    if host.state in (HostState.DOWN, HostState.REMOVED):
        host.hello_made_at = 0  # its clock may have gone back after all, as in a container
    return NotReady(f"{NOT_READY} for this stream, since its host has opened a later one.")


def _refuse_namesake(farm: Farm, host: Host, hello: Hello) -> Error | None:
    """Refuses another data folder, or a copy, which knows nothing of this name's frames."""
    if host.stream_id is not None and host.identity != hello.identity:
        return Refused(f"A host named {host.name!r} is already up. Choose another with --name.")
    if host.stream_id is not None:  # or it has rebooted, and its old stream has yet to time out
        return NotReady(
            f"{NOT_READY} for this host: {host.name!r} is connected. If this is a copy of its data "
            "folder, give each host a data folder and a name of its own."
        )
    lacks_frames = not host.attempt_ids <= set(hello.attempt_ids)
    if host.identity != hello.identity and host.state is HostState.SILENT and lacks_frames:
        grace = format_duration(farm.own_settings.lost_after_seconds)
        return NotReady(
            f"{NOT_READY} for this host: an agent with another data folder was running frames "
            f"as {host.name!r}. It has {grace} to return."
        )
    return None


def _bind_to_pool(farm: Farm, host: Host, pool: str | None, asked_for: str) -> None:
    """Notes the pool of a host's token, which goes before its agent's and a wrangler's choice."""
    host.token_pool = pool
    if pool is None:
        return
    if asked_for not in (pool, DEFAULT_POOL):
        farm.orders_for(host).warnings.append(
            f"This host is in pool {pool!r}, to which its token is bound, and not in "
            f"{asked_for!r}. Drop --pool, or ask an admin for another token."
        )
    if host.name in farm.host_settings and farm.host_settings[host.name].pool not in (None, pool):
        settings = dict(farm.settings["host", host.name])
        text = (
            f"Moved it from pool {settings.pop('pool')!r} to {pool!r}, to which its token is bound."
        )
        farm.configure("host", host.name, settings)
        farm.record("command", text, host=host.name)


def _take_stock(farm: Farm, host: Host, inventory: Inventory) -> None:
    """Makes the host offer what its agent's inventory lists."""
    host.agent_tags, host.agent_pool = inventory.tags, host.token_pool or inventory.pool
    if (loan := farm.loans.get(host.name)) and (provider := farm.providers.get(loan.pool)):
        host.agent_tags = tuple(dict.fromkeys(host.agent_tags + provider.tags))
    host.log_root, host.agent_reclaim = inventory.log_root, inventory.reclaim
    host.gpu_variable, host.mps = inventory.gpu_variable, inventory.mps
    host.cap_method, host.owner_times = inventory.cap_method, inventory.owner_times
    apply_settings(farm, host)
    honour_owner(farm, host)
    host.millicores.offer(inventory.millicores)
    host.memory_mib.offer(inventory.memory_mib)
    for card in host.cards.values():
        card.missing = True
    host.contested = [offer for offer in inventory.cards if not _take(farm, host, offer)]
    for offer in host.contested:
        owner = farm.card_hosts[offer.uuid].name
        farm.notice(host, f"goes without {offer.uuid} while {owner} has it")
    take_faults(farm, host, inventory.faults)
    farm.note_host(host)
    farm.note_cards(host.cards)


def _take(farm: Farm, host: Host, offer: CardOffer) -> bool:
    """Gives the host a card that it offers. Returns False while another host has the card."""
    owner = farm.card_hosts.get(offer.uuid, host)
    card = owner.cards.get(offer.uuid) or Card(offer.uuid)
    if owner is not host:
        is_claimed = any(offer.uuid in each.booking.cards for each in farm.attempts_on(owner))
        if is_claimed or not (card.missing or owner.stream_id is None):
            return False
        del owner.cards[offer.uuid]
        farm.note_host(owner)
    farm.card_hosts[offer.uuid], host.cards[offer.uuid] = host, card
    card.offer(offer)
    farm.note_host(host)
    farm.note_cards([offer.uuid])
    return True
