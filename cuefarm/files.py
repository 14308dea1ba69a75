"""Reading the text files that people write, and writing those that hold a secret."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from cuefarm.errors import InvalidInput


def read_text(path: Path, remedy: str = "Check the path.") -> str:
    try:
        data = path.read_bytes()
        # Windows editors and PowerShell's > write these marks.
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. {remedy}") from None
    except UnicodeError:
        raise InvalidInput(f"{path} is not Unicode text. Save it as UTF-8.") from None


def read_toml(path: Path, remedy: str) -> dict[str, Any]:
    text = read_text(path, remedy)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f'{path}: {error}. Write each line like key = "value".') from None


@contextmanager
def secret_file(path: Path) -> Iterator[BinaryIO]:
    """Readable by its owner alone, and never seen half written."""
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
    """A group may be let in on purpose, as a service's is to a file that root owns."""
    return bool(path.stat().st_mode & 0o004)
