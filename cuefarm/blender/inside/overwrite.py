"""Keeps finished pictures, for a scene whose Overwrite is off."""

import json
import os
import struct
from contextlib import suppress
from typing import Any, BinaryIO

import bpy

from cuefarm.blender.inside.frames import frames_in
from cuefarm.blender.inside.paths import file_of

_EXR = b"v/1\x01"
_LAST_BYTES = {".png": b"IEND\xaeB`\x82", ".jpg": b"\xff\xd9", ".jpeg": b"\xff\xd9"}


def is_whole(path: str) -> bool:
    """Returns whether a picture is there, and was written to its end."""
    try:
        with open(path, "rb") as file:
            if file.read(4) == _EXR:  # Blender may crash on a broken one
                return _end_of_exr(file) <= os.path.getsize(path)
            if ending := _LAST_BYTES.get(os.path.splitext(path)[1].lower()):
                file.seek(-len(ending), os.SEEK_END)
                return file.read() == ending
        image = bpy.data.images.load(path)
    except (OSError, RuntimeError, ValueError, struct.error):
        return False
    is_read = bool(image.size[0])
    bpy.data.images.remove(image)
    return is_read


def _end_of_exr(file: BinaryIO) -> int:
    """Returns where the last scan lines of an EXR file end. Its first four bytes have been read."""

    def number(kind: str) -> int:
        return int(struct.unpack(kind, file.read(struct.calcsize(kind)))[0])

    def name() -> bytes:
        return bytes(iter(lambda: number("B"), 0))

    def skip_header() -> bool:
        start = file.tell()
        while name():
            name()  # the attribute's type
            file.seek(number("<I"), os.SEEK_CUR)
        return file.tell() > start + 1

    has_parts = number("<I") & 0x1000
    while skip_header() and has_parts:  # an empty header ends them
        pass
    first = last = number("<Q")
    while file.tell() < first:  # the table of offsets, which is filled in last
        offset = number("<Q")
        first, last = min(first, offset), max(last, offset)
    if not first:
        raise ValueError("the file was not closed")
    file.seek(last + (8 if has_parts else 4))  # past the numbers of the part and of the line
    return number("<I") + file.tell()


def keep_whole_pictures(scene: Any, frames: set[int]) -> None:
    """Lets a first attempt pass over those of its frames that were whole at submission."""
    asked = json.loads(os.environ["CUE_BLENDER_KEEP"])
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
