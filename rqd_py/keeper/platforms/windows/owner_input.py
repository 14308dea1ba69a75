"""Reads Windows' input clock, which tells only when the last key or movement was.

Each session has its own clock, and a service's never moves. So while the agent is a service,
`input_relay.py` runs in each user's session, and rewrites a file when that clock moves.
"""

import ctypes
import os
from contextlib import suppress
from ctypes import byref, sizeof
from ctypes.wintypes import DWORD
from pathlib import Path

from rqd_py.keeper.platforms.windows.win32 import kernel32

SERVICE_FOLDER = Path(os.environ.get("SYSTEMDRIVE", "C:") + r"\ProgramData\Cuefarm")
RELAY_FOLDER = SERVICE_FOLDER / "input"


class OwnerInput:
    """This session's clock, and the others' files. It raises OSError if it could see no input."""

    def __init__(self, root: Path) -> None:
        if own_session() == 0 and not RELAY_FOLDER.is_dir():
            raise OSError(
                "sees no keyboard from a service's session. Give it to --install-service, "
                "which then has each user's session report."
            )
        self._last = _clocks()

    def has_come(self) -> bool:
        last, self._last = self._last, _clocks()
        return last != self._last


def last_input() -> int:
    """Returns the tick of this session's last input."""
    info = (DWORD * 2)(2 * sizeof(DWORD))  # LASTINPUTINFO
    ctypes.windll.user32.GetLastInputInfo(info)
    return int(info[1])


def own_session() -> int:
    kernel32.ProcessIdToSessionId(os.getpid(), byref(session := DWORD()))
    return session.value


def _clocks() -> dict[str, int]:
    clocks = {"": last_input()}
    for path in RELAY_FOLDER.glob("*.txt"):
        with suppress(OSError):
            clocks[path.name] = path.lstat().st_mtime_ns
    return clocks
