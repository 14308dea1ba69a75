"""What a frame needs of a host, as a layer or a service states it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from cuefarm.errors import InvalidInput
from cuefarm.values.checks import check_choice, check_name, check_tag, check_whole, text_list
from cuefarm.values.units import (
    MAX_CORES,
    MAX_MIB,
    MILLI,
    parse_cores,
    parse_size,
    with_decimal_point,
)

MAX_GPUS = 64
GPU_LINKS = ("nvlink", "switch", "numa")
"""Closest first. The distance between two cards is a position here, or `FAR`."""
FAR = len(GPU_LINKS)
BY_MEMORY = 0
"""The `gpu_milli` of a frame that shares a card and books none of its compute."""

_NUMBER = re.compile(r"(\d{1,9}\.?\d{0,20}|\.\d{1,20})\s*(%)?|\d{1,9}/[1-9]\d{0,8}", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Needs:
    """None and () mean that nothing was stated."""

    millicores: int | None = None
    whole_host: bool = False
    memory_mib: int | None = None
    gpus: int | None = None
    gpu_milli: int | None = None
    """Of each card. Stating it is what allows the card to be shared."""
    gpu_memory_mib: int | None = None
    gpu_models: tuple[str, ...] = ()
    gpu_link: str | None = None
    tags: tuple[str, ...] = ()

    @property
    def cards(self) -> int:
        stated = self.gpu_milli is not None or self.gpu_memory_mib or self.gpu_models
        return int(bool(stated or self.gpu_link)) if self.gpus is None else self.gpus


def parse_needs(
    *,
    cores: object = None,
    memory: object = None,
    gpus: object = None,
    gpu_share: object = None,
    gpu_memory: object = None,
    gpu_model: str | Iterable[str] | None = None,
    gpu_link: object = None,
    tags: str | Iterable[str] | None = None,
) -> Needs:
    whole_host = str(cores).strip().lower() == "all"
    count, gpu_milli = _parse_gpus(gpus, gpu_share)
    return Needs(
        millicores=None if cores is None or whole_host else parse_cores(cores),
        whole_host=whole_host,
        memory_mib=None if memory is None else parse_size(memory, "memory"),
        gpus=count,
        gpu_milli=gpu_milli,
        gpu_memory_mib=None if gpu_memory is None else parse_size(gpu_memory, "gpu_memory"),
        gpu_models=text_list(gpu_model, "gpu_model"),
        gpu_link=None if gpu_link is None else check_choice(gpu_link, "gpu_link", GPU_LINKS),
        tags=text_list(tags, "tags"),
    )


NEEDS_KEYS = tuple(parse_needs.__kwdefaults__ or ())


def check_needs(needs: Needs, *, complete: bool = True) -> None:
    """They are not `complete` while a service has yet to fill them in."""
    for field, low, high in (
        ("millicores", 1, MAX_CORES * MILLI),
        ("memory_mib", 1, MAX_MIB),
        ("gpus", 0, MAX_GPUS),
        ("gpu_milli", BY_MEMORY, MILLI - 1),
        ("gpu_memory_mib", 1, MAX_MIB),
    ):
        if (value := getattr(needs, field)) is not None:
            check_whole(value, field, low, high)
    for pattern in needs.gpu_models:
        check_name(pattern, "gpu_model")
    for alternatives in needs.tags:
        for tag in alternatives.split("|"):
            check_tag(tag)
    if needs.gpu_link not in (None, *GPU_LINKS):
        raise InvalidInput(f"gpu_link {needs.gpu_link!r} is none of {', '.join(GPU_LINKS)}.")
    other_fields = needs.gpu_milli is not None or needs.gpu_memory_mib or needs.gpu_models
    if needs.gpus == 0 and (other_fields or needs.gpu_link):
        raise InvalidInput("gpus is 0, yet another GPU field is set. Drop one or the other.")
    if complete and needs.gpu_milli == BY_MEMORY and not needs.gpu_memory_mib:
        raise InvalidInput("gpu_share 'memory' shares by gpu_memory, which is not set. Set it.")


def _parse_gpus(gpus: object, share: object) -> tuple[int | None, int | None]:
    if "," in str(gpus):
        raise InvalidInput(
            f"gpus {gpus!r} could be a list of cards or a fraction. Give how many cards, such as "
            "2, or a share, such as 0.5. The farm chooses which."
        )
    count = None if gpus is None else _parse_number(gpus, "gpus", "2, 0.25 or 1/3")
    if count is None or count.denominator == 1:
        return None if count is None else int(count), None if share is None else _parse_share(share)
    if count > 1:
        raise InvalidInput(
            f"gpus {gpus} is not whole. For a part of each of several cards, set gpu_share."
        )
    if share is not None:
        raise InvalidInput(f"gpus {gpus} is already a share. Unset gpu_share, or make gpus whole.")
    return 1, _parse_share(gpus)


def _parse_share(share: object) -> int:
    if str(share).strip().lower() == "memory":
        return BY_MEMORY
    fraction = _parse_number(share, "gpu_share", "0.25, 1/3 or 'memory'")
    if not 0 < fraction < 1:
        raise InvalidInput(
            f"gpu_share {share} must be above 0 and below 1. Leave it out to take whole cards."
        )
    # Downwards, so that six sixths fit on a card, but not for a float's last digit.
    return min(max(math.floor(fraction * MILLI + 1e-6), 1), MILLI - 1)


def _parse_number(value: object, field: str, examples: str) -> Fraction:
    if not (match := _NUMBER.fullmatch(with_decimal_point(value, field))):
        raise InvalidInput(f"{field} {value!r} is not valid. Write it like {examples}.")
    return Fraction(match[1] or match[0]) / (100 if match[2] else 1)
