"""The notes of what was submitted, which are files in Blender's folder of settings.

`cuefarm blender` prints its answer straight into one, so it is there even if Blender was closed
first. In the scene it would also be lost to an undo. The .blend files of one folder share their
notes, so that a job stays in sight when the artist saves the next version.
"""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import bpy

_NAME_LENGTH = 48


class Note(NamedTuple):
    """What came of a submission: a job, or the errors for which there is none."""

    path: Path
    job_id: str | None
    errors: list[str]

    @property
    def name(self) -> str:
        return self.path.stem.partition(" ")[2]


def name_of(blend: str) -> str:
    return Path(blend).stem[:_NAME_LENGTH]


def new_path(blend: str) -> Path:
    return _folder(blend) / f"{time.time_ns()} {name_of(blend)}.json"


def paths_beside(blend: str) -> list[Path]:
    """Returns the paths of the notes of a file's folder, the newest first."""
    return sorted(_folder(blend).glob("*.json"), reverse=True)


def read(path: Path) -> Note | None:
    """Returns None until the command has printed its answer."""
    try:
        said = json.loads(path.read_bytes())
        errors = [each["text"] for each in said["findings"] if each["level"] == "error"]
        return Note(path, said["id"], [] if said["id"] else errors)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _folder(blend: str) -> Path:
    name = hashlib.sha256(os.fsencode(Path(blend).parent)).hexdigest()[:32]
    return Path(bpy.utils.user_resource("CONFIG"), "cuefarm", name)
