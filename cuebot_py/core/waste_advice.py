"""Says how a layer could leave less of its cards unused, with the command that does it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from cuebot_py.core.card_lesson_text import host_text
from cuebot_py.core.card_lessons import MARGIN_TO_RISE, CardLesson
from cuefarm.model.needs import AUTO_SHARE
from cuefarm.model.records import SHORT_ID
from cuefarm.values.units import format_size

_MOSTLY_USED = 0.7
"""A layer that uses more than this of what it books has little to gain from sharing."""
_SMALLER = 0.8
"""A card is smaller than another if it has at most this much of its memory."""


@dataclass(frozen=True, slots=True)
class LayerUse:
    """What one layer's ended attempts booked and used of their cards, and how it stands now."""

    job_id: str
    layer: str
    is_finished: bool
    gpus: int
    gpu_milli: int | None
    gpu_models: tuple[str, ...]
    booked_seconds: float
    used_seconds: float
    peak_mib: int
    """The most that a frame used of each card."""
    card_mib: int
    """The largest card that a frame had."""
    never_opened: bool
    """Whether no attempt was seen to use a card, and some ran long enough to tell."""
    lessons: Mapping[str, CardLesson]


def advice_for(use: LayerUse, card_sizes: Mapping[str, int]) -> str | None:
    """Returns the advice for a layer, if there is any. `card_sizes` has the farm's, by model."""
    if not use.gpus:
        return None  # it has been mended
    if use.never_opened:
        return f"It never used its card. Take none: {_command(use, '--gpus 0')}"
    if not use.peak_mib:
        return None
    peak, part = format_size(use.peak_mib), use.used_seconds / use.booked_seconds
    needed, lessons = use.peak_mib * MARGIN_TO_RISE, use.lessons.values()
    if use.gpu_milli == AUTO_SHARE:
        if short := "".join(sorted({host_text(each, each.tenants) for each in lessons})):
            return f"It shares its cards.{short}"
    elif part <= _MOSTLY_USED and 2 * needed <= use.card_mib:
        short = max((host_text(each, each.by_duty) for each in lessons), default="")
        return (
            f"It used {part:.0%} of what it booked, and {peak}. Share the card: "
            f"{_command(use, '--gpu-share auto')}{short}"
        )
    smaller = {m: mib for m, mib in card_sizes.items() if needed <= mib <= use.card_mib * _SMALLER}
    is_shared = any(each.tenants > 1 for each in lessons) and use.gpu_milli == AUTO_SHARE
    if not smaller or is_shared or (use.gpu_models and {*use.gpu_models} <= smaller.keys()):
        return None
    model = min(sorted(smaller), key=smaller.__getitem__)
    return (
        f"It used {peak} of {format_size(use.card_mib)}. Take a smaller card: "
        f"{_command(use, f'--gpu-model {shlex.quote(model)}')}"
    )


def _command(use: LayerUse, option: str) -> str:
    if use.is_finished:
        return f"next time, submit it with `{option}`."
    return f"`cuefarm edit {use.job_id[:SHORT_ID]} --layer {shlex.quote(use.layer)} {option}`."
