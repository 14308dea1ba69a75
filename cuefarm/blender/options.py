"""What is asked of a scene's render, from the command line, Python or a job file."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuefarm.errors import InvalidInput
from cuefarm.model.fields import SCENE, Form
from cuefarm.values.checks import check_flag, check_text

_FRAMES = "Choose frames with --frames."
_NOT_PASSED = {
    **dict.fromkeys(("-a", "--render-anim", "-f", "--render-frame"), _FRAMES),
    "--": "To choose Cycles' device, give --env CUE_CYCLES_DEVICE=CUDA.",
}


@dataclass(frozen=True, slots=True)
class SceneOptions:
    """A scene, and how to render it. `SCENE` in `model/fields.py` describes each option."""

    scene: Path
    folder: Path
    """Where Blender runs to read the scene, so that relative paths in `arguments` start there."""
    program: str
    arguments: tuple[str, ...] = ()
    output: str | None = None
    """As Blender's -o takes it, in `folder`."""
    movie: bool = False
    camera: str | None = None
    view_layer: str | None = None
    bake: bool = False
    snapshot: bool = False
    keep_loaded: bool = False
    force: bool = False

    @property
    def choices(self) -> dict[str, str]:
        """The variables from which `inside/choices.py` learns the camera and the view layer."""
        chosen = {"CUE_BLENDER_CAMERA": self.camera, "CUE_BLENDER_VIEW_LAYER": self.view_layer}
        return {variable: name for variable, name in chosen.items() if name is not None}


def scene_options(given: Mapping[str, object], folder: Path) -> SceneOptions:
    """Checks the fields of `SCENE` that are given, and starts relative paths at the folder."""
    values = {key: _checked(key, value) for key, value in given.items() if value is not None}
    if "blender" not in values or not (scene := _existing(folder, values.pop("blender"))):
        raise InvalidInput(
            f"there is no scene {str(given['blender'])!r} in {folder}. Give a .blend file's path.",
            field="blender",
        )
    program = values.pop("program", None) or os.environ.get("CUEFARM_BLENDER") or "blender"
    for word in (each for each in values.get("arguments", ()) if each in _NOT_PASSED):
        raise InvalidInput(
            f"{word} cannot be passed to Blender. {_NOT_PASSED[word]}", field="arguments"
        )
    if output := values.pop("output", None):
        values["output"] = _for_blender(output, folder)
    program = str(_within(folder, program)) if {"/", os.sep} & {*program} else program
    return SceneOptions(scene, folder, program, **values)


def _checked(key: str, value: Any) -> Any:
    if SCENE[key].form is Form.FLAG:
        return check_flag(value, key)
    if SCENE[key].form is not Form.COMMAND:
        return _text(value, key)
    words = value if isinstance(value, list | tuple) else _text(value, key).split()
    return tuple(_text(str(word) if type(word) in (int, float) else word, key) for word in words)


def _text(value: object, key: str) -> str:
    return check_text(os.fsdecode(value) if isinstance(value, os.PathLike) else value, key)


def _within(folder: Path, path: str) -> Path:
    return folder / os.path.expanduser(path)  # noqa: PTH111


def _existing(folder: Path, path: str) -> Path | None:
    """Finds a file however its accents are stored, since macOS keeps them apart from letters."""
    spellings = path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)
    return next(filter(Path.is_file, (_within(folder, each) for each in spellings)), None)


def _for_blender(output: str, folder: Path) -> str:
    output = re.sub(r"\{frame(?::(\d\d?)d?)?\}", lambda m: "#" * int(m[1] or 1), output)
    if output.startswith("//"):
        return output
    # It stays relative, or Blender would take braces in the folder's name for a template.
    path = _within(Path(), output)
    is_folder = (folder / path).is_dir() or output.endswith(("/", os.sep))
    return f"{path}{os.sep}" if is_folder else str(path)
