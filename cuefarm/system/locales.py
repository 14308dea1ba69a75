"""Names, paths and commands are UTF-8 across the farm, whatever the locale of each machine."""

import os
import sys


def as_typed(text: str) -> str:
    """Returns a path or an argument in UTF-8, whatever the locale had Python decode it as."""
    try:
        return os.fsencode(text).decode()
    except UnicodeError:
        return text


def restart_in_utf8() -> None:
    """Starts this program anew in UTF-8 mode.

    It uses a flag, since a variable would reach the frames too.
    """
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
