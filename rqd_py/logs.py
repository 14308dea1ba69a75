"""Serves and deletes this host's logs for the dispatcher, and nothing else on its disks."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cuefarm.model.agent_messages import LOG_PART_BYTES, LogPart, LogRead
from rqd_py.keeper.platforms import accounts, files


def read_log(log_root: Path, read: LogRead) -> LogPart:
    try:
        descriptor = files.open_log(str(log_root), read.log_name, to_append=False)
        with os.fdopen(descriptor, "rb") as file:
            status = os.fstat(file.fileno())
            if not _may_read(read.user, status):
                return LogPart(read.read_id, error="the job's owner may not read it")
            length = LOG_PART_BYTES if read.length is None else min(read.length, LOG_PART_BYTES)
            data = files.read_at(file.fileno(), length, read.offset)
            size = max(status.st_size, read.offset + len(data) if data else 0)  # it may have grown
            return LogPart(read.read_id, data, size=size)
    except OSError as error:
        return LogPart(read.read_id, error=error.strerror)


def delete_logs(log_root: Path, folders: Iterable[str]) -> None:
    """Deletes the logs in these folders, and each folder that this leaves empty."""
    for name in folders:
        with suppress(OSError):
            files.delete_logs(str(log_root), name, (".log", ".rqlog"))


def _may_read(user: str, status: os.stat_result) -> bool:
    """Returns whether the job's owner may read a file, which matters if the agent is root.

    Someone who can rename files there could put another's secret in the place of a log.
    """
    if not accounts.is_root() or status.st_mode & stat.S_IROTH:
        return True
    account = accounts.account_for(user)
    return account is not None and status.st_uid == account.uid
