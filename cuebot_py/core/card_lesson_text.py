"""Says what a layer has learned of its cards, from what, and what that gains."""

from cuebot_py.core.card_lessons import MARGIN_TO_RISE, CardLesson
from cuebot_py.core.jobs import Lessons
from cuefarm.values.units import counted, format_size

_MEASURING = "Its frames take whole cards until one has succeeded and shown what it uses."
_UNMEASURED = (
    "Its frames take whole cards, since none that succeeded was seen to use one alone. MIG "
    "instances, declared cards and older agents show nothing."
)
_RAISED = "A frame that ran short raised its GPU memory. Setting gpu_share again undoes that."
_POOL_SETTINGS = ("max_tenants", "slices")


def lessons_text(lessons: Lessons, least_mib: int) -> str:
    """Describes a layer with `gpu_share="auto"`."""
    if not lessons.cards:
        return _UNMEASURED if lessons.successes else _MEASURING
    text = " ".join(
        f"On {model}, {counted(each.frames, 'frame')} kept the card busy {each.duty:.0%} of the "
        f"time and used up to {format_size(each.peak_mib)}, so {_choice(each, least_mib)}."
        f"{host_text(each, each.tenants)}"
        for model, each in sorted(lessons.cards.items())
    )
    return f"{text} {_RAISED}" if lessons.gpu_memory_mib else text


def host_text(lesson: CardLesson, tenants: int) -> str:
    """Says, after a space, if the host or its pool allows fewer tenants than this."""
    if tenants == 1 or lesson.host_room >= tenants:
        return ""
    if lesson.short_of in _POOL_SETTINGS:
        return (
            f" But its pool's {lesson.short_of} setting allows only {lesson.host_room} to a card."
        )
    return (
        f" But its host has the {lesson.short_of} for only {max(lesson.host_room, 1)} to a card. "
        f"Lower the layer's {lesson.short_of} to gain more."
    )


def _choice(lesson: CardLesson, least_mib: int) -> str:
    if lesson.card_mib < least_mib:
        return f"each takes a whole one, if it has {format_size(least_mib)}"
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
    if lesson.by_memory(least_mib, MARGIN_TO_RISE) > lesson.tenants:
        return text
    text += "; the card's memory has no room for more"
    if lesson.peak_mib * MARGIN_TO_RISE >= max(lesson.guessed_mib, least_mib):
        return text
    if lesson.guessed_mib > least_mib:
        return f"{text}, since a frame ran out of it"
    return f"{text}, since each frame books at least {format_size(least_mib)}"
