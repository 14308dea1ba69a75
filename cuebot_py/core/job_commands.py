"""What wranglers do to a job and its frames."""

from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

from cuebot_py.core import attempts, events
from cuebot_py.core.events import Done
from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import UNSTARTED, FrameState, Job, Layer, Rule
from cuefarm.errors import InvalidInput, NotFound, Refused
from cuefarm.model.edits import JOB_KEYS, check_edit_keys, edited_job, edited_layer
from cuefarm.model.needs import NEEDS_KEYS
from cuefarm.model.spec import MAX_DEPENDENCIES, naming_layer
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import counted


class _Move(NamedTuple):
    verb: str
    to: FrameState
    by_default: Set[FrameState]
    if_named: Set[FrameState]


_DEAD = {FrameState.DEAD}
_OPEN = {FrameState.RUNNING, FrameState.HELD}
_UNFINISHED = UNSTARTED | _OPEN
_STARTED = {*FrameState} - UNSTARTED
_MOVES: dict[type[events.FramesCommand], _Move] = {
    events.KillFrames: _Move("Killed", FrameState.DEAD, _UNFINISHED, _UNFINISHED),
    events.RetryFrames: _Move("Retried", FrameState.WAITING, _DEAD, _STARTED),
    events.EatFrames: _Move("Ate", FrameState.EATEN, _DEAD, _UNFINISHED | _DEAD),
    events.MarkFramesDone: _Move(
        "Marked as done", FrameState.SUCCEEDED, _DEAD, {*FrameState} - {FrameState.SUCCEEDED}
    ),
}


def pause(farm: Farm, command: events.PauseJob) -> Done:
    job = farm.jobs[command.job_id]
    layers = job.layers_named(command.layer)
    if command.layer is None:
        job.paused = command.paused
    elif job.paused and not command.paused:
        raise Refused(f"The whole of job {job.spec.name!r} is paused. Resume it without a layer.")
    # Resuming a job means all of it.
    if command.layer is not None or not command.paused:
        for layer in layers:
            layer.paused = command.paused
    farm.note_job(job)
    return Done(f"{'Paused' if command.paused else 'Resumed'} {_name(job, command.layer)}.", job.id)


def wrangle(farm: Farm, command: events.FramesCommand) -> Done:
    """Kills, retries, eats or completes frames."""
    job, move = farm.jobs[command.job_id], _MOVES[type(command)]
    if command.frames is None:
        old, layers = move.by_default, job.layers_named(command.layer)
        named = {layer: layer.touched_in(old | _OPEN) for layer in layers}
        in_bulk = [layer for layer in layers if layer.untouched in old]
    else:
        old, named, in_bulk = move.if_named, job.positions(command.layer, command.frames), []
    moved = {layer: _move(farm, layer, named[layer], old, move.to) for layer in named}
    count = sum(map(len, moved.values()))
    for layer in in_bulk:
        count += layer.set_untouched(move.to)
        farm.note_layer(layer)
        if command.dependants:
            moved[layer] += [n for n in range(len(layer.states)) if n not in layer.tries]
    if command.dependants and move.to is FrameState.WAITING:
        for layer, positions in farm.dependencies.dependants(moved).items():
            allowed = command.only_of in (None, layer.job.spec.user)
            if layer.job is job or (allowed and not layer.job.killed):
                count += len(_move(farm, layer, positions, _STARTED - {FrameState.EATEN}, move.to))
    # To OpenCue's clients a job with dead frames is pending, and a kill is how they dismiss it.
    is_whole = command.layer is None and command.frames is None
    if (count or job.spec.opencue) and move.to is FrameState.DEAD and is_whole:
        job.killed = True
    elif count and move.to is FrameState.WAITING:
        job.killed, job.finished_at = False, None
    farm.changes.jobs[job] = None
    which = "" if command.frames is None else f" ({str(command.frames)[:200]})"
    also = ", with their dependants" if command.dependants else ""
    text = f"{move.verb} {counted(count, 'frame')}{which} of {_name(job, command.layer)}{also}."
    return Done(text, job.id, frames=count)


def edit(farm: Farm, command: events.EditJob) -> Done:
    job, edits = farm.jobs[command.job_id], command.edits
    check_edit_keys(edits)
    layers = job.layers_named(command.layer)
    resources = sorted(edits.keys() & set(NEEDS_KEYS) - {"tags"})
    if resources and len(layers) > 1:
        raise InvalidInput(
            f"{resources[0]} belongs to one layer, and the job has several. Name it."
        )
    if command.layer is not None and (of_job := sorted(edits.keys() & JOB_KEYS)):
        raise InvalidInput(f"{of_job[0]} belongs to the whole job. Edit it without a layer.")
    spec, edited = edited_job(job.spec, edits), {}
    for layer in layers if edits.keys() - JOB_KEYS else ():
        with naming_layer(layer.spec.name):
            edited[layer] = edited_layer(layer.spec, edits)
        farm.require("pool", edited[layer].pool)
    if "first" in edits and (first := edited[layers[0]].first):
        job.positions(command.layer, FrameRange.parse(first))
    for layer in edited:
        layer.respecify(edited[layer])
        farm.changes.specs[layer] = None
        if "memory" in edits:
            layer.lessons.memory_mib = 0
        if any(key.startswith("gpu") for key in edits):
            layer.lessons.gpu_memory_mib, layer.lessons.outgrew_sharing = 0, False
    job.spec = replace(spec, layers=tuple(layer.spec for layer in job.layers))
    farm.note_job(job)
    changes = ", ".join(f"{key} to {text[:200]}" for key, text in edits.items())
    return Done(f"Set {changes}, in {_name(job, command.layer)}.", job.id)


def add_dependencies(farm: Farm, command: events.AddDependencies) -> Done:
    job = farm.jobs[command.job_id]
    specs = [replace(s, on_job=None) if s.on_job == job.id else s for s in command.dependencies]
    if len(job.rules) + len(specs) > MAX_DEPENDENCIES:
        raise InvalidInput(f"A job can have {MAX_DEPENDENCIES:,} dependencies. Use each_frame.")
    rules = [Rule(job, number, spec) for number, spec in enumerate(specs, len(job.rules) + 1)]
    farm.dependencies.check(rules, farm.jobs, job)
    job.rules += rules
    _renew_rules(farm, job, rules)
    return Done(f"Added {_numbers(rules)} to {_name(job, None)}.", job.id)


def release_dependency(farm: Farm, command: events.ReleaseDependency) -> Done:
    job = farm.jobs[command.job_id]
    rules = [r for r in job.rules if r.state != "dropped" and command.number in (None, r.number)]
    if not rules:
        which = "" if command.number is None else f" {command.number}"
        raise NotFound(
            f"Job {job.spec.name!r} has no dependency{which}. See `cuefarm depend list`."
        )
    for awaited in map(farm.jobs.__getitem__, sorted(job.awaited_ids)):
        farm.changes.jobs[awaited] = None  # which may now leave memory
    for rule in rules:
        rule.state = "dropped" if command.drop else "satisfied"
    _renew_rules(farm, job, rules)
    return Done(f"{rules[0].state.title()} {_numbers(rules)} of {_name(job, None)}.", job.id)


def _renew_rules(farm: Farm, job: Job, rules: list[Rule]) -> None:
    farm.changes.rules.update(dict.fromkeys(rules))
    farm.dependencies.enter(job, farm.jobs)
    farm.note_job(job)


def _move(
    farm: Farm, layer: Layer, positions: list[int], old: Set[FrameState], new: FrameState
) -> list[int]:
    chosen = [position for position in positions if _intended_state(layer, position) in old]
    for position in chosen:
        attempts.impose(farm, layer, position, new)
    return chosen


def _intended_state(layer: Layer, position: int) -> FrameState:
    """Returns the state that a frame has or, if it is being stopped, is to have.

    So a kill followed at once by a retry means the same as with a pause between them.
    """
    attempt = layer.running.get(position)
    return attempt.verdict if attempt and attempt.verdict is not None else layer.state(position)


def _name(job: Job, layer: str | None) -> str:
    whole = f"job {job.spec.name!r}"
    return whole if layer is None else f"layer {layer!r} of {whole}"


def _numbers(rules: list[Rule]) -> str:
    return f"dependency {', '.join(str(rule.number) for rule in rules[:20])}"
