"""Opens files in the log folder, where users may write, without being led out of it.

Each step below the root is opened from the last and follows no symbolic link, so nothing can be
swapped in between a check and a use.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath


@contextmanager
def folder_of(root: str, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """Yields a descriptor of the folder that holds `name`, and the last part of `name`."""
    *folders, last = parts = name.split("/")
    if not {"", ".", ".."}.isdisjoint(parts):
        raise OSError(errno.EPERM, "it is outside the log folder", name)
    if create and not os.path.isdir(root):
        os.makedirs(root, exist_ok=True)
    descriptor = os.open(root, os.O_PATH | os.O_DIRECTORY)
    try:
        for folder in folders:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=descriptor)
            above = descriptor
            descriptor = os.open(folder, os.O_PATH | os.O_NOFOLLOW, dir_fd=above)
            os.close(above)
            _refuse_symlink(os.fstat(descriptor))
        yield descriptor, last
    except OSError as error:
        error.filename = str(PurePosixPath(root, name))
        raise
    finally:
        os.close(descriptor)


def open_log(root: str, name: str, flags: int) -> int:
    """Opens a log and returns its descriptor. It must be a plain .log file with no other name."""
    with folder_of(root, name) as (folder, last):
        _refuse_symlink(os.stat(last, dir_fd=folder, follow_symlinks=False))  # for the message
        descriptor = os.open(last, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    status = os.fstat(descriptor)
    if not (stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and last.endswith(".log")):
        os.close(descriptor)
        raise OSError(errno.EPERM, "it is not a plain log")
    return descriptor


def _refuse_symlink(status: os.stat_result) -> None:
    if stat.S_ISLNK(status.st_mode):
        raise OSError(errno.ELOOP, "a link in its path could lead outside the log folder")
