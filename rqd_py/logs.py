"""Serving pieces of this host's logs to the dispatcher, and nothing else on its disks."""

import os
import stat
from pathlib import Path

from cuefarm.link import LOG_PART_BYTES, LogPart, LogRead


def read_log(log_root: Path, read: LogRead) -> LogPart:
    try:
        path = (log_root / read.log_name).resolve()
        if not path.is_relative_to(log_root.resolve()):
            return LogPart(read.read_id, error="it is outside the log folder")
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return LogPart(read.read_id, error="it is not a plain file")
            return LogPart(read.read_id, os.pread(file.fileno(), LOG_PART_BYTES, read.offset))
    except OSError as error:
        return LogPart(read.read_id, error=error.strerror)
