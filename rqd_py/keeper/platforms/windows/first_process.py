"""The first process of a command. It starts the command, searches its output and ends as it did.

It does what could hang on a file server or a user's pattern, which must not happen in the keeper.
Its arguments are the name of its shared memory, its scratch folder, and the handles of a slot's
pipe, if that is to be searched. Its input is its task.
"""

import ctypes
import mmap
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_void_p
from ctypes.wintypes import HANDLE

from rqd_py.keeper.messages import Task, request_from
from rqd_py.keeper.outputs import Outputs
from rqd_py.keeper.patterns import Findings, Search
from rqd_py.keeper.platforms.windows import accounts, command_lines
from rqd_py.keeper.platforms.windows.child import SharedMemory
from rqd_py.keeper.platforms.windows.log_pipe import LogPipe
from rqd_py.keeper.platforms.windows.win32 import kernel32
from rqd_py.keeper.spawn import Complaint, Report, get_ready

_LOOK_SECONDS = 0.025
_UTF_8 = 65001
_NO_ERROR_DIALOGS = 0x8003
_KEEP_AWAKE = 0x8000_0001
_TIMER_MILLISECONDS = 500
_AWAIT_CALLBACKS = HANDLE(-1)


def main(name: str, scratch: str, *searched: str) -> int:
    if not (order := sys.stdin.buffer.read()):
        return 1
    [task], memory = request_from(order).start, SharedMemory.named(name)
    report = Report(memory.report)
    signal.signal(signal.SIGBREAK, lambda *_: None)  # it is meant for the command
    kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
    kernel32.SetConsoleOutputCP(_UTF_8)
    kernel32.SetThreadExecutionState(ctypes.c_uint(_KEEP_AWAKE))
    try:
        outputs = Outputs(task, get_ready(task, scratch, report, accounts.variable_name))
        pipe = LogPipe(*map(int, searched)) if searched else None
        pipe = pipe or (LogPipe.create(task) if task.has_patterns else None)
        command = _start(task, pipe.writer if pipe else 1)
    except Exception as error:
        return report.tell_failure(error)
    search = Search(task, Findings(memory.findings), _time_limit)
    if not (exit_code := _follow(command, pipe, search, memory.stop)):
        complaint, notes = outputs.check()
        report.tell(complaint or "", *notes)
    return exit_code


def _start(task: Task, output: int) -> "subprocess.Popen[bytes]":
    program, line = command_lines.prepare(task.command, task.env)
    try:
        return subprocess.Popen(
            line,
            executable=program,
            env=task.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    except OSError as error:
        cause = (error.strerror or "").replace("%1", "it").rstrip(".")
        remedy = "if it is a script, name the program that runs it first"
        raise Complaint(f"{task.command[0]!r} cannot be run ({cause}); {remedy}") from None


def _follow(
    command: "subprocess.Popen[bytes]", pipe: LogPipe | None, search: Search, stop: mmap.mmap
) -> int:
    """Passes on and searches what is printed to the pipe. Returns the command's exit code."""
    while True:
        exit_code = command.poll()  # first, so that the read after it misses nothing
        if printed := pipe.read() if pipe else b"":
            sys.stdout.buffer.write(printed)
            sys.stdout.buffer.flush()
            search.search(printed)
        if exit_code is not None:
            search.search(b"\n")
            return exit_code
        if stop[0]:
            stop[0] = False
            kernel32.GenerateConsoleCtrlEvent(signal.CTRL_BREAK_EVENT, 0)
        with suppress(subprocess.TimeoutExpired):
            command.wait(0 if printed else _LOOK_SECONDS)


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError in a search that backtracks.

    No thread of Python's runs during a search. So a timer of Windows calls the C function that
    feigns a signal, whose handler does run.
    """

    def check(*_: object) -> None:
        if time.process_time() > deadline:
            raise TimeoutError

    deadline, timer = time.process_time() + seconds, HANDLE()
    signal.signal(signal.SIGTERM, check)
    feign, period = ctypes.pythonapi.PyErr_SetInterruptEx, _TIMER_MILLISECONDS
    number = c_void_p(signal.SIGTERM)
    kernel32.CreateTimerQueueTimer(byref(timer), None, feign, number, period, period, 0)
    try:
        yield
    finally:
        deadline = float("inf")
        kernel32.DeleteTimerQueueTimer(None, timer, _AWAIT_CALLBACKS)


if __name__ == "__main__":
    kernel32.ExitProcess(ctypes.c_uint(main(*sys.argv[1:])))  # sys.exit takes only 31 bits
