"""An inspector: a child of the agent that answers its questions, one at a time.

It loads the libraries once, and forks for each picture. So a check starts at once, its user need
not be able to read this Python, and a decoder that crashes takes nothing else with it.
"""

import os
import resource
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import numpy as np
import OpenImageIO

from cuefarm.model.pictures import Inspection
from cuefarm.values.units import format_size
from rqd_py.children import become
from rqd_py.pictures.inspection import inspect, jpeg_of
from rqd_py.pictures.messages import Question, answer_line, question_from, unchecked


def _serve() -> None:
    OpenImageIO.attribute("threads", 1)
    OpenImageIO.attribute("exr_threads", -1)
    # What is loaded on first use must be loaded before the change of user.
    OpenImageIO.get_string_attribute("extension_list")
    jpeg_of(np.zeros((1, 1, 3), np.uint8))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # a fork that hangs is never waited for
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(_answer(question_from(line)))
        sys.stdout.buffer.flush()


def _answer(question: Question) -> bytes:
    reading, writing = os.pipe()
    if not (fork := os.fork()):
        _inspect_and_exit(question, writing)
    os.close(writing)
    with os.fdopen(reading, "rb") as answer:
        # Its input is readable before the answer only if the agent has gone.
        if answer in select.select([answer, sys.stdin], [], [], question.seconds)[0]:
            if (line := answer.readline()).endswith(b"\n"):
                return line
            return answer_line(unchecked(question.file, "the check crashed on it"))
    with suppress(ProcessLookupError):
        os.kill(fork, signal.SIGKILL)
    return answer_line(unchecked(question.file, f"the check took over {question.seconds:g} s"))


def _inspect_and_exit(question: Question, answer: int) -> NoReturn:
    try:
        for descriptor in (0, 1, 2):  # decoders print their complaints
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        found = _inspect_within_memory(question)
        with os.fdopen(answer, "wb") as stream:
            stream.write(answer_line(found))
    finally:
        os._exit(0)


def _inspect_within_memory(question: Question) -> Inspection:
    before, allowed = _address_space("VmSize"), question.memory_mib << 20
    with suppress(ValueError):  # the agent's own limit is lower
        resource.setrlimit(resource.RLIMIT_AS, (before + allowed, before + allowed))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    become(question.rights)
    with suppress(MemoryError):
        found = inspect(question.file)
        # OpenEXR calls a file corrupt when it is refused memory, so near the limit it is doubted.
        if found.problem != "unreadable" or _address_space("VmPeak") - before < allowed / 2:
            return found
    limit = format_size(question.memory_mib)
    return unchecked(question.file, f"the check needed over {limit} of memory")


def _address_space(key: str) -> int:
    """Returns one of this process's figures, in bytes."""
    return int(Path("/proc/self/status").read_text().partition(f"{key}:")[2].split()[0]) << 10


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve()
    os._exit(0)  # without flushing again, to an agent that has gone
