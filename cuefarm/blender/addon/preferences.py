"""What is set once on a machine: where the `cuefarm` command, the farm and Blender are."""

import os
import shutil
from pathlib import Path
from typing import Any

import bpy
from bpy.props import StringProperty

_RECORDED = Path(__file__).with_name("command.txt")
"""The zip's note of where the command that built it is."""


class Preferences(bpy.types.AddonPreferences):
    """The add-on's preferences. No .blend file can set them, since they choose what is run."""

    bl_idname = __package__

    command: StringProperty(
        name="Command",
        description="The cuefarm program. If empty, the one that built this add-on, or on the PATH",
        subtype="FILE_PATH",
    )
    config: StringProperty(
        name="Farm",
        description="The farm's client.toml. If empty, the one that cuefarm finds by itself",
        subtype="FILE_PATH",
    )
    blender: StringProperty(
        name="Blender",
        description="The program that renders, here and on the hosts. If empty, this Blender",
        subtype="FILE_PATH",
    )
    options: StringProperty(
        name="More Options",
        description="Added to every `cuefarm blender`, such as --pool night --tags blender",
    )

    def draw(self, context: Any) -> None:
        self.layout.use_property_split = True
        for name in ("command", "config", "blender", "options"):
            self.layout.prop(self, name)
        if found := command():
            self.layout.label(text=f"It calls {found}", icon="CHECKMARK")
        else:
            self.layout.label(text="The cuefarm command is not found.", icon="ERROR")


def preferences() -> Any:
    return bpy.context.preferences.addons[__package__].preferences


def command() -> str | None:
    """Returns the path of the `cuefarm` command, if it is found."""
    if chosen := _path(preferences().command):
        return shutil.which(chosen)
    recorded = _RECORDED.exists() and shutil.which(os.fsdecode(_RECORDED.read_bytes()))
    return recorded or shutil.which("cuefarm")


def config() -> str:
    return _path(preferences().config)


def blender() -> str:
    """Returns the program to render with. Another version than this could give other pictures."""
    if chosen := _path(preferences().blender) or os.environ.get("CUEFARM_BLENDER"):
        return chosen
    own, on_path = bpy.app.binary_path, shutil.which("blender")
    is_on_path = own and on_path and Path(on_path).resolve() == Path(own).resolve()
    return "blender" if is_on_path or not own else str(own)


def _path(typed: str) -> str:
    path: str = bpy.path.abspath(typed.strip())
    return os.path.expanduser(path)  # noqa: PTH111 (it may be empty)
