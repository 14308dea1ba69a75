"""Copies of a scene, from which a job renders while the artist goes on working."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from cuefarm.blender.options import SceneOptions
from cuefarm.blender.scripts import ask_blender
from cuefarm.errors import Error


def copy_scene(options: SceneOptions, folder: Path, env: Mapping[str, str]) -> Path:
    """Copies the scene and its disk cache into an empty folder, and returns the copy.

    The copy has the scene's own name, by which Blender finds the cache and fills in templates.
    """
    scene = options.scene
    cache, copy = scene.with_name(f"blendcache_{scene.stem}"), folder / scene.name
    try:
        if cache.is_dir():
            shutil.copytree(cache, folder / cache.name)
    except OSError as error:
        raise Error(
            f"Cannot copy {cache} to {folder}: {error.strerror or error}. "
            "Make room there, or drop --snapshot and --bake."
        ) from None
    ask_blender(options, "save_copy", [], {**env, "CUE_BLENDER_COPY": str(copy)})
    return copy
