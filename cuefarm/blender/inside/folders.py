"""Leads the scene's absolute paths to where this host has their folders.

A host maps the paths in a frame's variables, and none in a file. So the submitter lists the scene's
folders in a variable, each behind a checksum, which no mapping changes.
"""

import os
import re
import zlib
from collections.abc import Iterator
from typing import Any

import bpy

from cuefarm.blender.inside.nodes import compositor_trees, file_outputs_in

_ABSOLUTE = re.compile(r"/(?!/)|[A-Za-z]:[\\/]|\\\\")
_KINDS = "libraries", "images", "volumes", "cache_files", "fonts", "movieclips", "sounds"


def listed_folders() -> list[str]:
    """Returns the lines of the variable."""
    return sorted({f"{_checksum(folder)}={folder}" for _, _, folder, _ in _absolute_paths()})


def map_folders() -> list[tuple[Any, str, str]]:
    """Changes the paths whose folders were mapped. Returns each holder, key and former path."""
    lines = (line.partition("=") for line in os.environ.get("CUE_BLENDER_FOLDERS", "").split("\n"))
    moved = {key: folder for key, _, folder in lines if folder and key != _checksum(folder)}
    changed: dict[tuple[int, str], tuple[Any, str, str]] = {}
    is_stale = bool(moved)
    while is_stale:  # a library that has just been found brings paths of its own
        is_stale = False
        for holder, key, folder, rest in _absolute_paths():
            if (ours := moved.get(_checksum(folder))) and (holder.as_pointer(), key) not in changed:
                changed[holder.as_pointer(), key] = holder, key, getattr(holder, key)
                setattr(holder, key, ours + rest.replace("\\", "/"))
                if is_stale := isinstance(holder, bpy.types.Library):
                    holder.reload()
                    break
    return list(changed.values())


def _absolute_paths() -> Iterator[tuple[Any, str, str, str]]:
    """Yields what holds each absolute path, its key there, its folder and the rest of it."""
    for block in (each for kind in _KINDS for each in getattr(bpy.data, kind)):
        if _ABSOLUTE.match(path := block.filepath) and not getattr(block, "packed_file", None):
            end = max(path.rfind("/"), path.rfind("\\"))
            yield block, "filepath", path[:end], path[end:]
    for node in (x for tree in compositor_trees(bpy.context.scene) for x in file_outputs_in(tree)):
        key = "directory" if hasattr(node, "directory") else "base_path"  # from Blender 5
        if _ABSOLUTE.match(path := getattr(node, key)):
            yield node, key, path, ""


def _checksum(folder: str) -> str:
    """It is the same with either slash, since Blender turns them as it opens a file."""
    return format(zlib.crc32(folder.replace("\\", "/").encode(errors="replace")), "08x")
