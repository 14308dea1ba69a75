"""Checks that a frame wrote its outputs. It runs as the frame's owner, in its first process.

A file is compared with how it was before the frame started, and never with the time, since a file
server's clock may differ from the host's.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from rqd_py.keeper.messages import Task

_MOST_NAMED = 10
_LONGEST_PATH = 1000

_Version = tuple[int, int, int, int]


class Outputs:
    """A task's required files, as they were before its command ran."""

    def __init__(self, task: Task, scratch: str | None) -> None:
        self._must_be_fresh = task.fresh_files
        self._scratch = scratch and os.path.realpath(scratch)
        self._before = {path: set(_versions(path)) for path in task.required_files}

    def check(self) -> tuple[str | None, list[str]]:
        """Returns why a frame that exited with 0 has failed, if it has, and notes for its log."""
        for path in self._before:
            if trouble := _lack(path) or self._misplacement(path):
                return _failure(path, trouble), []
        old = [path for path, before in self._before.items() if before.issuperset(_versions(path))]
        notes = [f"Its output {_shown(path)} is unchanged by this attempt." for path in old]
        if len(notes) > _MOST_NAMED:
            notes[_MOST_NAMED:] = [f"Of its outputs, {len(old)} are unchanged in all."]
        if old and self._must_be_fresh:
            trouble = "is unchanged; have it overwrite old files, or drop fresh_outputs"
            return _failure(old[0], trouble), notes
        return None, notes

    def _misplacement(self, path: str) -> str | None:
        if self._scratch and f"{os.path.realpath(path)}{os.sep}".startswith(self._scratch + os.sep):
            return (
                f"is only in the scratch folder {self._scratch}, since the job's folder cannot be "
                "entered on this host; give the job a cwd that every host has"
            )
        return None


def are_there(paths: list[str]) -> bool:
    return not any(map(_lack, paths))


def _lack(path: str) -> str | None:
    try:
        filled = os.listdir(path) if os.path.isdir(path) else os.stat(path).st_size
    except OSError as error:
        return "is missing" if error.errno == errno.ENOENT else f"fails ({error.strerror})"
    return None if filled else "is empty"


def _versions(path: str) -> Iterator[_Version]:
    """Yields what any write would change, of a file or of everything below a folder."""
    below = (f"{top}/{name}" for top, folders, files in os.walk(path) for name in files + folders)
    for each in below if os.path.isdir(path) else [path]:
        with suppress(OSError):
            status = _current_status(each)
            if stat.S_ISDIR(status.st_mode):  # a lock file that came and went changes its times
                yield status.st_ino, 0, 0, 0
            else:
                yield status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _current_status(path: str) -> os.stat_result:
    """Returns a file's status. Opening it makes NFS ask the server, and not its own cache."""
    if os.path.isfile(path):
        with suppress(OSError):
            os.close(os.open(path, os.O_RDONLY))
    return os.stat(path)


def _failure(path: str, trouble: str) -> str:
    return f"it exited with 0, but its output {_shown(path)} {trouble}"


def _shown(path: str) -> str:
    return repr(path[-_LONGEST_PATH:])
