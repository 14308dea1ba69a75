"""Takes a frame from fork to exec. What the job names is touched only after the change of user.

The child imports nothing, since its new user may not be able to read this Python's files. And it
does little, since each page of the keeper's memory that it touches must be copied.
"""

import errno
import mmap
import os
import resource
import shutil
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from rqd_py.keeper import caps, linux
from rqd_py.keeper.chore import Chore
from rqd_py.keeper.env_file import read_env_file
from rqd_py.keeper.log import note_line
from rqd_py.keeper.log_pipe import LogPipe
from rqd_py.keeper.messages import Task
from rqd_py.keeper.outputs import Outputs, are_there
from rqd_py.keeper.patterns import Findings, Search

MARKER = "CUEFARM_ATTEMPT_ID"
SPOOL_MARKER = "CUEFARM_SPOOL"
"""The variable that tells this keeper's frames from those of another on the same machine."""

SKIPPED = "It was skipped, since its outputs were already there."
"""The note of a child that never ran its command, under `skip_existing`."""

# These exit codes are the ones that shells use.
_CANNOT_RUN = 126
_NOT_FOUND = 127

_GIVEN_FILE_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)
_FILES_PER_FRAME = 2
_SPARE_FILES = 32
_REPORT_BYTES = 1 << 16
_FIRST_LINE_BYTES = 4096
_TMPDIR = os.environ.get("TMPDIR", "")
SCRATCH_ROOT = os.path.abspath(_TMPDIR) if os.path.isdir(_TMPDIR) else "/tmp"
"""Where scratch folders go. `tempfile` would have every child seed its random numbers anew."""


def make_room_for_frames() -> int:
    """Lifts the keeper's limit on open files. Returns how many frames it can then run."""
    most = _GIVEN_FILE_LIMITS[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return (most - _SPARE_FILES) // _FILES_PER_FRAME


class _Complaint(Exception):
    """A failure in the child, whose reason goes back to the keeper."""

    def __init__(self, reason: str, exit_code: int = _CANNOT_RUN) -> None:
        self.reason = reason
        self.exit_code = exit_code


class Surroundings(NamedTuple):
    """What a command is started in. The commands of one slot share it."""

    pipe: LogPipe
    cgroups: list[linux.Cgroup]
    cpus: list[int]
    scratch: str
    """The folder that it runs in if the host lacks the job's."""
    searched_pipe: LogPipe | None = None
    """What a slot's processes print to instead of `pipe`, if its layer has patterns."""


class Child:
    """A command's first process.

    The keeper does not wait for its exec, which a dead file server can delay for good.
    """

    def __init__(self, task: Task, surroundings: Surroundings) -> None:
        self.pid = 0
        self.findings = Findings() if task.has_patterns else None
        self._task, self._surroundings = task, surroundings
        self._report = mmap.mmap(-1, _REPORT_BYTES)
        """Memory that the child shares until its exec: a line of complaint, and then its notes."""

    def fork(self) -> None:
        self.pid = os.fork()
        if self.pid == 0:
            self._become(self._task)

    def finish(self) -> tuple[str | None, list[str]]:
        """Returns the complaint of a child that has ended, if it had one, and notes for its log.

        A complaint is why it never reached its command, or which output it failed to write.
        """
        text = self._report[: self._report.find(b"\0", 0)].decode(errors="replace")
        complaint, *notes = text.split("\n")
        return complaint or None, notes

    def _become(self, task: Task) -> NoReturn:
        """Runs in the child: sets it up and executes the command, or says why it could not."""
        exit_code = _CANNOT_RUN
        try:
            _isolate(task, self._surroundings)
            if task.private_mps:
                _cap(lambda: caps.start_daemon(task.env))
            scratch = self._enter_folder(task)
            if task.skipping_files and are_there(task.skipping_files):
                self._tell("", SKIPPED)
                os._exit(0)
            if task.slot:
                _read_env_file(task)
            if task.required_files or self.findings:
                self._supervise(task, Outputs(task, scratch))
            _execute(task)
        except _Complaint as failure:
            exit_code = failure.exit_code
            self._tell(failure.reason)
        except Exception as error:
            self._tell(f"it could not be started: {error}")
        finally:
            os._exit(exit_code)

    def _supervise(self, task: Task, outputs: Outputs) -> None:
        """Forks, and returns only in the process that is to become the command.

        The other searches what the command prints, checks its outputs, and ends as it did. That is
        done here, since it must run as the files' owner and may hang.
        """
        signal.set_wakeup_fd(-1)
        searched = self._surroundings.searched_pipe
        shared = os.dup2(searched.descriptor, 3, inheritable=False) if searched else None
        os.closerange(4 if shared else 3, _GIVEN_FILE_LIMITS[1])
        search = Search(task, self.findings, shared) if self.findings else None
        if not (command := os.fork()):
            if search:
                search.become_output()
            return
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        status = search.follow(command) if search else os.waitpid(command, 0)[1]
        exit_code = os.waitstatus_to_exitcode(status)
        if exit_code < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with suppress(OSError):  # SIGKILL has no handler
                signal.signal(-exit_code, signal.SIG_DFL)
            os.kill(os.getpid(), -exit_code)
        if exit_code == 0:
            complaint, notes = outputs.check()
            self._tell(complaint or "", *notes)
        os._exit(exit_code)

    def _tell(self, complaint: str, *notes: str) -> None:
        lines = "\n".join(line.replace("\n", " ") for line in (complaint, *notes))
        self._report.write(lines.encode(errors="replace")[: _REPORT_BYTES - 1])

    def _enter_folder(self, task: Task) -> str | None:
        """Enters the task's folder, or else a new scratch folder, which it then returns."""
        try:
            os.chdir(task.cwd)
        except OSError as error:
            trouble = f"its folder {task.cwd!r} cannot be entered on this host ({error.strerror})"
            if task.cwd_stated:
                raise _Complaint(f"{trouble}; mount it there, or change the job's cwd") from None
            with suppress(FileExistsError):  # from an earlier command of its slot
                os.mkdir(scratch := self._surroundings.scratch, 0o700)
            os.chdir(scratch)
            os.write(1, note_line(f"It runs in the scratch folder {scratch}, as {trouble}."))
            return scratch
        return None


def _isolate(task: Task, surroundings: Surroundings) -> None:
    """Gives the child its own session, and its output, cgroups, CPUs, umask and user."""
    pipe, cgroups, cpus, *_ = surroundings
    os.setsid()
    pipe.become_output()
    if task.umask is not None:
        os.umask(task.umask)
    for cgroup in cgroups:
        cgroup.enter()
    if task.limit_cgroup:
        _cap(lambda: caps.limit_cgroup(cgroups[0], task.claims))
    if cpus:
        linux.confine_to(cpus)
    if task.uid is not None:
        os.setgroups(task.gids)
        os.setgid(task.gids[0])
        os.setuid(task.uid)
    # Last, since nothing can be opened below this limit while the keeper's files are open.
    resource.setrlimit(resource.RLIMIT_NOFILE, _GIVEN_FILE_LIMITS)


def _read_env_file(task: Task) -> None:
    try:
        task.env.update(read_env_file(task.env))
    except ValueError as error:
        raise _Complaint(str(error)) from None


def _cap(set_up: Callable[[], str | None]) -> None:
    """Sets up a cap in a further child, so that the frame inherits none of the driver's files."""
    if trouble := Chore(set_up, caps.SETUP_SECONDS).wait():
        raise _Complaint(f"{caps.CANNOT_CAP}: {trouble}; run `cuefarm doctor --gpu-trial` there")


def _execute(task: Task) -> None:
    name = task.command[0]
    program = name if "/" in name else shutil.which(name, path=task.env.get("PATH", os.defpath))
    try:
        if program is None:
            raise FileNotFoundError
        os.execve(program, task.command, task.env)
    except OSError as error:
        if program and (error.errno != errno.ENOENT or Path(program).exists()):
            raise _Complaint(f"{name!r} cannot be run {_why_not(program, error)}") from None
        remedy = "give a shell line as one string" if " " in name else "give its full path"
        reason = f"the command {name!r} was not found on this host; install it, or {remedy}"
        raise _Complaint(reason, _NOT_FOUND) from None


def _why_not(program: str, error: OSError) -> str:
    """Returns why a program that exists could not be executed, and the remedy."""
    if error.errno == errno.E2BIG:
        return f"({error.strerror}); shorten the command or env"
    if error.errno in (errno.ENOENT, errno.ENOEXEC):
        with suppress(OSError), open(program, "rb") as file:
            if file.readline(_FIRST_LINE_BYTES).endswith(b"\r\n"):
                return "as it has CRLF line ends, from Windows; convert it with dos2unix"
    return f"({error.strerror}); check its mode and its #! line"
