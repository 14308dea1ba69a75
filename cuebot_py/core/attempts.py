"""The life of an attempt, from its booking to its result.

Its phase is not stored: `phase_of` works it out from the fields that are. Only the functions of
this module change those fields, and these are all the transitions:

    From       By              To         When
    -          start           running    The scheduler books a waiting frame.
    running    impose          stopping   A wrangler kills, retries, eats or completes the frame.
    running    recall          stopping   The farm takes the booking back.
    running    hold            held       Its host is down, and its layer has on_lost="hold".
    running    take_result     ended      Its agent reports the result.
    running    lose            ended      Its host is down or removed.
    running    abandon         ended      An edit takes its frame out of the layer.
    running    lose_unstarted  ended      Its host leaves for good, and never started it.
    running    reconcile       running    Its host joins again, and runs it or is sent it again.
    running    reconcile       ended      Its host joins again, and has lost it or cannot run it.
    stopping   impose          stopping   A wrangler decides anew, and the last decision counts.
    stopping   recall          stopping   The farm wants the booking back too.
    stopping   hold            held       As from running, unless a wrangler has decided.
    stopping   take_result     ended      Its agent confirms that the processes are gone.
    stopping   lose            ended      As from running.
    stopping   abandon         ended      As from running.
    stopping   lose_unstarted  ended      As from running.
    stopping   reconcile       stopping   Its host joins again, and is told again to stop it.
    stopping   reconcile       ended      Its host joins again, and never started it.
    held       impose          ended      A wrangler decides, and no host can confirm.
    held       recall          held       The farm takes the booking back once the host returns.
    held       lose            ended      Its host is removed.
    held       abandon         ended      As from running.
    held       reconcile       running    Its host returns, and still runs it.
    held       reconcile       stopping   The same, for one that was recalled.
    held       reconcile       ended      Its host returns, and cannot say what became of it.
    running    park            parking    A wrangler, preemption or an owner wants its room.
    parking    confirm_move    parked     Its host has frozen it, and has seen its cards empty.
    parked     unpark          unparking  Its cores and cards are booked for it again.
    unparking  confirm_move    running    Its host has restored it.
    unparking  park            parking    Its room is wanted again before it is back.

Each row above the last five holds too with parking, parked or unparking in place of running. A host
that joins again is then told the last move again, and is never sent the launch again.

A parked attempt keeps its memory and its licences. In every other phase but the last, an attempt
keeps its booking. What its result then means for the frame is decided in `outcomes.py`. The tests
read this table. They want a scenario for each row, and look for transitions that it lacks.
"""

from dataclasses import replace
from enum import Enum, auto

from cuebot_py.core import outcomes, pictures
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Booking, Host
from cuebot_py.core.jobs import Attempt, FrameState, Layer
from cuebot_py.core.launches import launch_of
from cuebot_py.core.lessons import MostMemory
from cuebot_py.core.mps import can_cap
from cuebot_py.core.parking_state import Parking
from cuefarm.model.agent_messages import Move, Outcome, Result
from cuefarm.model.capabilities import needed_by
from cuefarm.model.systems import runs_on


class Phase(Enum):
    """Where an attempt is in its life."""

    RUNNING = auto()
    PARKING = auto()
    """Its host has been told to park it, and has yet to confirm."""
    PARKED = auto()
    UNPARKING = auto()
    """It has its booking again, and its host has yet to confirm that it runs."""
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
    if attempt.must_stop:
        return Phase.STOPPING
    if attempt.parking.is_moving:
        return Phase.PARKING if attempt.parking.is_wanted else Phase.UNPARKING
    return Phase.PARKED if attempt.parking.is_parked else Phase.RUNNING


def start(farm: Farm, layer: Layer, host: Host, booking: Booking) -> Attempt:
    """Books the layer's next waiting frame on the host, and orders its launch."""
    pool, neighbours = farm.pools[host.pool], map(farm.attempts.__getitem__, host.attempt_ids)
    if can_cap(host, pool, booking, layer.job.spec.user, neighbours):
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
    _expect_load(farm, attempt)
    farm.orders_for(host).launches.append(launch_of(attempt, pool))
    return attempt


def book(farm: Farm, attempt: Attempt) -> None:
    """Enters an open attempt in the books of its farm, layer and host. Loading does this too."""
    farm.attempts[attempt.id] = attempt
    attempt.layer.running[attempt.position] = attempt
    attempt.host.attempt_ids.add(attempt.id)
    attempt.host.book(attempt.booked_now)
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


def park(farm: Farm, attempt: Attempt, reason: str, memory_mib: int) -> None:
    """Books all the memory that an attempt is expected to keep, and orders its host to park it."""
    parking = replace(attempt.parking, reason=reason, memory_mib=memory_mib)
    _order_move(farm, attempt, parking)
    if memory_mib < attempt.booking.memory_mib:  # it had a whole host, and gives up the rest
        attempt.booking = replace(attempt.booking, memory_mib=memory_mib)


def unpark(farm: Farm, attempt: Attempt) -> None:
    """Books a parked attempt's cores and cards again, and orders its host to let it go on."""
    _order_move(farm, attempt, _no_longer_parked(farm, attempt))
    _expect_load(farm, attempt)


def confirm_move(farm: Farm, attempt: Attempt, memory_mib: int, gpu_memory_mib: int) -> None:
    """Completes the last move that was ordered. The figures are what a parked attempt keeps."""
    parking = replace(attempt.parking, is_moving=False)
    if parking.is_wanted:
        figures = replace(parking, memory_mib=memory_mib, gpu_memory_mib=gpu_memory_mib)
        parking = replace(figures, parked_at=farm.now)
        _forget_load(attempt)
    _rebook(farm, attempt, parking)


def set_by_hand(farm: Farm, attempt: Attempt, by_hand: bool) -> None:
    """Says whether an attempt waits for a wrangler once it is parked. Its phase stays the same."""
    _rebook(farm, attempt, replace(attempt.parking, by_hand=by_hand))


def hold(farm: Farm, attempt: Attempt) -> None:
    """Keeps an attempt open on a host that is down, until the host returns or a wrangler acts."""
    farm.set_frame(attempt.layer, attempt.position, FrameState.HELD)


def take_result(farm: Farm, attempt: Attempt, result: Result, most_memory: MostMemory) -> None:
    """Ends an attempt with the result that its agent has reported."""
    if attempt.layer.spec.check_pictures:
        pictures.take(farm, attempt, result)
    _end(farm, attempt, outcomes.interpret(farm, attempt, result, most_memory))


def lose(farm: Farm, attempt: Attempt, reason: str) -> None:
    """Ends an attempt that no agent will report on, and that may have run."""
    _end(farm, attempt, Result(attempt.id, Outcome.LOST, reason=reason))


def lose_unstarted(farm: Farm, attempt: Attempt) -> None:
    """Loses an attempt that is known not to have run, and so is safe to repeat."""
    _end(farm, attempt, outcomes.never_started(attempt.id))


def abandon(farm: Farm, attempt: Attempt, reason: str) -> None:
    """Ends an attempt at once. Its host is told to stop it, and takes no frame until it has."""
    attempt.verdict = FrameState.DEAD
    _order_stop(farm, attempt)
    attempt.host.strays.add(attempt.id)
    _end(farm, attempt, Result(attempt.id, Outcome.STOPPED, reason=reason))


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
            elif attempt.parking.is_moving:
                orders.moves.append(Move(attempt.id, attempt.parking.moves))
        elif not remembers_all:
            lose(farm, attempt, "its host came back with no record of it")
        elif is_stopping or attempt.parking.moves or not _can_still_run(attempt):
            lose_unstarted(farm, attempt)
        else:
            orders.launches.append(launch_of(attempt, farm.pools[host.pool]))


def _can_still_run(attempt: Attempt) -> bool:
    """Returns whether a host that has joined again has the cards and the agent for an attempt."""
    host, layer = attempt.host, attempt.layer.spec
    cards_gone = any(host.cards[claim.card_uuid].missing for claim in attempt.booking.claims)
    is_able = runs_on(layer.os, host.os) and needed_by(layer) <= {*host.capabilities}
    return is_able and not cards_gone


def _end(farm: Farm, attempt: Attempt, result: Result) -> None:
    layer, position, host = attempt.layer, attempt.position, attempt.host
    attempt.result, attempt.ended_at = result, farm.now
    attempt.mean_tenants = _mean_tenants(farm, attempt)
    del farm.attempts[attempt.id], layer.running[position]
    host.attempt_ids.remove(attempt.id)
    host.release(attempt.booked_now)
    farm.booked.count(attempt, -1)
    if attempt.parking.is_parked:
        attempt.parking = _no_longer_parked(farm, attempt)
    _forget_load(attempt)
    _note(farm, attempt)
    if attempt.verdict is not None:
        impose(farm, layer, position, attempt.verdict)
    else:
        farm.set_frame(layer, position, outcomes.state_after(farm, attempt, result))


def _no_longer_parked(farm: Farm, attempt: Attempt) -> Parking:
    seconds = attempt.parking.seconds_until(farm.now)
    return replace(attempt.parking, parked_at=None, earlier_seconds=seconds)


def _order_move(farm: Farm, attempt: Attempt, parking: Parking) -> None:
    _rebook(farm, attempt, replace(parking, moves=parking.moves + 1, is_moving=True))
    farm.orders_for(attempt.host).moves.append(Move(attempt.id, attempt.parking.moves))


def _rebook(farm: Farm, attempt: Attempt, parking: Parking) -> None:
    """Gives an attempt a new state of parking, and with it a new booking."""
    _count_tenant_time(farm, attempt)
    before, attempt.tenant_seconds = attempt.booked_now, None
    farm.booked.count(attempt, -1)
    attempt.parking = parking
    farm.booked.count(attempt, 1)
    # In this order, since a release lowers the totals of a host that has come back smaller.
    attempt.host.book(attempt.booked_now)
    attempt.host.release(before)
    _note(farm, attempt)
    farm.note_layer(attempt.layer)


def _expect_load(farm: Farm, attempt: Attempt) -> None:
    for claim in attempt.booking.claims:
        attempt.host.cards[claim.card_uuid].load.placed[attempt.id] = farm.clock, claim.gpu_milli


def _forget_load(attempt: Attempt) -> None:
    for claim in attempt.booking.claims:
        attempt.host.cards[claim.card_uuid].load.placed.pop(attempt.id, None)


def _count_tenant_time(farm: Farm, attempt: Attempt) -> float | None:
    """Counts the time of the cards that an attempt shares, before it comes or goes.

    Returns the first one's.
    """
    times = []
    for claim in attempt.booking.claims:
        if not claim.exclusive:
            card = attempt.host.cards[claim.card_uuid]
            times.append(card.tenant_time.until(farm.now.timestamp(), card.tenants))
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
    for claim in attempt.booking.claims:
        farm.changes.cards[claim.card_uuid] = None
