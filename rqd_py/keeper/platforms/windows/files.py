"""Opens and removes logs and the folders of pruned jobs, and follows no link or junction."""

import ctypes
import errno
import msvcrt
import os
import re
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from ctypes.wintypes import HANDLE

from rqd_py.keeper.platforms.windows.win32 import checked, kernel32

_APPENDING = os.O_RDWR | os.O_APPEND | os.O_BINARY
NO_WAIT = 0
"""The flag with which opening a named pipe does not wait. No folder here can hold one."""

_NOT_IN_A_NAME = re.compile(r'[<>:"\\|?*]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|$)).', re.I)
"""What a job's or a layer's name may have, and a file's may not."""
_LONGEST_PATH = 1 << 15
_LOCKED_BYTE = 1 << 30
"""Far beyond any file's end, since Windows lets nobody else read a byte that is locked."""


def create_log(root: str, name: str, owner: Sequence[int], second_name: str) -> int:
    """Makes a log anew, and returns its descriptor. A second name would take a privilege."""
    path = _below(root, name)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with suppress(FileNotFoundError):
            os.unlink(path)
        return os.open(path, _APPENDING | os.O_CREAT | os.O_EXCL)
    except OSError as error:
        error.filename = os.path.normpath(f"{root}/{name}")
        raise


def open_log(root: str, name: str, *, to_append: bool) -> int:
    status = os.lstat(path := _below(root, name))
    if not (stat.S_ISREG(status.st_mode) and status.st_nlink <= 1 and name.endswith(".log")):
        raise OSError(errno.EPERM, "it is not a plain log")
    return os.open(path, _APPENDING if to_append else os.O_RDONLY | os.O_BINARY)


def delete_logs(root: str, name: str, endings: tuple[str, ...]) -> None:
    for entry in os.listdir(folder := _below(root, name)):
        if entry.endswith(endings):
            with suppress(OSError):  # other hosts may share the folder
                os.unlink(os.path.join(folder, entry))
    os.rmdir(folder)


def remove_if_marked(place: str, marker: str, mark: bytes) -> None:
    _refuse_link(place)
    with open(path := os.path.join(place, marker), "rb") as file:
        if file.read(len(mark) + 1) != mark:
            return
    os.unlink(path)
    remove_tree(place)
    if os.path.lexists(place):
        raise OSError(errno.ENOTEMPTY, "a file in it is in use")


def remove_tree(path: str) -> None:
    """Removes all that it can of a folder, with the files that are marked as read-only."""

    def force(remove: object, each: str, error: object) -> None:
        with suppress(OSError):
            _refuse_link(each)
            os.chmod(each, stat.S_IWRITE)
            (os.rmdir if os.path.isdir(each) else os.unlink)(each)

    shutil.rmtree(_unlimited(path), onerror=force)


def read_at(descriptor: int, count: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, count)


def free_bytes(descriptor: int) -> int | None:
    path, handle = ctypes.create_unicode_buffer(_LONGEST_PATH), msvcrt.get_osfhandle(descriptor)
    checked(kernel32.GetFinalPathNameByHandleW(HANDLE(handle), path, len(path), 0))
    # Windows wants a folder on a share to end in a backslash.
    disk = shutil.disk_usage(os.path.join(os.path.dirname(path.value), ""))
    return disk.free if disk.total else None


def lock(descriptor: int) -> None:
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
    try:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    except PermissionError:
        raise BlockingIOError from None
    finally:
        os.lseek(descriptor, position, os.SEEK_SET)


def _below(root: str, name: str) -> str:
    """Returns the path for a name below a root, with %3A and the like for what Windows forbids."""
    if not {"", ".", ".."}.isdisjoint(parts := name.split("/")):
        raise OSError(errno.EPERM, "it is outside the log folder", name)
    path = _unlimited(root)
    for part in parts:
        path = os.path.join(path, _NOT_IN_A_NAME.sub(lambda bad: f"%{ord(bad[0]):02X}", part))
        with suppress(FileNotFoundError):
            _refuse_link(path)
    return path


def _unlimited(path: str) -> str:
    """Returns the form of a path that may be longer than 260 characters."""
    path = os.path.abspath(path)
    if path.startswith("\\\\?\\"):
        return path
    return f"\\\\?\\UNC{path[1:]}" if path.startswith("\\\\") else f"\\\\?\\{path}"


def _refuse_link(path: str) -> None:
    links = stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT
    if os.lstat(path).st_reparse_tag in links:
        raise OSError(errno.ELOOP, "a link in its path could lead elsewhere")
