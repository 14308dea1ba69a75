"""What a .blend file says about its render, as this machine's Blender reads it."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from cuefarm.errors import Error, InvalidInput
from cuefarm.templates import as_literal

_SCRIPT = "CUE_BLENDER_SCRIPT"
RUN_SCRIPT = (
    *("--python-exit-code", "1"),
    *("--python-expr", f"import os; exec(os.environ['{_SCRIPT}'])"),
)
"""A variable holds the script, so that listings show a command that one can read."""
_RENDERING = {"-a", "--render-anim", "-f", "--render-frame", "--"}


class Pictures(NamedTuple):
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
    path: Path
    frames: str
    output: Pictures
    views: tuple[Pictures, ...]
    """What it writes: one series, or one for each eye."""
    engine: str
    fps: float
    view_transform: str
    is_movie: bool
    """Hosts cannot share the writing of a movie, so `output` is then a series of PNG."""


def script_variable(name: str) -> dict[str, str]:
    path = resources.files("cuefarm.blender.inside") / f"{name}.py"
    return {_SCRIPT: path.read_text(encoding="utf-8")}


def read_scene(blender: str, path: Path, arguments: Sequence[str], output: str | None) -> Scene:
    for argument in _RENDERING.intersection(arguments):
        raise InvalidInput(f"{argument} cannot be passed to Blender. Choose frames with --frames.")
    if output and not output.startswith("//"):
        output = os.path.join(Path.cwd(), os.path.expanduser(output))  # noqa: PTH111, PTH118
    chosen = ["-o", output] if output else []
    try:
        done = subprocess.run(
            [blender, "-b", path, *arguments, *chosen, *RUN_SCRIPT],
            env=os.environ | script_variable("describe"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise Error(
            f"Cannot run {blender}, which reads the scene: {error.strerror}. Give --blender PATH."
        ) from None
    found = re.search(r"^CUEFARM (\{.*\})$", done.stdout, re.M)
    # Blender goes on after these, with another scene or engine than was meant.
    complaint = re.search(
        r"^(Can't find scene|Error: engine|unknown argument).*", done.stdout, re.M
    )
    if complaint or not found:
        errors = re.findall(r"^.*Error.*", done.stdout, re.M) or [f"status {done.returncode}"]
        said = (complaint[0] if complaint else errors[0]).rstrip(".")
        raise InvalidInput(f"Blender cannot open {path}: {said}. Check it in Blender.")
    facts = json.loads(found[1])
    if not facts.pop("has_camera"):
        raise InvalidInput(f"{path} has no active camera. Set one, and save the scene.")
    series = [_absolute(*each) for each in (facts.pop("output"), *facts.pop("views"))]
    return Scene(path, output=series[0], views=tuple(series[1:] or series), **facts)


def _absolute(before: str, digits: str, after: str) -> Pictures:
    return Pictures(os.path.abspath(f"{before}#")[:-1], digits, after)  # noqa: PTH100
