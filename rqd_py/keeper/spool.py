"""Keeps a file on disk for each attempt, until its result is acknowledged.

A file is a list of lines, each a CRC-32 and a JSON object, whose keys add up to an `Entry`. Nothing
is synced. A power cut that loses a line has also lost the frame's own output, so running the frame
again is right.
"""

import errno
import json
import os
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rqd_py.keeper.messages import Ending, ending_from, known_fields, to_line

FORMAT = 1


@dataclass(slots=True)
class Entry:
    """What the spool knows of one attempt: enough to stop it or to report how it ended."""

    attempt_id: str
    boot_id: str = ""
    log_path: str = ""
    log_root: str = ""
    log_inode: int | None = None
    cgroup: str | None = None
    kill_grace_seconds: float = 0
    pid: int | None = None
    start_ticks: int = 0
    ending: Ending | None = None
    pipe_inode: int | None = None
    tmp_folder: str = ""
    tmp_owner: list[int] = field(default_factory=list)
    mps_folder: str = ""
    private_mps: bool = False
    """Whether that folder is the attempt's own, and goes with it."""
    slot: str = ""
    """The id of its slot, if it has one. A slot has a file of its own too, for when it is idle."""
    slot_folder: str = ""

    def stated(self) -> dict[str, Any]:
        """Returns the values that a line must have to stand for this entry."""
        names = (name for name in Entry.__slots__ if name != "attempt_id")
        return {name: value for name in names if (value := getattr(self, name))}


class Spool:
    """The folder of the attempts' files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def add(self, attempt_id: str, **values: object) -> None:
        line = to_line({"format": FORMAT} | values)
        line = b"%08x %s" % (zlib.crc32(line), line)
        with open(f"{self.folder}/{attempt_id}", "ab", buffering=0) as file:
            size = file.tell()
            if file.write(line) != len(line):  # half a line would pass for corruption
                file.truncate(size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), file.name)

    def remove(self, attempt_id: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self.folder}/{attempt_id}")

    def load(self) -> list[Entry]:
        return [_read(path) for path in sorted(self.folder.iterdir())]

    def damaged(self, seconds_since_boot: float) -> list[Path]:
        """Returns the files that have a corrupt line and were written since the host started.

        An older file is expected to be torn, and stands for no process.
        """
        found, booted_at = [], time.time() - seconds_since_boot
        for path in sorted(self.folder.iterdir()):
            with suppress(FileNotFoundError):  # a keeper may be at work
                data = path.read_bytes()
                if b"".join(_sound_lines(data)) != data and path.stat().st_mtime > booted_at:
                    found.append(path)
        return found

    def keep_sound_lines(self, attempt_id: str) -> None:
        path = self.folder / attempt_id
        path.write_bytes(b"".join(_sound_lines(path.read_bytes())))


def _sound_lines(data: bytes) -> list[bytes]:
    lines = data.splitlines(keepends=True)
    return [line for line in lines if line[9:] and line[:9] == b"%08x " % zlib.crc32(line[9:])]


def _read(path: Path) -> Entry:
    """Reads an attempt's file, passing over damaged lines.

    At worst the attempt then counts as lost, and runs again.
    """
    values: dict[str, Any] = {"attempt_id": path.name}
    for line in _sound_lines(path.read_bytes()):
        values |= json.loads(line[9:])
    if "ending" in values:
        values["ending"] = ending_from(values["ending"])
    return known_fields(Entry, values)
