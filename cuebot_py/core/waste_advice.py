"""Says how a layer could leave less of its cards unused, with the command that does it."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from cuebot_py.core.card_lesson_text import host_text
from cuebot_py.core.card_lessons import MARGIN_TO_RISE
from cuebot_py.core.hosts import has_tags
from cuebot_py.core.jobs import Lessons
from cuefarm.model.needs import AUTO_SHARE, Needs
from cuefarm.model.records.jobs import SHORT_ID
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
    needs: Needs
    pool: str | None
    booked_seconds: float
    used_seconds: float
    peak_mib: int
    """The most that a frame used of each card."""
    card_mib: int
    """The largest card that a frame had."""
    never_opened: bool
    """Whether no attempt was seen to use a card, and one that succeeded ran long enough to tell."""
    lessons: Lessons

    @property
    def needed_mib(self) -> int:
        """The memory to allow each frame. A frame that ran short never reached its true peak."""
        guesses = (each.guessed_mib for each in self.lessons.cards.values())
        return max(int(self.peak_mib * MARGIN_TO_RISE), self.lessons.gpu_memory_mib, *guesses)

    @property
    def states_too_much(self) -> bool:
        return (self.needs.gpu_memory_mib or 0) > self.needed_mib


@dataclass(frozen=True, slots=True)
class CardSet:
    """The cards of one model and size in a host, with what else the host offers."""

    model: str
    card_mib: int
    count: int
    pool: str
    tags: tuple[str, ...]
    millicores: int
    memory_mib: int


def advice_for(use: LayerUse, card_sets: Iterable[CardSet]) -> str | None:
    """Returns the advice for a layer, if there is any. `card_sets` are those of the farm."""
    if not use.needs.cards:
        return None  # it has been mended
    if use.never_opened:
        return f"It never used its card. Take none: {_command(use, '--gpus 0')}"
    return (_to_share(use) or _to_a_smaller_card(use, card_sets)) if use.peak_mib else None


def _to_share(use: LayerUse) -> str | None:
    peak, part = format_size(use.peak_mib), use.used_seconds / use.booked_seconds
    lessons = use.lessons.cards.values()
    if use.needs.gpu_milli == AUTO_SHARE:
        if short := "".join(sorted({host_text(each, each.tenants) for each in lessons})):
            return f"It shares its cards.{short}"
        if use.states_too_much and any(
            min(each.by_duty, each.most_tenants, each.by_memory(use.needed_mib)) > each.tenants
            for each in lessons
        ):
            return (
                f"It used {peak}, and its gpu_memory keeps more frames from sharing a card. "
                f"Ask for less: {_command(use, *_less_memory(use))}"
            )
    elif part <= _MOSTLY_USED and 2 * use.needed_mib <= use.card_mib:
        short = max((host_text(each, each.by_duty) for each in lessons), default="")
        return (
            f"It used {part:.0%} of what it booked, and {peak}. Share the card: "
            f"{_command(use, '--gpu-share auto', *_less_memory(use))}{short}"
        )
    return None


def _to_a_smaller_card(use: LayerUse, card_sets: Iterable[CardSet]) -> str | None:
    needs, is_shared = use.needs, any(each.tenants > 1 for each in use.lessons.cards.values())
    if is_shared if needs.gpu_milli == AUTO_SHARE else needs.gpu_milli is not None:
        return None  # its share would shrink with the card
    smaller = sorted(
        (each.card_mib, each.model)
        for each in card_sets
        if use.needed_mib <= each.card_mib <= use.card_mib * _SMALLER and _suits(each, use)
    )
    if not smaller or (needs.gpu_models and {*needs.gpu_models} <= {m for _, m in smaller}):
        return None
    return (
        f"It used {format_size(use.peak_mib)} of {format_size(use.card_mib)}. Take a smaller card: "
        f"{_command(use, f'--gpu-model {shlex.quote(smaller[0][1])}', *_less_memory(use))}"
    )


def _suits(cards: CardSet, use: LayerUse) -> bool:
    """Returns whether the host of these cards has what else the layer asks for."""
    needs = use.needs
    return (
        cards.count >= needs.cards
        and use.pool in (None, cards.pool)
        and has_tags(needs.tags, cards.tags)
        and cards.millicores >= (needs.millicores or 0)
        and cards.memory_mib >= max(needs.memory_mib or 0, use.lessons.memory_mib)
    )


def _less_memory(use: LayerUse) -> list[str]:
    """Returns the option that lowers a stated `gpu_memory`, which would defeat other advice."""
    return [f"--gpu-memory {format_size(use.needed_mib)}"] if use.states_too_much else []


def _command(use: LayerUse, *options: str) -> str:
    listed = " ".join(options)
    if use.is_finished:
        return f"next time, submit it with `{listed}`."
    return f"`cuefarm edit {use.job_id[:SHORT_ID]} --layer {shlex.quote(use.layer)} {listed}`."
