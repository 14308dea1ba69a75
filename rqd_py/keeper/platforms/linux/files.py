"""Opens and removes files where users may write, such as logs, without being led elsewhere.

Each step below the root is opened from the last and follows no symbolic link, so nothing can be
swapped in between a check and a use.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from rqd_py.keeper.platforms.linux.tmp_folder import remove_tree

NO_WAIT = os.O_NONBLOCK
"""The flag with which opening a named pipe does not wait."""

_APPENDING = os.O_RDWR | os.O_APPEND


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


def create_log(root: str, name: str, owner: Sequence[int], second_name: str) -> int:
    """Makes a log anew, and returns its descriptor. `owner` is a uid and a gid, or is empty."""
    with folder_of(root, name, create=True) as (folder, last):
        with suppress(FileNotFoundError):  # never write through a planted symbolic link
            os.unlink(last, dir_fd=folder)
        descriptor = os.open(last, _APPENDING | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
        if owner:
            with suppress(OSError):  # shared storage may not take root for root
                os.fchown(descriptor, owner[0], owner[1])
        if second_name and "/" not in second_name:
            _make_symlink(last, second_name, folder)
    return descriptor


def open_log(root: str, name: str, *, to_append: bool) -> int:
    """Opens a log and returns its descriptor. It must be a plain .log file with no other name."""
    flags = _APPENDING if to_append else os.O_RDONLY
    with folder_of(root, name) as (folder, last):
        _refuse_symlink(os.stat(last, dir_fd=folder, follow_symlinks=False))  # for the message
        descriptor = os.open(last, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    status = os.fstat(descriptor)
    if not (stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and last.endswith(".log")):
        os.close(descriptor)
        raise OSError(errno.EPERM, "it is not a plain log")
    return descriptor


def delete_logs(root: str, name: str, endings: tuple[str, ...]) -> None:
    """Deletes a folder's files with these endings, and then the folder if it is empty."""
    with folder_of(root, name) as (above, last):
        folder = os.open(last, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
        try:
            for entry in os.listdir(folder):
                if entry.endswith(endings):
                    with suppress(OSError):  # other hosts may share the folder
                        os.unlink(entry, dir_fd=folder)
        finally:
            os.close(folder)
        os.rmdir(last, dir_fd=above)


def remove_if_marked(place: str, marker: str, mark: bytes) -> None:
    """Removes a folder, if its file `marker` holds the mark and this host is first to take it."""
    # The folder is held open from here on, so that nothing can be put in its place.
    folder = os.open(place, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        descriptor = os.open(marker, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with os.fdopen(descriptor, "rb") as file:
            if file.read(len(mark) + 1) != mark:
                return
        os.unlink(marker, dir_fd=folder)
        for name in os.listdir(folder):
            remove_tree(name, folder, os.fstat(folder).st_dev)
    finally:
        os.close(folder)
    os.rmdir(place)


def read_at(descriptor: int, count: int, offset: int) -> bytes:
    return os.pread(descriptor, count, offset)


def free_bytes(descriptor: int) -> int | None:
    """Returns the room on a file's disk, or None if the file system does not say."""
    disk = os.fstatvfs(descriptor)
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else None


def lock(descriptor: int) -> None:
    """Locks a file until it is closed. Raises BlockingIOError if another process has it."""
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _make_symlink(name: str, symlink: str, folder: int) -> None:
    """Makes a symbolic link to the log, if the storage has them. A frame can run without."""
    with suppress(OSError):
        os.unlink(symlink, dir_fd=folder)
    with suppress(OSError):
        os.symlink(name, symlink, dir_fd=folder)


def _refuse_symlink(status: os.stat_result) -> None:
    if stat.S_ISLNK(status.st_mode):
        raise OSError(errno.ELOOP, "a link in its path could lead outside the log folder")
