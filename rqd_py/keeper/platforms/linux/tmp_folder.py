"""Makes and removes a folder that is one attempt's own: its TMPDIR, or its MPS daemon's."""

import os
import stat
import sys
from contextlib import suppress

from rqd_py.keeper.platforms.linux.chore import Chore
from rqd_py.keeper.processes import Folder

_REMOVAL_SECONDS = 600
_DEEPEST = 1 << 16


class TmpFolder(Folder):
    """A folder that only a frame's owner can enter. With no owner, that is the keeper's user."""

    def __init__(self, path: str, owner: list[int]) -> None:
        self.path = path
        self.owner = owner
        """Its uid and gid."""

    def make(self) -> None:
        os.mkdir(self.path, 0o700)
        if self.owner:
            os.chown(self.path, self.owner[0], self.owner[1], follow_symlinks=False)

    def begin_emptying(self) -> Chore:
        return Chore(self._empty, _REMOVAL_SECONDS)

    def _empty(self) -> None:
        """Removes what is inside with the owner's rights, so a frame can gain nothing by it."""
        above, name = os.path.split(self.path)
        folder = os.open(above, os.O_PATH | os.O_DIRECTORY)
        if self.owner:
            os.setgroups([])
            os.setgid(self.owner[1])
            os.setuid(self.owner[0])
        sys.setrecursionlimit(_DEEPEST)
        remove_tree(name, folder, os.fstat(folder).st_dev)


def remove_tree(name: str, above: int, device: int) -> None:
    """Removes all that it can of a file or a folder. It follows no link, and enters no mount."""
    with suppress(OSError):
        status = os.stat(name, dir_fd=above, follow_symlinks=False)
        if not stat.S_ISDIR(status.st_mode):
            os.unlink(name, dir_fd=above)
        elif status.st_dev == device:
            if stat.S_IRWXU & ~status.st_mode:
                os.chmod(name, stat.S_IRWXU, dir_fd=above)
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
            try:
                for entry in os.listdir(folder):
                    remove_tree(entry, folder, device)
            finally:
                os.close(folder)
            os.rmdir(name, dir_fd=above)
