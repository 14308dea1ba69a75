"""What a .blend file says about its render, as this machine's Blender reads it."""

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from cuefarm.errors import Error, InvalidInput
from cuefarm.values.templates import as_literal

_SCRIPT = "CUE_BLENDER_SCRIPT"
HEADLESS = "--python-exit-code", "1", "-b"
"""It comes first, so that a failure of the user's own scripts counts too."""
RUN_SCRIPT = "--python-expr", f"import os; exec(os.environ['{_SCRIPT}'])"
"""A variable holds the script, so that listings show a command that one can read."""
_FRAMES = "Choose frames with --frames."
_NOT_PASSED = {
    **dict.fromkeys(("-a", "--render-anim", "-f", "--render-frame"), _FRAMES),
    "--": "To choose Cycles' device, give --env CUE_CYCLES_DEVICE=CUDA.",
}
_SUFFIX = re.compile(r"\.(png|exr|jpe?g|tiff?|tga|dpx|hdr|webp|bmp|mp4|mov|mkv|avi|webm)$", re.I)


class Pictures(NamedTuple):
    """The path of a series of pictures, split around the frame's number."""

    before: str
    digits: str
    after: str

    @property
    def for_blender(self) -> str:
        return "".join(self)

    @property
    def for_outputs(self) -> str:
        return f"{as_literal(self.before)}{{frame:0{len(self.digits)}}}{as_literal(self.after)}"


@dataclass(frozen=True, slots=True)
class Scene:
    """What Blender says of a scene: its frames, its outputs and how it is rendered."""

    path: Path
    frames: str
    output: Pictures
    views: tuple[Pictures, ...]
    """What it writes: one series, or one for each eye."""
    engine: str
    fps: float
    look: dict[str, str | float]
    """Its view settings, by Blender's names."""
    views_share_a_file: bool
    is_movie: bool
    """Hosts cannot share the writing of a movie, so `output` is then a series of PNG."""


def script_variable(name: str) -> dict[str, str]:
    path = resources.files("cuefarm.blender.inside") / f"{name}.py"
    return {_SCRIPT: path.read_text(encoding="utf-8")}


def read_scene(
    blender: str, path: Path, arguments: Sequence[str], output: str | None, env: Mapping[str, str]
) -> Scene:
    for argument in (each for each in arguments if each in _NOT_PASSED):
        raise InvalidInput(f"{argument} cannot be passed to Blender. {_NOT_PASSED[argument]}")
    chosen = ["-o", _for_blender(output)] if output else []
    # With -Y, since the hosts may lack the preference that lets a scene run its scripts.
    facts = _describe([blender, "-Y", *HEADLESS, str(path), *arguments, *chosen], path, env)
    if not facts.pop("has_camera"):
        raise InvalidInput(f"{path} has no active camera. Set one, and save the scene.")
    if (held_back := facts.pop("held_back")) and not {"-Y", "--disable-autoexec"} & {*arguments}:
        raise InvalidInput(
            f"{path} runs Python ({held_back}), which Blender passes over unless it is told. "
            "End the command with `-- --enable-autoexec`, or with `-- --disable-autoexec`."
        )
    if re.match(r"[A-Za-z]:[\\/]", saved := facts.pop("filepath")) and os.name != "nt":
        raise InvalidInput(f"{path} writes to {saved}, a path of Windows. Give --output.")
    series = [_absolute(*each) for each in (facts.pop("output"), *facts.pop("views"))]
    scene = Scene(path, output=series[0], views=tuple(series[1:] or series), **facts)
    suffix = _SUFFIX.search(output or "")
    if suffix and not scene.is_movie and not scene.output.after.endswith(suffix[0]):
        raise InvalidInput(
            f"--output ends in {suffix[0]}, but the scene would write {scene.output.for_blender}. "
            "End it in ####. For a movie add --movie, and for another format `-- -F OPEN_EXR`."
        )
    return scene


def _for_blender(output: str) -> str:
    output = re.sub(r"\{frame(?::(\d\d?)d?)?\}", lambda m: "#" * int(m[1] or 1), output)
    if output.startswith("//"):
        return output
    path = Path(output).expanduser().absolute()
    return f"{path}{os.sep}" if path.is_dir() or output.endswith(("/", os.sep)) else str(path)


def _describe(command: list[str], path: Path, env: Mapping[str, str]) -> dict[str, Any]:
    try:
        done = subprocess.run(
            [*command, *RUN_SCRIPT],
            env={**os.environ, **env, **script_variable("describe")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise Error(
            f"Cannot read the scene with {command[0]}: {error.strerror}. Give --blender PATH."
        ) from None
    found = re.search(r"^CUEFARM (\{.*\})$", done.stdout, re.M)
    # Blender goes on after these, with another scene, engine or format than was meant.
    complaint = re.search(
        r"^(Can't find scene|Error: (engine|Format from)|unknown argument).*", done.stdout, re.M
    )
    if complaint or not found:
        errors = re.findall(r"^(?!.*Traceback).*Error.*", done.stdout, re.M) or [
            f"status {done.returncode}"
        ]
        said = (complaint[0] if complaint else errors[0]).rstrip(".")
        raise InvalidInput(f"Blender cannot open {path}: {said}. Check it in Blender.")
    return dict(json.loads(found[1]))


def _absolute(before: str, digits: str, after: str) -> Pictures:
    return Pictures(os.path.abspath(f"{before}#")[:-1], digits, after)  # noqa: PTH100
