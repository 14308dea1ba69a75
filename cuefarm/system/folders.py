"""A server's or an agent's data folder: used by one process at a time, with a lasting identity."""

import os
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cuefarm.errors import Error, InvalidInput


class FolderInUse(Error):
    """Another process has locked the data folder."""


def require_system(role: str) -> None:
    """Refuses to run a daemon on a system that it is not made for."""
    systems = {"linux": "Linux"} | ({"win32": "Windows"} if role == "agent" else {})
    if sys.platform not in systems:
        raise Error(
            f"The {role} runs only on {' and '.join(systems.values())}. "
            "From here, use the client against a Linux farm."
        )


def _flock(descriptor: int) -> None:
    import fcntl  # not on Windows, whose agent brings its own lock

    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def own_folder(
    folder: Path, role: str, remedy_if_corrupt: str | None, lock: Callable[[int], None] = _flock
) -> Iterator[str]:
    """Yields the identity that this role has here. With no remedy, a corrupt one is replaced."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path := folder / f"{role}.id", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        message = (
            f"Cannot use the data folder {folder}: {error.strerror}. Name another with --data."
        )
        raise InvalidInput(message, field="data") from None
    with os.fdopen(descriptor, "r+b") as file:
        try:
            lock(descriptor)
        except BlockingIOError:
            raise FolderInUse(
                f"Another {role} is using {folder}. Stop it, or give --data."
            ) from None
        stored = file.read()
        identity = stored[:32].decode("ascii", "replace")
        if not is_sound(stored):
            if stored and remedy_if_corrupt:
                raise corrupt_state(role, str(path), remedy_if_corrupt)
            if stored:
                set_aside(folder, path)
            identity = uuid.uuid4().hex
            file.seek(0)
            file.write(_with_checksum(identity))
            file.truncate()
            os.fsync(descriptor)
        yield identity


def is_sound(stored_identity: bytes) -> bool:
    return stored_identity == _with_checksum(stored_identity[:32].decode("ascii", "replace"))


def corrupt_state(role: str, files: str, remedy: str) -> Error:
    return Error(f"The {role}'s state is corrupt: the checksum of {files} fails. {remedy}")


def set_aside(folder: Path, damaged: Path) -> Path:
    """Keeps a copy, for whoever looks for the cause."""
    (kept := folder / "corrupt").mkdir(mode=0o700, exist_ok=True)
    return Path(shutil.copyfile(damaged, kept / f"{damaged.name}.{time.time_ns()}"))


def _with_checksum(identity: str) -> bytes:
    return b"%s %08x\n" % (identity.encode(), zlib.crc32(identity.encode()))
