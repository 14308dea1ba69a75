"""Names the passes in a picture's file, and chooses its beauty."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_BEAUTY_NAMES = ("composite", "combined", "beauty", "rgba", "rgb", "c", "ci", "color", "finalimage")
"""What renderers call their beauty, the likeliest first. Blender's composite is its last word."""
_DISTANCE_NAMES = {"z", "zback", "depth", "zdepth", "mist"}
_PLAIN_CHANNELS = {"r", "g", "b", "a", "y", "ry", "by"}


class Pass(NamedTuple):
    """Channels of one part of a file that are looked at together."""

    name: str
    """Such as `ViewLayer.Combined`. It is empty for the plain channels of an unnamed part."""
    part: int
    colours: tuple[int, ...]
    """The indices of its red, green and blue, or of the one channel that it is shown by."""
    alpha: int | None
    channels: tuple[int, ...]
    """The indices of all its channels, shown or not."""

    @property
    def is_distance(self) -> bool:
        """Whether it holds depths, where infinity is the usual value for the sky."""
        return not _DISTANCE_NAMES.isdisjoint(_words(self.name)[-2:])


def passes_of(parts: Iterable[tuple[str, Sequence[str]]]) -> list[Pass]:
    """Returns the passes of parts that have these names and channels. The beauty is first."""
    found = []
    for part, (part_name, channels) in enumerate(parts):
        groups: dict[str, dict[str, int]] = defaultdict(dict)
        for index, channel in enumerate(channels):
            layer, _, last = channel.rpartition(".")
            if not layer and last.lower() not in _PLAIN_CHANNELS:
                layer = last
            groups[layer or part_name][last.lower()] = index
        found += [_pass(name, part, indices) for name, indices in groups.items()]
    beauty = min(found, key=_distance_from_beauty, default=None)
    return sorted(found, key=lambda each: each is not beauty)


def _pass(name: str, part: int, indices: dict[str, int]) -> Pass:
    alpha, channels = indices.get("a", indices.get("alpha")), tuple(indices.values())
    for names in ("rgb", ("red", "green", "blue"), "xyz", "y"):
        if all(each in indices for each in names):
            return Pass(name, part, tuple(indices[each] for each in names), alpha, channels)
    others = [index for index in channels if index != alpha] or [*channels]
    return Pass(name, part, tuple(others[:3] if len(others) >= 3 else others[:1]), alpha, channels)


def _distance_from_beauty(each: Pass) -> tuple[bool, int, bool]:
    words = _words(each.name)
    ranks = [rank for rank, name in enumerate(_BEAUTY_NAMES) if name in words]
    rank = min(ranks, default=len(_BEAUTY_NAMES)) if each.name else -1
    # A light group, such as Combined_key, is one word and so is not taken for it.
    return len(each.colours) < 3, rank, each.is_distance


def _words(name: str) -> list[str]:
    return re.split(r"[. ]", name.lower())
