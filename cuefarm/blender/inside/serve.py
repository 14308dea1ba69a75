"""Renders the frames that are asked for, until the slot closes. See `slot_servers.py`."""

import ctypes
import os
import signal
import sys
from typing import Any, TextIO

import bpy

_ASKED, _DONE = 3, 4


def next_request(requests: TextIO) -> list[str]:
    """Waits for a request. When the slot closes there is none, and Blender tidies up and quits."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)  # or the last lines would be in the next frame's log
        os.write(_DONE, b"0\n")
        return requests.readline().split()
    except KeyboardInterrupt:
        return []
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Python hears no signal during a render


def records_motion(scene: Any) -> bool:
    """Returns whether Cycles needs motion, which its persistent data keeps from earlier frames."""
    return scene.render.use_motion_blur or any(each.use_pass_vector for each in scene.view_layers)


def render_frame(scene: Any, frame: int) -> None:
    """Renders a frame, after marking what persistent data would wrongly keep from the last."""
    for image in bpy.data.images:
        if image.source in ("SEQUENCE", "MOVIE"):
            image.update_tag()
    for each in bpy.data.objects:
        if each.particle_systems:
            each.update_tag(refresh={"DATA"})
    scene.frame_start = scene.frame_end = frame
    bpy.ops.render.render(animation=True)  # a still would not get the frame's number in its name


def serve() -> None:
    for scene in bpy.data.scenes:
        scene.render.use_persistent_data = not records_motion(scene)
    with open(_ASKED, encoding="ascii") as requests:
        while request := next_request(requests):
            start, end, step, os.environ["CUE_IFRAME"], os.environ["CUE_ATTEMPT"] = request
            for frame in range(int(start), int(end) + 1, int(step)):
                render_frame(bpy.context.scene, frame)


serve()
