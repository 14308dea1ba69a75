"""Makes the open scene render on what the frame has booked, and on nothing else."""

import os
import sys

import bpy

from cuefarm.blender.inside.choices import apply_choices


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


apply_choices(bpy.context.scene)
booked = int(os.environ["CUE_GPUS"])
if booked and bpy.context.scene.render.engine == "CYCLES":
    use_cards(booked)
for scene in bpy.data.scenes:
    scene.cycles.device = "GPU" if booked else "CPU"
    # Or a retry would pass over the file that a failed attempt left.
    scene.render.use_overwrite, scene.render.use_placeholder = True, False
    if not booked:
        scene.render.threads_mode = "FIXED"
        scene.render.threads = int(os.environ["CUE_THREADS"])
