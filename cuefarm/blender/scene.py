"""What a .blend file says about its render, as this machine's Blender reads it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cuefarm.blender.options import SceneOptions
from cuefarm.blender.scripts import ask_blender
from cuefarm.values.templates import as_literal


class Pictures(NamedTuple):
    """The path of a series of pictures, split around the frame's number."""

    before: str
    digits: str
    after: str

    @property
    def for_blender(self) -> str:
        return "".join(self)

    @property
    def for_outputs(self) -> str:
        return f"{as_literal(self.before)}{{frame:0{len(self.digits)}}}{as_literal(self.after)}"


@dataclass(frozen=True, slots=True)
class Scene:
    """What Blender says of a scene: its frames, its outputs and how it is rendered."""

    frames: str
    output: Pictures
    views: tuple[Pictures, ...]
    """What it writes: one series, or one for each eye."""
    saved_output: str
    """The output path as the artist typed it."""
    engine: str
    fps: float
    look: dict[str, str | float]
    """Its view settings, by Blender's names."""
    views_share_a_file: bool
    is_movie: bool
    """Hosts cannot share the writing of a movie, so `output` is then a series of PNG."""
    has_camera: bool
    cameras: list[str]
    view_layers: list[str]
    held_back: str
    """The Python in it that Blender did not run, if any."""


def read_scene(options: SceneOptions, env: Mapping[str, str]) -> Scene:
    arguments = [*options.arguments, *(["-o", options.output] if options.output else [])]
    facts = ask_blender(options, "describe", arguments, {**env, **options.choices})
    series = [_absolute(*each) for each in (facts.pop("output"), *facts.pop("views"))]
    return Scene(output=series[0], views=tuple(series[1:] or series), **facts)


def _absolute(before: str, digits: str, after: str) -> Pictures:
    return Pictures(os.path.abspath(f"{before}#")[:-1], digits, after)  # noqa: PTH100
