"""What a frame needs of a host, as a layer or a service states it."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

from cuefarm.values.checks import check_name, check_tag, check_text, check_whole
from cuefarm.values.faults import invalid, naming_field
from cuefarm.values.templates import tokens_in
from cuefarm.values.units import (
    MAX_CORES,
    MAX_MIB,
    MILLI,
    parse_cores,
    with_decimal_point,
)

DEFAULT_MEMORY_MIB = 256
MAX_GPUS = 64
MAX_WRAPPER_BYTES = 10_000
GPU_LINKS = ("nvlink", "switch", "numa")
"""Closest first. The distance between two cards is a position here, or `FAR`."""
FAR = len(GPU_LINKS)
BY_MEMORY = 0
"""The `gpu_milli` of a frame that shares a card and books none of its compute."""
AUTO_SHARE = -1
"""The `gpu_milli` of a frame whose share the farm measures. An older dispatcher refuses it."""

_SHARE_WORDS = {"memory": BY_MEMORY, "auto": AUTO_SHARE}
_NUMBER = re.compile(r"(\d{1,9}\.?\d{0,20}|\.\d{1,20})\s*(%)?|\d{1,9}/[1-9]\d{0,8}", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Needs:
    """What each frame of a layer asks of a host. None and () mean that nothing was stated."""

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
    wrapper: tuple[str, ...] = ()
    """The words before each of its commands, which give it its software."""

    @property
    def cards(self) -> int:
        stated = self.gpu_milli is not None or self.gpu_memory_mib or self.gpu_models
        return int(bool(stated or self.gpu_link)) if self.gpus is None else self.gpus


def check_needs(needs: Needs, *, complete: bool = True) -> None:
    """Refuses needs that are out of range or at odds.

    They are not `complete` while a service has yet to fill them in.
    """
    for key, attribute, low, high in (
        ("cores", "millicores", 1, MAX_CORES * MILLI),
        ("memory", "memory_mib", 1, MAX_MIB),
        ("gpus", "gpus", 0, MAX_GPUS),
        ("gpu_share", "gpu_milli", AUTO_SHARE, MILLI - 1),
        ("gpu_memory", "gpu_memory_mib", 1, MAX_MIB),
    ):
        if (value := getattr(needs, attribute)) is not None:
            with naming_field(key):
                check_whole(value, attribute, low, high)
    _check_wrapper(needs.wrapper)
    for pattern in needs.gpu_models:
        check_name(pattern, "gpu_model")
    for alternatives in needs.tags:
        for tag in alternatives.split("|"):
            check_tag(tag)
    if needs.gpu_link not in (None, *GPU_LINKS):
        raise invalid("gpu_link", f"{needs.gpu_link!r} is none of {', '.join(GPU_LINKS)}.")
    other_fields = needs.gpu_milli is not None or needs.gpu_memory_mib or needs.gpu_models
    if needs.gpus == 0 and (other_fields or needs.gpu_link):
        raise invalid("gpus", "is 0, yet another GPU field is set. Drop one or the other.")
    if complete and needs.gpu_milli == BY_MEMORY and not needs.gpu_memory_mib:
        raise invalid("gpu_share", "'memory' shares by gpu_memory, which is not set. Set it.")


def parse_cores_or_all(cores: object, field: str) -> tuple[int | None, bool]:
    """Returns the millicores, and whether a frame takes a whole host instead."""
    return (None, True) if str(cores).strip().lower() == "all" else (parse_cores(cores), False)


def parse_gpus(gpus: object, field: str) -> tuple[int, int | None]:
    """Returns the number of cards, and the thousandths of one if it is a share."""
    if "," in str(gpus):
        raise invalid(
            "gpus",
            f"{gpus!r} could be a list of cards or a fraction. Give how many cards, such as "
            "2, or a share, such as 0.5. The farm chooses which.",
        )
    if str(gpus).strip().lower() == "auto":
        raise invalid(
            "gpus", "is a number. For a share that the farm measures, set gpu_share to auto."
        )
    count = _parse_number(gpus, field, "2, 0.25 or 1/3")
    if count.denominator == 1:
        return int(count), None
    if count > 1:
        raise invalid(
            "gpus", f"{gpus} is not whole. For a part of each of several cards, set gpu_share."
        )
    return 1, parse_gpu_share(gpus, field)


def parse_gpu_share(share: object, field: str) -> int:
    """Returns the thousandths of each card, `BY_MEMORY` or `AUTO_SHARE`."""
    if (word := str(share).strip().lower()) in _SHARE_WORDS:
        return _SHARE_WORDS[word]
    fraction = _parse_number(share, field, "0.25, 1/3, 'auto' or 'memory'")
    if not 0 < fraction < 1:
        raise invalid(
            "gpu_share", f"{share} must be above 0 and below 1. Leave it out to take whole cards."
        )
    # Downwards, so that six sixths fit on a card, but not for a float's last digit.
    return min(max(math.floor(fraction * MILLI + 1e-6), 1), MILLI - 1)


def check_one_share(gpus: object, share: object) -> None:
    """Refuses a `gpu_share` beside a `gpus` that is a share itself."""
    if gpus is not None and share is not None and parse_gpus(gpus, "gpus")[1] is not None:
        raise invalid("gpus", f"{gpus} is already a share. Unset gpu_share, or make gpus whole.")


def _parse_number(value: object, field: str, examples: str) -> Fraction:
    if not (match := _NUMBER.fullmatch(with_decimal_point(value, field))):
        raise invalid(field, f"{value!r} is not valid. Write it like {examples}.")
    return Fraction(match[1] or match[0]) / (100 if match[2] else 1)


@naming_field("wrapper")
def _check_wrapper(words: tuple[str, ...]) -> None:
    if sum(len(check_text(word, "wrapper").encode()) + 1 for word in words) > MAX_WRAPPER_BYTES:
        raise invalid("wrapper", f"is over {MAX_WRAPPER_BYTES:,} bytes. Use a script.")
    if words and not words[0].strip():
        raise invalid("wrapper", "names no program. Give one, or leave it out.")
    if tokens_in(words) - {"gpus"}:
        raise invalid("wrapper", "has a token for a frame. Put that in the command.")
