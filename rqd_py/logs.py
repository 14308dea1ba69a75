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
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return LogPart(read.read_id, error="it is not a plain file")
            length = LOG_PART_BYTES if read.length is None else min(read.length, LOG_PART_BYTES)
            data = os.pread(file.fileno(), length, read.offset)
            size = max(status.st_size, read.offset + len(data) if data else 0)  # it may have grown
            return LogPart(read.read_id, data, size=size)
    except OSError as error:
        return LogPart(read.read_id, error=error.strerror)
