"""Why a layer's frames wait, with numbers and a remedy, in words for a wrangler."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.gates import FAILED, OPEN, PENDING, Gate, states_of
from cuebot_py.core.hosts import HostState
from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.scheduling.fit import Misfit, misfits
from cuebot_py.scheduling.scheduler import Scheduler
from cuebot_py.scheduling.shape import Shape, Shapes
from cuebot_py.scheduling.table import View
from cuebot_py.scheduling.wording import REMEDIES, Case, describe, hosts_of
from cuefarm.needs import FAR
from cuefarm.records import SHORT_ID, Wait
from cuefarm.units import MILLI, counted, format_size

_GATES_NAMED = 3


def explain(farm: Farm, scheduler: Scheduler, job: Job) -> list[Wait]:
    """A layer can have two: for its frames that depend on others, and for those that are ready."""
    waits = []
    for layer in job.layers:
        if held := layer.counts[FrameState.DEPEND] + layer.counts[FrameState.STRANDED]:
            lacking = never_fits(farm, scheduler, layer)
            reasons = [*_dependencies(farm, layer), *([lacking.reason] if lacking else [])]
            waits.append(Wait(layer.spec.name, held, " ".join(reasons), bool(lacking)))
        if layer.counts[FrameState.WAITING]:
            wait = why_not_now(farm, scheduler, layer)
            assert wait, f"layer {layer.spec.name!r} waits, although it could start"
            waits.append(wait)
    return waits


def never_fits(farm: Farm, scheduler: Scheduler, layer: Layer) -> Wait | None:
    view = _present_hosts(scheduler)
    suited = np.ones(len(view), bool)
    for misfit, mask in misfits(Shapes([Shape.of(layer)]), view):
        suited &= mask.ravel() | (not misfit.lasting)
    return None if suited.any() else why_not_now(farm, scheduler, layer, heed_pause=False)


def why_not_now(
    farm: Farm, scheduler: Scheduler, layer: Layer, heed_pause: bool = True
) -> Wait | None:
    """None if one of its frames could start."""
    shape, frames = Shape.of(layer), layer.counts[FrameState.WAITING]
    groups, fits = _blame(farm, scheduler, layer.job, shape)
    never = not fits and all(misfit.lasting for misfit in groups)
    if heed_pause and (layer.job.paused or layer.paused):
        reason = f"The {'job' if layer.job.paused else 'layer'} is paused. Resume it."
    elif fits:
        return None
    elif not groups:
        reason = "The farm has no host. Start `cuefarm agent` on one."
    else:
        # What will pass, and then what lasts, the nearest miss first.
        order = sorted(groups, key=lambda misfit: (misfit.lasting, -misfit.value * misfit.lasting))
        cases = [Case(farm, scheduler.reservations, layer, shape, groups[each]) for each in order]
        clauses = [
            f"{describe(m, case)} ({hosts_of(case.view)})"
            for m, case in zip(order, cases, strict=True)
        ]
        remedies = [*_lesser_requests(farm, scheduler, layer.job, shape)][:2]
        remedies += [REMEDIES[misfit] for misfit in order if misfit in REMEDIES][:2]
        otherwise = "Ask for less, or add a host." if never else _in_turn(scheduler, layer, shape)
        opening = "It can never fit" if never else "No host can take it now"
        reason = f"{opening}: {'; '.join(clauses)}. {' '.join(remedies) or otherwise}"
    return Wait(layer.spec.name, frames, reason, never)


def _present_hosts(scheduler: Scheduler) -> View:
    hosts = enumerate(scheduler.table.hosts)
    return scheduler.table.view([row for row, host in hosts if host.state is not HostState.REMOVED])


def _blame(
    farm: Farm, scheduler: Scheduler, job: Job, shape: Shape
) -> tuple[dict[Misfit, View], bool]:
    """The hosts by their first misfit, and whether any has none."""
    view = _present_hosts(scheduler)
    conditions = dict([*misfits(Shapes([shape]), view), *scheduler.holds(farm, job, shape, view)])
    groups, left = {}, np.ones(len(view), bool)
    for misfit in filter(conditions.__contains__, Misfit):
        met = conditions[misfit].ravel()
        if (blamed := np.flatnonzero(left & ~met)).size:
            groups[misfit] = view.take(blamed)
        left &= met
    return groups, bool(left.any())


def _lesser_requests(farm: Farm, scheduler: Scheduler, job: Job, shape: Shape) -> Iterator[str]:
    """Each single change with which it would start."""

    def starts(**changes: object) -> bool:
        return _blame(farm, scheduler, job, replace(shape, **changes))[1]  # type: ignore[arg-type]

    def most(field: str, unit: int, least: int) -> int | None:
        low, high = least // unit, (getattr(shape, field) - 1) // unit
        if low > high or not starts(**{field: low * unit}):
            return None
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if starts(**{field: middle * unit}) else (low, middle - 1)
        return low * unit

    if mib := most("gpu_memory_mib", 1024, 1024):
        yield f"With {format_size(mib)} of GPU memory it would start now."
    if gpus := most("gpus", 1, 1):
        yield f"With {counted(gpus, 'GPU')} it would start now."
    if millicores := most("millicores", MILLI, MILLI):
        yield f"With {counted(millicores // MILLI, 'core')} it would start now."
    if mib := most("memory_mib", 1024, 1024):
        yield f"With {format_size(mib)} of memory it would start now."
    freedoms = {
        "gpu_models": ((), "gpu_model"),
        "distance": (FAR, "gpu_link"),
        "tags": ((), "tags"),
        "pool": (None, "pool"),
    }
    for field, (free, name) in freedoms.items():
        if getattr(shape, field) != free and starts(**{field: free}):
            yield f"Without its {name} it would start now."


def _in_turn(scheduler: Scheduler, layer: Layer, shape: Shape) -> str:
    job = layer.job
    for row, reservation in scheduler.reservations.items():
        if (reservation.ticket.job, reservation.ticket.shape) == (job, shape):
            return f"{scheduler.table.hosts[row].name} is being cleared for it."
    tickets = (
        t for queue in scheduler.queues.by_show.get(job.spec.show, {}).values() for t in queue
    )
    higher = (
        t
        for t in tickets
        if t.job.spec.priority > job.spec.priority and bool(t.shape.gpus) == bool(shape.gpus)
    )
    if ahead := sum(ticket.frames for ticket in higher):
        return f"In its show, {counted(ahead, 'frame')} of higher priority would go first."
    return "It takes its turn as frames end."


def _dependencies(farm: Farm, layer: Layer) -> list[str]:
    held = np.isin(states_of(layer), [FrameState.DEPEND, FrameState.STRANDED])
    closed = [g for g in farm.dependencies.holding(layer) if (g.standing()[held] != OPEN).any()]
    more = len(closed) - _GATES_NAMED
    return [*map(_gate, closed[:_GATES_NAMED]), *[f"It has {more} more unmet."] * (more > 0)]


def _gate(gate: Gate) -> str:
    job, theirs = gate.layer.job, gate.awaited[0].job
    if gate.rule is None:
        dead = gate.layer.counts[FrameState.DEAD]
        return "Each frame waits for the one before it." + " Retry or eat the dead one." * bool(
            dead
        )
    spec, standing = gate.rule.spec, gate.awaited_standing()
    if gate.paired:  # a chunk is there once for each of its frames
        assert gate.on is not None
        standing = standing[np.unique(gate.on, return_index=True)[1]]
    what = [f"layer {spec.on_layer!r}"] * bool(spec.on_layer) + [f"job {theirs.spec.name!r}"] * (
        theirs is not job
    )
    what = [f"frame {spec.on_frames[:40]}", *what] if spec.on_frames else what
    how = {"each_frame": ", frame by frame", "any_frame": ", any frame"}.get(spec.when, "")
    failed, pending = int((standing == FAILED).sum()), int((standing == PENDING).sum())
    progress = f"{pending} of {counted(len(standing), 'frame')} to go"
    text = f"It waits for {' of '.join(what)}{how}: {progress}"
    if not failed or spec.on == "any":
        return text + (", and that is paused." if theirs.paused and theirs is not job else ".")
    fate = "were killed" if theirs.killed else "are dead, or wait for dead ones"
    satisfy = f"cuefarm depend satisfy {job.id[:SHORT_ID]} {gate.rule.number}"
    return f"{text}, and {failed} {fate}. Retry or eat those, or run `{satisfy}`."
