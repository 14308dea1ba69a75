"""Inspects a scene, and decides what is to be made of it."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from cuefarm.blender.options import SceneOptions
from cuefarm.blender.scene import Names, Scene, read_scene
from cuefarm.errors import InvalidInput
from cuefarm.model.fields import NEEDS, parse_fields
from cuefarm.model.needs import Needs
from cuefarm.values.ranges import FrameRange, range_text

_LAST_FRAME = 1_048_574


class Part(NamedTuple):
    """Successive frames whose files are named alike, and so can be one layer."""

    frames: str
    names: Names


@dataclass(frozen=True, slots=True)
class Plan:
    """A scene that has been inspected, with what was asked of it."""

    options: SceneOptions
    fields: Mapping[str, Any]
    """The fields that were given for the layer that renders."""
    scene: Scene
    frames: str
    cards: int
    waits: bool
    """Whether it runs after other work, which may make what the scene now lacks."""

    @property
    def parts(self) -> list[Part]:
        firsts, names = list(self.scene.cuts), list(self.scene.cuts.values())
        if len(set(names)) == 1:
            return [Part(self.frames, names[0])]
        frames = sorted(FrameRange.parse(self.frames))
        runs = groupby(frames, lambda frame: names[bisect_right(firsts, frame) - 1])
        return [Part(str(FrameRange.of(list(run))), its_names) for its_names, run in runs]

    @property
    def movie(self) -> Path | None:
        """The movie to make. A part of the scene must not replace the movie of the whole."""
        if not (self.options.movie or self.scene.is_movie):
            return None
        whole = self.whole_movie
        if (frames := in_order(self.frames)) == in_order(self.scene.frames):
            return whole
        return whole.with_name(f"{whole.stem}.{frames.replace(',', '_')[:60]}.mp4")

    @property
    def whole_movie(self) -> Path:
        """The movie of the scene's own range, which is named after its pictures."""
        pictures = Path(self.scene.output.for_blender)
        stem = pictures.stem if "." in self.scene.output.after else pictures.name
        name = re.sub(r"[ ._-]*#+", "", stem).strip(" ._-")
        if not name or len({each.output for each in self.scene.cuts.values()}) > 1:
            name = self.options.scene.stem.replace("#", "")
        return pictures.with_name(f"{name}.mp4")


def inspect_scene(
    options: SceneOptions, fields: Mapping[str, Any], job_env: Mapping[str, str], job_waits: bool
) -> Plan:
    cards = Needs(**parse_fields(NEEDS, fields)).cards
    asked = _renderable(range_text(fields["frames"])) if "frames" in fields else ""
    env = {**job_env, **fields.get("env", {}), "CUE_BLENDER_FRAMES": asked and in_order(asked)}
    scene = read_scene(options, env)
    waits = job_waits or bool(fields.get("after"))
    return Plan(options, fields, scene, asked or _renderable(scene.frames), cards, waits)


def in_order(frames: str) -> str:
    return str(FrameRange.of(sorted(FrameRange.parse(frames))))


def _renderable(frames: str) -> str:
    numbers = FrameRange.parse(frames)
    if not 0 <= min(numbers) <= max(numbers) <= _LAST_FRAME:
        raise InvalidInput(
            f"Blender renders frames 0 to {_LAST_FRAME:,}. Change --frames.", field="frames"
        )
    return frames
