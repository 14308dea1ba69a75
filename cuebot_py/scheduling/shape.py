"""What a frame needs of a host. Layers of one shape fit the same hosts."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from cuebot_py.core.jobs import Layer
from cuebot_py.scheduling.table import Numbers
from cuefarm.model.capabilities import needed_by
from cuefarm.model.needs import BY_MEMORY, FAR, GPU_LINKS
from cuefarm.values.units import MILLI

SLICE_SLACK_MILLI = 6
"""The most by which slices round a share down, so that 0.67 is two of three."""


class Tenancy(IntEnum):
    """How a frame uses a card, which decides how much of the card's memory it books."""

    ALONE = 0
    STATED_MEMORY = 1
    MEMORY_BY_SHARE = 2


class ModelShare(NamedTuple):
    """The measured share of one model of card, and the size of card for which it was chosen."""

    model: str
    gpu_milli: int
    card_mib: int


@dataclass(frozen=True, slots=True)
class Shape:
    """Everything that a frame asks of a host, with defaults and the layer's lessons applied."""

    millicores: int
    memory_mib: int
    whole_host: bool = False
    gpus: int = 0
    gpu_milli: int = MILLI
    model_shares: tuple[ModelShare, ...] = ()
    """Measured shares by model, of which `gpu_milli` is the least. Other cards are taken whole."""
    gpu_memory_mib: int = 0
    gpu_models: tuple[str, ...] = ()
    distance: int = FAR
    """The most that any two of its cards may be apart."""
    pool: str | None = None
    tags: tuple[str, ...] = ()
    capabilities: frozenset[str] = frozenset()
    limits: tuple[str, ...] = ()
    refused_by: frozenset[str] = frozenset()
    os: str | None = None
    """As in `LayerSpec`."""
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", hash(_FIELDS(self)))

    def __hash__(self) -> int:
        return self._hash

    @classmethod
    def of(cls, layer: Layer) -> "Shape":
        spec, lessons = layer.spec, layer.lessons
        shares: tuple[ModelShare, ...] = ()
        gpu_milli = MILLI if spec.gpu_milli is None or lessons.outgrew_sharing else spec.gpu_milli
        if layer.has_auto_share:
            shares = tuple(
                ModelShare(model, lesson.gpu_milli, lesson.card_mib)
                for model, lesson in sorted(lessons.cards.items())
                if lesson.tenants > 1
            )
            gpu_milli = min((share.gpu_milli for share in shares), default=MILLI)
        shape = cls(
            millicores=1 if spec.whole_host else spec.millicores or MILLI,
            memory_mib=layer.least_memory_mib,
            whole_host=spec.whole_host,
            gpus=spec.cards,
            gpu_milli=gpu_milli,
            model_shares=shares,
            gpu_memory_mib=layer.least_gpu_memory_mib,
            gpu_models=spec.gpu_models,
            distance=GPU_LINKS.index(spec.gpu_link) if spec.gpu_link and spec.cards > 1 else FAR,
            pool=spec.pool,
            tags=spec.tags,
            capabilities=needed_by(spec),
            limits=spec.limits,
            refused_by=frozenset(layer.refusals),
            os=spec.os,
        )
        return _interned(shape)

    @property
    def least(self) -> tuple[int, int]:
        """The least that a frame counts as on any host, in millicores and thousandths of cards."""
        each = (
            self.gpu_milli
            if self.gpu_milli == MILLI
            else max(self.gpu_milli - SLICE_SLACK_MILLI, 1)
        )
        return self.millicores, self.gpus * each

    def on_whole_cards(self) -> "Shape":
        return _interned(replace(self, gpu_milli=MILLI, model_shares=()))

    def for_layouts(self) -> "Shape":
        """Returns the shape less what a host's layout does not decide, so that many become one."""
        return _for_layouts(self)

    @property
    def tenancy(self) -> Tenancy:
        if self.gpu_milli == MILLI:
            return Tenancy.ALONE
        stated = (self.gpu_memory_mib and not self.model_shares) or self.gpu_milli == BY_MEMORY
        return Tenancy.STATED_MEMORY if stated else Tenancy.MEMORY_BY_SHARE


_FIELDS = operator.attrgetter(*(each.name for each in fields(Shape) if each.init))


@functools.lru_cache(maxsize=10_000)
def _interned(shape: Shape) -> Shape:
    """Interns a shape, since they are keys all over and a dictionary tests identity first."""
    return shape


@functools.lru_cache(maxsize=10_000)
def _for_layouts(shape: Shape) -> Shape:
    no_amounts = replace(shape, millicores=0, memory_mib=0, whole_host=False)
    return _interned(replace(no_amounts, distance=FAR, limits=(), refused_by=frozenset()))


class Shapes:
    """Several shapes side by side, as arrays.

    Each number is shaped (shapes, 1, 1), to broadcast against (cards, hosts).

    A field on which they all agree is kept once, so that it is tested once.
    """

    def __init__(self, shapes: Sequence[Shape]) -> None:
        def values(name: str) -> tuple[Any, ...]:
            listed = tuple(getattr(shape, name) for shape in shapes)
            return listed[:1] if len(set(listed)) == 1 else listed

        def column(name: str) -> Numbers:
            return np.array(values(name), int).reshape(-1, 1, 1)

        self.each = shapes
        self.millicores = column("millicores")
        self.memory_mib = column("memory_mib")
        self.whole_host = column("whole_host")
        self.gpus = column("gpus")
        self.gpu_milli = column("gpu_milli")
        self.gpu_memory_mib = column("gpu_memory_mib")
        self.gpu_models: tuple[tuple[str, ...], ...] = values("gpu_models")
        self.pools: tuple[str | None, ...] = values("pool")
        self.tags: tuple[tuple[str, ...], ...] = values("tags")
        self.systems: tuple[str | None, ...] = values("os")
        self.capabilities: tuple[frozenset[str], ...] = values("capabilities")
        self.linked = [row for row, shape in enumerate(shapes) if shape.distance < FAR]
        self.measured = [row for row, shape in enumerate(shapes) if shape.model_shares]
        self.refused = [row for row, shape in enumerate(shapes) if shape.refused_by]


@functools.lru_cache(maxsize=1024)
def side_by_side(*shapes: Shape) -> Shapes:
    """Returns `Shapes` for these, from a cache."""
    return Shapes(shapes)
