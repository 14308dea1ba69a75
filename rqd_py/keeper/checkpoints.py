"""Has NVIDIA's driver move processes' GPU state to the host's memory, and back.

Any of these calls may hang, so they are for a child of the keeper. A thread of the process itself
does the work, so that process must not be frozen.
"""

import ctypes
import os
import time
from collections.abc import Collection

from rqd_py.keeper import mps_control
from rqd_py.keeper.platforms import machine

LOCK_SECONDS = 30.0
"""How long the work that a frame has already given its cards may take to finish."""

_LIBRARY = "libcuda.so.1"
_CALLS = "GetState", "Lock", "Checkpoint", "Restore", "Unlock"
_ARGUMENT_WORDS = 16
"""Each call takes 64 bytes, which are zero but for the timeout with which Lock's begin."""
_NO_CUDA = 1, 3
_UNSUPPORTED = 801
_ERRORS = {
    2: "memory ran out",
    600: "the card's work did not finish in time",
    800: "it is not permitted",
    _UNSUPPORTED: "the driver does not support that kind of work",
}
_EXIT_SECONDS = 1.0


class CannotMove(Exception):
    """Why a frame cannot be parked or restored, and whether another host would fare no better."""

    def __init__(self, cause: str, lies_in_frame: bool = False) -> None:
        super().__init__(cause, lies_in_frame)
        self.cause, self.lies_in_frame = cause, lies_in_frame


def why_unable() -> str | None:
    """Returns why this host's driver cannot do any of this, if it cannot."""
    try:
        cuda = ctypes.CDLL(_LIBRARY)
    except OSError:
        return f"{_LIBRARY} cannot be loaded"
    has_all = all(hasattr(cuda, f"cuCheckpointProcess{call}") for call in _CALLS)
    return None if has_all else "the driver is older than 570"


def lock(pids: Collection[int]) -> list[int]:
    """Blocks the CUDA calls of those of these processes that make any, and returns those.

    An MPS server is left alone, since its clients need it in order to leave.
    """
    cuda, deadline, locked = _start(), time.monotonic() + LOCK_SECONDS, []
    for pid in (pid for pid in pids if not mps_control.is_mps(machine.name_of(pid))):
        code = cuda.cuCheckpointProcessGetState(pid, ctypes.byref(ctypes.c_int()))
        if code not in _NO_CUDA and _check("GetState", pid, code):
            milliseconds = max(int((deadline - time.monotonic()) * 1000), 1)
            if _call(cuda, "Lock", pid, milliseconds):
                locked.append(pid)
    return locked


def checkpoint(locked: Collection[int]) -> None:
    cuda = _start()
    for pid in locked:
        _call(cuda, "Checkpoint", pid)


def restore(checkpointed: Collection[int]) -> None:
    """Restores all the processes before it unlocks any, since they may work together."""
    cuda = _start()
    for call in ("Restore", "Unlock"):
        for pid in checkpointed:
            _call(cuda, call, pid)


def _start() -> ctypes.CDLL:
    if trouble := why_unable():
        raise CannotMove(trouble)
    # As a client of the site's MPS daemon, it would wait for every other user's frames to end.
    os.environ[mps_control.PIPE_VARIABLE] = "/nonexistent"
    if code := (cuda := ctypes.CDLL(_LIBRARY)).cuInit(0):
        raise CannotMove(f"cuInit gave CUDA error {code}")
    return cuda


def _call(cuda: ctypes.CDLL, call: str, pid: int, first_word: int = 0) -> bool:
    arguments = (ctypes.c_uint32 * _ARGUMENT_WORDS)(first_word)
    return _check(call, pid, getattr(cuda, f"cuCheckpointProcess{call}")(pid, arguments))


def _check(call: str, pid: int, code: int) -> bool:
    """Returns whether a call succeeded, and raises unless it failed because its process ended."""
    deadline = time.monotonic() + _EXIT_SECONDS
    while code and (process := machine.read_process(pid)) and process.alive:
        if time.monotonic() >= deadline:
            meaning = f" ({_ERRORS[code]})" if code in _ERRORS else ""
            cause = f"{call} of {machine.name_of(pid)!r} gave CUDA error {code}{meaning}"
            raise CannotMove(cause, lies_in_frame=code == _UNSUPPORTED)
        time.sleep(0.02)
    return not code
