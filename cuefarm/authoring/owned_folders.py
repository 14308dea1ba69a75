"""Makes the folders that a job owns, such as a scene's copy, and hands them to the farm.

A job can own only a folder that was made for it here, so none that a person already has.
"""

import atexit
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cuefarm.errors import InvalidInput, NotFound, Refused, Unauthorized
from cuefarm.model.spec import OWNED_MARKER
from cuefarm.system.locales import as_typed

if TYPE_CHECKING:
    from cuefarm.authoring.job import Job

_DRAFT_MARKER = ".cuefarm-unsubmitted"
"""The marker's name until the job is submitted. It is on disk, since any process may submit."""


def make_owned_folder(job: "Job", parent: Path, prefix: str) -> Path:
    """Makes a new folder in `parent`, and returns it. It is removed when the job is pruned.

    If the job has not been submitted by the time that this program ends, it is removed then.
    """
    folder = parent.absolute() / f"{prefix}-{secrets.token_hex(6)}"
    path = as_typed(str(folder))
    try:
        folder.mkdir(parents=True)
        (folder / _DRAFT_MARKER).write_bytes(os.fsencode(folder))
    except OSError as error:
        raise InvalidInput(
            f"a folder for the job cannot be made in {parent} ({error.strerror}). "
            "Make that writable."
        ) from None
    atexit.register(_remove_unless_submitted, folder, os.getpid())
    job._owned_folders.append(path)
    return folder


@contextmanager
def handing_over(paths: Iterable[str]) -> Iterator[None]:
    """Gives folders to the job that is submitted inside, and takes them back if it is refused.

    After any other error the job may have been stored, so they stay.
    """
    drafts = [folder for folder in map(Path, paths) if not (folder / OWNED_MARKER).exists()]
    for folder in drafts:
        if not (folder / _DRAFT_MARKER).exists():
            raise InvalidInput(f"the job's folder {folder} is gone. Build the job anew.")
    _rename_markers(drafts, _DRAFT_MARKER, OWNED_MARKER)
    try:
        yield
    except (InvalidInput, NotFound, Refused, Unauthorized):
        _rename_markers(drafts, OWNED_MARKER, _DRAFT_MARKER)
        raise


def _rename_markers(folders: Iterable[Path], old: str, new: str) -> None:
    for folder in folders:
        (folder / old).rename(folder / new)


def _remove_unless_submitted(folder: Path, maker: int) -> None:
    """Removes a folder as its maker ends. A forked child inherits the call, and leaves it."""
    if os.getpid() == maker and os.path.lexists(folder / _DRAFT_MARKER):
        shutil.rmtree(folder, ignore_errors=True)
