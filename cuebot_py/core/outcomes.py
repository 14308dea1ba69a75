"""What an attempt's result means for its frame: whether it runs again, and at whose cost."""

from dataclasses import replace

from cuebot_py.core import black_holes
from cuebot_py.core.farm import Farm
from cuebot_py.core.first_failure import note_last_attempt
from cuebot_py.core.jobs import Attempt, FrameState
from cuebot_py.core.lessons import MostMemory, learn_from_success, raise_gpu_memory, raise_memory
from cuefarm.model.agent_messages import Outcome, Result
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import format_size

FREE_LOSSES = 10
"""Lost attempts spend no retry, up to this many: the frame itself may be what fells its hosts."""

_UNSEEN_NEED = 1.6
"""How much more than it had a frame is taken to need, so that a few attempts reach any card."""
_LONGEST_LESSON = 300
_ENDED_FROM_OUTSIDE = (-15, -9, 128 + 15, 128 + 9)
"""The exit codes of a process that SIGTERM or SIGKILL has ended, and of the shell that ran it."""
_BLAMELESS = (Outcome.REFUSED, Outcome.RECALLED)


def never_started(attempt_id: str) -> Result:
    """Makes the result of an attempt that was lost before it could run."""
    return Result(attempt_id, Outcome.LOST, reason="it never started", never_started=True)


def interpret(farm: Farm, attempt: Attempt, result: Result, most_memory: MostMemory) -> Result:
    """Corrects an agent's result with what only the farm knows of the cause.

    After a shortage of memory it also raises the memory that the layer books.
    """
    if result.outcome in (Outcome.SUCCEEDED, Outcome.LOST):
        return result
    if attempt.recall:
        # A frame that breaks cards must not get to tour the farm for free.
        broke = any(attempt.host.cards[c.card_uuid].fault for c in attempt.booked_now.claims)
        outcome = Outcome.LOST if broke else Outcome.RECALLED
        return replace(result, outcome=outcome, reason=attempt.recall)
    if result.outcome is Outcome.RECALLED:
        return _after_failed_parking(farm, attempt, result)
    if attempt.host.fault and result.outcome is Outcome.FAILED:
        return replace(result, outcome=Outcome.LOST, reason="its host was quarantined")
    if attempt.host.name in farm.loans and _was_ended_from_outside(result):
        # A host that is being taken away may get to report this before its agent is ended too.
        return replace(result, outcome=Outcome.LOST, reason="its borrowed host ended it")
    if result.shortage and result.shortage.on_card:
        raise_gpu_memory(
            attempt, result.shortage.used_mib, farm.pools[attempt.host.pool], most_memory
        )
    elif result.out_of_gpu_memory and result.outcome is Outcome.FAILED and attempt.booking.claims:
        return _heal_or_explain(farm, attempt, result, most_memory)
    elif result.shortage and not raise_memory(attempt, result.shortage, most_memory):
        return replace(result, outcome=Outcome.FAILED, reason="no host has the memory for it")
    return result


def record_failed_parking(farm: Farm, of_one_layer: list[Attempt], reason: str) -> None:
    """Has the history say why some frames must start again, where they were to be parked."""
    layer, hosts = of_one_layer[0].layer, {attempt.host.name for attempt in of_one_layer}
    frames = FrameRange.of(sorted(attempt.frame for attempt in of_one_layer)).abridged(200)
    noun = "frames" if of_one_layer[1:] else "frame"
    text = f"Requeued {noun} {frames} of layer {layer.spec.name!r}, since {reason}."
    farm.record("parking", text, job_id=layer.job.id, host=hosts.pop() if len(hosts) == 1 else None)


def _after_failed_parking(farm: Farm, attempt: Attempt, result: Result) -> Result:
    """Takes in that an agent has ended an attempt, which it could not park or restore."""
    if not attempt.parking.moves:  # or a faulty agent could have a frame run for ever
        return replace(result, outcome=Outcome.LOST)
    if result.unparkable:
        attempt.layer.lessons.cannot_park = str(result.reason)[:_LONGEST_LESSON]
    reason = f"{attempt.parking.reason}, and {result.reason}"
    if attempt.verdict is None:
        record_failed_parking(farm, [attempt], reason)
    return replace(result, reason=reason)


def _heal_or_explain(
    farm: Farm, attempt: Attempt, result: Result, most_memory: MostMemory
) -> Result:
    """Makes an eviction of a frame that ran out of GPU memory, if the farm chose how much it had.

    Otherwise, or if no card is larger, the failure stands and gets its cause and remedy.
    """
    layer, claim = attempt.layer, attempt.booking.least_claim
    had = f"a whole card of {format_size(claim.memory_mib)}" if claim.memory_mib else "a whole card"
    if not claim.exclusive:
        had = f"its share of {format_size(claim.memory_mib)}"
    cause = f"it ran out of GPU memory on {had}"
    guess = int(claim.memory_mib * _UNSEEN_NEED)
    outgrew = layer.spec.gpu_milli is not None and layer.lessons.outgrew_sharing
    if not (layer.has_auto_share or attempt.booking.capped or outgrew):
        remedy = "ask for more with gpu_memory"
        if not claim.exclusive:
            remedy += ", or set gpu_share to auto"
    elif raise_gpu_memory(attempt, guess, farm.pools[attempt.host.pool], most_memory):
        return replace(result, outcome=Outcome.EVICTED, reason=f"{cause}, and runs again with more")
    else:
        remedy = "no card that it may use is larger, so make the scene lighter"
    return replace(result, reason=f"{cause}; {remedy}")


def state_after(farm: Farm, attempt: Attempt, result: Result) -> FrameState:
    """Counts the result for or against the frame and its host, and returns the frame's state."""
    layer, host = attempt.layer, attempt.host
    tries = layer.tries[attempt.position]
    if layer.spec.hold_if_lost and _may_have_run(result):
        return FrameState.HELD
    if result.outcome is Outcome.SUCCEEDED:
        if not result.skipped:  # which says nothing of what a frame needs, or of its host
            learn_from_success(attempt, result, farm.now, farm.pools[host.pool])
            black_holes.end_streak(farm, host)
        return FrameState.SUCCEEDED
    if result.outcome is Outcome.REFUSED:
        farm.keep_off(layer, host, result.reason or "it gave no reason")
    elif result.outcome is Outcome.FAILED:
        black_holes.note_failure(farm, attempt, result)
        tries.failures, tries.failed_on = tries.failures + 1, host.name
    elif result.outcome is not Outcome.RECALLED:
        if tries.losses < FREE_LOSSES:
            tries.losses += 1
            return FrameState.WAITING
        tries.failures += 1
    if tries.failures <= layer.spec.retries or result.outcome in _BLAMELESS:
        return FrameState.WAITING
    note_last_attempt(farm, attempt, result)
    return FrameState.EATEN if layer.job.spec.auto_eat else FrameState.DEAD


def _was_ended_from_outside(result: Result) -> bool:
    has_cause = result.reason or result.shortage or result.out_of_gpu_memory
    is_failure = result.outcome is Outcome.FAILED and not has_cause
    return is_failure and result.exit_code in _ENDED_FROM_OUTSIDE


def _may_have_run(result: Result) -> bool:
    """Returns whether a lost attempt may have run to its end, for all that anyone knows."""
    return result.outcome is Outcome.LOST and not result.never_started
