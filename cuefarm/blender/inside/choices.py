"""Applies --camera and --view-layer. An unknown name is left for the check to refuse."""

import os
from typing import Any

from cuefarm.blender.inside.nodes import (
    compositor_trees,
    file_outputs_in,
    layer_readers,
    results_of,
    with_sources,
)


def apply_choices(scene: Any) -> None:
    if camera := scene.objects.get(os.environ.get("CUE_BLENDER_CAMERA", "")):
        scene.camera = camera
        for marker in scene.timeline_markers:
            marker.camera = None
    if chosen := scene.view_layers.get(os.environ.get("CUE_BLENDER_VIEW_LAYER", "")):
        for layer in scene.view_layers:
            layer.use = layer == chosen
        for tree in compositor_trees(scene):
            _composite_only(chosen.name, scene, tree)


def _composite_only(name: str, scene: Any, tree: Any) -> None:
    """Keeps the compositor from writing the other view layers, which would be black."""
    readers = layer_readers(scene)

    def others_behind(nodes: list[Any]) -> list[Any]:
        """Returns the Render Layers nodes that feed these, unless one reads the chosen layer."""
        found = [node for node in with_sources(tree, nodes) if node in readers]
        return [] if any(node.layer == name for node in found) else found

    for link in [each for each in tree.links if each.to_node.type == "OUTPUT_FILE"]:
        if others_behind([link.from_node]):
            tree.links.remove(link)
    for node in file_outputs_in(tree):
        node.mute = not any(socket.is_linked for socket in node.inputs)
    for node in others_behind(results_of(tree)):
        node.layer = name
