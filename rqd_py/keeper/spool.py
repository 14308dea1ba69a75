"""What the keeper remembers on disk: a file for each attempt, until its result is acknowledged.

A file is a list of lines, each a CRC-32 and a JSON object, whose keys add up to an `Entry`. Nothing
is synced. A power cut that loses a line has also lost the frame's own output, so running the frame
again is right.
"""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rqd_py.keeper.messages import Ending, ending_from, known_fields, to_line

FORMAT = 1


@dataclass(slots=True)
class Entry:
    attempt_id: str
    boot_id: str = ""
    log_path: str = ""
    cgroup: str | None = None
    kill_grace_seconds: float = 0
    pid: int | None = None
    start_ticks: int = 0
    ending: Ending | None = None


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def add(self, attempt_id: str, **values: object) -> None:
        line = to_line({"format": FORMAT} | values)
        with (self._folder / attempt_id).open("ab") as file:
            file.write(b"%08x %s" % (zlib.crc32(line), line))

    def remove(self, attempt_id: str) -> None:
        (self._folder / attempt_id).unlink(missing_ok=True)

    def load(self) -> list[Entry]:
        return [_read(path) for path in sorted(self._folder.iterdir())]


def _read(path: Path) -> Entry:
    """A damaged line is passed over. At worst the attempt then counts as lost, and runs again."""
    values: dict[str, Any] = {"attempt_id": path.name}
    for record in path.read_bytes().splitlines(keepends=True):
        checksum, _, line = record.partition(b" ")
        if line and checksum == b"%08x" % zlib.crc32(line):
            values |= json.loads(line)
    if "ending" in values:
        values["ending"] = ending_from(values["ending"])
    return known_fields(Entry, values)
