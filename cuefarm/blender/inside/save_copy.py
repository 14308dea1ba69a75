"""Saves a copy of the open scene, whose relative paths still lead to the same files."""

import os

import bpy

from cuefarm.blender.inside.files import is_import_path
from cuefarm.blender.inside.paths import READS_TEMPLATES, without_templates


def anchored(output: str) -> str:
    """Returns an output path that does not depend on the scene's folder."""
    folder = without_templates(os.path.dirname(bpy.data.filepath))
    if READS_TEMPLATES:
        output = output.replace("{blend_dir}", folder)
    return f"{folder}/{output[2:]}" if output.startswith("//") else output


# Blender's own remapping leaves these paths out.
for scene in bpy.data.scenes:
    scene.render.filepath = anchored(scene.render.filepath)
trees = [*bpy.data.node_groups, *(getattr(scene, "node_tree", None) for scene in bpy.data.scenes)]
for node in (each for tree in trees if tree and not tree.library for each in tree.nodes):
    if node.type == "OUTPUT_FILE":
        key = "directory" if hasattr(node, "directory") else "base_path"  # from Blender 5
        setattr(node, key, anchored(getattr(node, key)))
    for socket in filter(is_import_path, node.inputs):
        socket.default_value = bpy.path.abspath(socket.default_value)
bpy.ops.wm.save_as_mainfile(filepath=os.environ["CUE_BLENDER_COPY"], copy=True, relative_remap=True)
print("\nCUEFARM {}")
