"""Why a layer's frames wait, in words for a wrangler."""

import numpy as np

from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.scheduling.fit import Misfit, card_conditions, misfits
from cuebot_py.scheduling.headroom import leaves_headroom
from cuebot_py.scheduling.scheduler import Scheduler
from cuebot_py.scheduling.shape import Shape, Shapes, Tenancy
from cuebot_py.scheduling.table import View
from cuefarm.records import Wait
from cuefarm.units import MILLI, counted, format_size

_NAMED_HOSTS = 3
_LINKS = {"nvlink": "joined by NVLink", "switch": "on one PCIe switch", "numa": "on one NUMA node"}


def explain(scheduler: Scheduler, job: Job) -> list[Wait]:
    return [_wait(scheduler, layer) for layer in job.layers if layer.counts[FrameState.WAITING]]


def _wait(scheduler: Scheduler, layer: Layer) -> Wait:
    groups, fitting = _blame(scheduler, Shape.of(layer))
    passing = [misfit for misfit in groups if not misfit.lasting]
    clauses = "; ".join(
        f"{_describe(misfit, layer, groups[misfit])} ({_listed(_names(groups[misfit]))})"
        for misfit in passing or [*groups][::-1]
    )
    if layer.job.paused or layer.paused:
        reason = f"The {'job' if layer.job.paused else 'layer'} is paused. Resume it."
    elif fitting:
        raise AssertionError(f"a frame waits although it fits {fitting}")
    elif not groups:
        reason = "The farm has no host. Start `cuefarm agent` on one."
    elif passing:
        reason = f"The hosts that suit it are not available: {clauses}."
    else:
        reason = f"It can never fit: {clauses}. Ask for less, or add a host."
    return Wait(layer.spec.name, layer.counts[FrameState.WAITING], reason, not (passing or fitting))


def _blame(scheduler: Scheduler, shape: Shape) -> tuple[dict[Misfit, View], list[str]]:
    """The hosts by their first misfit, and the names of those that have none."""
    view = scheduler.table.view()
    conditions = dict(misfits(Shapes([shape]), view))
    conditions[Misfit.HEADROOM] = leaves_headroom(shape, view, scheduler.waiting_for_gpus)
    groups, left = {}, np.ones(len(view), bool)
    for misfit in filter(conditions.__contains__, Misfit):
        met = conditions[misfit].ravel()
        if (blamed := np.flatnonzero(left & ~met)).size:
            groups[misfit] = view.take(blamed)
        left &= met
    return groups, _names(view.take(np.flatnonzero(left)))


def _describe(misfit: Misfit, layer: Layer, view: View) -> str:
    shape = Shape.of(layer)
    cores, memory = counted(shape.millicores / MILLI, "core"), format_size(shape.memory_mib)
    match misfit:
        case Misfit.POOL:
            return f"it runs only in pool {shape.pool!r}"
        case Misfit.TAGS:
            return f"it needs the tag{'s' if shape.tags[1:] else ''} {', '.join(shape.tags)}"
        case Misfit.CORES:
            return f"it needs {cores}, and the most is {view.hosts.millicores.max() / MILLI:g}"
        case Misfit.MEMORY:
            most = format_size(view.hosts.memory_mib.max())
            return f"it needs {memory} of memory, and the most is {most}"
        case Misfit.AWAY:
            return "not connected"
        case Misfit.LOCKED:
            return "locked"
        case Misfit.STRAYS:
            return "frames from before an outage are still being stopped"
        case Misfit.REFUSED:
            return f"refused, as {layer.refusals[_names(view)[0]]}"
        case Misfit.CORES_BUSY:
            left = "the whole host" if shape.whole_host else cores
            return f"other frames leave less than {left} free"
        case Misfit.MEMORY_BUSY:
            return f"other frames leave less than {memory} of memory free"
        case Misfit.HEADROOM:
            return "the free cores and memory are kept for idle cards, while GPU work is queued"
        case _:
            return _describe_cards(misfit, shape, _LINKS.get(layer.spec.gpu_link or "", ""), view)


def _describe_cards(misfit: Misfit, shape: Shape, link: str, view: View) -> str:
    cards, memory = counted(shape.gpus, "GPU"), format_size(shape.gpu_memory_mib)
    conditions = dict(card_conditions(Shapes([shape]), view))
    countable = conditions[Misfit.GPU_COUNT][0]
    match misfit:
        case Misfit.GPU_COUNT:
            most = countable.sum(axis=0).max()
            if view.cards.mig.any():
                return f"it needs {cards}, and a frame can have only one MIG instance"
            return f"it needs {cards}, and {f'the most is {most}' if most else 'there is none'}"
        case Misfit.GPU_MODEL:
            models = {card.model for row in view.hosts.row for card in view.table.cards[row]}
            wanted, known = " or ".join(map(repr, shape.gpu_models)), ", ".join(sorted(models))
            return f"it needs {cards} matching {wanted}, and the models are {known}"
        case Misfit.GPU_MEMORY:
            sizes = view.cards.memory_mib * (countable & conditions[Misfit.GPU_MODEL][0])
            largest = format_size(np.sort(sizes, axis=0)[-shape.gpus].max())
            if any(view.table.pools[row].card_memory_mib for row in view.hosts.row):
                largest += " that its pool's card_memory allows"
            if shape.gpus == 1:
                return f"it needs {memory} on a card, and the largest has {largest}"
            return f"it needs {shape.gpus} cards of {memory}, and the best set has {largest} each"
        case Misfit.GPU_SHARING:
            return "it shares cards, and these are in exclusive-process mode"
        case Misfit.GPU_LINK:
            return f"it needs {cards} {link}, and no such set is known"
        case Misfit.GPUS_OUT:
            return "the cards that it needs are locked or quarantined"
        case Misfit.GPUS_BUSY if shape.tenancy is Tenancy.ALONE:
            return f"other frames leave less than {cards} free"
        case Misfit.GPUS_BUSY:
            full = (view.cards.tenants >= view.hosts.max_tenants).any()
            limit = ", or are as many as the pool's max_tenants" if full else ""
            return f"other frames leave less than its share of {cards} free{limit}"
        case Misfit.GPU_MEMORY_BUSY:
            outside = view.cards.memory_unbooked.max()
            also = f", with up to {format_size(outside)} in use outside any booking" * bool(outside)
            amount = memory if shape.gpu_memory_mib else "its share"
            return f"less than {amount} of a card's memory is free{also}"
        case _:
            return f"other frames leave no {cards} {link} free"


def _names(view: View) -> list[str]:
    return sorted(view.table.hosts[row].name for row in view.hosts.row)


def _listed(names: list[str]) -> str:
    first, others = ", ".join(names[:_NAMED_HOSTS]), len(names) - _NAMED_HOSTS
    return f"{first} and {others:,} more" if others > 0 else first
