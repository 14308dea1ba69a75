"""Says what a job's forecast had to guess, or why it has no time."""

from cuebot_py.core.jobs import FrameState, Job
from cuebot_py.forecast.scenario import Scenario
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.values.units import counted

_NAMED = 3


def unknown_jobs(scenario: Scenario) -> dict[Job, str]:
    """Returns the jobs whose length is not known, each with why. The plays guess at them."""
    timed = scenario.times.timed
    unknown = {
        job: "Not known yet: none of its frames has finished, nor any of an earlier job like it."
        for job in scenario.jobs
        if not any(layer in timed or layer.lessons.successes for layer in job.layers)
    }
    names = {job.id: job.spec.name for job in unknown}
    waiting = [job for job in scenario.jobs if job.rules and job not in unknown]
    while found := {job: ids for job in waiting if (ids := job.awaited_ids & names.keys())}:
        for job, ids in found.items():
            unknown[job] = (
                f"Not known yet: it waits for job {names[min(ids)]!r}, which has no time."
            )
            names[job.id] = job.spec.name
        waiting = [job for job in waiting if job not in found]
    return unknown


def why_it_never_ends(scenario: Scenario, job: Job) -> str:
    layers = [layer for layer in job.layers if layer in scenario.shape_of]
    if job.paused or all(layer.parked for layer in job.layers):
        return f"It is {'paused' if job.paused else 'parked'}."
    if held := job.counts[FrameState.HELD]:
        return f"It has {counted(held, 'held frame')}, which a wrangler must decide on."
    for layer in layers:
        if layer.paused or layer.parked:
            return f"Its layer {layer.spec.name!r} is {'paused' if layer.paused else 'parked'}."
    why = f"`cuefarm why {job.id[:SHORT_ID]}` says why."
    for layer in layers:
        if not any(scenario.shape_of[layer] in kind.uses for kind in scenario.kinds):
            return f"No host can run its layer {layer.spec.name!r} now. {why}"
    return f"Some of its frames cannot start as things stand. {why}"


def cautions(scenario: Scenario, job: Job) -> str | None:
    """Words what a reader should know of a job's times, if anything."""
    notes, layers = [], [layer for layer in job.layers if layer in scenario.shape_of]
    names = (x.spec.group or x.spec.name for x in layers if x not in scenario.times.timed)
    if guessed := [*map(repr, dict.fromkeys(names))]:
        more = f" and {len(guessed) - _NAMED:,} more" if guessed[_NAMED:] else ""
        notes.append(
            f"The time of {', '.join(guessed[:_NAMED])}{more} is guessed from other layers."
        )
    if any(layer in scenario.times.borrowed for layer in layers):
        notes.append("It goes by the times of an earlier job.")
    shapes, providers = {scenario.shape_of[layer] for layer in layers}, scenario.farm.providers
    kinds = (kind for kind in scenario.kinds if kind.pool in providers)
    if pools := sorted({repr(kind.pool) for kind in kinds if not shapes.isdisjoint(kind.uses)}):
        notes.append(
            f"It counts on hosts that are yet to join pool {' and '.join(pools[:_NAMED])}."
        )
    if dead := job.counts[FrameState.DEAD]:
        notes.append(f"It will end with {counted(dead, 'dead frame')}.")
    return " ".join(notes) or None
