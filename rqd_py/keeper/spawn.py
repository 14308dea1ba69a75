"""Takes a frame from fork to exec. What the job names is touched only after the change of user.

The child imports nothing, since its new user may not be able to read this Python's files. And it
does little, since each page of the keeper's memory that it touches must be copied.
"""

import errno
import os
import resource
import shutil
import signal
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rqd_py.keeper import linux
from rqd_py.keeper.log import Log, note_line
from rqd_py.keeper.messages import Task

MARKER = "CUEFARM_ATTEMPT_ID"
SPOOL_MARKER = "CUEFARM_SPOOL"
"""The variable that tells this keeper's frames from those of another on the same machine."""

# These exit codes are the ones that shells use.
_CANNOT_RUN = 126
_NOT_FOUND = 127

_GIVEN_FILE_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)
_FILES_PER_FRAME = 2
_SPARE_FILES = 32
_TMPDIR = os.environ.get("TMPDIR", "")
_SCRATCH_ROOT = os.path.abspath(_TMPDIR) if os.path.isdir(_TMPDIR) else "/tmp"
"""Where scratch folders go. `tempfile` would have every child seed its random numbers anew."""


def make_room_for_frames() -> int:
    """Lifts the keeper's limit on open files. Returns how many frames it can then run."""
    most = _GIVEN_FILE_LIMITS[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return (most - _SPARE_FILES) // _FILES_PER_FRAME


class _Complaint(Exception):
    """A failure in the child, whose reason goes back to the keeper through a pipe."""

    def __init__(self, reason: str, exit_code: int = _CANNOT_RUN) -> None:
        self.reason = reason
        self.exit_code = exit_code


class Child:
    """A frame's first process.

    The keeper does not wait for its exec, which a dead file server can delay for good.
    """

    def __init__(self, task: Task, log: Log, cgroups: list[linux.Cgroup], cpus: list[int]) -> None:
        self.pid = 0
        self._plan = task, log, cgroups, cpus
        self._scratch = f"{_SCRATCH_ROOT}/cuefarm-{os.urandom(8).hex()}"
        self._complaints: int | None = None

    def fork(self) -> None:
        self._complaints, pipe = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        try:
            self.pid = os.fork()
            if self.pid == 0:
                self._become(*self._plan, pipe)
        finally:
            os.close(pipe)

    def finish(self) -> str | None:
        """Cleans up after the child has ended, and returns its complaint if it had one.

        That is why it never reached its command, or which output it failed to write.
        """
        if self._complaints is None:
            return None
        with suppress(OSError):
            os.rmdir(self._scratch)  # fails, as it should, if the frame left anything there
        with os.fdopen(self._complaints, "rb", buffering=0) as pipe:
            return (pipe.read() or b"").decode(errors="replace") or None

    def _become(
        self, task: Task, log: Log, cgroups: list[linux.Cgroup], cpus: list[int], pipe: int
    ) -> NoReturn:
        """Runs in the child: sets it up and executes the command, or says why it could not."""
        exit_code = _CANNOT_RUN
        try:
            _isolate(task, log, cgroups, cpus)
            self._enter_folder(task)
            if task.required_files and (command := os.fork()):
                _supervise(command, task, pipe)
            _execute(task)
        except _Complaint as failure:
            exit_code = failure.exit_code
            os.write(pipe, failure.reason.encode(errors="replace"))
        except Exception as error:
            os.write(pipe, f"it could not be started: {error}".encode(errors="replace"))
        finally:
            os._exit(exit_code)

    def _enter_folder(self, task: Task) -> None:
        try:
            os.chdir(task.cwd)
        except OSError as error:
            trouble = f"its folder {task.cwd!r} cannot be entered on this host ({error.strerror})"
            if task.cwd_stated:
                raise _Complaint(f"{trouble}; mount it there, or change the job's cwd") from None
            os.mkdir(self._scratch, 0o700)
            os.chdir(self._scratch)
            os.write(1, note_line(f"It runs in the scratch folder {self._scratch}, as {trouble}."))


def _isolate(task: Task, log: Log, cgroups: list[linux.Cgroup], cpus: list[int]) -> None:
    """Gives the child its own session, and its log, cgroups, CPUs and user."""
    os.setsid()
    os.dup2(log.descriptor, 1)
    os.dup2(log.descriptor, 2)
    for cgroup in cgroups:
        cgroup.enter()
    if cpus:
        linux.confine_to(cpus)
    if task.uid is not None:
        os.setgroups(task.gids)
        os.setgid(task.gids[0])
        os.setuid(task.uid)
    # Last, since nothing can be opened below this limit while the keeper's files are open.
    resource.setrlimit(resource.RLIMIT_NOFILE, _GIVEN_FILE_LIMITS)


def _supervise(command: int, task: Task, pipe: int) -> NoReturn:
    """Waits for the command, checks its outputs, and ends as the command did.

    The check is made here, since it must run as the files' owner and may hang.
    """
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.closerange(3, pipe)
    os.closerange(pipe + 1, _GIVEN_FILE_LIMITS[1])
    exit_code = os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])
    if exit_code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-exit_code, signal.SIG_DFL)
        os.kill(os.getpid(), -exit_code)
    for path in task.required_files if exit_code == 0 else ():
        try:
            file = Path(path)
            filled = any(file.iterdir()) if file.is_dir() else file.stat().st_size
            trouble = None if filled else "is empty"
        except OSError as error:
            trouble = "is missing" if error.errno == errno.ENOENT else f"fails ({error.strerror})"
        if trouble:
            raise _Complaint(f"it exited with 0, but its output {path[-1000:]!r} {trouble}", 0)
    os._exit(exit_code)


def _execute(task: Task) -> None:
    name = task.command[0]
    program = name if "/" in name else shutil.which(name, path=task.env.get("PATH", os.defpath))
    try:
        if program is None:
            raise FileNotFoundError
        os.execve(program, task.command, task.env)
    except OSError as error:
        if program and (error.errno != errno.ENOENT or Path(program).exists()):
            too_long = error.errno == errno.E2BIG
            remedy = "shorten the command or env" if too_long else "check its mode and its #! line"
            raise _Complaint(f"{name!r} cannot be run ({error.strerror}); {remedy}") from None
        remedy = "give a shell line as one string" if " " in name else "give its full path"
        reason = f"the command {name!r} was not found on this host; install it, or {remedy}"
        raise _Complaint(reason, _NOT_FOUND) from None
