"""Prints what the farm needs to know of the open scene."""

import json
import re

import bpy

from cuefarm.blender.inside.choices import apply_choices

scene = bpy.context.scene
apply_choices(scene)
render = scene.render
saved_path, is_movie = render.filepath, render.is_movie_format
if is_movie:
    render.filepath = re.sub(r"\.(mp4|mov|mkv|avi|webm)$", "_", render.filepath, flags=re.I)
    if hasattr(render.image_settings, "media_type"):  # from Blender 5
        render.image_settings.media_type = "IMAGE"
    render.image_settings.file_format = "PNG"


def pattern(view: str = "") -> list[str]:
    """Returns the path before the frame's number, a # for each digit, and the path after it."""
    one, two = (render.frame_path(frame=frame, view=view) for frame in (1, 2))
    end = next(index for index in range(len(one)) if one[index] != two[index]) + 1
    digits = ["####", *re.findall("#+", render.filepath.replace("\\", "/").rpartition("/")[2])][-1]
    return [one[: end - len(digits)], digits, one[end:]]


views = []
if render.use_multiview and render.image_settings.views_format == "INDIVIDUAL":
    is_stereo = render.views_format == "STEREO_3D"
    views = [
        v.name for v in render.views if v.use and (v.name in ("left", "right") or not is_stereo)
    ]
editor = scene.sequence_editor
is_edit = bool(editor and (editor.strips if hasattr(editor, "strips") else editor.sequences))
facts = {
    "frames": f"{scene.frame_start}-{scene.frame_end}x{scene.frame_step}".removesuffix("x1"),
    "output": pattern(),
    "views": [pattern(view) for view in views],
    "engine": render.engine,
    "fps": render.fps / render.fps_base,
    "look": {
        key: getattr(scene.view_settings, key)
        for key in ("view_transform", "look", "exposure", "gamma")
    },
    "views_share_a_file": render.use_multiview
    and render.image_settings.views_format == "MULTIVIEW",
    "saved_output": saved_path,
    "held_back": bpy.app.autoexec_fail_message if bpy.app.autoexec_fail else "",
    "cameras": [each.name for each in scene.objects if each.type == "CAMERA"],
    "view_layers": scene.view_layers.keys(),
    "is_movie": is_movie,
    "has_camera": any(each.camera for each in (scene, *scene.timeline_markers))
    or is_edit
    or getattr(scene, "use_nodes", False),
}
print(f"\nCUEFARM {json.dumps(facts)}")
