"""The life of a loan. `scheduling/borrowing.py` decides when one begins, and when one is idle.

    From       By             To         When
    -          ask            starting   Waiting frames need another host.
    starting   note_joined    joined     Its agent says hello.
    starting   give_back      stopping   The start fails, the host is late, or nothing needs it.
    joined     give_back      stopping   The host is idle, leaves, falls silent or is removed.
    stopping   take_answer    ended      The command that stops it succeeds.
    stopping   remove_host    ended      That command fails, and a wrangler has seen to the host.

A loan is stored before its host is started, and ends only once its host is stopped. A start is
never repeated, since it may have worked. A stop is repeated until it does.
"""

from collections.abc import Collection
from dataclasses import replace

from cuebot_py.core import attempts, black_holes, host_commands
from cuebot_py.core import events as ev
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host, HostState
from cuebot_py.core.providers import (
    NO_PROVIDER,
    Loan,
    LoanPhase,
    Provider,
    ProviderCall,
    TrackRecord,
)
from cuefarm.errors import Refused
from cuefarm.model.agent_messages import Outcome
from cuefarm.model.records.settings import TokenInfo
from cuefarm.values.units import format_duration

DOUBT_SECONDS = 20
"""How long a host is waited for if a dispatcher died while starting it, and none knows if it did.

A request that was under way has arrived by then, so that the stop cannot overtake it.
"""
CHECK_SECONDS = 5
PROOF_SECONDS = 60
FIRST_REST_SECONDS, LONGEST_REST_SECONDS = 5, 900


def take_providers(farm: Farm, providers: Collection[Provider]) -> None:
    farm.providers = {provider.pool: provider for provider in providers}
    farm.track_records = {pool: TrackRecord() for pool in farm.providers}
    for pool in farm.providers:
        if pool not in farm.pools:
            farm.configure("pool", pool, {})


def of_pool(farm: Farm, pool: str, *phases: LoanPhase) -> list[Loan]:
    """Returns the pool's loans, or those that are in these phases."""
    return [x for x in farm.loans.values() if x.pool == pool and (not phases or x.phase in phases)]


def is_name_free(farm: Farm, name: str) -> bool:
    return name not in farm.hosts or farm.hosts[name].state is HostState.REMOVED


def token_name(host: str) -> str:
    return f"borrowed-{host}"


def ask(farm: Farm, provider: Provider, token: str) -> None:
    """Lists a host as on its way, stores the token with this digest for it, and has it started."""
    pool, record = provider.pool, farm.track_records[provider.pool]
    name = record.last_host = _next_name(farm, provider)
    loan = farm.loans[name] = Loan(token, name, pool, len(provider.cards), farm.now)
    loan.since = loan.needed_at = farm.clock
    loan.is_trial, loan.is_proven = record.failures > 0, False
    host = farm.hosts.setdefault(name, Host(name, ""))
    host.state, host.agent_pool, host.token_pool = HostState.DOWN, pool, pool
    host.agent_tags = provider.tags
    host.millicores.offer(provider.millicores)
    host.memory_mib.offer(provider.memory_mib)
    host_commands.apply_settings(farm, host)
    _drop_cards(farm, host)
    farm.changes.tokens[token] = _token_of(loan)
    _note(farm, loan, f"Asked the provider of pool {pool!r} for host {name}.")
    loan.is_in_call = True
    farm.effects.provider_calls.append(ProviderCall("start", pool, {token: name}))


def note_joined(farm: Farm, loan: Loan) -> None:
    if loan.phase is LoanPhase.STARTING:
        loan.phase, loan.joined_at, loan.is_confirmed = LoanPhase.JOINED, farm.now, True
        loan.since = loan.needed_at = farm.clock
        if provider := farm.providers.get(loan.pool):
            took = max((farm.now - loan.asked_at).total_seconds(), 0)
            farm.track_records[loan.pool].seconds_to_join = min(took, provider.join_seconds)
        _note(farm, loan)


def note_work(farm: Farm) -> None:
    """Notes which borrowed hosts have ended a frame in this step. A refusal is no work."""
    for attempt in farm.changes.attempts:
        if (loan := farm.loans.get(attempt.host.name)) and (result := attempt.result):
            if result.outcome is not Outcome.REFUSED:
                loan.needed_at = farm.clock
            if result.outcome is Outcome.SUCCEEDED:
                note_proof(farm, loan)


def note_proof(farm: Farm, loan: Loan) -> None:
    """Takes a host as sound. If it was a trial, its provider is trusted again."""
    record = farm.track_records.get(loan.pool)
    if loan.is_trial and record and record.failures:
        record.failures, record.trouble, record.rests_until = 0, "", 0
        farm.record("alert", f"The provider of pool {loan.pool!r} works again.")
    loan.is_proven, loan.is_trial = True, False


def give_back(farm: Farm, loan: Loan, reason: str) -> None:
    """Takes a host out of use and revokes its token, both in this step. Its stop follows."""
    host = farm.hosts[loan.host]
    if host.stream_id is not None:
        del farm.hosts_by_stream[host.stream_id]
        farm.effects.dismissals[host.stream_id] = given_back(loan)
    host.stream_id, host.state = None, HostState.DOWN
    for attempt in farm.attempts_on(host):
        attempts.lose(farm, attempt, f"its borrowed host was given up, since {reason}")
    loan.phase, loan.since, loan.stop_at = LoanPhase.STOPPING, farm.clock, farm.clock
    farm.changes.tokens[loan.token] = replace(_token_of(loan), revoked_at=farm.now)
    _note(farm, loan, f"Giving host {loan.host} back, since {reason}.")


def give_up(farm: Farm, loan: Loan, reason: str) -> None:
    """Gives back a host that is lost or of no use. Before its proof, the provider has failed."""
    if not loan.is_proven and (record := farm.track_records.get(loan.pool)):
        record.trouble = f"{loan.host} was given up, since {reason}"
        if not record.failures:
            text = (
                f"The provider of pool {loan.pool!r} has failed: {record.trouble}. It is tried "
                "again with one host at a time, and ever less often. See the server's log."
            )
            farm.record("alert", text, host=loan.host)
        if loan.is_trial or not record.failures:  # hosts that were asked for together count once
            record.failures += 1
            record.rests_until = farm.clock + _rest_after(record.failures)
    give_back(farm, loan, reason)


def given_back(loan: Loan) -> Refused:
    return Refused(f"The farm has given {loan.host} back to its provider.")


def follow_up(farm: Farm) -> None:
    """Gives up the hosts that are late, and orders the stops and checks that are due."""
    absent: dict[str, dict[str, str]] = {}
    for loan in farm.loans.values():
        provider, age = farm.providers.get(loan.pool), farm.clock - loan.since
        if loan.phase is LoanPhase.STARTING and not loan.is_in_call:
            if not loan.is_confirmed and age >= DOUBT_SECONDS:
                give_back(farm, loan, "a dispatcher stopped while it was being started")
            elif provider and age >= provider.join_seconds:
                loan.is_proven = False
                wait = format_duration(provider.join_seconds)
                give_up(farm, loan, f"it did not join within {wait}")
            elif not provider and age >= DOUBT_SECONDS:
                give_back(farm, loan, NO_PROVIDER)
        is_connected = farm.hosts[loan.host].stream_id is not None
        if is_connected and age >= PROOF_SECONDS and not loan.is_passed_over:
            note_proof(farm, loan)
        if is_connected or loan.is_in_call:
            continue
        if loan.phase is not LoanPhase.STOPPING:
            absent.setdefault(loan.pool, {})[loan.token] = loan.host
        elif loan.stop_at <= farm.clock:
            loan.is_in_call = True
            call = ProviderCall("stop", loan.pool, {loan.token: loan.host})
            farm.effects.provider_calls.append(call)
    for pool, provider in farm.providers.items():
        record = farm.track_records[pool]
        if (
            provider.can_check
            and pool in absent
            and farm.clock - record.checked_at >= CHECK_SECONDS
        ):
            record.checked_at = farm.clock
            farm.effects.provider_calls.append(ProviderCall("check", pool, absent[pool]))


def take_answer(farm: Farm, event: ev.ProviderAnswered) -> None:
    """Takes in how a command to start or to stop a host has ended."""
    loan = farm.loans.get(event.host)
    if not loan or loan.token != event.token:
        return
    loan.is_in_call = False
    if event.verb == "stop":
        if event.trouble:
            _stop_failed(farm, loan, event.trouble)
        else:
            _end(farm, loan)
    elif loan.phase is LoanPhase.JOINED and event.trouble:
        text = (
            f"Host {loan.host} has joined and is kept, but {event.trouble}. A command that takes "
            "too long is killed with all that it runs, so leave the agent in the background."
        )
        farm.record("alert", text, host=loan.host)
    elif loan.phase is LoanPhase.STARTING:
        if event.trouble:
            give_up(farm, loan, event.trouble)
        else:
            loan.is_confirmed, loan.since = True, farm.clock
            _note(farm, loan)


def take_check(farm: Farm, event: ev.HostsChecked) -> None:
    """Takes in what a provider knows of hosts that are not connected."""
    for loan in of_pool(farm, event.pool, LoanPhase.STARTING, LoanPhase.JOINED):
        if farm.hosts[loan.host].stream_id is not None:
            continue
        if reason := event.gone.get(loan.token):
            give_up(farm, loan, reason)
        elif loan.token in event.present and loan.phase is LoanPhase.STARTING:
            if not loan.is_confirmed:
                loan.is_confirmed = True
                _note(farm, loan)
            loan.queued_for = event.present[loan.token]
            if loan.queued_for:  # a place in a queue costs nothing, and is worth keeping
                loan.since = farm.clock


def remove_host(farm: Farm, command: ev.RemoveHost) -> ev.Done:
    """Gives a borrowed host back, or removes one of the farm's own."""
    if not (loan := farm.loans.get(command.host)):
        return host_commands.remove(farm, command)
    host = farm.hosts[loan.host]
    if host.stream_id is not None and host.attempt_ids:
        raise Refused(f"{host.name} has frames. Empty it with `cuefarm host drain` first.")
    if loan.phase is not LoanPhase.STOPPING:
        give_back(farm, loan, "a wrangler removed it")
        return ev.Done("Gave it back.", host=host.name)
    if not loan.trouble:
        raise Refused(f"{host.name} is being stopped, and is then removed. Wait for that.")
    _end(farm, loan)
    return ev.Done("Removed it, and no longer tries to stop it.", host=host.name)


def _stop_failed(farm: Farm, loan: Loan, trouble: str) -> None:
    if not any(each.trouble for each in of_pool(farm, loan.pool)):
        text = (
            f"Host {loan.host} of pool {loan.pool!r} may still be running, since {trouble}. The "
            "farm keeps trying to stop it, and `cuefarm hosts` lists any others. If it is gone, "
            f"run `cuefarm host remove {loan.host}`. A stop must exit with 0 for such a host."
        )
        farm.record("alert", text, host=loan.host)
    loan.trouble, loan.stop_failures = trouble, loan.stop_failures + 1
    loan.stop_at = farm.clock + _rest_after(loan.stop_failures)
    _note(farm, loan)


def _end(farm: Farm, loan: Loan) -> None:
    host = farm.hosts[loan.host]
    del farm.loans[loan.host]
    loan.phase, loan.stopped_at, loan.trouble = LoanPhase.ENDED, farm.now, None
    _note(farm, loan)
    _drop_cards(farm, host)
    black_holes.end_streak(farm, host)
    host.strays = set()
    host_commands.forget(farm, host)
    farm.notice(host, "has been given back")


def _drop_cards(farm: Farm, host: Host) -> None:
    """Deletes a host's cards, since the next host of its name may be another machine."""
    for uuid in host.cards:
        del farm.card_hosts[uuid]
        farm.changes.cards.pop(uuid, None)
        farm.changes.dropped_cards.append(uuid)
    host.cards = {}


def _next_name(farm: Farm, provider: Provider) -> str:
    """Returns a free name. They are used in turns, so that one bad machine blocks no others.

    Names come again, since every name keeps a row for good, and a machine that is woken has one.
    """
    names: list[str] = []
    for name in provider.host_names():
        if is_name_free(farm, name) or (
            name in farm.loans and farm.loans[name].pool == provider.pool
        ):
            names.append(name)
        if len(names) >= provider.max_hosts:
            break
    last = farm.track_records[provider.pool].last_host
    first = names.index(last) + 1 if last in names else 0
    return next(name for name in names[first:] + names[:first] if name not in farm.loans)


def _rest_after(failures: int) -> float:
    return min(FIRST_REST_SECONDS << min(failures - 1, 20), LONGEST_REST_SECONDS)


def _token_of(loan: Loan) -> TokenInfo:
    return TokenInfo(token_name(loan.host), "agent", None, loan.host, loan.asked_at, pool=loan.pool)


def _note(farm: Farm, loan: Loan, for_history: str = "") -> None:
    farm.changes.loans[loan.token] = loan
    farm.note_host(farm.hosts[loan.host])
    if for_history:
        farm.record("loan", for_history, host=loan.host)
