"""Reads the file in which a slot's setup leaves variables for its frames.

It is read in a command's first process, with the rights of the job's owner.
"""

import codecs
import os
from collections.abc import Callable

ENV_VARIABLE = "CUE_ENV"

_MOST_BYTES = 1 << 20
_BOM = "\ufeff"
_QUOTED_CHARACTERS = 80


def read_env_file(env: dict[str, str], variable_name: Callable[[str], str]) -> dict[str, str]:
    """Returns the variables of the file that `env` names, apart from those that the farm sets.

    Raises ValueError, with a reason for a frame's failure, if it is not a list of variables.
    """
    try:
        with open(env[ENV_VARIABLE], "rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except FileNotFoundError:
        return {}
    if len(data) > _MOST_BYTES:
        raise ValueError(f"its setup wrote over 1M to ${ENV_VARIABLE}; pass a file's path instead")
    found = {}
    # PowerShell's > writes UTF-16.
    text = data.decode("utf-16") if data.startswith(codecs.BOM_UTF16_LE) else os.fsdecode(data)
    for number, line in enumerate(text.removeprefix(_BOM).split("\n"), 1):
        name, equals, value = line.removesuffix("\r").lstrip().partition("=")
        if name.startswith("#") or not (name or equals):
            continue
        if not (equals and name.isascii() and name.isidentifier()) or "\0" in value:
            raise ValueError(
                f"line {number} that its setup wrote to ${ENV_VARIABLE} is "
                f"{line[:_QUOTED_CHARACTERS]!r}; write NAME=value, on one line and without export"
            )
        name = variable_name(name)
        if not (name in env and name.startswith(("CUE_", "CUEFARM_", "CUDA_VISIBLE_DEVICES"))):
            found[name] = value
    return found
