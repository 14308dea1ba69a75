"""Hands the scripts of `inside` to Blender, on this machine or on a host."""

import base64
import json
import os
import re
import subprocess
import zlib
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from cuefarm.blender.options import SceneOptions
from cuefarm.errors import Error, InvalidInput

_SCRIPT = "CUE_BLENDER_SCRIPT"
HEADLESS = "--python-exit-code", "1", "-b"
"""It comes first, so that a failure of the user's own scripts counts too."""
RUN_SCRIPT = "--python-expr", f"import os; exec(os.environ['{_SCRIPT}'])"
"""A variable holds the script, so that listings show a command that one can read."""
LONGEST_VARIABLE = 32_000
"""About the most characters that Windows allows in one."""
_IMPORT = re.compile(r"^from cuefarm\.blender\.inside\.(\w+) import (?:\([^)]*\)|.*)$", re.M)
_COMPLAINT = re.compile(r"^(Can't find scene|Error: (engine|Format from)|unknown argument).*", re.M)
"""Blender goes on after these, with another scene, engine or format than was meant."""
_NO_TEMPLATE = "Blender takes braces in an output path for a template. Correct it, or double them."


def script_variable(*names: str) -> dict[str, str]:
    """Returns the variable that holds the scripts, with the text of those that they import."""
    included = set()

    def text_of(module: str) -> str:
        if module in included:
            return ""
        included.add(module)
        path = resources.files("cuefarm.blender.inside") / f"{module}.py"
        return _IMPORT.sub(lambda found: text_of(found[1]), path.read_text(encoding="utf-8"))

    if len(script := "".join(map(text_of, names))) > LONGEST_VARIABLE:
        packed = base64.urlsafe_b64encode(zlib.compress(script.encode())).decode()
        script = f"import base64, zlib; exec(zlib.decompress(base64.urlsafe_b64decode('{packed}')))"
    return {_SCRIPT: script}


def ask_blender(
    options: SceneOptions, script: str, arguments: Sequence[str], env: Mapping[str, str]
) -> dict[str, Any]:
    """Runs a script on the scene in this machine's Blender, and returns the object it prints."""
    # With -Y, since the hosts may lack the preference that lets a scene run its scripts.
    command = [options.program, "-Y", *HEADLESS, str(options.scene), *arguments, *RUN_SCRIPT]
    try:
        done = subprocess.run(
            command,
            cwd=options.folder if options.folder.is_dir() else None,
            env={**os.environ, **env, **script_variable(script)},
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
    if (complaint := _COMPLAINT.search(done.stdout)) or not found:
        errors = re.findall(r"^(?!.*Traceback).*Error.*", done.stdout, re.M) or [
            f"status {done.returncode}"
        ]
        said = (complaint[0] if complaint else errors[0]).rstrip(".:")
        if "Parse errors in path" in said:
            raise InvalidInput(f"{_NO_TEMPLATE} It says: {said}.")
        raise InvalidInput(f"Blender cannot open {options.scene}: {said}. Check it in Blender.")
    answer: dict[str, Any] = json.loads(found[1])
    return answer
