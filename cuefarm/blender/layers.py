"""The layers that render a scene and make a movie of it, as the arguments of `Job.add_layer`."""

import json
from pathlib import Path
from typing import Any

from cuefarm.blender.keep_loaded import keep_loaded_commands
from cuefarm.blender.plan import Plan, in_order
from cuefarm.blender.scripts import HEADLESS, RUN_SCRIPT, script_variable
from cuefarm.values.templates import as_literal

Fields = dict[str, Any]

RENDER = "render"
"""The name of the layer that `cuefarm blender` renders with."""
_RENDER_FRAMES = "-s", "{start}", "-e", "{end}", "-j", "{step}", "-a"
_PROGRESS = r"(?:Rendered|Sample|Rendering) (\d+) ?/ ?(\d+)"
"""Cycles counts its tiles where it has several, and otherwise its samples. EEVEE counts samples."""


def name_beside(render: str, role: str) -> str:
    """Names a layer that serves a render, such as its movie."""
    return role if render == RENDER else f"{render}-{role}"


def render_layer(plan: Plan, path: Path) -> Fields:
    """Returns the layer that renders the scene at the path, which may be a copy."""
    fields = {**plan.fields, "frames": plan.frames}
    if not (plan.cards or {"cores", "service"} & fields.keys()):
        fields["cores"] = "all"  # as Blender takes on a workstation
    if fields.get("chunk", 1) == 1:  # in a chunk, it would begin again with each frame
        fields.setdefault("progress_pattern", _PROGRESS)
    env = plan.options.choices | _copied_from(plan, path)
    if plan.options.keep_loaded:
        fields |= keep_loaded_commands(_open_and_prepare(plan, path), fields)
        env |= script_variable("prepare", "serve")
    else:
        fields["command"] = [*_open_and_prepare(plan, path), *_RENDER_FRAMES]
        env |= script_variable("prepare")
    return fields | {
        "outputs": [view.for_outputs for view in plan.scene.views],
        "check_outputs": True,
        "env": {**fields.get("env", {}), **env},
    }


def movie_layer(plan: Plan) -> Fields:
    scene = plan.scene
    arguments = [plan.movie, *scene.views[0], in_order(plan.frames), scene.fps]
    arguments.append(json.dumps(scene.look))
    command = [plan.options.program, *HEADLESS, "--factory-startup", *RUN_SCRIPT, "--", *arguments]
    return _on_hosts_with_blender(plan) | {
        "command": [as_literal(str(word)) for word in command],
        "outputs": as_literal(str(plan.movie)),
        "check_outputs": True,
        "env": {**plan.fields.get("env", {}), **script_variable("movie")},
    }


def _open_and_prepare(plan: Plan, path: Path) -> list[str]:
    """Returns the words that leave Blender ready to render any of the layer's frames."""
    options, scene = plan.options, plan.scene
    as_pictures = ["-F", "PNG"] if scene.is_movie else []
    opening = [options.program, *HEADLESS, str(path), *options.arguments, *as_pictures]
    return [as_literal(word) for word in (*opening, "-o", scene.output.for_blender, *RUN_SCRIPT)]


def _copied_from(plan: Plan, path: Path) -> dict[str, str]:
    return {} if path == plan.options.scene else {"CUE_BLENDER_ORIGINAL": str(plan.options.scene)}


def _on_hosts_with_blender(plan: Plan) -> Fields:
    """Returns the fields that keep a layer to the hosts that the render may use, with no card."""
    shared = ("pool", "tags", "service", "retries", "parkable")
    fields = {key: plan.fields[key] for key in shared if key in plan.fields}
    return fields | ({"gpus": 0, "cores": 1} if "service" in fields else {})
