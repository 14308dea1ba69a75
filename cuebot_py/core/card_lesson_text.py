"""Says what a layer has learned of its cards, from what, and what that gains."""

from collections.abc import Mapping

from cuebot_py.core.card_lessons import MARGIN_TO_RISE, CardLesson
from cuefarm.values.units import counted, format_size

_MEASURING = "Its frames take whole cards until one has finished and shown what it uses."


def lessons_text(lessons: Mapping[str, CardLesson], least_mib: int) -> str:
    """Describes a layer with `gpu_share="auto"`. `lessons` is by the model of card."""
    sentences = [
        f"On {model}, {counted(each.frames, 'frame')} kept the card busy {each.duty:.0%} of the "
        f"time and used up to {format_size(each.peak_mib)}, so {_choice(each, least_mib)}."
        f"{host_text(each, each.tenants)}"
        for model, each in sorted(lessons.items())
    ]
    return " ".join(sentences) or _MEASURING


def host_text(lesson: CardLesson, tenants: int) -> str:
    """Says, after a space, if the host's cores or memory allow fewer tenants than this."""
    if tenants == 1 or lesson.host_room >= tenants:
        return ""
    return (
        f" But its host has the {lesson.short_of} for only {max(lesson.host_room, 1)} to a card. "
        f"Lower the layer's {lesson.short_of} to gain more."
    )


def _choice(lesson: CardLesson, least_mib: int) -> str:
    if lesson.tenants == 1:
        text = "each takes a whole one"
    elif lesson.tried:
        text = (
            f"{lesson.tenants} share one, which gives {lesson.gain:.1f} times the frames of a "
            "whole card"
        )
    else:
        text = f"{lesson.tenants} share one"
    if lesson.tenants >= lesson.by_duty:
        return text
    if lesson.tenants == lesson.most_tenants:
        return f"{text}; more were tried, and gained nothing"
    has_no_room = lesson.by_memory(least_mib, MARGIN_TO_RISE) <= lesson.tenants
    return f"{text}; the card's memory has no room for more" if has_no_room else text
