"""What a layer learns from an attempt: the memory to book, and how long a frame takes."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta

from cuebot_py.core.jobs import Attempt, FrameState, Job, Layer
from cuefarm.model.agent_messages import Result, Shortage
from cuefarm.model.records import PoolInfo
from cuefarm.values.units import MAX_SECONDS

MostMemory = Callable[[Layer], int]
"""Gives the memory of the largest connected host that a layer fits, or 0 if there is none.

The engine hands it in, since the rules of fit are in `scheduling`, which imports this package.
"""

_GROWTH = 1.25
_MOST_OF_A_CARD = 0.9
_MARGIN = 1.1
_LEAST_LEFT = 0.05
"""Of the usual time, for a frame that has run over it."""


def learn_from_success(attempt: Attempt, result: Result, now: datetime) -> None:
    """Adds a frame's time to its layer's, and its peak memory if the layer states none."""
    layer, lessons = attempt.layer, attempt.layer.lessons
    lessons.successes += 1
    layer.succeeded_on.add(attempt.host.name)
    lessons.success_seconds += max(
        result.usage.run_seconds or (now - attempt.started_at).total_seconds(), 0
    )
    if layer.spec.memory_mib is None and (peak := result.usage.max_memory_mib):
        wanted = min(_rounded_up(int(peak * _MARGIN)), attempt.host.memory_mib.offered)
        lessons.memory_mib = max(lessons.memory_mib, wanted)


def raise_gpu_memory(attempt: Attempt, shortage: Shortage, pools: Mapping[str, PoolInfo]) -> None:
    """Raises the GPU memory that the layer books, since its other frames may need as much."""
    host, lessons = attempt.host, attempt.layer.lessons
    cards = (host.cards[claim.card_uuid] for claim in attempt.booking.claims)
    allowed = min((card.allocatable_mib(pools[host.pool]) for card in cards), default=0)
    wanted, most = int(shortage.used_mib * _GROWTH), int(allowed * _MOST_OF_A_CARD)
    lessons.outgrew_sharing |= wanted > most
    lessons.gpu_memory_mib = max(lessons.gpu_memory_mib, min(wanted, most))


def raise_memory(attempt: Attempt, shortage: Shortage, most_memory: MostMemory) -> bool:
    """Raises the memory that the layer books after an eviction.

    Returns False if no host that it fits has more.
    """
    had, lessons = attempt.booking.memory_mib, attempt.layer.lessons
    wanted = _rounded_up(int(max(shortage.used_mib, had) * _GROWTH))
    more = min(wanted, most_memory(attempt.layer) or had)
    lessons.memory_mib = max(lessons.memory_mib, more)
    return more > had


def expected_end(job: Job, now: datetime) -> datetime | None:
    """Estimates when a job ends, if it keeps as many frames running as it has now.

    Layers that have yet to run go by the times of the others.
    """
    successes = sum(layer.lessons.successes for layer in job.layers)
    running = sum(len(layer.running) for layer in job.layers)
    if not (successes and running):
        return None
    usual = sum(layer.lessons.success_seconds for layer in job.layers) / successes
    work = longest = 0.0
    for layer in job.layers:
        lessons, counts = layer.lessons, layer.counts
        each = lessons.success_seconds / lessons.successes if lessons.successes else usual
        unstarted = counts[FrameState.WAITING] + counts[FrameState.DEPEND]
        left = 0.0
        if layer.running:
            # The oldest and the newest stand for them all, so that the cost stays fixed.
            ends = next(iter(layer.running.values())), next(reversed(layer.running.values()))
            age = sum((now - attempt.started_at).total_seconds() for attempt in ends) / 2
            left = max(each - age, each * _LEAST_LEFT)
        work += unstarted * each + len(layer.running) * left
        in_a_row = unstarted if layer.spec.sequential else min(unstarted, 1)
        longest = max(longest, left + each * in_a_row)
    return now + timedelta(seconds=min(max(work / running, longest), MAX_SECONDS))


def _rounded_up(mib: int) -> int:
    """Rounds up to one of eight steps in each doubling, so that layers come to share shapes."""
    step = 1 << max(mib.bit_length() - 4, 0)
    return -(-mib // step) * step
