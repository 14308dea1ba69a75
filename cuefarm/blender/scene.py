"""What a .blend file says about its render, as this machine's Blender reads it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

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

    def path(self, frame: int) -> str:
        return f"{self.before}{frame:0{len(self.digits)}}{self.after}"


class Names(NamedTuple):
    """The names of the files that a frame writes."""

    output: Pictures
    """The scene's output path, which lacks the views' suffixes."""
    views: tuple[Pictures, ...]
    """What goes there: one series, one for each eye, or none if the output is off."""
    passes: tuple[Pictures, ...]
    """What File Output nodes write."""

    @property
    def main(self) -> Pictures:
        return self.output if self.views or not self.passes else self.passes[0]

    @property
    def written(self) -> tuple[Pictures, ...]:
        return tuple(dict.fromkeys((*self.views, *self.passes)))


class Need(NamedTuple):
    """Something in the scene that reads outside files, such as "image 'wood'"."""

    what: str
    path: str
    """Its first file."""
    missing: list[str]


class Unbaked(NamedTuple):
    """A simulation whose frames are not stored, such as "the cloth of 'Flag'"."""

    what: str
    is_linked: bool


@dataclass(frozen=True, slots=True)
class Scene:
    """What Blender says of a scene: its frames, its outputs and how it is rendered."""

    frames: str
    cuts: dict[int, Names]
    """The names from each change of camera on, in order. A path template can make them differ."""
    saved_output: str
    """The output path as the artist typed it."""
    overwrites: bool
    reads_templates: bool
    """Whether this Blender takes braces in an output path for a template."""
    engine: str
    fps: float
    look: dict[str, str | float]
    """Its view settings, by Blender's names."""
    views_share_a_file: bool
    is_movie: bool
    """Hosts cannot share the writing of a movie, so the output is then a series of PNG."""
    cameras: list[str]
    view_layers: list[str]
    lacks_camera: bool
    lacks_view_layer: bool
    blank_layers: list[str]
    """The view layers that the compositor reads, although they are off."""
    held_back: str
    """The Python in it that Blender did not run, if any."""
    folders: list[str]
    """Those of its absolute paths, as `inside/folders.py` lists them."""
    needs: list[Need]
    unbaked: list[Unbaked]
    unchecked: str
    """The error that stopped the search for `needs` and `unbaked`, if one did."""

    @property
    def names(self) -> Names:
        """Those of the first frame."""
        return next(iter(self.cuts.values()))

    @property
    def output(self) -> Pictures:
        """The first frame's main series."""
        return self.names.main


def read_scene(options: SceneOptions, env: Mapping[str, str]) -> Scene:
    arguments = [*options.arguments, *(["-o", options.output] if options.output else [])]
    facts = ask_blender(options, "describe", arguments, {**env, **options.choices})
    return Scene(
        cuts={each["first"]: _names(each, options) for each in facts.pop("cuts")},
        needs=[Need(**each) for each in facts.pop("needs")],
        unbaked=[Unbaked(**each) for each in facts.pop("unbaked")],
        **facts,
    )


def _names(cut: Mapping[str, Any], options: SceneOptions) -> Names:
    def absolute(series: list[str]) -> Pictures:
        before, digits, after = series
        return Pictures(os.path.normpath(options.folder / f"{before}#")[:-1], digits, after)

    views, passes = (tuple(map(absolute, cut[key])) for key in ("views", "passes"))
    return Names(absolute(cut["output"]), views, passes)
