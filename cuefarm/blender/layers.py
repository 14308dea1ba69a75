"""The layers that render a scene, and make a movie of it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cuefarm.blender.scene import RUN_SCRIPT, Scene, script_variable
from cuefarm.errors import InvalidInput
from cuefarm.job import Job, Layer
from cuefarm.needs import NEEDS_KEYS, parse_needs
from cuefarm.ranges import FrameRange, range_text
from cuefarm.templates import as_literal

_LAST_FRAME = 1_048_574


def add_render(
    job: Job, blender: str, scene: Scene, arguments: Sequence[str], fields: dict[str, Any]
) -> Layer:
    fields = {"frames": scene.frames} | fields
    frames = FrameRange.parse(range_text(fields["frames"]))
    if not 0 <= min(frames) <= max(frames) <= _LAST_FRAME:
        raise InvalidInput(f"Blender renders frames 0 to {_LAST_FRAME:,}. Change --frames.")
    if not (_cards(fields) or {"cores", "service"} & fields.keys()):
        fields["cores"] = "all"  # as Blender takes on a workstation
    opening = [blender, "-b", str(scene.path), *arguments, *["-F", "PNG"] * scene.is_movie]
    return job.add_layer(
        "render",
        [
            *map(as_literal, [*opening, "-o", scene.output.for_blender, *RUN_SCRIPT]),
            *("-s", "{start}", "-e", "{end}", "-j", "{step}", "-a"),
        ],
        outputs=[view.for_outputs for view in scene.views],
        check_outputs=True,
        env=script_variable("prepare"),
        **fields,
    )


def add_movie(job: Job, blender: str, scene: Scene, render: Layer, fields: dict[str, Any]) -> Path:
    """It runs on the hosts that the render may use, since those have Blender."""
    pictures = scene.views[0]
    movie = Path(pictures.for_blender).with_name(f"{scene.path.stem.replace('#', '')}.mp4")
    frames = FrameRange.of(sorted(FrameRange.parse(render._spec.frames)))
    arguments = [movie, *pictures, frames, scene.fps, scene.view_transform]
    command = [blender, "-b", "--factory-startup", *RUN_SCRIPT, "--", *arguments]
    job.add_layer(
        "movie",
        [as_literal(str(word)) for word in command],
        after=render,
        outputs=as_literal(str(movie)),
        check_outputs=True,
        env=script_variable("movie"),
        **{key: fields[key] for key in ("pool", "tags") if key in fields},
    )
    return movie


def cautions(scene: Scene, fields: dict[str, Any]) -> Iterator[str]:
    if scene.output.before.startswith("/tmp/") and not scene.path.is_relative_to("/tmp"):
        yield "It writes to /tmp, which each host has for itself. Give --output a shared folder."
    if scene.is_movie:
        yield "The scene writes a movie, so its frames become PNG files, and a layer joins them."
    if scene.engine != "CYCLES":
        yield (
            f"Its engine is {scene.engine}. Only Cycles is held to the booked cards"
            + ("." if _cards(fields) else ", and most others need a GPU.")
        )


def _cards(fields: dict[str, Any]) -> int:
    return parse_needs(**{key: fields[key] for key in NEEDS_KEYS if key in fields}).cards
