"""What an artist chooses for a scene, and the command line that it stands for."""

import os
import shlex
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty, StringProperty

from . import preferences

TICK_BOXES = ("snapshot", "keep_loaded", "bake", "movie")
_SCRIPTS = {"RUN": ["--enable-autoexec"], "SKIP": ["--disable-autoexec"]}


class Settings(bpy.types.PropertyGroup):
    """The choices that are saved with a scene, as `scene.cuefarm`."""

    range: EnumProperty(
        name="Frames",
        items=(
            ("SCENE", "Scene's Range", "The scene's frame range"),
            ("CURRENT", "Current Frame", "Only the current frame"),
            ("CUSTOM", "Custom", "The frames that you list"),
        ),
        options=set(),
    )
    frames: StringProperty(name="Range", description="Such as 1-48, 1-100x5 or 1,5,9")
    device: EnumProperty(
        name="Render On",
        items=(
            ("SCENE", "Scene's Device", "The CPU if Cycles is set to it, and otherwise GPUs"),
            ("CPU", "CPU", "Each frame takes all of a host's cores"),
            ("GPU", "Whole GPUs", "Each frame has its cards to itself"),
            ("SHARE", "A Shared GPU", "The farm measures the frames, and shares cards if it pays"),
        ),
        options=set(),
    )
    gpus: IntProperty(
        name="GPUs", description="Cards for each frame", default=1, min=1, max=64, options=set()
    )
    gpu_memory: IntProperty(
        name="VRAM (GiB)",
        description="The memory that a frame needs on each card. With 0, any card will do",
        min=0,
        soft_max=192,
        options=set(),
    )
    gpu_model: StringProperty(
        name="GPU Model", description="A pattern such as *4090*. If empty, any model will do"
    )
    priority: IntProperty(
        name="Priority",
        description="Higher goes first in its show",
        default=50,
        soft_min=0,
        soft_max=100,
        options=set(),
    )
    show: StringProperty(name="Show", description="The show that the job counts towards")
    scripts: EnumProperty(
        name="Python Scripts",
        description="What the hosts do with the file's scripts and Python drivers",
        items=(
            ("ASK", "Ask", "Refuse a file that has any"),
            ("RUN", "Run", "Run them, with your rights"),
            ("SKIP", "Skip", "Render without them"),
        ),
        options=set(),
    )
    snapshot: BoolProperty(
        name="Snapshot",
        description="Render from a copy, so that you can go on working and saving",
        default=True,
        options=set(),
    )
    keep_loaded: BoolProperty(
        name="Keep Loaded",
        description="Render successive frames in one Blender, so that the scene is loaded once",
        options=set(),
    )
    bake: BoolProperty(
        name="Bake First",
        description="Bake the simulations on the farm. Your file stays as it is",
        options=set(),
    )
    movie: BoolProperty(
        name="Movie", description="Then make an .mp4 beside the pictures", options=set()
    )
    # Before Blender 4.0 a slider is the only bar there is. It takes no input.
    progress: FloatProperty(
        name="Progress",
        subtype="PERCENTAGE",
        min=0,
        max=100,
        precision=0,
        get=lambda self: shown_progress.get(self.id_data.name, 0.0),
        set=lambda self, value: None,
        options=set(),
    )


shown_progress: dict[str, float] = {}
"""The percentage in each scene's slider, by the scene's name."""


def device_of(scene: Any) -> str:
    """Returns CPU, GPU or SHARE."""
    if scene.cuefarm.device != "SCENE":
        return str(scene.cuefarm.device)
    return str(scene.cycles.device) if scene.render.engine == "CYCLES" else "GPU"


def arguments(scene: Any, *, dry_run: bool, force: bool) -> list[str]:
    """Returns what follows `cuefarm` to submit a scene. It raises ValueError for a wrong choice."""
    chosen, device = scene.cuefarm, device_of(scene)
    if chosen.range == "CUSTOM" and not chosen.frames.strip():
        raise ValueError("The range is empty. List frames such as 1-48 or 1,5,9.")
    frames = {"CURRENT": str(scene.frame_current), "CUSTOM": chosen.frames}
    values = {
        "blender": preferences.blender(),
        "frames": frames.get(chosen.range, ""),
        "priority": str(chosen.priority),
        "show": chosen.show,
    }
    if device != "CPU":
        values |= {"gpus": str(chosen.gpus)} if device == "GPU" else {"gpu-share": "auto"}
        values["gpu-memory"] = f"{chosen.gpu_memory}G" if chosen.gpu_memory else ""
        values["gpu-model"] = chosen.gpu_model
    flags = {"json": True, "dry-run": dry_run, "force": force}
    flags |= {name.replace("_", "-"): getattr(chosen, name) for name in TICK_BOXES}
    for_blender = _SCRIPTS.get(chosen.scripts, [])
    if len(bpy.data.scenes) > 1:
        for_blender = [*for_blender, "--scene", scene.name]
    return [
        *("blender", bpy.data.filepath),
        *(f"--{name}={value.strip()}" for name, value in values.items() if value.strip()),
        *(f"--{name}" for name, is_set in flags.items() if is_set),
        *_more_options(),
        *(["--", *for_blender] if for_blender else []),
    ]


def _words(text: str) -> list[str]:
    """Splits text as a shell would. A backslash is no escape where it separates folders."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = lexer.escape.replace(os.sep, "")
    return list(lexer)


def _more_options() -> list[str]:
    try:
        return _words(preferences.preferences().options)
    except ValueError:
        raise ValueError(
            "More Options, in the add-on's preferences, has a quote that is not closed. Close it."
        ) from None
