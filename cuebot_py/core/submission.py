"""New jobs: checked against the farm as it is, and only then entered."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from cuebot_py.core.events import Done, ResubmitJob, SubmitJob
from cuebot_py.core.farm import Farm
from cuebot_py.core.gates import Gate
from cuebot_py.core.groups import across_groups
from cuebot_py.core.jobs import Job, Rule
from cuebot_py.core.new_rules import checked_gates
from cuebot_py.core.services import with_service
from cuebot_py.core.work import Work, off_loop
from cuefarm.errors import Refused
from cuefarm.model.needs import Needs
from cuefarm.model.spec import JobSpec, LayerSpec
from cuefarm.model.spec_checks import naming_layer
from cuefarm.model.targets import require_targets
from cuefarm.values.faults import naming_field
from cuefarm.values.ranges import FrameRange

_FEW_LAYERS, _FEW_FRAMES, _FEW_CHARACTERS = 4, 2000, 10_000
"""A job within these is built sooner than it could be handed to a thread and a later step."""


class Draft(NamedTuple):
    """A job as it would be entered, with the gates of its rules."""

    job: Job
    gates: list[Gate]


def draft_job(farm: Farm, job_id: str, spec: JobSpec, frames: Sequence[FrameRange]) -> Work[Draft]:
    """Checks a job against the farm, and builds it. Changes nothing."""
    services, others = dict(farm.services), farm.jobs_awaited_by(spec.dependencies)

    def build() -> Draft:
        layers = tuple(_resolved(layer, services) for layer in spec.layers)
        job = Job(job_id, 0, replace(spec, layers=layers, dependencies=()), frames, farm.now)
        rules = across_groups(spec.dependencies, job, others)
        job.rules = [Rule(job, number, each) for number, each in enumerate(rules, 1)]
        return Draft(job, checked_gates(farm.dependencies, job, job.rules, others))

    draft = build() if _is_small(spec, frames) else (yield from off_loop(build))
    _check_names(farm, spec)
    draft.job.sequence, draft.job.submitted_at = farm.last_sequence + 1, farm.now
    return draft


def submit(farm: Farm, command: SubmitJob) -> Work[Done]:
    job = _enter(farm, (yield from draft_job(farm, command.new_id, command.spec, command.frames)))
    return Done(f"Submitted job {job.spec.name!r}.", job.id)


def resubmit(farm: Farm, command: ResubmitJob) -> Work[Done]:
    old = farm.jobs[command.job_id]
    if command.changed:
        spec, frames = command.changed
    else:
        spec = replace((yield from copy_of(old, farm.now)), paused=command.paused)
        frames = tuple(layer.chunks.frames for layer in old.layers)
    deleted = [name for name in old.spec.notify if name not in farm.targets]
    spec = replace(spec, notify=tuple(name for name in spec.notify if name not in deleted))
    job = _enter(farm, (yield from draft_job(farm, command.new_id, spec, frames)))
    text = f"Submitted job {job.spec.name!r} again, as a copy of {old.id}."
    if deleted:
        text += f" It does not notify {', '.join(deleted)}, which the farm no longer has."
    return Done(text, job.id)


def copy_of(job: Job, now: datetime) -> Work[JobSpec]:
    """Returns the spec of a job's copy. Its layers have had their services, and so name none.

    A `due` that has passed was the original's alone.
    """
    rules = tuple(rule.spec for rule in job.rules if _still_holds(rule))
    layers = yield from off_loop(
        tuple, (replace(layer, service=None, units=1) for layer in job.spec.layers)
    )
    due = job.spec.due if job.spec.due and job.spec.due > now else None
    return replace(job.spec, layers=layers, dependencies=rules, due=due)


def _is_small(spec: JobSpec, frames: Sequence[FrameRange]) -> bool:
    if len(frames) > _FEW_LAYERS or sum(map(len, frames)) > _FEW_FRAMES:
        return False
    # A command is searched for tokens, and `first` may name a million frames that the layer lacks.
    return not spec.dependencies and not any(
        layer.first or sum(map(len, layer.command)) > _FEW_CHARACTERS for layer in spec.layers
    )


def _still_holds(rule: Rule) -> bool:
    """Returns whether a copy of the job gets this rule.

    Satisfying a rule was about that run of its layers, but another job has not run again.
    """
    return rule.state == "active" or (rule.state == "satisfied" and not rule.spec.on_job)


def _resolved(layer: LayerSpec, services: Mapping[str, Needs]) -> LayerSpec:
    with naming_layer(layer.name):
        return with_service(replace(layer, limits=tuple(sorted(set(layer.limits)))), services)


def _check_names(farm: Farm, spec: JobSpec) -> None:
    """Refuses a job that names what the farm lacks, or whose own name is taken."""
    if not farm.own_settings.new_shows:
        farm.require("show", spec.show)
    require_targets(spec.notify, farm.targets)
    namesakes = (job for job in farm.jobs.values() if job.spec.name == spec.name)
    if spec.opencue and not all(job.finished for job in namesakes):
        raise Refused(f"A job named {spec.name!r} is already pending. Rename this, or kill that.")
    for layer in (each for each in spec.layers if each.pool or each.limits):
        with naming_layer(layer.name):
            farm.require("pool", layer.pool)
            for name in sorted({*layer.limits}.difference(farm.limits)):
                with naming_field("limits"):
                    farm.require("limit", name)


def _enter(farm: Farm, draft: Draft) -> Job:
    job = draft.job
    if job.spec.show not in farm.shows:
        farm.configure("show", job.spec.show, {})
    farm.last_sequence = job.sequence
    farm.jobs[job.id] = job
    farm.dependencies.add(draft.gates)
    farm.changes.submitted.append(job)
    farm.changes.specs.update(dict.fromkeys(job.layers))
    farm.changes.rules.update(dict.fromkeys(job.rules))
    farm.note_job(job)
    return job
