"""Turns a list of arguments into the one line of text that Windows gives a program."""

import os
import re
import subprocess
import winreg
from contextlib import suppress

from rqd_py.keeper.spawn import Complaint, not_found

_CMD = ["cmd.exe", "/d", "/s", "/c"]
"""The words before a line for cmd.exe, as the dispatcher sends them."""
_SCRIPTS = (".bat", ".cmd")
_ENDINGS = (".com", ".exe", *_SCRIPTS)
_PLAIN = re.compile(r"[\w@+:./\\-]+")
_PERCENT = "CUEFARM_PERCENT"
"""A variable that holds a %. cmd.exe has no escape for one, but never expands twice."""
_LONGEST_LINE = 32_766
_LONGEST_FOR_CMD = 8191


def prepare(command: list[str], env: dict[str, str]) -> tuple[str, str]:
    """Returns the program to start and its command line, and adds to `env` what that needs."""
    cmd = os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    has_line = command[-len(_CMD) - 1 : -1] == _CMD
    is_wrapped = has_line and len(command) > len(_CMD) + 1
    if is_wrapped and '"' in command[-1]:  # it would split the line there, or escape them
        raise Complaint(
            f"its wrapper cannot pass the quotes of {command[-1][:60]!r} on to cmd.exe; "
            "give the command as a list, or put the line in a batch file"
        )
    program = cmd if command[0] == _CMD[0] else _find(command[0], env.get("PATH", ""))
    if program.lower().endswith(_SCRIPTS):
        env[_PERCENT] = "%"
        words = " ".join(map(_for_script, [program, *command[1:]]))
        program, line = cmd, f'cmd.exe /d /v:off /s /c "{words}"'
    elif has_line and not is_wrapped:  # cmd.exe drops the outer quotes, and knows no escapes
        line = f'{subprocess.list2cmdline(command[:-1])} "{command[-1]}"'
    else:
        line = subprocess.list2cmdline([program, *command[1:]])
    is_for_cmd = has_line or program == cmd
    if len(line) > (most := _LONGEST_FOR_CMD if is_for_cmd else _LONGEST_LINE):
        raise Complaint(
            f"its command is over the {most:,} characters that Windows takes; shorten it"
        )
    if os.getcwd().startswith("\\\\"):
        _let_cmd_start_on_shares()
    return program, line


def _find(name: str, path: str) -> str:
    """Finds a program by its path, or else on the PATH and then in the frame's folder."""
    folders = [] if os.path.dirname(name) else [each.strip('"') for each in path.split(";") if each]
    is_whole = name.lower().endswith(_ENDINGS)
    for endings in ([""],) if is_whole else (_ENDINGS, [""]):
        for folder in (*folders, ""):
            for ending in endings:
                if os.path.isfile(found := os.path.join(folder, name + ending)):
                    return os.path.abspath(found)
    raise not_found(name)


def _for_script(word: str) -> str:
    """Quotes an argument of a batch file, so that cmd.exe takes none of it for a command."""
    if found := re.search(r'["\r\n]', word):
        raise Complaint(
            f"a batch file cannot be given the {found[0]!r} in {word[:60]!r}; pass it in a variable"
        )
    if _PLAIN.fullmatch(word):
        return word
    # Doubled, or a program to which the file passes it on would take them to escape the quote.
    last_backslashes = word[len(word.rstrip("\\")) :]
    return f'"{word}{last_backslashes}"'.replace("%", f"%{_PERCENT}%")


def _let_cmd_start_on_shares() -> None:
    """Without this setting of the account's, cmd.exe would silently run in C:\\Windows instead."""
    place = r"Software\Microsoft\Command Processor"
    with suppress(OSError), winreg.CreateKey(winreg.HKEY_CURRENT_USER, place) as key:
        winreg.SetValueEx(key, "DisableUNCCheck", 0, winreg.REG_DWORD, 1)
