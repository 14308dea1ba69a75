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

from rqd_py.keeper.messages import Task
from rqd_py.keeper.outputs import Outputs
from rqd_py.keeper.patterns import Findings
from rqd_py.keeper.platforms.linux import accounts, caps, machine
from rqd_py.keeper.platforms.linux.cgroups import Cgroup
from rqd_py.keeper.platforms.linux.chore import Chore
from rqd_py.keeper.platforms.linux.log_pipe import LogPipe
from rqd_py.keeper.platforms.linux.searching import Searcher
from rqd_py.keeper.spawn import (
    CANNOT_CAP,
    CANNOT_RUN,
    REPORT_BYTES,
    Complaint,
    Report,
    get_ready,
    not_found,
)

_GIVEN_FILE_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)
_FIRST_LINE_BYTES = 4096


class Surroundings(NamedTuple):
    """What a command is started in. The commands of one slot share it."""

    pipe: LogPipe
    cgroups: list[Cgroup]
    cpus: list[int]
    scratch: str
    """The folder that it runs in if the host lacks the job's."""
    searched_pipe: LogPipe | None = None
    """What a slot's processes print to instead of `pipe`, if its layer has patterns."""


class Child:
    """A command's first process.

    The keeper does not wait for its exec, which a dead file server can delay for good.
    """

    def __init__(self, task: Task, surroundings: Surroundings, report: Report | None) -> None:
        """Takes the report of the launcher that is to start it, if it has one."""
        self.pid = 0
        self.findings = Findings(mmap.mmap(-1, mmap.PAGESIZE)) if task.has_patterns else None
        self.task, self.surroundings = task, surroundings
        self.report = report or Report(mmap.mmap(-1, REPORT_BYTES))

    def fork(self) -> None:
        self.pid = os.fork()
        if self.pid == 0:
            self._become(self.task)

    def _become(self, task: Task) -> NoReturn:
        """Runs in the child: sets it up and executes the command, or says why it could not."""
        exit_code = CANNOT_RUN
        try:
            _isolate(task, self.surroundings)
            if task.private_mps:
                _cap(lambda: caps.start_daemon(task.env))
            scratch = get_ready(
                task, self.surroundings.scratch, self.report, accounts.variable_name
            )
            if task.required_files or self.findings:
                self._supervise(task, Outputs(task, scratch))
            execute(task, os.execve)
        except Exception as error:
            exit_code = self.report.tell_failure(error)
        finally:
            os._exit(exit_code)

    def _supervise(self, task: Task, outputs: Outputs) -> None:
        """Forks, and returns only in the process that is to become the command.

        The other searches what the command prints, checks its outputs, and ends as it did. That is
        done here, since it must run as the files' owner and may hang.
        """
        signal.set_wakeup_fd(-1)
        searched = self.surroundings.searched_pipe
        shared = os.dup2(searched.descriptor, 3, inheritable=False) if searched else None
        close_files_from(4 if shared else 3)
        search = Searcher(task, self.findings, shared) if self.findings else None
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
            self.report.tell(complaint or "", *notes)
        os._exit(exit_code)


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
        machine.confine_to(cpus)
    become_owner(task)


def close_files_from(descriptor: int) -> None:
    os.closerange(descriptor, _GIVEN_FILE_LIMITS[1])


def become_owner(task: Task) -> None:
    """Takes on the task's user, and the limit on open files that the agent was given."""
    if task.uid is not None:
        os.setgroups(task.gids)
        os.setgid(task.gids[0])
        os.setuid(task.uid)
    # Last, since nothing can be opened below this limit while the keeper's files are open.
    resource.setrlimit(resource.RLIMIT_NOFILE, _GIVEN_FILE_LIMITS)


def _cap(set_up: Callable[[], str | None]) -> None:
    """Sets up a cap in a further child, so that the frame inherits none of the driver's files."""
    if trouble := Chore(set_up, caps.SETUP_SECONDS).wait():
        raise Complaint(f"{CANNOT_CAP}: {trouble}; run `cuefarm doctor --gpu-trial` there")


def figures_of(status: int, usage: resource.struct_rusage) -> tuple[int, float, int]:
    """Returns the exit code, CPU time and peak memory of a process that has been waited for."""
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10


def execute(task: Task, run: Callable[[str, list[str], dict[str, str]], int]) -> int:
    """Finds the task's program, and gives `run` that, the command and the variables."""
    name = task.command[0]
    program = name if "/" in name else shutil.which(name, path=task.env.get("PATH", os.defpath))
    try:
        if program is None:
            raise FileNotFoundError
        return run(program, task.command, task.env)
    except OSError as error:
        if program and (error.errno != errno.ENOENT or Path(program).exists()):
            raise Complaint(f"{name!r} cannot be run {_why_not(program, error)}") from None
        raise not_found(name) from None


def _why_not(program: str, error: OSError) -> str:
    """Returns why a program that exists could not be executed, and the remedy."""
    if error.errno == errno.E2BIG:
        return f"({error.strerror}); shorten the command or env"
    if error.errno in (errno.ENOENT, errno.ENOEXEC):
        with suppress(OSError), open(program, "rb") as file:
            if file.readline(_FIRST_LINE_BYTES).endswith(b"\r\n"):
                return "as it has CRLF line ends, from Windows; convert it with dos2unix"
    return f"({error.strerror}); check its mode and its #! line"
