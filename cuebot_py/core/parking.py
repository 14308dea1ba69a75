"""Decides whether an attempt can be parked, and stops and requeues one that cannot."""

from collections import defaultdict
from collections.abc import Iterable

from cuebot_py.core import attempts
from cuebot_py.core.attempts import Phase, phase_of
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Card, Claim, Host
from cuebot_py.core.jobs import Attempt, Layer
from cuebot_py.core.outcomes import record_failed_parking
from cuefarm.model.agent_messages import MoveMade
from cuefarm.model.capabilities import GPU_PARKING, PARKING
from cuefarm.model.spec import WINDOWS
from cuefarm.values.units import format_size

CAN_BE_PARKED = Phase.RUNNING, Phase.UNPARKING


def make_way(farm: Farm, chosen: Iterable[Attempt], reason: str) -> None:
    """Frees these attempts' cores and cards, by parking them or else by recalling them."""
    failed: dict[tuple[Layer, str], list[Attempt]] = defaultdict(list)
    for attempt in chosen:
        if phase_of(attempt) not in CAN_BE_PARKED:
            continue
        if trouble := why_not(attempt):
            failed[attempt.layer, trouble].append(attempt)
        else:
            attempts.park(farm, attempt, reason, memory_to_keep(attempt))
    for (_, trouble), listed in failed.items():
        fall_back(farm, listed, reason, trouble)


def fall_back(farm: Farm, of_one_layer: list[Attempt], reason: str, trouble: str) -> None:
    """Recalls attempts in place of parking them, and has the history say why."""
    whole = f"{reason}, and it could not be parked: {trouble}"
    for attempt in of_one_layer:
        attempts.recall(farm, attempt, whole)
    record_failed_parking(farm, of_one_layer, whole)


def why_not(attempt: Attempt) -> str | None:
    """Returns why an attempt cannot be parked, as far as the dispatcher can know."""
    layer, host = attempt.layer, attempt.host
    cards = [host.cards[claim.card_uuid] for claim in attempt.booking.claims]
    if layer.spec.never_park:
        return "its layer is not parkable"
    if layer.lessons.cannot_park:
        return f"parking has failed on its layer before ({layer.lessons.cannot_park})"
    if PARKING not in host.capabilities:
        return "its host's agent is too old to park frames"
    if any(card.declared or card.mig for card in cards):
        return "frames on declared cards and on MIG instances cannot be parked"
    if cards and host.os == WINDOWS:
        return "NVIDIA's driver for Windows cannot move a frame off its card"
    if cards and GPU_PARKING not in host.capabilities:
        return "its host needs NVIDIA's driver 570 or newer for that"
    if more_memory(attempt) > max(host.memory_mib.free, 0):
        return _no_memory(more_memory(attempt))
    return None


def memory_to_keep(attempt: Attempt) -> int:
    """Estimates how much of its host's memory an attempt would keep if it were parked."""
    if attempt.parking.is_moving:
        return attempt.parking.memory_mib
    return max(_own_memory(attempt) + gpu_memory_of(attempt), attempt.parking.memory_mib)


def more_memory(attempt: Attempt) -> int:
    """Returns how much more of its host's memory an attempt would book if it were parked."""
    return memory_to_keep(attempt) - attempt.booked_now.memory_mib


def gpu_memory_of(attempt: Attempt) -> int:
    """Estimates what an attempt has on its cards, from their last readings."""
    return sum(_in_use(attempt.host.cards[c.card_uuid], c) for c in attempt.booking.claims)


def take_move(farm: Farm, attempt: Attempt, made: MoveMade) -> None:
    """Takes in a move that an attempt's host has completed. An earlier one is passed over."""
    parking = attempt.parking
    if attempt.must_stop or min(made.memory_mib, made.gpu_memory_mib) < 0:
        return
    if made.number > parking.moves:
        attempts.recall(farm, attempt, "its host had parked it, and the farm has no record of that")
    elif made.number == parking.moves and parking.is_moving:
        room = parking.memory_mib + max(attempt.host.memory_mib.free, 0)
        least = max(attempt.booking.memory_mib, _own_memory(attempt) + made.gpu_memory_mib)
        if parking.is_wanted and least > room:
            fall_back(farm, [attempt], parking.reason, _no_memory(made.gpu_memory_mib))
        else:
            # What it uses beyond its booking is counted too, or its successor would double that.
            kept = min(max(least, made.memory_mib + made.gpu_memory_mib), room)
            attempts.confirm_move(farm, attempt, kept, made.gpu_memory_mib)


def recall_if_unable(farm: Farm, host: Host) -> None:
    """Recalls what is parked on a host that has come back with an agent that cannot park."""
    for attempt in farm.attempts_on(host) if PARKING not in host.capabilities else ():
        if attempt.parking.is_parked or attempt.parking.is_moving:
            attempts.recall(farm, attempt, "it was parked, and its host's agent is now too old")


def _own_memory(attempt: Attempt) -> int:
    """Returns the memory that an attempt books for itself, apart from its cards' contents."""
    if attempt.layer.spec.whole_host:  # with all of it, nothing could run in its place
        return min(attempt.booking.memory_mib, attempt.layer.least_memory_mib)
    return attempt.booking.memory_mib


def _in_use(card: Card, claim: Claim) -> int:
    if card.used_mib is None:
        return claim.memory_mib
    return min(claim.memory_mib, max(card.used_mib - card.unbooked_mib, 0))


def _no_memory(mib: int) -> str:
    return f"its host has no {format_size(mib)} of memory free for what is on its cards"
