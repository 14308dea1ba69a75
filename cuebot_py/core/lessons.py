"""What a layer learns from an attempt: the memory to book, and how long a frame takes."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from cuebot_py.core.card_lessons import CardLesson, Measured
from cuebot_py.core.hosts import Claim
from cuebot_py.core.jobs import Attempt, Layer
from cuefarm.model.agent_messages import Result, Shortage, Usage
from cuefarm.model.records.settings import PoolInfo
from cuefarm.values.units import MILLI

MostMemory = Callable[[Layer, bool], int]
"""Gives the memory of the largest connected host that a layer fits or, if asked, the largest card.

The engine hands it in, since the rules of fit are in `scheduling`, which imports this package.
"""

_GROWTH = 1.25
_MOST_OF_A_CARD = 0.9
_LARGER_CARD = 1.1
_MARGIN = 1.1


def learn_from_success(attempt: Attempt, result: Result, now: datetime, pool: PoolInfo) -> None:
    """Adds a frame's time to its layer's, and its peak memory if the layer states none."""
    layer, lessons = attempt.layer, attempt.layer.lessons
    lessons.successes += 1
    layer.succeeded_on.add(attempt.host.name)
    lessons.success_seconds += max(result.usage.run_seconds or attempt.seconds_run(now), 0)
    if layer.spec.memory_mib is None and (peak := result.usage.max_memory_mib):
        wanted = min(_rounded_up(int(peak * _MARGIN)), attempt.host.memory_mib.offered)
        lessons.memory_mib = max(lessons.memory_mib, wanted)
    if result.usage.max_gpu_memory_mib:
        _learn_of_cards(attempt, result.usage, pool)


def _learn_of_cards(attempt: Attempt, usage: Usage, pool: PoolInfo) -> None:
    layer = attempt.layer
    for model, claims in _claims_by_model(attempt).items():
        if frame := _measured(attempt, claims, usage, pool):
            lesson = layer.lessons.cards.get(model) or CardLesson()
            lesson.learn(frame, layer.least_gpu_memory_mib)
            if lesson.frames:
                layer.lessons.cards[model] = lesson


def _claims_by_model(attempt: Attempt) -> dict[str, list[Claim]]:
    """Groups an attempt's claims, leaving out any whole card of a frame that shared another."""
    groups = defaultdict(list)
    for claim in attempt.booking.claims:
        if claim.exclusive == attempt.booking.least_claim.exclusive:
            groups[attempt.host.cards[claim.card_uuid].model].append(claim)
    return groups


def _measured(
    attempt: Attempt, claims: list[Claim], usage: Usage, pool: PoolInfo
) -> Measured | None:
    """Returns what an attempt showed of some cards of one model, if its host saw it use them."""
    host, booking = attempt.host, attempt.booking
    if not (usage.run_seconds and usage.max_gpu_memory_mib) or usage.gpu_seconds is None:
        return None
    cards, count = [host.cards[claim.card_uuid] for claim in claims], len(booking.claims)
    on_host = max(sum(not card.missing for card in host.cards.values()), 1)
    room, short_of = min(
        (host.millicores.offered * count // (booking.millicores * on_host), "cores"),
        (host.memory_mib.offered * count // (booking.memory_mib * on_host), "memory"),
        (pool.max_tenants, "max_tenants"),
        (pool.slices or MILLI, "slices"),
    )
    return Measured(
        seconds=usage.run_seconds,
        busy_seconds=usage.gpu_seconds / count,
        peak_mib=usage.max_gpu_memory_mib // count,
        card_mib=min(card.allocatable_mib(pool) - card.reserved_in(pool) for card in cards),
        gpu_milli=claims[0].gpu_milli,
        tenants=attempt.mean_tenants,
        host_room=room,
        short_of=short_of,
        auto_cards=len(claims) if attempt.layer.has_auto_share else 0,
    )


def raise_gpu_memory(
    attempt: Attempt, used_mib: int, pool: PoolInfo, most_memory: MostMemory
) -> bool:
    """Raises the GPU memory that the layer books, since its other frames may need as much.

    That leads to a larger share, then to a whole card, and then to a larger one. Returns False if
    the attempt had a whole card, and none that the layer fits is larger.
    """
    layer, lessons, claims = attempt.layer, attempt.layer.lessons, attempt.booking.claims
    cards = [attempt.host.cards[claim.card_uuid] for claim in claims]
    allowed = min((card.allocatable_mib(pool) for card in cards), default=0)
    wanted = int(used_mib * _GROWTH)
    if claims and attempt.booking.least_claim.exclusive:
        # Cards that are sold as one size differ a little.
        if (larger := int(allowed * _LARGER_CARD)) > most_memory(layer, True) or not allowed:
            return False
        lessons.outgrew_sharing, lessons.gpu_memory_mib = True, max(lessons.gpu_memory_mib, larger)
    elif layer.has_auto_share and lessons.cards:
        # The frame may run again on any model.
        for lesson in lessons.cards.values():
            lesson.guessed_mib = max(lesson.guessed_mib, wanted)
    else:
        most = int(allowed * _MOST_OF_A_CARD)
        lessons.outgrew_sharing |= wanted > most
        lessons.gpu_memory_mib = max(lessons.gpu_memory_mib, min(wanted, most))
    _choose_shares(layer)
    return True


def forget_raised_gpu_memory(layer: Layer) -> None:
    """Undoes `raise_gpu_memory`, and keeps what was measured."""
    layer.lessons.gpu_memory_mib, layer.lessons.outgrew_sharing = 0, False
    for lesson in layer.lessons.cards.values():
        lesson.guessed_mib = 0
    _choose_shares(layer)


def _choose_shares(layer: Layer) -> None:
    """Chooses the layer's measured shares anew, after a change to the memory that it needs."""
    for lesson in layer.lessons.cards.values():
        lesson.choose(layer.least_gpu_memory_mib)


def raise_memory(attempt: Attempt, shortage: Shortage, most_memory: MostMemory) -> bool:
    """Raises the memory that the layer books after an eviction.

    Returns False if no host that it fits has more.
    """
    had, lessons = attempt.booking.memory_mib, attempt.layer.lessons
    wanted = _rounded_up(int(max(shortage.used_mib, had) * _GROWTH))
    more = min(wanted, most_memory(attempt.layer, False) or had)
    lessons.memory_mib = max(lessons.memory_mib, more)
    return more > had


def _rounded_up(mib: int) -> int:
    """Rounds up to one of eight steps in each doubling, so that layers come to share shapes."""
    step = 1 << max(mib.bit_length() - 4, 0)
    return -(-mib // step) * step
