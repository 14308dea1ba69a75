"""Keeps finished pictures, for a scene whose Overwrite is off."""

import json
import os
from contextlib import suppress
from typing import Any

import bpy

from cuefarm.blender.inside.frames import frames_in, own_frames
from cuefarm.blender.inside.paths import file_of

_LAST_BYTES = {".png": b"IEND\xaeB`\x82", ".jpg": b"\xff\xd9", ".jpeg": b"\xff\xd9"}


def is_whole(path: str) -> bool:
    """Returns whether a picture is there, and was written to its end."""
    try:
        if ending := _LAST_BYTES.get(os.path.splitext(path)[1].lower()):
            with open(path, "rb") as file:
                file.seek(-len(ending), os.SEEK_END)
                return file.read() == ending
        image = bpy.data.images.load(path)
    except (OSError, RuntimeError):
        return False
    is_read = bool(image.size[0]) or image.type == "MULTILAYER"
    bpy.data.images.remove(image)
    return is_read


def keep_whole_pictures(scene: Any, *_: Any) -> None:
    """Lets a first attempt pass over the whole frames that were there at submission.

    It is a handler for the start of a render, which is when the frames are known.
    """
    asked, frames = json.loads(os.environ["CUE_BLENDER_KEEP"]), set(own_frames(scene))
    were_there = frames_in(asked["frames"]) if os.environ["CUE_ATTEMPT"] == "1" else ()
    kept = {
        frame
        for frame in frames.intersection(were_there)
        if all(is_whole(file_of(series, frame)) for series in (*asked["views"], *asked["passes"]))
    }
    scene.render.use_overwrite = not kept
    for frame in frames - kept if kept else ():  # or Blender would pass over these too
        for series in asked["views"]:
            with suppress(FileNotFoundError):
                os.remove(file_of(series, frame))
