"""The check before submission: what would spoil a scene's pictures, and what to do about it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from cuefarm.blender.options import SceneOptions
from cuefarm.blender.scene import Scene
from cuefarm.errors import InvalidInput, suggestion

_SUFFIX = re.compile(r"\.(png|exr|jpe?g|tiff?|tga|dpx|hdr|webp|bmp|mp4|mov|mkv|avi|webm)$", re.I)


@dataclass(frozen=True, slots=True)
class Finding:
    """A cause and its remedy. An error refuses the scene, unless it is forceable and forced."""

    level: Literal["error", "warning"]
    text: str
    forceable: bool = False


def findings_of(scene: Scene, options: SceneOptions, cards: int) -> list[Finding]:
    return [
        *(Finding("error", text) for text in _cannot_render(scene, options)),
        *(Finding("warning", text) for text in _cautions(scene, options, cards)),
    ]


def refuse_errors(findings: Sequence[Finding], force: bool) -> None:
    """Raises one error that names every cause for which the scene is refused."""
    errors = [each for each in findings if each.level == "error" and not (force and each.forceable)]
    if errors:
        way_out = ["--force submits it all the same."] * all(each.forceable for each in errors)
        raise InvalidInput(" ".join([*(each.text for each in errors), *way_out]), field="blender")


def _cannot_render(scene: Scene, options: SceneOptions) -> Iterator[str]:
    path = options.scene
    for kind, name, known in (
        ("camera", options.camera, scene.cameras),
        ("view layer", options.view_layer, scene.view_layers),
    ):
        if name is not None and name not in known:
            remedy = suggestion(name, known, f"It has {', '.join(known) or 'none'}.")
            yield f"{path} has no {kind} {name!r}. {remedy}"
    if not scene.has_camera and options.camera is None:
        yield f"{path} has no active camera. Set one, and save the scene."
    if scene.held_back and not {"-Y", "--disable-autoexec"} & {*options.arguments}:
        yield (
            f"{path} runs Python ({scene.held_back}), which Blender passes over unless it is told. "
            "End the command with `-- --enable-autoexec`, or with `-- --disable-autoexec`."
        )
    if re.match(r"[A-Za-z]:[\\/]", scene.saved_output) and os.name != "nt":
        yield f"{path} writes to {scene.saved_output}, a path of Windows. Give --output."
    suffix = _SUFFIX.search(options.output or "")
    if suffix and not scene.is_movie and not scene.output.after.endswith(suffix[0]):
        yield (
            f"--output ends in {suffix[0]}, but the scene would write {scene.output.for_blender}. "
            "End it in ####. For a movie add --movie, and for another format `-- -F OPEN_EXR`."
        )
    if options.movie and scene.views_share_a_file:
        yield "No movie can be made of files with several views. Drop --movie."


def _cautions(scene: Scene, options: SceneOptions, cards: int) -> Iterator[str]:
    if scene.output.before.startswith("/tmp/") and not options.scene.is_relative_to("/tmp"):
        yield "It writes to /tmp, which each host has for itself. Give --output a shared folder."
    if scene.is_movie:
        yield (
            "The scene writes a movie, so its frames become PNG files, and a layer joins them "
            "as H.264, with no sound and no alpha."
        )
    if scene.engine != "CYCLES":
        yield (
            f"Its engine is {scene.engine}. Only Cycles is held to the booked cards"
            + ("." if cards else ", and most others need a GPU.")
        )
