"""Converts between the paths that Blender stores and those of files."""

import os
from collections.abc import Sequence
from typing import Any

import bpy

READS_TEMPLATES = bpy.app.version >= (4, 5)


def path_of(path: str, block: Any) -> str:
    """Returns the full path of one that is stored in a data-block, which may be in a library."""
    full: str = bpy.path.abspath(path.replace("\\", "/"), library=block.library)
    return os.path.normpath(full)


def file_of(series: Sequence[str], frame: int) -> str:
    before, digits, after = series
    return f"{before}{frame:0{len(digits)}}{after}"


def without_templates(path: str) -> str:
    """Returns an output path in which Blender takes each brace as it is."""
    return path.replace("{", "{{").replace("}", "}}") if READS_TEMPLATES else path
