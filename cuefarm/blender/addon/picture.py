"""The latest frame as an icon. Blender reads it in the background, and adds nothing to the file."""

from pathlib import Path
from typing import Any

import bpy.utils.previews

_KEPT = 8
"""Earlier ones are released late, since Blender may still be reading them."""

_collections: list[Any] = []


def icon_of(path: Path, written_at: int) -> int:
    if not _collections:
        _collections.append(bpy.utils.previews.new())
    [previews] = _collections
    if (key := f"{written_at} {path}") not in previews:
        if len(previews) >= _KEPT:
            del previews[next(iter(previews))]
        previews.load(key, str(path), "IMAGE", force_reload=True)
    return int(previews[key].icon_id)


def drop_all() -> None:
    while _collections:
        bpy.utils.previews.remove(_collections.pop())
