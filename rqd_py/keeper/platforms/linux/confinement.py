"""Runs work in a fork, within limits of time and memory, so that its crash takes nothing else."""

import os
import resource
import select
import signal
from collections.abc import Callable
from contextlib import suppress

from rqd_py.keeper.platforms.linux.machine import read_bytes


def line_from(work: Callable[[], bytes], seconds: float) -> bytes | None:
    """Returns the line that the work makes, or None if it crashes. Raises TimeoutError."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # a fork that hangs is never waited for
    reading, writing = os.pipe()
    if not (fork := os.fork()):
        try:
            for descriptor in (0, 1, 2):  # decoders print their complaints
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            line = work()
            with os.fdopen(writing, "wb") as stream:
                stream.write(line)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as answer:
        # This process's input is readable before the answer only if the agent has gone.
        if reading in select.select([reading, 0], [], [], seconds)[0]:
            return line if (line := answer.readline()).endswith(b"\n") else None
    with suppress(ProcessLookupError):
        os.kill(fork, signal.SIGKILL)
    raise TimeoutError


def limit_growth(allowed_bytes: int) -> Callable[[], int]:
    """Limits the further memory of the work. Returns a function for the most that it has gained."""
    before = _address_space(b"VmSize")
    with suppress(ValueError):  # the agent's own limit is lower
        resource.setrlimit(resource.RLIMIT_AS, (before + allowed_bytes, before + allowed_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return lambda: _address_space(b"VmPeak") - before


def _address_space(key: bytes) -> int:
    """Returns one of this process's figures, in bytes."""
    return int(read_bytes("/proc/self/status").partition(key + b":")[2].split()[0]) << 10
