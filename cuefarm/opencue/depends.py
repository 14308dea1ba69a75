"""OpenCue's twelve types of depend, as dependency rules."""

from dataclasses import replace
from typing import NamedTuple

from cuefarm.errors import InvalidInput
from cuefarm.model.spec import DependencySpec, LayerSpec
from cuefarm.opencue.names import split_frame_name
from cuefarm.values.ranges import FrameRange

_LEVELS = ("JOB", "LAYER", "FRAME")
_SIDES = {f"{one}_ON_{other}": (one, other) for one in _LEVELS for other in _LEVELS} | {
    "FRAME_BY_FRAME": ("LAYER", "LAYER"),
    "PREVIOUS_FRAME": ("LAYER", "LAYER"),
    "LAYER_ON_SIM_FRAME": ("LAYER", "FRAME"),
}


class Side(NamedTuple):
    """What waits, or what is waited for."""

    layer: str | None = None
    frame: int | None = None


def sides_of(kind: str, names: tuple[str, str], on_names: tuple[str, str]) -> tuple[Side, Side]:
    """Returns the two ends of an OpenCue dependency.

    Each pair is a layer's name and a frame's, of which the type says which count.
    """
    if kind not in _SIDES:
        raise InvalidInput(f"depend type {kind!r} is none of {', '.join(_SIDES)}.")

    def side(level: str, layer: str, frame: str) -> Side:
        if level == "FRAME":
            number, layer = split_frame_name(frame)
            return Side(layer, number)
        if level == "LAYER" and not layer:
            raise InvalidInput(f"a {kind} depend lacks the name of a layer. Add it.")
        return Side(layer if level == "LAYER" else None)

    return side(_SIDES[kind][0], *names), side(_SIDES[kind][1], *on_names)


def rule_between(waiter: Side, on_job: str | None, awaited: Side) -> DependencySpec:
    frames, on_frames = (None if s.frame is None else str(s.frame) for s in (waiter, awaited))
    return DependencySpec(waiter.layer, frames, on_job, awaited.layer, on_frames)


def frame_by_frame(
    rule: DependencySpec, mine: LayerSpec, theirs: LayerSpec
) -> list[DependencySpec]:
    ours, others = FrameRange.parse(mine.frames), FrameRange.parse(theirs.frames)
    if 1 < len(ours) <= mine.chunk or 1 < len(others) <= theirs.chunk:
        return [rule]
    return [] if set(ours).isdisjoint(others) else [replace(rule, when="each_frame")]


def previous_frame(
    rule: DependencySpec, mine: LayerSpec, theirs: LayerSpec
) -> list[DependencySpec]:
    """Returns rules by which each chunk waits for the other layer's chunk before it, whatever their
    numbers.
    """
    ours, others = FrameRange.parse(mine.frames), FrameRange.parse(theirs.frames)
    pairs = list(zip(_firsts(ours, mine.chunk)[1:], _firsts(others, theirs.chunk), strict=False))
    steps = {run.step for run in (*ours.runs, *others.runs)}
    is_even = len(ours.runs) == len(others.runs) == len(steps) == 1 and mine.chunk == theirs.chunk
    if pairs and is_even:
        return [replace(rule, when="each_frame", offset=pairs[0][1] - pairs[0][0])]
    return [replace(rule, frames=str(one), on_frames=str(other)) for one, other in pairs]


def type_of(rule: DependencySpec) -> str:
    if rule.when == "each_frame":
        return "PREVIOUS_FRAME" if rule.offset else "FRAME_BY_FRAME"
    waiter = _LEVELS[2 if rule.frames else 1 if rule.layer else 0]
    return f"{waiter}_ON_{_LEVELS[2 if rule.on_frames else 1 if rule.on_layer else 0]}"


def _firsts(frames: FrameRange, chunk: int) -> list[int]:
    return [frames[index] for index in range(0, len(frames), chunk)]
