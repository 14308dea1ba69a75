"""The life of an attempt, from its booking to its result.

Its phase is not stored: `phase_of` works it out from the fields that are. Only the functions of
this module change those fields, and these are all the transitions:

    From      By              To        When
    -         start           running   The scheduler books a waiting frame.
    running   impose          stopping  A wrangler kills, retries, eats or completes the frame.
    running   recall          stopping  The farm takes the booking back.
    running   hold            held      Its host is down, and its layer has on_lost="hold".
    running   take_result     ended     Its agent reports the result.
    running   lose            ended     Its host is down or removed.
    running   lose_unstarted  ended     Its host leaves for good, and never started it.
    running   reconcile       running   Its host joins again, and runs it or is sent it again.
    running   reconcile       ended     Its host joins again, and has lost it or cannot run it.
    stopping  impose          stopping  A wrangler decides anew, and the last decision counts.
    stopping  recall          stopping  The farm wants the booking back too.
    stopping  hold            held      As from running, unless a wrangler has decided.
    stopping  take_result     ended     Its agent confirms that the processes are gone.
    stopping  lose            ended     As from running.
    stopping  lose_unstarted  ended     As from running.
    stopping  reconcile       stopping  Its host joins again, and is told again to stop it.
    stopping  reconcile       ended     Its host joins again, and never started it.
    held      impose          ended     A wrangler decides, and no host can confirm.
    held      recall          held      The farm takes the booking back once the host returns.
    held      lose            ended     Its host is removed.
    held      reconcile       running   Its host returns, and still runs it.
    held      reconcile       stopping  The same, for one that was recalled.
    held      reconcile       ended     Its host returns, and cannot say what became of it.

An attempt keeps its booking in every phase but the last. What its result then means for the frame
is decided in `outcomes.py`. The tests read this table. They want a scenario for each row, and
look for transitions that it lacks.
"""

from dataclasses import replace
from enum import Enum, auto

from cuebot_py.core import outcomes
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Booking, Host
from cuebot_py.core.jobs import Attempt, FrameState, Layer
from cuebot_py.core.launches import launch_of
from cuebot_py.core.lessons import MostMemory
from cuebot_py.core.mps import can_cap
from cuefarm.model.agent_messages import Outcome, Result
from cuefarm.model.capabilities import LINUX, needed_by


class Phase(Enum):
    """Where an attempt is in its life."""

    RUNNING = auto()
    STOPPING = auto()
    """Its host has been told to stop it, and has yet to confirm."""
    HELD = auto()
    """Its host is down, and its frame must not run twice."""
    ENDED = auto()


def phase_of(attempt: Attempt) -> Phase:
    if attempt.result is not None:
        return Phase.ENDED
    if attempt.layer.state(attempt.position) is FrameState.HELD:
        return Phase.HELD
    return Phase.STOPPING if attempt.must_stop else Phase.RUNNING


def start(farm: Farm, layer: Layer, host: Host, booking: Booking) -> Attempt:
    """Books the layer's next waiting frame on the host, and orders its launch."""
    neighbours = map(farm.attempts.__getitem__, host.attempt_ids)
    if can_cap(host, farm.pools[host.pool], booking, layer.job.spec.user, neighbours):
        booking = replace(booking, capped=True)
    position = layer.next_waiting(host.name)
    tries = farm.set_frame(layer, position, FrameState.RUNNING)
    tries.attempts += 1
    attempt = Attempt(
        layer, position, tries.attempts, host, booking, farm.now, host.log_root, host.pool
    )
    attempt.tenant_seconds = _count_tenant_time(farm, attempt)
    book(farm, attempt)
    _note(farm, attempt)
    for claim in booking.claims:
        host.cards[claim.card_uuid].load.placed[attempt.id] = farm.clock, claim.gpu_milli
    farm.orders_for(host).launches.append(launch_of(attempt, farm.pools[host.pool]))
    return attempt


def book(farm: Farm, attempt: Attempt) -> None:
    """Enters an open attempt in the books of its farm, layer and host. Loading does this too."""
    farm.attempts[attempt.id] = attempt
    attempt.layer.running[attempt.position] = attempt
    attempt.host.attempt_ids.add(attempt.id)
    attempt.host.book(attempt.booking)
    farm.booked.count(attempt, 1)


def impose(farm: Farm, layer: Layer, position: int, state: FrameState) -> None:
    """Gives a frame the state that a wrangler has decided on, once its processes are gone."""
    if attempt := layer.running.get(position):
        attempt.verdict = state
        _order_stop(farm, attempt)
        if phase_of(attempt) is Phase.HELD:
            lose(farm, attempt, "its host was silent, and a wrangler let it go")
    else:
        tries = farm.set_frame(layer, position, state)
        tries.failures = tries.losses = 0


def recall(farm: Farm, attempt: Attempt, reason: str) -> None:
    """Stops an attempt to get its booking back. Its frame runs again, and spends no retry."""
    if attempt.recall is None:
        attempt.recall = reason
        _order_stop(farm, attempt)


def hold(farm: Farm, attempt: Attempt) -> None:
    """Keeps an attempt open on a host that is down, until the host returns or a wrangler acts."""
    farm.set_frame(attempt.layer, attempt.position, FrameState.HELD)


def take_result(farm: Farm, attempt: Attempt, result: Result, most_memory: MostMemory) -> None:
    """Ends an attempt with the result that its agent has reported."""
    _end(farm, attempt, outcomes.interpret(farm, attempt, result, most_memory))


def lose(farm: Farm, attempt: Attempt, reason: str) -> None:
    """Ends an attempt that no agent will report on, and that may have run."""
    _end(farm, attempt, Result(attempt.id, Outcome.LOST, reason=reason))


def lose_unstarted(farm: Farm, attempt: Attempt) -> None:
    """Loses an attempt that is known not to have run, and so is safe to repeat."""
    _end(farm, attempt, outcomes.never_started(attempt.id))


def reconcile(farm: Farm, host: Host, known: set[str], remembers_all: bool) -> None:
    """Squares the farm's attempts on a host that has just joined with those that its agent knows.

    An agent forgets an attempt only once its result is stored. So if it `remembers_all`, having
    kept its data folder and not rebooted, an attempt that it lacks never ran.
    """
    orders = farm.orders_for(host)
    host.strays = known - host.attempt_ids
    orders.stops += sorted(host.strays)
    for attempt in farm.attempts_on(host):
        if phase_of(attempt) is Phase.HELD:
            farm.set_frame(attempt.layer, attempt.position, FrameState.RUNNING)
        is_stopping = phase_of(attempt) is Phase.STOPPING
        if attempt.id in known:
            if is_stopping:
                orders.stops.append(attempt.id)
        elif not remembers_all:
            lose(farm, attempt, "its host came back with no record of it")
        elif is_stopping or not _can_still_run(attempt):
            lose_unstarted(farm, attempt)
        else:
            orders.launches.append(launch_of(attempt, farm.pools[host.pool]))


def _can_still_run(attempt: Attempt) -> bool:
    """Returns whether a host that has joined again has the cards and the agent for an attempt."""
    host = attempt.host
    cards_gone = any(host.cards[claim.card_uuid].missing for claim in attempt.booking.claims)
    is_able = host.os == LINUX and needed_by(attempt.layer.spec) <= {*host.capabilities}
    return is_able and not cards_gone


def _end(farm: Farm, attempt: Attempt, result: Result) -> None:
    layer, position, host = attempt.layer, attempt.position, attempt.host
    attempt.result, attempt.ended_at = result, farm.now
    attempt.mean_tenants = _mean_tenants(farm, attempt)
    del farm.attempts[attempt.id], layer.running[position]
    host.attempt_ids.remove(attempt.id)
    host.release(attempt.booking)
    farm.booked.count(attempt, -1)
    for claim in attempt.booking.claims:
        host.cards[claim.card_uuid].load.placed.pop(attempt.id, None)
    _note(farm, attempt)
    if attempt.verdict is not None:
        impose(farm, layer, position, attempt.verdict)
    else:
        farm.set_frame(layer, position, outcomes.state_after(farm, attempt, result))


def _count_tenant_time(farm: Farm, attempt: Attempt) -> float | None:
    """Counts the time of the cards that an attempt shares, before it comes or goes.

    Returns the first one's.
    """
    cards = [attempt.host.cards[c.card_uuid] for c in attempt.booking.claims if not c.exclusive]
    times = [card.tenant_time.until(farm.now.timestamp(), card.tenants) for card in cards]
    return times[0] if times else None


def _mean_tenants(farm: Farm, attempt: Attempt) -> float | None:
    if (now := _count_tenant_time(farm, attempt)) is None:
        return 1
    seconds = (farm.now - attempt.started_at).total_seconds()
    own = 0 if attempt.tenant_seconds is None else now - attempt.tenant_seconds
    # Anything else means a restart, or a jump of the clock.
    return seconds / own if 0 < own < 1.01 * seconds else None


def _order_stop(farm: Farm, attempt: Attempt) -> None:
    farm.changes.attempts[attempt] = None
    farm.orders_for(attempt.host).stops.append(attempt.id)


def _note(farm: Farm, attempt: Attempt) -> None:
    farm.changes.attempts[attempt] = None
    farm.note_host(attempt.host)
    farm.note_cards(claim.card_uuid for claim in attempt.booking.claims)
