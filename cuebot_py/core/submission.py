"""New jobs: checked against the farm as it is, and only then entered."""

from collections.abc import Sequence
from dataclasses import replace

from cuebot_py.core.events import Done, ResubmitJob, SubmitJob
from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Job, Rule
from cuebot_py.core.services import with_service
from cuefarm.errors import Refused
from cuefarm.model.spec import JobSpec, LayerSpec, naming_layer
from cuefarm.values.ranges import FrameRange


def draft_job(farm: Farm, job_id: str, spec: JobSpec, frames: Sequence[FrameRange]) -> Job:
    """Checks a job against the farm, and returns it as it would be entered. Changes nothing."""
    if not farm.own_settings.new_shows:
        farm.require("show", spec.show)
    namesakes = (job for job in farm.jobs.values() if job.spec.name == spec.name)
    if spec.opencue and not all(job.finished for job in namesakes):
        raise Refused(f"A job named {spec.name!r} is already pending. Rename this, or kill that.")
    layers = tuple(_resolved(farm, layer) for layer in spec.layers)
    plain = replace(spec, layers=layers, dependencies=())
    job = Job(job_id, farm.last_sequence + 1, plain, frames, farm.now)
    job.rules = [Rule(job, number, each) for number, each in enumerate(spec.dependencies, 1)]
    farm.dependencies.check(job.rules, farm.jobs, job)
    return job


def submit(farm: Farm, command: SubmitJob) -> Done:
    job = draft_job(farm, command.new_id, command.spec, command.frames)
    _enter(farm, job)
    return Done(f"Submitted job {job.spec.name!r}.", job.id)


def resubmit(farm: Farm, command: ResubmitJob) -> Done:
    old = farm.jobs[command.job_id]
    spec = replace(
        old.spec,
        paused=command.paused,
        layers=tuple(replace(layer.spec, service=None, units=1) for layer in old.layers),
        dependencies=tuple(rule.spec for rule in old.rules if _still_holds(rule)),
    )
    job = draft_job(farm, command.new_id, spec, [layer.chunks.frames for layer in old.layers])
    _enter(farm, job)
    return Done(f"Submitted job {job.spec.name!r} again, as a copy of {old.id}.", job.id)


def _still_holds(rule: Rule) -> bool:
    """Returns whether a copy of the job gets this rule.

    Satisfying a rule was about that run of its layers, but another job has not run again.
    """
    return rule.state == "active" or (rule.state == "satisfied" and not rule.spec.on_job)


def _resolved(farm: Farm, layer: LayerSpec) -> LayerSpec:
    farm.require("pool", layer.pool)
    for name in layer.limits:
        farm.require("limit", name)
    with naming_layer(layer.name):
        return with_service(replace(layer, limits=tuple(sorted(set(layer.limits)))), farm.services)


def _enter(farm: Farm, job: Job) -> None:
    if job.spec.show not in farm.shows:
        farm.configure("show", job.spec.show, {})
    farm.last_sequence = job.sequence
    farm.jobs[job.id] = job
    farm.dependencies.enter(job, farm.jobs)
    farm.changes.submitted.append(job)
    farm.changes.specs.update(dict.fromkeys(job.layers))
    farm.changes.rules.update(dict.fromkeys(job.rules))
    farm.note_job(job)
