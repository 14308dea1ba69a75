"""Prints what the farm needs to know of the open scene. `Scene` in scene.py says what each is."""

import json
import re
from itertools import groupby
from typing import Any

import bpy

from cuefarm.blender.inside.choices import apply_choices
from cuefarm.blender.inside.files import needed_files
from cuefarm.blender.inside.folders import listed_folders
from cuefarm.blender.inside.frames import asked_frames, cameras_at
from cuefarm.blender.inside.nodes import (
    compositor_trees,
    draws_objects,
    layer_readers,
    picture_strips,
    reads_layer,
)
from cuefarm.blender.inside.outputs import main_series, node_series, series_of, set_format
from cuefarm.blender.inside.paths import READS_TEMPLATES
from cuefarm.blender.inside.simulations import unbaked_simulations
from cuefarm.blender.inside.uses import Uses


def lacks_camera(scene: Any) -> bool:
    """Returns whether the render needs a camera and has none. Even an unlinked node needs one."""
    strips = picture_strips(scene)
    cameras = [each.camera for each in (scene, *scene.timeline_markers)]
    cameras += (strip.scene_camera for strip in strips if strip.type == "SCENE")
    nodes = [node for tree in compositor_trees(scene) for node in tree.nodes if not strips]
    is_needed = draws_objects(scene) or any(reads_layer(node, scene) for node in nodes)
    return is_needed and not any(cameras)


def cuts_of(scene: Any, frames: list[int]) -> list[dict[str, Any]]:
    """Returns the names of the files from each change of camera on, since a template may use it."""
    cameras = cameras_at(scene, frames)
    return [
        {"first": next(its_frames), **names_through(camera, scene)}
        for camera, its_frames in groupby(frames, cameras.get)
    ]


def names_through(camera: Any, scene: Any) -> dict[str, Any]:
    scene.camera = camera
    output = series_of(scene.render)
    return {"output": output, "views": main_series(scene), "passes": node_series(scene)}


def contents_of(scene: Any, frames: list[int]) -> dict[str, Any]:
    """Returns the files and the bakes that the render needs, or why they cannot be told."""
    try:
        uses = Uses(scene)
        unbaked = [
            {"what": each.what, "is_linked": bool(each.holder.id_data.library)}
            for each in unbaked_simulations(uses, frames)
        ]
        return {"needs": needed_files(uses, frames), "unbaked": unbaked, "unchecked": ""}
    except Exception as error:  # a Blender whose API differs can still render
        return {"needs": [], "unbaked": [], "unchecked": repr(error)}


scene = bpy.context.scene
apply_choices(scene)
render, frames = scene.render, asked_frames(scene)
saved_output, is_movie = render.filepath, render.is_movie_format
if is_movie:
    render.filepath = re.sub(r"\.(mp4|mov|mkv|avi|webm)$", "_", render.filepath, flags=re.I)
    set_format(render.image_settings, "PNG")
used_layers = {layer.name for layer in scene.view_layers if layer.use}
read_layers = {node.layer for node in layer_readers(scene)}
facts = {
    "frames": f"{scene.frame_start}-{scene.frame_end}x{scene.frame_step}".removesuffix("x1"),
    "saved_output": saved_output,
    "overwrites": render.use_overwrite,
    "reads_templates": READS_TEMPLATES,
    "engine": render.engine,
    "fps": render.fps / render.fps_base,
    "look": {
        key: getattr(scene.view_settings, key)
        for key in ("view_transform", "look", "exposure", "gamma")
    },
    "views_share_a_file": render.use_multiview
    and render.image_settings.views_format == "MULTIVIEW",
    "is_movie": is_movie,
    "held_back": bpy.app.autoexec_fail_message if bpy.app.autoexec_fail else "",
    "cameras": [each.name for each in scene.objects if each.type == "CAMERA"],
    "view_layers": scene.view_layers.keys(),
    "lacks_camera": lacks_camera(scene),
    "lacks_view_layer": draws_objects(scene) and not used_layers & (read_layers or used_layers),
    "blank_layers": sorted(read_layers - used_layers),
    "folders": listed_folders(),
    **contents_of(scene, frames),
    "cuts": cuts_of(scene, frames),  # last, since it changes the camera
}
print(f"\nCUEFARM {json.dumps(facts)}")
