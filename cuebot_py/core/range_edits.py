"""Gives a submitted layer other frames, and keeps what each frame that stays has done.

The layer becomes just what a new one with that range would be, so its frames change positions.
Whatever holds a position is renumbered here, and no other request may be under way meanwhile.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cuebot_py.core import attempts
from cuebot_py.core.chunks import Chunks, Positions
from cuebot_py.core.decisions import UNDECIDED, Mask
from cuebot_py.core.farm import Farm, Renumbering
from cuebot_py.core.gates import Gate, Side, gates_for
from cuebot_py.core.jobs import FrameState, Job, Layer, Rule, Tries
from cuebot_py.core.new_rules import layers_in_loops, refuse_excess
from cuebot_py.core.ordering import rank_layers
from cuefarm.errors import InvalidInput, NotFound, Refused
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.model.spec import JobSpec
from cuefarm.model.spec_checks import check_job

_GONE = -1
_DONE = FrameState.SUCCEEDED, FrameState.EATEN


class _Change(NamedTuple):
    """How one layer's old chunks lead to its new ones."""

    chunks: Chunks
    same: Positions
    """For each old chunk, the position of the new one with just its frames, or `_GONE`."""
    namesake: Positions
    """For each old chunk, that of the new one with its number, whose attempts count on from it."""
    shared: tuple[Positions, Positions]
    """The old and the new position of each frame that stays."""


class Plan(NamedTuple):
    """What an edit does to the frames of a job, and to the gates that look at them."""

    changes: dict[Layer, _Change]
    rules: dict[Job, list[Rule]]
    gates: list[Gate]


def plan_edit(farm: Farm, job: Job, spec: JobSpec) -> Plan | None:
    """Returns what a new spec does to a job's frames, if anything. It is for off the loop."""
    copy = Job(job.id, job.sequence, spec, check_job(spec), job.submitted_at)
    pairs = zip(job.layers, copy.layers, strict=True)
    changes = {old: _change(old, new) for old, new in pairs if not old.chunks.equals(new.chunks)}
    if not changes:
        return None
    for layer in layers_in_loops(farm.dependencies, job) & changes.keys():
        raise Refused(
            f"Layer {layer.spec.name!r} takes turns with layers that wait for it, which other "
            "frames could leave stuck. Submit those as a new job."
        )
    rules = {job: [rule for rule in job.rules if rule.state == "active"]}
    others = dict.fromkeys(gate.rule for x in changes for gate in farm.dependencies.watching(x))
    for rule in (each for each in others if each.job is not job):
        rules.setdefault(rule.job, []).append(rule)
    return Plan(changes, rules, _gates(farm, job, copy, rules))


def check_running(plan: Plan) -> None:
    """Refuses to divide a chunk anew while it runs, which would throw its work away."""
    for layer, change in plan.changes.items():
        stays = np.zeros(len(change.same), bool)
        stays[change.shared[0]] = True
        for position, attempt in layer.running.items():
            if stays[position] and change.same[position] == _GONE:
                raise Refused(
                    f"The running chunk {attempt.frame} of layer {layer.spec.name!r} would be "
                    "divided anew. Pause the layer, and wait for it or kill it."
                )


def carry_out(farm: Farm, job: Job, plan: Plan) -> None:
    for layer, change in plan.changes.items():
        _renumber(farm, layer, change)
    for owner, rules in plan.rules.items():
        farm.dependencies.remove(owner, set(rules))
        farm.note_job(owner)
    farm.dependencies.add(plan.gates)
    rank_layers(job, [gate for x in job.layers for gate in farm.dependencies.gates_of(x)])
    job.killed &= job.finished


def _change(old: Layer, new: Layer) -> _Change:
    shared = ours, theirs = old.chunks.paired_with(new.chunks, 0)
    namesake = np.full(len(old.chunks), _GONE)
    _, before, after = np.intersect1d(old.chunks.numbers(), new.chunks.numbers(), True, True)
    namesake[before] = after
    kept = np.bincount(ours[namesake[ours] == theirs], minlength=len(namesake))
    is_same = (kept == old.chunks.sizes()) & (kept == new.chunks.sizes()[namesake])
    return _Change(new.chunks, np.where(is_same, namesake, _GONE), namesake, shared)


def _gates(farm: Farm, job: Job, copy: Job, rules: Mapping[Job, list[Rule]]) -> list[Gate]:
    """Returns the gates that the rules will have, which are worked out on a copy of the job."""
    real: dict[Side, Side] = dict(zip([copy, *copy.layers], [job, *job.layers], strict=True))
    jobs, gates = {**farm.jobs, job.id: copy}, []
    for owner, listed in rules.items():
        tried = {replace(rule, job=jobs[owner.id]): rule for rule in listed}
        refuse_excess(tried, jobs)
        for trial, rule in tried.items():
            try:
                found = gates_for([trial], jobs)
            except (InvalidInput, NotFound):
                raise Refused(
                    f"Dependency {rule.number} of job {owner.spec.name!r} would be left with none "
                    f"of its frames. Keep one, or run `cuefarm depend drop {owner.id[:SHORT_ID]} "
                    f"{rule.number}`."
                ) from None
            for gate in found:
                behind, awaited = (real.get(side, side) for side in (gate.behind, gate.awaited))
                gates.append(replace(gate, rule=rule, behind=behind, awaited=awaited))
    return gates


def _renumber(farm: Farm, layer: Layer, change: _Change) -> None:
    for position, attempt in [*layer.running.items()]:
        if change.same[position] == _GONE:
            attempts.abandon(farm, attempt, "its frame was taken out of the layer")
    states, decided = _carried_states(layer, change)
    namesakes: list[int] = change.namesake.tolist()
    _move_tries(farm, layer, change, namesakes)
    _move_references(farm, layer, namesakes)
    layer.take_chunks(change.chunks, states)
    layer.range_edits += 1
    for state in np.unique(layer.codes[decided]).tolist():
        farm.decide(layer, decided & (layer.codes == state), FrameState(state))
    farm.changes.specs[layer] = None


def _carried_states(layer: Layer, change: _Change) -> tuple[bytearray, Mask]:
    """Returns the new chunks' states, and which of those no frame's row can vouch for.

    A chunk that is divided anew is done only if all its frames were.
    """
    count, (ours, theirs) = len(change.chunks), change.shared
    states = np.zeros(count, np.uint8)
    for state, done in ((FrameState.EATEN, _DONE), (FrameState.SUCCEEDED, _DONE[:1])):
        frames_done = np.bincount(theirs[np.isin(layer.codes[ours], done)], minlength=count)
        states[frames_done == change.chunks.sizes()] = state
    old = np.flatnonzero(change.same != _GONE)
    decided = states != FrameState.WAITING
    decided[change.namesake[change.namesake != _GONE]] = True
    decided[change.same[old]] = False
    states[change.same[old]] = layer.codes[old]
    if layer.decisions.states:
        moved = np.full(count, UNDECIDED, np.uint8)
        moved[change.same[old]] = np.frombuffer(layer.decisions.states, np.uint8)[old]
        layer.decisions.states = bytearray(moved.data)
    return bytearray(states.data), decided


def _move_tries(farm: Farm, layer: Layer, change: _Change, namesakes: list[int]) -> None:
    """Moves the frames' counts and their rows. Those that go are remembered, and may come back."""
    left = [old for old in layer.tries if namesakes[old] != old]
    moving = {layer.chunks.number(old): layer.tries.pop(old) for old in left}
    moving = {frame: Tries(count) for frame, count in layer.dropped.items()} | moving
    positions = _positions_numbered(change.chunks, list(moving))
    layer.dropped = {frame: x.attempts for frame, x in moving.items() if frame not in positions}
    unsaved = [key for key in farm.changes.frames if key[0] is layer]
    for key in (each for each in unsaved if namesakes[each[1]] != each[1]):
        del farm.changes.frames[key]
    for frame, position in positions.items():
        layer.tries[position] = moving[frame]
        farm.changes.frames[layer, position] = None
    if layer.decisions.states:
        farm.changes.decisions[layer] = None
    farm.changes.renumberings.append(Renumbering(layer, left, positions))


def _positions_numbered(chunks: Chunks, frames: list[int]) -> dict[int, int]:
    found, positions, _ = np.intersect1d(chunks.numbers(), np.array(frames, np.int64), True, True)
    return dict(zip(found.tolist(), positions.tolist(), strict=True))


def _move_references(farm: Farm, layer: Layer, namesakes: list[int]) -> None:
    for attempt in {*layer.running.values(), *farm.changes.attempts}:
        if attempt.layer is layer and attempt.position != _GONE:
            attempt.position = namesakes[attempt.position]
    layer.running = {attempt.position: attempt for attempt in layer.running.values()}
    for host, strikes in [*farm.streaks.items()]:
        for strike in (each for each in strikes if each.layer is layer):
            strike.position = namesakes[strike.position]
        strikes[:] = [strike for strike in strikes if strike.position != _GONE]
        if not strikes:
            del farm.streaks[host]
