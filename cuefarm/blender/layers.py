"""The layers that render a scene, and make a movie of it."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cuefarm.authoring.job import Job, Layer
from cuefarm.blender.scene import HEADLESS, RUN_SCRIPT, Scene, script_variable
from cuefarm.errors import InvalidInput
from cuefarm.model.fields import NEEDS, parse_fields
from cuefarm.model.needs import Needs
from cuefarm.values.ranges import FrameRange, range_text
from cuefarm.values.templates import as_literal

_LAST_FRAME = 1_048_574
_PROGRESS = r"(?:Rendered|Sample|Rendering) (\d+) ?/ ?(\d+)"
"""Cycles counts its tiles where it has several, and otherwise its samples. EEVEE counts samples."""


def add_render(
    job: Job, blender: str, scene: Scene, arguments: Sequence[str], fields: dict[str, Any]
) -> Layer:
    fields = {"frames": scene.frames} | fields
    frames = FrameRange.parse(range_text(fields["frames"]))
    if not 0 <= min(frames) <= max(frames) <= _LAST_FRAME:
        raise InvalidInput(f"Blender renders frames 0 to {_LAST_FRAME:,}. Change --frames.")
    if not (_cards(fields) or {"cores", "service"} & fields.keys()):
        fields["cores"] = "all"  # as Blender takes on a workstation
    if fields.get("chunk", 1) == 1:  # in a chunk, it would begin again with each frame
        fields.setdefault("progress_pattern", _PROGRESS)
    as_pictures = ["-F", "PNG"] if scene.is_movie else []
    opening = [blender, *HEADLESS, str(scene.path), *arguments, *as_pictures]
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
    """Adds the layer that makes a movie, and returns the movie's path.

    It runs on the hosts that the render may use, since those have Blender.
    """
    if scene.views_share_a_file:
        raise InvalidInput("No movie can be made of files with several views. Drop --movie.")
    frames = _in_order(render._spec.frames)
    movie = _movie_path(scene, frames)
    arguments = [movie, *scene.views[0], frames, scene.fps, json.dumps(scene.look)]
    command = [blender, *HEADLESS, "--factory-startup", *RUN_SCRIPT, "--", *arguments]
    job.add_layer(
        "movie",
        [as_literal(str(word)) for word in command],
        after=render,
        outputs=as_literal(str(movie)),
        check_outputs=True,
        env=script_variable("movie"),
        **{key: fields[key] for key in ("pool", "tags", "retries", "parkable") if key in fields},
    )
    return movie


def _in_order(frames: str) -> str:
    return str(FrameRange.of(sorted(FrameRange.parse(frames))))


def _movie_path(scene: Scene, frames: str) -> Path:
    """Names a movie after its pictures.

    A part of the scene must not replace the movie of the whole.
    """
    pictures = Path(scene.output.for_blender)
    stem = pictures.stem if "." in scene.output.after else pictures.name
    name = re.sub(r"[ ._-]*#+", "", stem).strip(" ._-") or scene.path.stem.replace("#", "")
    if frames != _in_order(scene.frames):
        name += f".{frames.replace(',', '_')[:60]}"
    return pictures.with_name(f"{name}.mp4")


def cautions(scene: Scene, fields: dict[str, Any]) -> Iterator[str]:
    if scene.output.before.startswith("/tmp/") and not scene.path.is_relative_to("/tmp"):
        yield "It writes to /tmp, which each host has for itself. Give --output a shared folder."
    if scene.is_movie:
        yield (
            "The scene writes a movie, so its frames become PNG files, and a layer joins them "
            "as H.264, with no sound and no alpha."
        )
    if scene.engine != "CYCLES":
        yield (
            f"Its engine is {scene.engine}. Only Cycles is held to the booked cards"
            + ("." if _cards(fields) else ", and most others need a GPU.")
        )


def _cards(fields: dict[str, Any]) -> int:
    return Needs(**parse_fields(NEEDS, fields)).cards
