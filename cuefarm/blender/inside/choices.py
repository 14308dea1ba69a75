"""Applies --camera and --view-layer. An unknown name is left for the check to refuse."""

import os
from typing import Any


def apply_choices(scene: Any) -> None:
    if camera := scene.objects.get(os.environ.get("CUE_BLENDER_CAMERA", "")):
        scene.camera = camera
        for marker in scene.timeline_markers:
            marker.camera = None
    if chosen := scene.view_layers.get(os.environ.get("CUE_BLENDER_VIEW_LAYER", "")):
        scene.render.use_single_layer = False
        for layer in scene.view_layers:
            layer.use = layer == chosen
