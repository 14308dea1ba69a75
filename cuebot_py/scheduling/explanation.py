"""Why a layer's frames wait, in words for a wrangler."""

from collections import defaultdict

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host
from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.scheduling.fit import Misfit, Shape, cards_of_model, misfit, present_cards
from cuefarm.records import Wait
from cuefarm.units import MILLI, counted, format_size

_NAMED_HOSTS = 3


def explain(farm: Farm, job: Job) -> list[Wait]:
    return [
        Wait(layer.spec.name, waiting, _reason(farm, layer), _never_fits(farm, layer))
        for layer in job.layers
        if (waiting := layer.counts[FrameState.WAITING])
    ]


def _never_fits(farm: Farm, layer: Layer) -> bool:
    shape = Shape.of(layer)
    return all((problem := misfit(shape, host)) and problem.lasting for host in farm.hosts.values())


def _reason(farm: Farm, layer: Layer) -> str:
    if layer.job.paused or layer.paused:
        return f"The {'job' if layer.job.paused else 'layer'} is paused. Resume it."
    if not farm.hosts:
        return "The farm has no host. Start `cuefarm agent` on one."
    shape = Shape.of(layer)
    groups: dict[Misfit, list[Host]] = defaultdict(list)
    for _, host in sorted(farm.hosts.items()):
        problem = misfit(shape, host)
        assert problem, f"a frame waits although it fits {host.name}"
        groups[problem].append(host)
    passing = [problem for problem in Misfit if problem in groups and not problem.lasting]
    clauses = "; ".join(
        f"{_describe(problem, layer, groups[problem])} ({_names(groups[problem])})"
        for problem in passing or [problem for problem in reversed(Misfit) if problem in groups]
    )
    if passing:
        return f"The hosts that suit it are not available: {clauses}."
    return f"It can never fit: {clauses}. Ask for less, or add a host."


def _describe(problem: Misfit, layer: Layer, hosts: list[Host]) -> str:
    shape = Shape.of(layer)
    cores, memory = counted(shape.millicores / MILLI, "core"), format_size(shape.memory_mib)
    cards = counted(shape.gpus, "GPU")
    match problem:
        case Misfit.TAGS:
            return f"it needs the tag{'s' if shape.tags[1:] else ''} {', '.join(shape.tags)}"
        case Misfit.GPU_COUNT:
            most = max(len(present_cards(host)) for host in hosts)
            return f"it needs {cards}, and {f'the most is {most}' if most else 'there is none'}"
        case Misfit.GPU_MODEL:
            models = sorted({card.model for host in hosts for card in present_cards(host)})
            wanted = " or ".join(map(repr, shape.gpu_models))
            return f"it needs {cards} matching {wanted}, and the models are {', '.join(models)}"
        case Misfit.GPU_MEMORY:
            largest = format_size(max(_card_memory(shape, host) for host in hosts))
            needed = format_size(shape.gpu_memory_mib)
            if shape.gpus == 1:
                return f"it needs {needed} on a card, and the largest has {largest}"
            return f"it needs {shape.gpus} cards of {needed}, and the best set has {largest} each"
        case Misfit.CORES:
            most = max(host.millicores.offered for host in hosts)
            return f"it needs {cores}, and the most is {most / MILLI:g}"
        case Misfit.MEMORY:
            most = max(host.memory_mib.offered for host in hosts)
            return f"it needs {memory} of memory, and the most is {format_size(most)}"
        case Misfit.AWAY:
            return "not connected"
        case Misfit.LOCKED:
            return "locked"
        case Misfit.STRAYS:
            return "frames from before an outage are still being stopped"
        case Misfit.REFUSED:
            return f"refused, as {layer.refusals[hosts[0].name]}"
        case Misfit.GPUS_BUSY:
            return f"other frames leave less than {cards} free"
        case Misfit.CORES_BUSY:
            left = "the whole host" if shape.whole_host else cores
            return f"other frames leave less than {left} free"
        case Misfit.MEMORY_BUSY:
            return f"other frames leave less than {memory} of memory free"


def _card_memory(shape: Shape, host: Host) -> int:
    """The most that the host has on each of as many cards as are needed."""
    return sorted(card.memory_mib.offered for card in cards_of_model(shape, host))[-shape.gpus]


def _names(hosts: list[Host]) -> str:
    names = ", ".join(host.name for host in hosts[:_NAMED_HOSTS])
    others = len(hosts) - _NAMED_HOSTS
    return f"{names} and {others:,} more" if others > 0 else names
