"""Explains to a wrangler why a layer's frames wait, with numbers and a remedy."""

import itertools
import shlex
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cuebot_py.core.card_lesson_text import lessons_text
from cuebot_py.core.farm import Farm
from cuebot_py.core.gates import FAILED, OPEN, PENDING, Gate, job_of, layers_of, waits_in_sequence
from cuebot_py.core.hosts import Amount, HostState
from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.core.providers import LoanPhase
from cuebot_py.core.silence import mass_silence_text
from cuebot_py.core.submission import Draft
from cuebot_py.core.work import PAUSE, Work
from cuebot_py.scheduling.borrowing_wording import STARTING, outlooks
from cuebot_py.scheduling.fit import Misfit, misfits, suited_hosts
from cuebot_py.scheduling.parked_wording import parked_waits, unpark_command
from cuebot_py.scheduling.scheduler import Scheduler
from cuebot_py.scheduling.shape import Shape, Shapes
from cuebot_py.scheduling.shares import best_serving_order
from cuebot_py.scheduling.table import View
from cuebot_py.scheduling.wording import Case, describe, hosts_of, remedy_for, share_booked
from cuefarm.model.needs import FAR
from cuefarm.model.records.jobs import SHORT_ID, Wait
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import MILLI, counted, format_duration, format_size

NO_REASON = "Nothing holds it back, which is a fault in Cuefarm. Pause and resume the job."

_SOON = "A host is free for it, and other frames are being started first."
_GATES_NAMED = 3
_HELD_NAMED = 50
_SHAPES_ADVISED = 20
"""For so many of a job's shapes, it looks for a lesser request that would start. That is slow."""
_MOST_WARNINGS = 100
"""Wording each is slow, and a submission that took too long would look to its client as lost."""
_BUSY = [misfit for misfit in Misfit if misfit.name.endswith("_BUSY")]

_Advice = dict[Shape, list[str]]
"""The lesser requests that have been found for each shape, in answering one question."""


def explain(farm: Farm, scheduler: Scheduler, job: Job) -> Work[list[Wait]]:
    """Returns the reasons why a job's frames wait.

    A layer can have several: one each for frames that are held, that are on silent hosts, that
    are parked, that depend on others, and that are ready.
    """
    waits: list[Wait] = []
    advice: _Advice = {}
    for layer in job.layers:
        yield PAUSE
        waits += _on_silent_hosts(farm, layer)
        waits += parked_waits(farm, scheduler, layer)
        if blocked := layer.counts[FrameState.DEPEND] + layer.counts[FrameState.STRANDED]:
            lacking = _never_fits(farm, scheduler, layer, advice)
            closed = farm.dependencies.holding(layer, layer.codes >= FrameState.DEPEND)
            gates = sorted(closed, key=lambda gate: gate.rule.number)
            reasons = [*_dependencies(layer, gates), *([lacking.reason] if lacking else [])]
            if job.paused or layer.paused:
                reasons.append("It is paused too.")
            if layer.parked:
                reasons.append("It is parked too.")
            never, text = bool(lacking), " ".join(reasons)
            stuck = never or layer.counts[FrameState.STRANDED] > 0
            stuck = stuck or any(map(_is_doomed, gates[:_GATES_NAMED]))
            waits.append(Wait(layer.spec.name, blocked, text, never, kind="depend", stuck=stuck))
        if layer.counts[FrameState.WAITING]:
            reason = _SOON if scheduler.is_behind else NO_REASON
            ready = Wait(layer.spec.name, layer.counts[FrameState.WAITING], reason, kind="ready")
            wait = _why_not_now(farm, scheduler, layer, advice) or ready
            if layer.has_auto_share:
                learned = lessons_text(layer.lessons, layer.least_gpu_memory_mib)
                wait = replace(wait, reason=f"{wait.reason} {learned}")
            waits.append(wait)
    return waits


def foresee(farm: Farm, scheduler: Scheduler, draft: Draft) -> Work[list[Wait]]:
    """Returns the reasons why a job would wait if it were submitted now.

    Dependencies between its own layers are left out, since its author expects those.
    """
    waits: list[Wait] = []
    advice: _Advice = {}
    for gate in (each for each in draft.gates if each.rule.spec.on_job):
        yield PAUSE
        if gate.level() != OPEN:
            text, layers = _gate(gate), layers_of(gate.behind)
            waits += (Wait(x.spec.name, len(x.states), text, kind="depend") for x in layers)
    for layer in draft.job.layers:
        yield PAUSE
        waits += filter(None, [_why_not_now(farm, scheduler, layer, advice)])
    return waits


def warnings_for(farm: Farm, scheduler: Scheduler, job: Job) -> Work[list[Wait]]:
    """Returns why layers of a new job can never fit. One layer speaks for all of its shape."""
    waits: list[Wait] = []
    seen: set[Shape] = set()
    advice: _Advice = {}
    for layer in job.layers:
        yield PAUSE
        if not layer.running and (shape := Shape.of(layer)) not in seen:
            seen.add(shape)
            waits += filter(None, [_never_fits(farm, scheduler, layer, advice)])
        if len(waits) == _MOST_WARNINGS:
            break
    return waits


def _never_fits(farm: Farm, scheduler: Scheduler, layer: Layer, advice: _Advice) -> Wait | None:
    """Returns why the layer cannot run even on an idle farm, or None if it can."""
    shape = Shape.of(layer)
    is_suited = bool(suited_hosts(shape, _present_hosts(farm, scheduler)).any())
    prospects = scheduler.borrowing.prospects
    is_suited = is_suited or any(each.kind for each in outlooks(farm, prospects, layer, shape))
    possible = is_suited and not _over_its_cap(layer.job, shape)
    return None if possible else _why_not_now(farm, scheduler, layer, advice, heed_pause=False)


def _why_not_now(
    farm: Farm, scheduler: Scheduler, layer: Layer, advice: _Advice, heed_pause: bool = True
) -> Wait | None:
    """Returns why none of the layer's frames can start now, or None if one can."""
    shape, frames = Shape.of(layer), layer.counts[FrameState.WAITING]
    groups, fits = _blame(farm, scheduler, layer.job, shape)
    offers = [] if fits else outlooks(farm, scheduler.borrowing.prospects, layer, shape)
    hope = next((offer for offer in offers if offer.kind), None)
    never = not (fits or hope) and all(misfit.lasting for misfit in groups)
    never |= _over_its_cap(layer.job, shape)
    summary = None
    if heed_pause and (layer.job.paused or layer.paused):
        reason = f"The {'job' if layer.job.paused else 'layer'} is paused. Resume it."
        kind = "paused"
    elif heed_pause and layer.parked:
        reason = f"It is parked, and starts nothing until {unpark_command(layer)}."
        kind = "parked"
    elif heed_pause and layer.job.is_early and (start := layer.job.spec.start_at):
        left = format_duration((start - farm.now).total_seconds())
        sooner = f"cuefarm edit {layer.job.id[:SHORT_ID] or 'JOB'} --start-at now"
        reason, kind = f"The job's start_at is in {left}. `{sooner}` starts it.", "start_at"
    elif fits:
        return None
    elif not groups:
        advised = [] if hope else ["Start `cuefarm agent` on one."]
        reason = " ".join(["The farm has no host.", *advised, *(offer.text for offer in offers)])
        kind, summary = (hope.kind, hope.text) if hope and hope.kind else ("no_host", None)
    else:
        # Temporary misfits come first, and then the lasting ones, from the nearest miss on.
        order = sorted(groups, key=lambda m: (m.lasting, -m.value if m.lasting else 0))
        cases = [
            Case(farm, scheduler.reservations.against(layer.job, shape), layer, shape, groups[each])
            for each in order
        ]
        clauses = [
            f"{describe(m, case)} ({hosts_of(case.view)})"
            for m, case in zip(order, cases, strict=True)
        ]
        if shape not in advice and len(advice) < _SHAPES_ADVISED:
            advice[shape] = [
                *itertools.islice(_lesser_requests(farm, scheduler, layer.job, shape), 2)
            ]
        remedies = [*advice.get(shape, ())]
        remedies += [*filter(None, map(remedy_for, order, cases))][:2]
        if never:
            remedies = remedies or ["Ask for less, or add a host."]
        elif not groups.keys().isdisjoint(_BUSY):
            remedies.append(_in_turn(farm, scheduler, layer.job, shape))
        remedies += [offer.text for offer in offers]
        opening = "It can never fit" if never else "No host can take it now"
        reason = f"{opening}: {'; '.join(clauses)}. {' '.join(remedies)}".strip()
        passing = [pair for pair in zip(order, cases, strict=True) if not pair[0].lasting]
        chief = max(passing, key=lambda pair: len(pair[1].view), default=(order[0], cases[0]))
        summary = f"{'Never fits' if never else 'Waiting'}: {describe(*chief)}."
        kind = chief[0].name.lower()
        if hope and hope.kind and not never and (hope.kind == STARTING or not passing):
            kind, summary = hope.kind, hope.text
    return Wait(layer.spec.name, frames, reason, never, summary, kind, stuck=never)


def _on_silent_hosts(farm: Farm, layer: Layer) -> Iterator[Wait]:
    """Yields the waits of frames that are held, or whose hosts fell silent with many others."""
    if layer.counts[FrameState.HELD]:
        held = layer.positions_in(FrameState.HELD).tolist()
        frames = FrameRange.of(map(layer.chunks.number, held[:_HELD_NAMED]))
        hosts = sorted({layer.running[each].host.name for each in held if each in layer.running})
        cause = f"for {', '.join(hosts[:3])} to return, or " if hosts else ""
        which = (
            f"{layer.job.id[:SHORT_ID]} --layer {shlex.quote(layer.spec.name)} --frames {frames}"
        )
        reason = (
            f"How it ended is not known, and on_lost is 'hold'. It waits {cause}for a wrangler: "
            f"`cuefarm retry {which}`, or `done`, `eat` or `kill`."
        )
        yield Wait(layer.spec.name, len(held), reason, kind="held", stuck=True)
    running = layer.running.values() if farm.mass_silence else ()
    if silent := sum(attempt.host.state is HostState.SILENT for attempt in running):
        reason = f"Its host is silent. {mass_silence_text(farm)}"
        yield Wait(layer.spec.name, silent, reason, kind="host_silent")


def _over_its_cap(job: Job, shape: Shape) -> bool:
    """Returns whether a single frame is already more than the job's cap allows."""
    return not Amount().has_room(*shape.least, job.spec.max_millicores, job.spec.max_gpu_milli)


def _present_hosts(farm: Farm, scheduler: Scheduler) -> View:
    """Returns the hosts, but for those that are removed, on their way, or being given back."""
    view = scheduler.table.view()
    away = np.flatnonzero(view.hosts.up == 0).tolist()
    removed = [row for row in away if scheduler.table.hosts[row].state is HostState.REMOVED]
    absent = (loan.host for loan in farm.loans.values() if loan.phase is not LoanPhase.JOINED)
    removed += map(scheduler.table.rows.__getitem__, absent)
    return view.take(np.delete(view.hosts.row, removed)) if removed else view


def _blame(
    farm: Farm, scheduler: Scheduler, job: Job, shape: Shape
) -> tuple[dict[Misfit, View], bool]:
    """Groups the hosts by their first misfit, and also returns whether any host has none."""
    view = _present_hosts(farm, scheduler)
    conditions = dict(
        [*misfits(Shapes([shape]), view), *scheduler.obstacles(farm, job, shape, view)]
    )
    groups, left = {}, np.ones(len(view), bool)
    for misfit in filter(conditions.__contains__, Misfit):
        met = conditions[misfit].ravel()
        if (blamed := np.flatnonzero(left & ~met)).size:
            groups[misfit] = view.take(blamed)
        left &= met
    return groups, bool(left.any())


def _lesser_requests(farm: Farm, scheduler: Scheduler, job: Job, shape: Shape) -> Iterator[str]:
    """Yields a sentence for each single change to the request with which a frame would start."""

    def starts(**changes: object) -> bool:
        return _blame(farm, scheduler, job, replace(shape, **changes))[1]  # type: ignore[arg-type]

    def most(field: str, unit: int, least: int) -> int | None:
        """Bisects for the largest lower value of the field with which a frame would start."""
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


def _in_turn(farm: Farm, scheduler: Scheduler, job: Job, shape: Shape) -> str:
    """Says what goes before a frame that only waits for busy hosts."""
    for reservation in scheduler.reservations.by_row.values():
        if reservation.is_for(job, shape):
            return f"{reservation.promise.host.name} is being cleared for it."
    on_cards, ours = shape.gpus > 0, job.spec.show
    rivals = {show for show, other in scheduler.queues.frames if (other.gpus > 0) == on_cards}
    places = {show: best_serving_order(farm, show, on_cards) for show in rivals | {ours}}
    first = min(sorted(places), key=places.__getitem__)
    if places[first] < places[ours] and not job.spec.rush:
        return (
            f"Shares put show {first!r} first: it {share_booked(farm, first, on_cards)}, and "
            f"{ours!r} {share_booked(farm, ours, on_cards)}. `cuefarm show set` changes them."
        )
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


def _is_doomed(gate: Gate) -> bool:
    """Returns whether a gate needs a frame that has failed, though others are still to come."""
    spec = gate.rule.spec
    return (spec.when, spec.on) == ("all", "success") and gate.tally()[FAILED] > 0


def _dependencies(layer: Layer, closed: list[Gate]) -> list[str]:
    """Describes the first few unmet dependencies of the layer's blocked frames."""
    blocked = layer.codes >= FrameState.DEPEND
    sentences = []
    if layer.spec.sequential and waits_in_sequence(layer, blocked):
        remedy = " Retry or eat the dead one." if layer.counts[FrameState.DEAD] else ""
        sentences.append(f"Each frame waits for the one before it.{remedy}")
    named = _GATES_NAMED - len(sentences)
    sentences += map(_gate, closed[:named])
    if (more := len(closed) - named) > 0:
        sentences.append(f"It has {more} more unmet.")
    return sentences


def _gate(gate: Gate) -> str:
    """Says what one dependency still waits for, and what to do if that has failed."""
    job, theirs, spec, tally = gate.rule.job, job_of(gate.awaited), gate.rule.spec, gate.tally()
    what = []
    if spec.on_frames:
        what.append(f"frame {spec.on_frames[:40]}")
    if spec.on_layer:
        what.append(f"layer {spec.on_layer!r}")
    if theirs is not job:
        what.append(f"job {theirs.spec.name!r}")
    how = {"each_frame": ", frame by frame", "any_frame": ", any frame"}.get(spec.when, "")
    failed, pending = tally[FAILED], tally[PENDING]
    progress = f"{pending} of {counted(sum(tally), 'frame')} to go"
    text = f"It waits for {' of '.join(what)}{how}: {progress}"
    if not failed or spec.on == "any":
        paused = (theirs.paused and theirs is not job) or any(
            layer.paused for layer in layers_of(gate.awaited)
        )
        if any(layer.parked for layer in layers_of(gate.awaited)):
            return f"{text}, and that is parked."
        return text + (", and that is paused." if paused else ".")
    fate = "were killed" if theirs.killed else "are dead, or wait for dead ones"
    satisfy = f"cuefarm depend satisfy {job.id[:SHORT_ID] or 'JOB'} {gate.rule.number}"
    return f"{text}, and {failed} {fate}. Retry or eat those, or run `{satisfy}`."
