"""Whether a frame fits a host. Placement and the explanation of a wait both ask here."""

import fnmatch
import functools
from dataclasses import dataclass
from enum import Enum, auto

from cuebot_py.core.hosts import Card, Host, HostState
from cuebot_py.core.jobs import Layer
from cuefarm.units import MILLI

DEFAULT_MEMORY_MIB = 256


@dataclass(frozen=True, slots=True)
class Shape:
    """What a frame needs of a host. Layers of one shape fit the same hosts."""

    millicores: int
    whole_host: bool
    memory_mib: int
    gpus: int
    gpu_memory_mib: int
    gpu_models: tuple[str, ...]
    tags: tuple[str, ...]
    refused_by: frozenset[str]

    @classmethod
    def of(cls, layer: Layer) -> "Shape":
        spec = layer.spec
        return cls(
            millicores=1 if spec.whole_host else spec.millicores or MILLI,
            whole_host=spec.whole_host,
            memory_mib=spec.memory_mib or DEFAULT_MEMORY_MIB,
            gpus=spec.gpus,
            gpu_memory_mib=spec.gpu_memory_mib or 0,
            gpu_models=spec.gpu_models,
            tags=spec.tags,
            refused_by=frozenset(layer.refusals),
        )


class Misfit(Enum):
    """In the order of checking: what the host lacks for good, then what will pass."""

    TAGS = auto()
    GPU_COUNT = auto()
    GPU_MODEL = auto()
    GPU_MEMORY = auto()
    CORES = auto()
    MEMORY = auto()
    AWAY = auto()
    LOCKED = auto()
    STRAYS = auto()
    REFUSED = auto()
    GPUS_BUSY = auto()
    CORES_BUSY = auto()
    MEMORY_BUSY = auto()

    @property
    def lasting(self) -> bool:
        return self.value < Misfit.AWAY.value


def misfit(shape: Shape, host: Host) -> Misfit | None:
    return _lack(shape, host) or _hindrance(shape, host)


def present_cards(host: Host) -> list[Card]:
    return [card for card in host.cards.values() if not card.missing]


def cards_of_model(shape: Shape, host: Host) -> list[Card]:
    return [card for card in present_cards(host) if _is_model(card.model, shape.gpu_models)]


def suitable_cards(shape: Shape, host: Host) -> list[Card]:
    """Each card must have the memory by itself."""
    cards = cards_of_model(shape, host)
    return [card for card in cards if card.memory_mib.offered >= shape.gpu_memory_mib]


def free_cards(shape: Shape, host: Host) -> list[Card]:
    return [card for card in suitable_cards(shape, host) if not card.gpu_milli.booked]


def _lack(shape: Shape, host: Host) -> Misfit | None:
    if any(set(either.split("|")).isdisjoint(host.tags) for either in shape.tags):
        return Misfit.TAGS
    if shape.gpus and len(suitable_cards(shape, host)) < shape.gpus:
        if len(present_cards(host)) < shape.gpus:
            return Misfit.GPU_COUNT
        enough = len(cards_of_model(shape, host)) >= shape.gpus
        return Misfit.GPU_MEMORY if enough else Misfit.GPU_MODEL
    if host.millicores.offered < shape.millicores:
        return Misfit.CORES
    if host.memory_mib.offered < shape.memory_mib:
        return Misfit.MEMORY
    return None


def _hindrance(shape: Shape, host: Host) -> Misfit | None:
    if host.state is not HostState.UP:
        return Misfit.AWAY
    if host.locked:
        return Misfit.LOCKED
    if host.strays:
        return Misfit.STRAYS
    if host.name in shape.refused_by:
        return Misfit.REFUSED
    if shape.gpus and len(free_cards(shape, host)) < shape.gpus:
        return Misfit.GPUS_BUSY
    if host.millicores.free < shape.millicores or (shape.whole_host and host.attempt_ids):
        return Misfit.CORES_BUSY
    if host.memory_mib.free < shape.memory_mib:
        return Misfit.MEMORY_BUSY
    return None


@functools.lru_cache(maxsize=4096)
def _is_model(model: str, patterns: tuple[str, ...]) -> bool:
    return not patterns or any(fnmatch.fnmatchcase(model.lower(), p.lower()) for p in patterns)
