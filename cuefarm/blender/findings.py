"""The check before submission: what would spoil a scene's pictures, and what to do about it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from cuefarm.blender.cautions import cautions_about
from cuefarm.blender.plan import Plan
from cuefarm.errors import InvalidInput, suggestion

_SUFFIX = re.compile(r"\.(png|exr|jpe?g|tiff?|tga|dpx|hdr|webp|bmp|mp4|mov|mkv|avi|webm)$", re.I)


@dataclass(frozen=True, slots=True)
class Finding:
    """A cause and its remedy. An error refuses the scene, unless it is forceable and forced."""

    level: Literal["error", "warning"]
    text: str
    forceable: bool = False


def findings_of(plan: Plan) -> list[Finding]:
    lacks = [*_missing_files(plan), *_unbaked_simulations(plan)]
    errors, warnings = ([], lacks) if plan.waits else (lacks, [])
    return [
        *(Finding("error", text) for text in _cannot_render(plan)),
        *(Finding("error", text, forceable=True) for text in (*errors, *_black_pictures(plan))),
        *(Finding("warning", text) for text in (*warnings, *cautions_about(plan))),
    ]


def refuse_errors(findings: Sequence[Finding], force: bool) -> None:
    """Raises one error that names every cause for which the scene is refused."""
    errors = [each for each in findings if each.level == "error" and not (force and each.forceable)]
    if errors:
        way_out = ["--force submits it all the same."] * all(each.forceable for each in errors)
        raise InvalidInput(" ".join([*(each.text for each in errors), *way_out]), field="blender")


def _cannot_render(plan: Plan) -> Iterator[str]:
    scene, options, path = plan.scene, plan.options, plan.options.scene
    for kind, name, known in (
        ("camera", options.camera, scene.cameras),
        ("view layer", options.view_layer, scene.view_layers),
    ):
        if name is not None and name not in known:
            remedy = suggestion(name, known, f"It has {', '.join(known) or 'none'}.")
            yield f"{path} has no {kind} {name!r}. {remedy}"
    if scene.lacks_camera and options.camera is None:
        yield f"{path} has no active camera. Set one, and save the scene."
    if scene.held_back and not {"-Y", "--disable-autoexec"} & {*options.arguments}:
        yield (
            f"{path} runs Python ({scene.held_back}), which Blender passes over unless it is told. "
            "End the command with `-- --enable-autoexec`, or with `-- --disable-autoexec`."
        )
    if re.match(r"[A-Za-z]:[\\/]", scene.saved_output) and os.name != "nt":
        yield f"{path} writes to {scene.saved_output}, a path of Windows. Give --output."
    suffix = _SUFFIX.search(options.output or "")
    if suffix and not scene.is_movie and not scene.names.output.after.endswith(suffix[0]):
        yield (
            f"--output ends in {suffix[0]}, but the scene would write {scene.output.for_blender}. "
            "End it in ####. For a movie add --movie, and for another format `-- -F OPEN_EXR`."
        )
    if not scene.names.written:
        yield f"{path} would write nothing. Turn its Output on, or link a File Output node."
    elif plan.movie and not scene.names.views:
        yield "No movie can be made while the scene's Output is off. Turn it on, or drop --movie."
    if options.movie and scene.views_share_a_file:
        yield "No movie can be made of files with several views. Drop --movie."


def _missing_files(plan: Plan) -> Iterator[str]:
    for what, _, missing in (need for need in plan.scene.needs if need.missing):
        first, *others = missing
        if os.path.exists(first):  # noqa: PTH110
            yield f"The {what} is no longer in {first}. Link it again, and save the scene."
        else:
            which = f" and {len(others):,} more, which are" if others else ", which is"
            yield f"The {what} needs {first}{which} missing. Restore that, or correct the path."


def _unbaked_simulations(plan: Plan) -> Iterator[str]:
    for each in plan.scene.unbaked:
        cause = f"{each.what[0].upper()}{each.what[1:]} is not baked, so its frames would be wrong."
        if each.is_linked:
            yield f"{cause} It is linked, so bake it in its library."
        elif not plan.options.bake:
            yield f"{cause} Bake it and save the scene, or give --bake."


def _black_pictures(plan: Plan) -> Iterator[str]:
    if plan.scene.lacks_view_layer and plan.options.view_layer is None:
        names = plan.scene.blank_layers or plan.scene.view_layers
        yield (
            f"The pictures would be black, since the view layer {' and '.join(map(repr, names))} "
            "is off. Turn on Use for Rendering, or give --view-layer."
        )
