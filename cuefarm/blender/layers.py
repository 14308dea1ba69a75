"""The layers that bake a scene, render it and make its movie, as arguments of `Job.add_layer`."""

import json
from pathlib import Path
from typing import Any

from cuefarm.blender.keep_loaded import keep_loaded_commands
from cuefarm.blender.plan import Part, Plan, in_order
from cuefarm.blender.scripts import HEADLESS, LONGEST_VARIABLE, RUN_SCRIPT, script_variable
from cuefarm.model.log_patterns import WHERE_POSSIBLE
from cuefarm.values.ranges import FrameRange
from cuefarm.values.templates import as_literal

Fields = dict[str, Any]

RENDER = "render"
"""The name of the layer that `cuefarm blender` renders with."""
_RENDER_FRAMES = "-s", "{start}", "-e", "{end}", "-j", "{step}", "-a"
_PROGRESS = r"(?:Rendered|Sample|Rendering) (\d+) ?/ ?(\d+)"
"""Cycles counts its tiles where it has several, and otherwise its samples. EEVEE counts samples."""
_FAILURE = WHERE_POSSIBLE + r"Cannot save Node File Output|Render error \(.*\) cannot save"
"""Blender can exit with 0 after these, and an older file may be in the place of the lost one."""


def name_beside(render: str, role: str) -> str:
    """Names a layer that serves a render, such as its movie."""
    return role if render == RENDER else f"{render}-{role}"


def bake_layer(plan: Plan, copy: Path) -> Fields:
    """Returns the layer that bakes the simulations in a copy of the scene."""
    options = plan.options
    command = [options.program, *HEADLESS, str(copy), *options.arguments, *RUN_SCRIPT]
    env = options.choices | {"CUE_BLENDER_FRAMES": in_order(plan.frames)} | _folders_to_map(plan)
    env |= script_variable("bake")
    return _on_hosts_with_blender(plan) | {
        "command": [as_literal(word) for word in command],
        "cores": plan.fields.get("cores", None if "service" in plan.fields else "all"),
        "memory": plan.fields.get("memory"),
        "units": plan.fields.get("units", 1),
        "env": {**plan.fields.get("env", {}), **env},
    }


def render_layer(plan: Plan, part: Part, path: Path) -> Fields:
    """Returns the layer that renders a part of the scene at the path, which may be a copy."""
    defaults = {"fail_pattern": _FAILURE, "check_pictures": "warn"}
    fields = {**defaults, **plan.fields, "frames": part.frames}
    fields.pop("after", None)
    if not (plan.cards or {"cores", "service"} & fields.keys()):
        fields["cores"] = "all"  # as Blender takes on a workstation
    if fields.get("chunk", 1) == 1:  # in a chunk, it would begin again with each frame
        fields.setdefault("progress_pattern", _PROGRESS)
    env = plan.options.choices | _files_to_check(plan) | _frames_to_keep(plan, part)
    env |= _folders_to_map(plan)
    if plan.scene.reads_templates and part.names.passes:
        env["CUE_BLENDER_CUT"] = str(min(FrameRange.parse(part.frames)))
    if plan.options.keep_loaded:
        fields |= keep_loaded_commands(_open_and_prepare(plan, part, path), fields)
        env |= script_variable("prepare", "serve")
    else:
        fields["command"] = [*_open_and_prepare(plan, part, path), *_RENDER_FRAMES]
        env |= script_variable("prepare")
    return fields | {
        "outputs": [pictures.for_outputs for pictures in part.names.written],
        "check_outputs": True,
        "env": {**fields.get("env", {}), **env},
    }


def movie_layer(plan: Plan) -> Fields:
    arguments = [plan.movie, plan.scene.fps, json.dumps(plan.scene.look)]
    for part in plan.parts:
        arguments += [*part.names.views[0], in_order(part.frames)]
    command = [plan.options.program, *HEADLESS, "--factory-startup", *RUN_SCRIPT, "--", *arguments]
    return _on_hosts_with_blender(plan) | {
        "command": [as_literal(str(word)) for word in command],
        "cores": 1 if "service" in plan.fields else None,
        "follow_retries": True,
        "outputs": as_literal(str(plan.movie)),
        "check_outputs": True,
        "env": {**plan.fields.get("env", {}), **script_variable("movie")},
    }


def _open_and_prepare(plan: Plan, part: Part, path: Path) -> list[str]:
    """Returns the words that leave Blender ready to render any of the layer's frames."""
    options, scene, output = plan.options, plan.scene, part.names.output.for_blender
    if scene.reads_templates:  # they have been filled in, so the braces that remain are text
        output = output.replace("{", "{{").replace("}", "}}")
    as_pictures = ["-F", "PNG"] if scene.is_movie else []
    opening = [options.program, *HEADLESS, str(path), *options.arguments, *as_pictures]
    return [as_literal(word) for word in (*opening, "-o", output, *RUN_SCRIPT)]


def _files_to_check(plan: Plan) -> dict[str, str]:
    """Returns the variable that has each host look for the scene's files before it renders."""
    return {"CUE_BLENDER_NEEDS_FILES": "1"} if plan.scene.needs and not plan.options.force else {}


def _folders_to_map(plan: Plan) -> dict[str, str]:
    """Returns the variable by which a host's --map-path reaches the scene's absolute paths."""
    lines = "".join(f"{line}\n" for line in plan.scene.folders)[:LONGEST_VARIABLE]
    return {"CUE_BLENDER_FOLDERS": lines.rpartition("\n")[0]} if lines else {}


def _frames_to_keep(plan: Plan, part: Part) -> dict[str, str]:
    """Returns the variable from which `inside/overwrite.py` learns which frames were there."""
    names = part.names
    if plan.scene.overwrites or not names.views:
        return {}
    frames = sorted(FrameRange.parse(part.frames))
    if not (there := [frame for frame in frames if _is_filled(Path(names.views[0].path(frame)))]):
        return {}
    kept = {"frames": str(FrameRange.of(there)), "views": names.views, "passes": names.passes}
    return {"CUE_BLENDER_KEEP": json.dumps(kept, ensure_ascii=False)}  # so that paths are mapped


def _is_filled(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except OSError:
        return False


def _on_hosts_with_blender(plan: Plan) -> Fields:
    """Returns the fields that keep a layer to the hosts that the render may use, with no card."""
    shared = ("pool", "tags", "service", "retries", "parkable", "wrapper", "os")
    fields = {key: plan.fields[key] for key in shared if key in plan.fields}
    return fields | ({"gpus": 0} if "service" in fields else {})
