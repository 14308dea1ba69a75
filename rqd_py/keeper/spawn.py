"""What a command's first process does before the command on any system, and what it reports."""

import mmap
import os
from collections.abc import Callable
from contextlib import suppress

from rqd_py.keeper.env_file import read_env_file
from rqd_py.keeper.messages import Task
from rqd_py.keeper.notes import note_line
from rqd_py.keeper.outputs import are_there

MARKER = "CUEFARM_ATTEMPT_ID"
SPOOL_MARKER = "CUEFARM_SPOOL"
"""The variable that tells this keeper's frames from those of another on the same machine."""

SKIPPED = "It was skipped, since its outputs were already there."
"""The note of a child that never ran its command, under `skip_existing`."""

# These exit codes are the ones that shells use.
CANNOT_RUN = 126
_NOT_FOUND = 127

CANNOT_CAP = "its GPU memory could not be capped"
CANNOT_START = "the agent could not start it"
"""A complaint that begins with one of these two is the host's fault."""
REPORT_BYTES = 1 << 16


class Complaint(Exception):
    """A failure in the first process, whose reason goes back to the keeper."""

    def __init__(self, reason: str, exit_code: int = CANNOT_RUN) -> None:
        self.reason = reason
        self.exit_code = exit_code


class Report:
    """Memory that the keeper shares with a first process: a line of complaint, and then notes."""

    def __init__(self, memory: mmap.mmap) -> None:
        self._memory = memory

    def tell(self, complaint: str, *notes: str) -> None:
        lines = "\n".join(line.replace("\n", " ") for line in (complaint, *notes))
        text = lines.encode(errors="replace")[: REPORT_BYTES - 1] + b"\0"
        self._memory[: len(text)] = text

    def tell_failure(self, error: Exception) -> int:
        """Tells why the command was never reached, and returns the code to exit with."""
        if not isinstance(error, Complaint):
            error = Complaint(f"it could not be started: {error}")
        self.tell(error.reason)
        return error.exit_code

    def read(self) -> tuple[str | None, list[str]]:
        """Returns the complaint of a process that has ended, if it had one, and notes for its log.

        A complaint is why it never reached its command, or which output it failed to write.
        """
        text = self._memory[: self._memory.find(b"\0", 0)].decode(errors="replace")
        complaint, *notes = text.split("\n")
        return complaint or None, notes


def get_ready(
    task: Task, scratch: str, report: Report, variable_name: Callable[[str], str]
) -> str | None:
    """Enters the task's folder and completes its variables, or exits if it is to be skipped.

    Returns the scratch folder, if it had to enter that instead.
    """
    is_in_scratch = not _enter_folder(task, scratch)
    if task.skipping_files and are_there(task.skipping_files):
        report.tell("", SKIPPED)
        os._exit(0)
    if task.slot:
        try:
            task.env.update(read_env_file(task.env, variable_name))
        except ValueError as error:
            raise Complaint(str(error)) from None
    return scratch if is_in_scratch else None


def not_found(name: str) -> Complaint:
    remedy = "give a shell line as one string" if " " in name else "give its full path"
    reason = f"the command {name!r} was not found on this host; install it, or {remedy}"
    return Complaint(reason, _NOT_FOUND)


def _enter_folder(task: Task, scratch: str) -> bool:
    """Enters the task's folder and returns True, or else enters a new scratch folder."""
    try:
        os.chdir(task.cwd)
    except OSError as error:
        trouble = f"its folder {task.cwd!r} cannot be entered on this host ({error.strerror})"
        if task.cwd_stated:
            raise Complaint(f"{trouble}; mount it there, or change the job's cwd") from None
        with suppress(FileExistsError):  # from an earlier command of its slot
            os.mkdir(scratch, 0o700)
        os.chdir(scratch)
        why = trouble if task.cwd else "its job names no folder"
        os.write(1, note_line(f"It runs in the scratch folder {scratch}, as {why}."))
        return False
    return True
