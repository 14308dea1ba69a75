"""What the processes of one frame, or of one slot, share on any system."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from rqd_py.keeper.messages import Task
from rqd_py.keeper.spawn import SPOOL_MARKER
from rqd_py.keeper.spool import Entry, Spool

if TYPE_CHECKING:
    from rqd_py.keeper.platforms import Chore, LogPipe, machine

SLOT_PREFIX = "slot-"
"""What a slot's id begins with, and no attempt's does."""

Note = Callable[[str], None]
"""Adds a line to the log."""


class Folder(ABC):
    """A folder that is one attempt's own."""

    path: str

    @abstractmethod
    def make(self) -> None: ...

    @abstractmethod
    def begin_emptying(self) -> "Chore": ...

    def remove_if_empty(self) -> bool:
        """Returns whether it is gone."""
        with suppress(OSError):
            os.rmdir(self.path)
        return not os.path.lexists(self.path)


class BaseProcesses:
    """The processes that share a booking, with their CPUs, output and folders.

    They run one command at a time. The `id` is an attempt's, or that of a slot, whose processes
    pass from one attempt to the next. Each system's `Processes` starts, freezes and ends them.
    """

    def __init__(
        self, id: str, scratch_root: str, new_folder: Callable[[str, list[int]], Folder]
    ) -> None:
        self.id = id
        self.cpus: list[int] = []
        self.has_commands = False
        self.first_pid: int | None = None
        """The pid of the process that the keeper last started, until it is reaped."""
        self.members: dict[int, machine.Process] = {}
        """The processes when they were last looked for."""
        self.is_ending = False
        self.pipe: LogPipe | None = None
        self.chore: Chore | None = None
        """The work that is being done for them beside the keeper, which their end waits for."""
        self.has_held_gpu_memory = False
        """Whether their cards' contents were ever in them, so that their own peaks mislead."""
        self.env: dict[str, str] = {}
        """The variables that name their folders."""
        self.mps_folder = ""
        self.slot_folder = ""
        self.record: dict[str, object] = {}
        """What the spool must know for a later keeper to end them."""
        self.reaped_cpu_seconds = 0.0
        self._scratch_root, self._new_folder = scratch_root, new_folder
        self._scratch = _new_path(scratch_root)
        self._folders: dict[str, Folder] = {}
        """The folders that go with them, by what a log calls each."""
        self._mps_owner: list[int] | None = None
        """The owner of the MPS folder, if the daemon is one of these processes."""

    @property
    def is_slot(self) -> bool:
        return self.id.startswith(SLOT_PREFIX)

    @property
    def alive(self) -> "list[machine.Process]":
        return [member for member in self.members.values() if member.alive]

    def clear_scratch(self) -> str | None:
        """Removes the scratch folder if it is empty. Otherwise returns a remark that names it."""
        try:
            os.rmdir(self._scratch)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                return f"it left files in the scratch folder {self._scratch} on its host"
        return None

    def _begin(self, task: Task, spool: Spool, entry: Entry, more: dict[str, object]) -> None:
        """Completes the entry and spools it with `more`, and then makes the folders."""
        entry.kill_grace_seconds = task.kill_grace_seconds
        entry.tmp_folder = task.tmp_root and _new_path(task.tmp_root)
        entry.tmp_owner = [] if task.uid is None else [task.uid, task.gids[0]]
        if self.is_slot:
            entry.slot, entry.slot_folder = self.id, _new_path(self._scratch_root)
        self.record, self.slot_folder = entry.stated(), entry.slot_folder
        # Before the start: a process that the spool does not know of could be started twice.
        spool.add(self.id, **self.record, **more)
        self._own_folders(entry)
        for folder in self._folders.values():
            folder.make()
        self.env = {SPOOL_MARKER: str(spool.folder)}
        if entry.tmp_folder:
            self.env["TMPDIR"] = entry.tmp_folder

    def _own_folders(self, entry: Entry) -> None:
        private, owner = entry.mps_folder if entry.private_mps else "", entry.tmp_owner
        paths = {"MPS folder": private, "TMPDIR": entry.tmp_folder, "folder": entry.slot_folder}
        self._folders = {kind: self._new_folder(x, owner) for kind, x in paths.items() if x}
        self._mps_owner = owner if private else None

    def _clear_folders(self, note: Note) -> bool:
        for kind, folder in [*self._folders.items()]:
            if self.chore or not folder.remove_if_empty():
                self.chore = self.chore or folder.begin_emptying()
                if not self.chore.is_over:
                    return False
                trouble, self.chore = self.chore.finish() or "it cannot be emptied", None
                if not folder.remove_if_empty():
                    note(f"Its {kind} {folder.path} remains: {trouble}.")
            del self._folders[kind]
        return True


def _new_path(folder: str) -> str:
    return f"{folder}{os.sep}cuefarm-{os.urandom(6).hex()}"
