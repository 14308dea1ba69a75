"""What wranglers do to frames: kill, retry, eat, complete, park or unpark them."""

from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

import numpy as np

from cuebot_py.core import attempts, events, parking
from cuebot_py.core.decisions import Mask
from cuebot_py.core.dependants import dependants
from cuebot_py.core.events import Done
from cuebot_py.core.farm import Farm
from cuebot_py.core.job_commands import subject
from cuebot_py.core.jobs import UNSTARTED, Attempt, FrameState, Job, Layer, by_state
from cuebot_py.core.work import PAUSE, Work, off_loop
from cuefarm.errors import Refused
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import counted

_PIECE = 100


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
    within = None if command.dependants else {x for x in job.layers if x.spec.follow_retries}
    if move.to is FrameState.WAITING and (command.dependants or within):
        named = _chosen(named, old)
        redone = yield from off_loop(dependants, farm.dependencies, named, within)
    count = _move(farm, _chosen(named, old), move.to)
    redone = {layer: mask for layer, mask in redone.items() if _may_redo(layer.job, command)}
    count += (followed := _move(farm, _chosen(redone, _REDONE), move.to))
    # To OpenCue's clients a job with dead frames is pending, and a kill is how they dismiss it.
    is_whole = command.layer is None and command.frames is None
    if (count or job.spec.opencue) and move.to is FrameState.DEAD and is_whole:
        job.killed = True
    elif count and move.to is FrameState.WAITING:
        job.killed, job.finished_at = False, None
    farm.changes.jobs[job] = None
    also = ", with their dependants" if command.dependants or followed else ""
    text = f"{move.verb} {counted(count, 'frame')}{which} of {subject(job, command.layer)}{also}."
    return Done(text, job.id, frames=count)


def park(farm: Farm, command: events.ParkFrames) -> Work[Done]:
    job, count = farm.jobs[command.job_id], 0
    if command.frames is None and job.finished:
        raise Refused(f"Job {job.spec.name!r} has finished, so there is nothing to park.")
    chosen, which = yield from _open_attempts(job, command)
    _mark_layers(farm, command, True)
    for piece in _pieces(chosen):
        parking.make_way(farm, piece, f"{command.user or 'a wrangler'} parked it")
        for attempt in filter(_is_going_on, piece):
            if attempt.parking.is_wanted and not attempt.parking.by_hand:
                attempts.set_by_hand(farm, attempt, True)
                count += 1
        if piece[-1] is not chosen[-1]:
            yield PAUSE
    return Done(f"Parked {counted(count, 'frame')}{which}.", job.id, frames=count)


def unpark(farm: Farm, command: events.UnparkFrames) -> Work[Done]:
    job, count = farm.jobs[command.job_id], 0
    chosen, which = yield from _open_attempts(job, command)
    for piece in _pieces(chosen):
        for attempt in filter(_is_going_on, piece):
            if attempt.parking.by_hand:
                attempts.set_by_hand(farm, attempt, False)
                count += 1
        if piece[-1] is not chosen[-1]:
            yield PAUSE
    _mark_layers(farm, command, False)  # last, or new frames would take the parked ones' room
    return Done(f"Unparked {counted(count, 'frame')}{which}.", job.id, frames=count)


def _open_attempts(job: Job, command: events.FramesCommand) -> Work[tuple[list[Attempt], str]]:
    """Returns the open attempts that a command names, and how the history names them."""
    of_what = f" of {subject(job, command.layer)}"
    if command.frames is None:
        layers = job.layers_named(command.layer)
        return [attempt for layer in layers for attempt in layer.running.values()], of_what
    masks, which = yield from off_loop(_named, job, command.layer, command.frames)
    named = [x for layer, mask in masks.items() for x in layer.running.values() if mask[x.position]]
    return named, which + of_what


def _mark_layers(farm: Farm, command: events.FramesCommand, parked: bool) -> None:
    """Marks a command's layers as parked, or as not, unless it names frames."""
    if command.frames is None:
        for layer in farm.jobs[command.job_id].layers_named(command.layer):
            layer.parked = parked
            farm.note_layer(layer)


def _pieces(chosen: list[Attempt]) -> Iterator[list[Attempt]]:
    """Divides attempts among steps, since each needs a row and an order of its own.

    So a crash can leave parking half done. That loses nothing, and the client's repeat finishes it.
    """
    return (chosen[at : at + _PIECE] for at in range(0, len(chosen), _PIECE))


def _is_going_on(attempt: Attempt) -> bool:
    return not (attempt.must_stop or attempt.ended_at)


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
