"""Runs in a user's session, and rewrites a file for the service whenever there has been input.

It ends with its session, or when its folder is removed with the service.
"""

import ctypes
import os
import time
from contextlib import suppress

from rqd_py.keeper.platforms.windows.owner_input import RELAY_FOLDER, last_input, own_session
from rqd_py.keeper.platforms.windows.win32 import kernel32

_LOOK_SECONDS = 1.0
_ALREADY_EXISTS = 183


def main() -> None:
    kernel32.CreateMutexW(None, False, "cuefarm-input-relay")
    if ctypes.get_last_error() == _ALREADY_EXISTS:  # this session has one
        return
    # Named for the user too, who could not replace another's file.
    path, told = RELAY_FOLDER / f"{os.environ['USERNAME']}-{own_session()}.txt", None
    while RELAY_FOLDER.is_dir():
        if (tick := last_input()) != told:
            with suppress(OSError):
                path.write_text(str(tick))
                told = tick
        time.sleep(_LOOK_SECONDS)


if __name__ == "__main__":
    main()
