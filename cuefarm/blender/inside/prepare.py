"""Makes the open scene render as the job asks, and only on what the frame has booked."""

import ctypes
import os
import sys
from operator import attrgetter
from typing import Any

import bpy

from cuefarm.blender.inside.choices import apply_choices
from cuefarm.blender.inside.folders import map_folders
from cuefarm.blender.inside.frames import cameras_at, frames_in, own_frames
from cuefarm.blender.inside.host_files import check_sequences, check_still_files
from cuefarm.blender.inside.overwrite import keep_whole_pictures

_EGL_EXTENSIONS = 0x3055
_NEEDS_FILES = "CUE_BLENDER_NEEDS_FILES" in os.environ
_SAVED_RANGE = attrgetter("frame_start", "frame_end", "frame_step")(bpy.context.scene)


def use_cards(booked: int) -> None:
    cycles = bpy.context.preferences.addons["cycles"].preferences
    usual = "OPTIX CUDA" if os.environ.get("CUDA_VISIBLE_DEVICES") else "HIP ONEAPI"
    seen = []
    for backend in os.environ.get("CUE_CYCLES_DEVICE", usual).upper().split():
        try:
            cycles.compute_device_type = backend
        except TypeError:
            seen.append(f"no {backend}")
            continue
        devices = cycles.get_devices_for_type(backend)
        cards = [device.name for device in devices if device.type == backend]
        if len(cards) == booked:  # any more would be other frames' cards
            for device in devices:
                device.use = device.type == backend
            print(f"Cuefarm: Cycles renders with {backend} on {', '.join(cards)}.")
            return
        seen.append(f"{len(cards)} with {backend}")
    sys.exit(
        f"Error: Cycles finds {' and '.join(seen)}, and the frame has booked {booked}. "
        "Check this host's driver and Blender, or render without GPUs."
    )


def can_draw_on_cards() -> bool:
    """Returns whether there is an EGL driver, without which the GPU compositor aborts Blender."""
    try:
        ask = ctypes.CDLL("libEGL.so.1").eglQueryString
    except OSError:
        return False
    ask.argtypes, ask.restype = (ctypes.c_void_p, ctypes.c_int), ctypes.c_char_p
    return b"platform" in (ask(None, _EGL_EXTENSIONS) or b"")


def begin_render(scene: Any, *_: Any) -> None:
    """Runs once Blender has taken the frames to render from the scene's range."""
    frames = own_frames(scene)
    # Drivers, stamps and simulation zones read the range, and must find the artist's.
    scene.frame_start, scene.frame_end, scene.frame_step = _SAVED_RANGE
    if _NEEDS_FILES:
        check_sequences(frames)
    if "CUE_BLENDER_KEEP" in os.environ:
        keep_whole_pictures(scene, set(frames))


map_folders()
apply_choices(bpy.context.scene)
if cut := frames_in(os.environ.get("CUE_BLENDER_CUT", "")):
    # Or Blender 5.0 would name a first frame's passes after the camera that was saved.
    [bpy.context.scene.camera] = cameras_at(bpy.context.scene, cut).values()
if _NEEDS_FILES:
    check_still_files()
bpy.app.handlers.render_init.append(begin_render)
booked = int(os.environ["CUE_GPUS"])
if booked and bpy.context.scene.render.engine == "CYCLES":
    use_cards(booked)
for scene in bpy.data.scenes:
    scene.cycles.device = "GPU" if booked else "CPU"
    # Or a retry would pass over the file that a failed attempt left.
    scene.render.use_overwrite, scene.render.use_placeholder = True, False
    scene.render.use_single_layer = False  # `-a` ignores it, but a render from Python would not
    composites_on_card = getattr(scene.render, "compositor_device", "") == "GPU"  # from Blender 4.2
    if composites_on_card and not (booked and can_draw_on_cards()):
        scene.render.compositor_device = "CPU"
    if not booked:
        scene.render.threads_mode = "FIXED"
        scene.render.threads = int(os.environ["CUE_THREADS"])
