"""What wranglers do to a job: pause it, edit it, or change its dependencies."""

from collections.abc import Mapping
from dataclasses import replace

from cuebot_py.core import events, range_edits
from cuebot_py.core.chunks import Positions
from cuebot_py.core.events import Done
from cuebot_py.core.farm import Farm
from cuebot_py.core.groups import across_groups
from cuebot_py.core.jobs import Job, Layer, Rule
from cuebot_py.core.lessons import forget_raised_gpu_memory
from cuebot_py.core.new_rules import checked_gates
from cuebot_py.core.work import Work, off_loop
from cuefarm.errors import InvalidInput, NotFound, Refused
from cuefarm.model.edits import JOB_KEYS, check_edit_keys, edited_job, edited_layer, told_edit
from cuefarm.model.fields import NEEDS
from cuefarm.model.spec import JobSpec, LayerSpec
from cuefarm.model.spec_checks import naming_layer
from cuefarm.model.targets import require_targets
from cuefarm.values.faults import naming_field
from cuefarm.values.ranges import FrameRange

_TO_AUTO = {"gpu_share": "auto"}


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
    return Done(
        f"{'Paused' if command.paused else 'Resumed'} {subject(job, command.layer)}.", job.id
    )


def may_move_frames(request: events.Request) -> bool:
    """Returns whether a request could change a layer's chunks, which its command's tokens can."""
    return isinstance(request, events.EditJob) and not {"frames", "command"}.isdisjoint(
        request.edits
    )


def edit(farm: Farm, command: events.EditJob) -> Work[Done]:
    job, edits = farm.jobs[command.job_id], command.edits
    spec, edited = yield from off_loop(_edited, job, command.layer, edits)
    plan = None
    if may_move_frames(command):
        layers = tuple(edited[x][0] if x in edited else x.spec for x in job.layers)
        plan = yield from off_loop(range_edits.plan_edit, farm, job, replace(spec, layers=layers))
    for pool in dict.fromkeys(new.pool for new, _ in edited.values()):
        farm.require("pool", pool)
    require_targets((x for x in spec.notify if x not in job.spec.notify), farm.targets)
    if plan:
        range_edits.check_running(plan)
        range_edits.carry_out(farm, job, plan)
    for layer, (new, first) in edited.items():
        layer.respecify(new, layer.first_of(new) if plan else first)
        farm.changes.specs[layer] = None
        if "memory" in edits:
            layer.lessons.memory_mib = 0
        if "parkable" in edits:
            layer.lessons.cannot_park = None
        if any(key.startswith("gpu") for key in edits):
            forget_raised_gpu_memory(layer)
    job.is_stuck = False  # until the next forecast
    job.is_late &= spec.due == job.spec.due
    job.spec = replace(spec, layers=tuple(layer.spec for layer in job.layers))
    farm.note_job(job)
    changes = ", ".join(told_edit(key, text) for key, text in edits.items())
    return Done(f"Set {changes}, in {subject(job, command.layer)}.", job.id)


def _edited(
    job: Job, name: str | None, edits: Mapping[str, str]
) -> tuple[JobSpec, dict[Layer, tuple[LayerSpec, Positions]]]:
    """Returns the job's new spec, and each edited layer's with the positions that go first."""
    check_edit_keys(edits)
    layers = job.layers_named(name)
    resources = sorted(
        edits.keys() & ((NEEDS.keys() - {"tags", "wrapper"}) | {"command", "frames"})
    )
    of_layer = {key: text.strip().lower() for key, text in edits.items() if key not in JOB_KEYS}
    if name is None and of_layer == _TO_AUTO:
        # It suits every layer that has cards, so a wrangler need not name each.
        if not (layers := [layer for layer in layers if layer.spec.cards]):
            raise InvalidInput(
                f"No layer of job {job.spec.name!r} has a GPU. Name one to give it one.",
                field="gpu_share",
            )
        resources = []
    if name is None and of_layer.keys() == {"check_pictures"}:
        # A layer that names no outputs has nothing to check, and need not spoil it for the rest.
        layers = [layer for layer in layers if layer.spec.outputs] or layers
    if resources and name is None and len({x.spec.group or x.spec.name for x in layers}) > 1:
        raise InvalidInput(
            f"{resources[0]} belongs to one layer, and the job has several. Name it."
        )
    for key in sorted(edits.keys() & {"command", "frames"}):
        if len(layers) > 1 and not layers[0].spec.parameters:  # such as the cuts of a scene
            raise InvalidInput(
                f"Each layer of {layers[0].spec.group!r} has its own {key}. Name one, such as "
                f"{layers[0].spec.name!r}.",
                field=key,
            )
    if name is not None and (of_job := sorted(edits.keys() & JOB_KEYS)):
        raise InvalidInput(f"{of_job[0]} belongs to the whole job. Edit it without a layer.")
    spec, edited = edited_job(job.spec, edits), {}
    for layer in layers if of_layer else ():
        with naming_layer(layer.spec.name):
            new = edited_layer(layer.spec, edits)
        edited[layer] = new, layer.first if new.first == layer.spec.first else layer.first_of(new)
    if "first" in edits and "frames" not in edits and (first := edited[layers[0]][0].first):
        with naming_field("first"):
            job.positions(name, FrameRange.parse(first))
    return spec, edited


def add_dependencies(farm: Farm, command: events.AddDependencies) -> Work[Done]:
    job = farm.jobs[command.job_id]
    own = (replace(s, on_job=None) if s.on_job == job.id else s for s in command.dependencies)
    specs = yield from off_loop(list, own)
    others = farm.jobs_awaited_by([*(rule.spec for rule in job.rules), *specs])
    specs = yield from off_loop(across_groups, specs, job, others)
    rules = [Rule(job, number, spec) for number, spec in enumerate(specs, len(job.rules) + 1)]
    farm.dependencies.add(
        (yield from off_loop(checked_gates, farm.dependencies, job, rules, others))
    )
    job.rules += rules
    _note_rules(farm, job, rules)
    return Done(f"Added {_numbers(rules)} to {subject(job, None)}.", job.id)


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
    farm.dependencies.remove(job, set(rules))
    _note_rules(farm, job, rules)
    return Done(f"{rules[0].state.title()} {_numbers(rules)} of {subject(job, None)}.", job.id)


def _note_rules(farm: Farm, job: Job, rules: list[Rule]) -> None:
    farm.changes.rules.update(dict.fromkeys(rules))
    farm.note_job(job)


def subject(job: Job, layer: str | None) -> str:
    """Names a job or one of its layers, for the history."""
    whole = f"job {job.spec.name!r}"
    return whole if layer is None else f"layer {layer!r} of {whole}"


def _numbers(rules: list[Rule]) -> str:
    return f"dependency {', '.join(str(rule.number) for rule in rules[:20])}"
