"""Reads the frames that a script is given, and finds their cameras."""

import os
import re
from bisect import bisect_right
from typing import Any


def frames_in(text: str) -> list[int]:
    """Returns the frames of a range whose parts ascend, such as 1-9x2,20."""
    return [
        frame
        for first, last, step in re.findall(r"(\d+)-?(\d*)x?(\d*)", text)
        for frame in range(int(first), int(last or first) + 1, int(step or 1))
    ]


def own_frames(scene: Any) -> list[int]:
    return list(range(scene.frame_start, scene.frame_end + 1, scene.frame_step))


def asked_frames(scene: Any) -> list[int]:
    return frames_in(os.environ.get("CUE_BLENDER_FRAMES", "")) or own_frames(scene)


def cameras_at(scene: Any, frames: list[int]) -> dict[int, Any]:
    """Returns the camera of each frame, which markers may bind."""
    cuts = [each for each in scene.timeline_markers if each.camera and not each.camera.hide_render]
    cuts.sort(key=lambda marker: marker.frame)
    starts = [each.frame for each in cuts]
    cameras = [each.camera for each in cuts] or [scene.camera]
    return {frame: cameras[max(bisect_right(starts, frame) - 1, 0)] for frame in frames}
