"""Copies of a scene, from which a job renders while the artist goes on working."""

import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from cuefarm.blender.options import SceneOptions
from cuefarm.blender.scripts import ask_blender
from cuefarm.errors import Error


def copy_scene(options: SceneOptions, env: Mapping[str, str]) -> Path:
    """Copies the scene and its disk cache to a new folder beside it, and returns the copy.

    The copy has the scene's own name, by which Blender finds the cache and fills in templates.
    """
    scene = options.scene
    folder = scene.parent / ".cuefarm" / secrets.token_hex(8)
    cache = scene.with_name(f"blendcache_{scene.stem}")
    try:
        folder.mkdir(parents=True)
        if cache.is_dir():
            shutil.copytree(cache, folder / cache.name)
    except OSError as error:
        raise Error(
            f"Cannot copy the scene to {folder}: {error.strerror or error}. "
            "Let its folder be written, or drop --snapshot and --bake."
        ) from None
    copy = folder / scene.name
    ask_blender(options, "save_copy", [], {**env, "CUE_BLENDER_COPY": str(copy)})
    return copy
