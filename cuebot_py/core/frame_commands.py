"""What wranglers do to frames: kill, retry, eat, complete, park or unpark them."""

from collections.abc import Mapping, Set
from typing import NamedTuple

import numpy as np

from cuebot_py.core import attempts, events, parking
from cuebot_py.core.decisions import Mask
from cuebot_py.core.dependants import dependants
from cuebot_py.core.events import Done
from cuebot_py.core.farm import Farm
from cuebot_py.core.job_commands import subject
from cuebot_py.core.jobs import UNSTARTED, Attempt, FrameState, Job, Layer, by_state
from cuebot_py.core.work import Work, off_loop
from cuefarm.errors import Refused
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import counted


class _Move(NamedTuple):
    verb: str
    to: FrameState
    by_default: Set[FrameState]
    if_named: Set[FrameState]


_DEAD = {FrameState.DEAD}
_UNFINISHED = UNSTARTED | {FrameState.RUNNING, FrameState.HELD}
_STARTED = {*FrameState} - UNSTARTED
_REDONE = _STARTED - {FrameState.EATEN}
_MOVES: dict[type[events.FramesCommand], _Move] = {
    events.KillFrames: _Move("Killed", FrameState.DEAD, _UNFINISHED, _UNFINISHED),
    events.RetryFrames: _Move("Retried", FrameState.WAITING, _DEAD, _STARTED),
    events.EatFrames: _Move("Ate", FrameState.EATEN, _DEAD, _UNFINISHED | _DEAD),
    events.MarkFramesDone: _Move(
        "Marked as done", FrameState.SUCCEEDED, _DEAD, {*FrameState} - {FrameState.SUCCEEDED}
    ),
}


def wrangle(farm: Farm, command: events.FramesCommand) -> Work[Done]:
    """Kills, retries, eats or completes frames."""
    job, move = farm.jobs[command.job_id], _MOVES[type(command)]
    named: Mapping[Layer, Mask | None]
    if command.frames is None:
        old, named, which = move.by_default, dict.fromkeys(job.layers_named(command.layer)), ""
    else:
        old = move.if_named
        named, which = yield from off_loop(_named, job, command.layer, command.frames)
    redone: Mapping[Layer, Mask] = {}
    if command.dependants and move.to is FrameState.WAITING:
        named = _chosen(named, old)
        redone = yield from off_loop(dependants, farm.dependencies, named)
    count = _move(farm, _chosen(named, old), move.to)
    redone = {layer: mask for layer, mask in redone.items() if _may_redo(layer.job, command)}
    count += _move(farm, _chosen(redone, _REDONE), move.to)
    # To OpenCue's clients a job with dead frames is pending, and a kill is how they dismiss it.
    is_whole = command.layer is None and command.frames is None
    if (count or job.spec.opencue) and move.to is FrameState.DEAD and is_whole:
        job.killed = True
    elif count and move.to is FrameState.WAITING:
        job.killed, job.finished_at = False, None
    farm.changes.jobs[job] = None
    also = ", with their dependants" if command.dependants else ""
    text = f"{move.verb} {counted(count, 'frame')}{which} of {subject(job, command.layer)}{also}."
    return Done(text, job.id, frames=count)


def park(farm: Farm, command: events.ParkFrames) -> Work[Done]:
    chosen, which = yield from _to_park(farm, command, True)
    parking.make_way(farm, chosen, f"{command.user or 'a wrangler'} parked it")
    chosen = [x for x in chosen if x.parking.is_wanted and not (x.must_stop or x.parking.by_hand)]
    for attempt in chosen:
        attempts.set_by_hand(farm, attempt, True)
    return Done(
        f"Parked {counted(len(chosen), 'frame')}{which}.", command.job_id, frames=len(chosen)
    )


def unpark(farm: Farm, command: events.UnparkFrames) -> Work[Done]:
    chosen, which = yield from _to_park(farm, command, False)
    chosen = [x for x in chosen if x.parking.by_hand and not x.must_stop]
    for attempt in chosen:
        attempts.set_by_hand(farm, attempt, False)
    text = f"Unparked {counted(len(chosen), 'frame')}{which}."
    return Done(text, command.job_id, frames=len(chosen))


def _to_park(
    farm: Farm, command: events.FramesCommand, parked: bool
) -> Work[tuple[list[Attempt], str]]:
    """Returns the open attempts that a command names, and how the history names them.

    If it names no frames, its layers are marked as parked, or as not.
    """
    job = farm.jobs[command.job_id]
    of_what = f" of {subject(job, command.layer)}"
    if command.frames is not None:
        masks, which = yield from off_loop(_named, job, command.layer, command.frames)
        named = [x for layer, m in masks.items() for x in layer.running.values() if m[x.position]]
        return named, which + of_what
    layers = job.layers_named(command.layer)
    if parked and job.finished:
        raise Refused(f"Job {job.spec.name!r} has finished, so there is nothing to park.")
    for layer in layers:
        layer.parked = parked
        farm.note_layer(layer)
    return [attempt for layer in layers for attempt in layer.running.values()], of_what


def _named(job: Job, name: str | None, frames: FrameRange) -> tuple[dict[Layer, Mask], str]:
    """Returns which of each layer's frames are named, and how the history names them."""
    masks = {}
    for layer, positions in job.positions(name, frames).items():
        masks[layer] = np.zeros(len(layer.chunks), bool)
        masks[layer][positions] = True
    return masks, f" ({frames.abridged(200)})"


def _may_redo(job: Job, command: events.FramesCommand) -> bool:
    return job.id == command.job_id or (command.only_of in (None, job.spec.user) and not job.killed)


def _chosen(named: Mapping[Layer, Mask | None], states: Set[FrameState]) -> dict[Layer, Mask]:
    """Returns those of the named frames that have one of these states. None names them all.

    A frame that is being stopped counts as in the state that it is to have. So a kill followed at
    once by a retry means the same as with a pause between them.
    """
    table, chosen = by_state(states.__contains__), {}
    for layer, mask in named.items():
        if layer.running or any(map(layer.counts.__getitem__, states)):
            is_in = np.frombuffer(layer.states.translate(table), bool)
            for position, attempt in layer.running.items():
                if attempt.verdict is not None:
                    is_in[position] = attempt.verdict in states
            chosen[layer] = is_in if mask is None else is_in & mask
    return chosen


def _move(farm: Farm, chosen: Mapping[Layer, Mask], state: FrameState) -> int:
    """Gives frames a state, and returns how many. The masks are used up."""
    count = 0
    for layer, mask in chosen.items():
        count += int(np.count_nonzero(mask))
        for position in sorted(filter(mask.__getitem__, layer.running)):
            attempts.impose(farm, layer, position, state)
            mask[position] = False
        if mask.any():
            farm.decide(layer, mask, state)
    return count
