"""Tells from a command's words whether it starts a shell, and where that gets its script."""

from collections.abc import Sequence

_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "csh", "tcsh"}
_SHELL_STARTERS = {"su", "runuser", "sg", "script", "flock", "rez-env"}
"""The programs that hand the value of their -c to a shell."""
_PRINTERS = {"echo", "printf", "grep"}
"""The programs whose arguments are text, even if they name a shell."""


def script_index(words: Sequence[str]) -> int | None:
    """Returns which of a command's words is a script for a shell, as in `nice bash -lc SCRIPT`."""
    index = len(words) if words and _program(words[0]) in _PRINTERS else 0
    has_starter = False
    while index < len(words) - 1:
        word, index = words[index], index + 1
        has_starter |= _program(word) in _SHELL_STARTERS
        if has_starter and word in ("-c", "--command"):
            return index
        if _program(word) in _SHELLS:
            letters, index = _shell_options(words, index)
            if "c" in letters and index < len(words):
                return index
    return None


def reads_script(words: Sequence[str]) -> bool:
    """Returns whether a command is a shell that takes its script from its input."""
    shell = next((index for index, word in enumerate(words) if _program(word) in _SHELLS), None)
    if shell is None or _program(words[0]) in _PRINTERS:
        return False
    letters, end = _shell_options(words, shell + 1)
    return "s" in letters or end >= len(words)


def _shell_options(words: Sequence[str], index: int) -> tuple[set[str], int]:
    """Returns the letters of a shell's options from this word on, and the index after them."""
    letters: set[str] = set()
    while index < len(words) and (word := words[index]).startswith(("-", "+")):
        short = "" if word.startswith("--") else word[1:]
        letters.update(short)
        index += 1 + short.lower().count("o") + (word in ("--rcfile", "--init-file"))
    return letters, index


def _program(word: str) -> str:
    return "" if "=" in word else word.rpartition("/")[2]
