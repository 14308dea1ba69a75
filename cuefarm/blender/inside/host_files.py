"""Fails a frame if its host lacks a file. Blender would render without it, and succeed."""

import os
import sys
from functools import cache
from typing import Any

import bpy

from cuefarm.blender.inside.files import files_read, needed_files
from cuefarm.blender.inside.nodes import picture_strips
from cuefarm.blender.inside.uses import Uses


def check_still_files() -> None:
    """Looks for the files that all frames share."""
    if all(map(os.path.exists, bpy.utils.blend_paths(absolute=True))):
        return  # which spares a large scene the search
    if complaint := _first_missing(needed_files(_uses(), [])):
        sys.exit(complaint)


def check_sequences(frames: list[int]) -> None:
    """Looks for the files of these frames. It runs in a handler, where no error stops a render."""
    if _has_sequences() and (complaint := _first_missing(files_read(_uses(), frames))):
        print(complaint, flush=True)
        os._exit(1)


@cache
def _uses() -> Uses:
    return Uses(bpy.context.scene)


def _has_sequences() -> bool:
    data = bpy.data
    return (
        any(image.source == "SEQUENCE" for image in data.images)
        or any(each.is_sequence for each in (*data.volumes, *data.cache_files))
        or any(map(picture_strips, data.scenes))
    )


def _first_missing(needs: list[dict[str, Any]]) -> str | None:
    for need in needs:
        for path in need["missing"]:
            return (
                f"Error: this host cannot read {path}, for the {need['what']}. "
                "Put it in a shared folder, or pack it into the scene."
            )
    return None
