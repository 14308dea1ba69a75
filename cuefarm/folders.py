"""A server's or an agent's data folder: used by one process at a time, with a lasting identity."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cuefarm.errors import Error, InvalidInput


def require_linux(role: str) -> None:
    if sys.platform != "linux":
        raise Error(
            f"The {role} runs only on Linux. From here, use the client against a Linux farm."
        )


@contextmanager
def own_folder(folder: Path, role: str) -> Iterator[str]:
    """Yields the identity that this role has in this folder."""
    import fcntl  # not on Windows, where the client runs too

    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder / f"{role}.id", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        message = (
            f"Cannot use the data folder {folder}: {error.strerror}. Name another with --data."
        )
        raise InvalidInput(message) from None
    with os.fdopen(descriptor, "r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"Another {role} is using {folder}. Stop it, or give --data.") from None
        if not (identity := file.read().strip()):
            identity = uuid.uuid4().hex
            print(identity, file=file, flush=True)
            os.fsync(file.fileno())
        yield identity
