"""Saves a copy of the open scene, whose relative paths still lead to the same files.

Blender remaps most of them itself. Those that it leaves out are changed first.
"""

import os
from typing import Any

import bpy

from cuefarm.blender.inside.files import import_inputs, is_import_path
from cuefarm.blender.inside.paths import READS_TEMPLATES

COPY = os.environ["CUE_BLENDER_COPY"]
WAY_BACK = os.path.relpath(os.path.dirname(bpy.data.filepath), os.path.dirname(COPY))
"""From the copy's folder to the scene's."""
REMAPPED = set(bpy.utils.blend_paths())


def from_copy(path: str) -> str:
    """Returns a path that leads from the copy to where this one leads from the scene.

    It stays relative, for hosts that mount the storage elsewhere.
    """
    if path in REMAPPED:  # perhaps only for another setting, so nothing relative is safe
        return str(bpy.path.abspath(path))
    return f"//{WAY_BACK}/{path[2:]}" if path.startswith("//") else path


def output_from_copy(path: str) -> str:
    if READS_TEMPLATES:
        path = path.replace("{blend_dir}", f"{{blend_dir}}/{WAY_BACK}")
    return from_copy(path)


def bake_folder(path: str) -> str:
    """Returns where the copy finds a bake, which is beside it if that folder has been copied."""
    copied = os.path.join(os.path.dirname(COPY), path[2:])
    is_copied = path.startswith("//blendcache_") and os.path.isdir(copied)
    return str(bpy.path.relpath(copied)) if is_copied else path


def anchor_node(node: Any) -> None:
    if node.type == "OUTPUT_FILE":
        key = "directory" if hasattr(node, "directory") else "base_path"  # from Blender 5
        setattr(node, key, output_from_copy(getattr(node, key)))
    for socket in filter(is_import_path, node.inputs):
        if socket.default_value not in REMAPPED:  # as it is in newer releases
            socket.default_value = from_copy(socket.default_value)


def anchor_modifier(modifier: Any) -> None:
    for key, path in import_inputs(modifier).items():
        if hasattr(modifier, "properties"):  # from Blender 5.2
            getattr(modifier.properties.inputs, key).value = from_copy(path)
        else:
            modifier[key] = from_copy(path)
    if hasattr(modifier, "bake_directory"):  # from Blender 4.1
        modifier.bake_directory = bake_folder(modifier.bake_directory)
        for bake in modifier.bakes:
            bake.directory = bake_folder(bake.directory)


for scene in bpy.data.scenes:
    scene.render.filepath = output_from_copy(scene.render.filepath)
trees = [*bpy.data.node_groups, *(getattr(scene, "node_tree", None) for scene in bpy.data.scenes)]
for node in (each for tree in trees if tree and not tree.library for each in tree.nodes):
    anchor_node(node)
for modifier in (each for thing in bpy.data.objects for each in thing.modifiers):
    if modifier.type == "NODES" and not modifier.id_data.library:
        anchor_modifier(modifier)
bpy.data.use_autopack = False  # or a missing file that nothing uses would stop the save
bpy.ops.wm.save_as_mainfile(filepath=COPY, copy=True, relative_remap=True)
print("\nCUEFARM {}")
