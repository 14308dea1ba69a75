"""Reading the text files that people write, and writing those that hold a secret."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cuefarm.errors import InvalidInput


def read_text(path: Path, remedy: str = "Check the path.", most_bytes: int = 64 << 20) -> str:
    """Reads a file, and returns its text as `text_of` does."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidInput(f"Cannot read {path}: {cause}. {remedy}") from None
    if len(data) > most_bytes:
        raise InvalidInput(f"{path} is over {most_bytes >> 20} MiB. Check the path, or split it.")
    return text_of(data, str(path))


def text_of(data: bytes, source: str) -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, and returns the text with plain line ends.

    `json.detect_encoding` is undocumented, and is kept because no documented call tells these
    apart without a byte-order mark. Libraries that do also guess code pages, which we refuse.
    """
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{source}, line {line}: it is not Unicode. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def secret_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a file to write that its owner alone can read, and that is never seen half written."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_secret(path: Path, data: bytes) -> None:
    with secret_file(path) as file:
        file.write(data)


def is_open_to_all(path: Path) -> bool:
    """Returns whether every user can read a file.

    A group may be let in on purpose, as a service's is to a file that root owns.
    """
    return bool(path.stat().st_mode & 0o004)
