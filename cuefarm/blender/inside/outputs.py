"""Works out the names of the files that Blender writes. It changes the scene's output settings."""

import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import bpy

from cuefarm.blender.inside.nodes import (
    compositor_trees,
    draws_objects,
    file_outputs_in,
    is_working,
    live_nodes,
    picture_strips,
    with_sources,
)

Series = list[str]
"""The path before the frame's number, a # for each digit, and the path after it."""


def series_of(render: Any, view: str = "") -> Series:
    one, two = (render.frame_path(frame=frame, view=view) for frame in (1, 2))
    end = next(index for index in range(len(one)) if one[index] != two[index]) + 1
    name = render.filepath.replace("\\", "/").rpartition("/")[2]
    digits = ["####", *re.findall("#+", re.sub(r"\{\w+:[#.]+\}", "", name))][-1]
    return [one[: end - len(digits)], digits, one[end:]]


def main_series(scene: Any) -> list[Series]:
    """Returns the series of the scene's own output: one for each view, and an EXR's preview."""
    render = scene.render
    if not getattr(render, "save_output", True):  # from Blender 5.1
        return []
    settings = render.image_settings
    found = _for_each_view(render, settings.views_format)
    if settings.use_preview and found[0][2].endswith(".exr") and not render.use_multiview:
        before, digits, after = found[0]
        found.append([before, digits, f"{after.removesuffix('.exr')}.jpg"])
    return found


def node_series(scene: Any) -> list[Series]:
    """Returns the series that File Output nodes write."""
    if picture_strips(scene) and not draws_objects(scene):
        return []
    render, settings = scene.render, scene.render.image_settings
    saved = render.filepath, render.use_file_extension, settings.file_format
    found = []
    for node, fed in (each for tree in compositor_trees(scene) for each in _writers(tree, scene)):
        render.use_file_extension = getattr(node, "use_file_extension", saved[1])
        for render.filepath, its in _files_of_node(node, fed):
            set_format(settings, its.file_format)
            # These put the view's suffix in before they add the number and the extension.
            is_early = its.file_format.startswith("OPEN_EXR") or bpy.app.version < (4, 1)
            if is_early and (views := _separate_views(render, its.views_format)):
                found += [series_of(render, view.name) for view in views]
            else:
                found += _for_each_view(render, its.views_format)
    render.filepath, render.use_file_extension = saved[:2]
    set_format(settings, saved[2])
    return found


def set_format(settings: Any, name: str) -> None:
    if hasattr(settings, "media_type"):  # from Blender 5
        settings.media_type = "MULTI_LAYER_IMAGE" if name == "OPEN_EXR_MULTILAYER" else "IMAGE"
    settings.file_format = name


def _writers(tree: Any, scene: Any, given: Any = None) -> Iterator[tuple[Any, list[int]]]:
    """Yields each File Output node, with the indices of the inputs that a picture reaches.

    Blender may write no file for a mere value. `given` holds those indices for a group's own node.
    """
    for node in (each for each in tree.nodes if not each.mute):
        if node.type == "OUTPUT_FILE":
            yield node, _fed_inputs(node, scene, given)
        elif node.type == "GROUP" and any(file_outputs_in(node.node_tree)):
            yield from _writers(node.node_tree, scene, _fed_inputs(node, scene, given))


def _fed_inputs(node: Any, scene: Any, given: Any) -> list[int]:
    def is_picture(source: Any) -> bool:
        if source.type == "R_LAYERS":
            layer = (source.scene or scene).view_layers.get(source.layer)
            return bool(layer and layer.use)
        if source.type == "GROUP" and source.node_tree:
            inside = live_nodes(source.node_tree)
            return any(is_picture(each) for each in inside if each.type != "GROUP_INPUT")
        return any(getattr(source, key, None) for key in ("image", "clip", "mask"))

    def is_fed(socket: Any) -> bool:
        links = [link for link in socket.links if is_working(link)]
        sources = list(with_sources(node.id_data, [link.from_node for link in links]))
        return any(map(is_picture, sources)) or any(
            each.type == "GROUP_INPUT" and _passes_on(each, given) for each in sources
        )

    return [index for index, socket in enumerate(node.inputs) if is_fed(socket)]


def _passes_on(group_input: Any, given: Any) -> bool:
    """Returns whether each input that a group uses has a picture. A scene's own tree gets one."""
    used = [index for index, socket in enumerate(group_input.outputs) if socket.is_linked]
    return given is None or set(used) <= set(given)


def _files_of_node(node: Any, fed: list[int]) -> Iterator[tuple[str, Any]]:
    """Yields the path and the format of each file that a File Output node writes."""
    is_layered = node.format.file_format == "OPEN_EXR_MULTILAYER"
    for index in fed[:1] if is_layered else fed:
        if hasattr(node, "file_output_items"):  # from Blender 5
            item = node.file_output_items[index]
            name = node.file_name + ("" if is_layered else item.name)
            path = os.path.join(node.directory, name).replace("{node_name}", node.name)
            yield path, item.format if item.override_node_format and not is_layered else node.format
        elif is_layered:
            yield node.base_path, node.format
        else:
            slot = node.file_slots[index]
            path = os.path.join(node.base_path, slot.path.lstrip("/"))
            yield path, node.format if slot.use_node_format else slot.format


def _separate_views(render: Any, views_format: str) -> list[Any]:
    if not render.use_multiview or views_format != "INDIVIDUAL":
        return []
    is_stereo = render.views_format == "STEREO_3D"
    return [v for v in render.views if v.use and (v.name in ("left", "right") or not is_stereo)]


def _for_each_view(render: Any, views_format: str) -> list[Series]:
    """Puts each view's suffix before the name's last dot. `frame_path` puts it elsewhere."""
    before, digits, after = series = series_of(render)
    views = _separate_views(render, views_format)
    if not views or (len(views) == 1 and not _marks_a_lone_view()):
        return [series]
    stem, extension = os.path.splitext(f"{before}\0{after}")
    parts = (f"{stem}{view.file_suffix}{extension}".split("\0") for view in views)
    return [[head, digits, tail] for head, tail in parts]


def _marks_a_lone_view() -> bool:
    """Returns whether a lone view gets its suffix. Releases differ, so a tiny render shows it."""
    trial = bpy.data.scenes.new("trial")
    trial.camera = bpy.data.objects.new("trial", bpy.data.cameras.new("trial"))
    trial.collection.objects.link(trial.camera)
    render = trial.render
    render.engine, trial.cycles.samples, trial.cycles.use_denoising = "CYCLES", 1, False
    render.resolution_x = render.resolution_y = 4
    render.use_multiview, render.views["right"].use = True, False
    with tempfile.TemporaryDirectory() as scratch:
        render.filepath = os.path.join(scratch, "a")
        bpy.ops.render.render(write_still=True, scene=trial.name)
        return os.listdir(scratch) == ["a_L.png"]
