"""Tells a log's errors from its warnings, for a failure's cause and for the GUI alike."""

import re
from typing import Literal

COMPLAINT = (
    r"error|fatal|exception|traceback|fail|cannot|can't|could not|unable|denied|not found|no such"
    r"|missing|invalid|out of memory|segmentation fault|abort|corrupt"
)
"""A pattern for the words, in lower case, of which every error has one."""

_QUOTES_COMMAND = "[cuefarm] Attempt "
_FIRST_SIGN = re.compile(rf"(warn(?:ing)?\b)|{COMPLAINT}")


def gravity_of(line: str) -> Literal["error", "warning"] | None:
    """Returns what a line says that it is. Its first sign decides, as in "Warning: cannot…"."""
    if not line.startswith(_QUOTES_COMMAND) and (sign := _FIRST_SIGN.search(line.lower())):
        return "warning" if sign[1] else "error"
    return None
