"""Windows' libraries through ctypes, and how this package starts a Python of its own.

Handles are passed as `HANDLE`, since ctypes would cut a plain number to 32 bits.
"""

import ctypes
import os
import sys
from ctypes.wintypes import HANDLE
from typing import TypeVar

_T = TypeVar("_T")

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
ntdll = ctypes.WinDLL("ntdll")
for _name in ("CreateJobObjectW", "OpenProcess", "GetCurrentProcess"):
    getattr(kernel32, _name).restype = HANDLE
kernel32.GetTickCount64.restype = ctypes.c_uint64

TICKS_PER_SECOND = 10_000_000
"""Windows counts times in units of 100 ns."""
ACCESS_DENIED = 5

_RUN_MODULE = (
    "import runpy,sys;sys.path.append(sys.argv.pop(1));"
    "runpy.run_module(sys.argv.pop(1),run_name='__main__')"
)


def checked(result: _T) -> _T:
    """Returns the result of a call, or raises the error for which it is zero."""
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def own_python(module: str) -> list[str]:
    """Returns the command that runs a module of this package, with the standard library alone.

    It names the real interpreter, since a virtual environment's only starts that as its child.
    """
    root = os.path.abspath(os.path.join(__file__, *[".."] * (__name__.count(".") + 1)))
    python = getattr(sys, "_base_executable", sys.executable)
    return [python, "-I", "-S", "-X", "utf8", "-c", _RUN_MODULE, root, f"{__package__}.{module}"]
