"""Inspects a scene, and decides what is to be made of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuefarm.blender.findings import Finding, findings_of
from cuefarm.blender.options import SceneOptions
from cuefarm.blender.scene import Scene, read_scene
from cuefarm.errors import InvalidInput
from cuefarm.model.fields import NEEDS, parse_fields
from cuefarm.model.needs import Needs
from cuefarm.values.ranges import FrameRange, range_text

_LAST_FRAME = 1_048_574


@dataclass(frozen=True, slots=True)
class Plan:
    """A scene that has been inspected, with what was asked of it and what the check found."""

    options: SceneOptions
    fields: Mapping[str, Any]
    """The fields that were given for the layer that renders."""
    scene: Scene
    frames: str
    cards: int
    findings: list[Finding]

    @property
    def movie(self) -> Path | None:
        """The movie to make, which is named after its pictures.

        A part of the scene must not replace the movie of the whole.
        """
        if not (self.options.movie or self.scene.is_movie):
            return None
        pictures = Path(self.scene.output.for_blender)
        stem = pictures.stem if "." in self.scene.output.after else pictures.name
        name = re.sub(r"[ ._-]*#+", "", stem).strip(" ._-")
        name = name or self.options.scene.stem.replace("#", "")
        if (frames := in_order(self.frames)) != in_order(self.scene.frames):
            name += f".{frames.replace(',', '_')[:60]}"
        return pictures.with_name(f"{name}.mp4")


def inspect_scene(
    options: SceneOptions, fields: Mapping[str, Any], job_env: Mapping[str, str]
) -> Plan:
    cards = Needs(**parse_fields(NEEDS, fields)).cards
    scene = read_scene(options, {**job_env, **fields.get("env", {})})
    frames = range_text(fields.get("frames", scene.frames))
    numbers = FrameRange.parse(frames)
    if not 0 <= min(numbers) <= max(numbers) <= _LAST_FRAME:
        raise InvalidInput(
            f"Blender renders frames 0 to {_LAST_FRAME:,}. Change --frames.", field="frames"
        )
    return Plan(options, fields, scene, frames, cards, findings_of(scene, options, cards))


def in_order(frames: str) -> str:
    return str(FrameRange.of(sorted(FrameRange.parse(frames))))
