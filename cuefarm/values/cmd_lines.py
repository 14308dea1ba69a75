"""Changes text inside a line for Windows' cmd.exe, so that it reaches the program whole."""

import re
from collections.abc import Callable, Iterable, Sequence

from cuefarm.errors import InvalidInput
from cuefarm.values.shell import Edit, edited

CMD = ("cmd.exe", "/d", "/s", "/c")
"""What runs a command that is given as one string, on Windows."""

_PIECE = re.compile(r'"(?P<quoted>[^"]*)"?|\^.|(?P<bare>[^\s"&|<>()^]+)(?P<next>"[^"]*"?)?')
"""A quotation, an escape, or bare text with any quotation that it runs into."""
_NEEDS_QUOTES = re.compile(r"[\s&|<>()^,;=]")
_UNQUOTABLE = re.compile(r'["%\r\n]')


def is_cmd_line(command: Sequence[str]) -> bool:
    """Returns whether a command's last word is a line for cmd.exe, perhaps behind a wrapper."""
    return tuple(command[-len(CMD) - 1 : -1]) == CMD


def rewrite_line(line: str, edits_of: Callable[[str], Iterable[Edit]]) -> str:
    """Edits each word and each quotation of a line. A word gets quotes if it then needs them."""

    def rewritten(piece: re.Match[str]) -> str:
        text = piece["quoted"] or piece["bare"] or ""
        quotation = piece["next"] and rewrite_line(piece["next"], edits_of)
        if not (edits := list(edits_of(text))):
            return text + quotation if quotation else piece[0]
        for _, _, new in edits:
            if found := _UNQUOTABLE.search(new):
                raise InvalidInput(
                    f"cmd.exe has no way to quote the {found[0]!r} in {new[:60]!r}. "
                    "Give the command as a list."
                )
        result = edited(text, edits)
        is_plain = not any(_NEEDS_QUOTES.search(new) for *_, new in edits)
        if quotation:
            if is_plain and not result.endswith("\\"):
                return result + quotation
            # The quotation takes it in, since a program reads both \" and "" as a plain quote.
            return f'"{result}{quotation[1:]}'
        if piece["bare"] and result and is_plain:
            # A bare digit straight before < or > would name a stream.
            if not (result.isdigit() and line.startswith(("<", ">"), piece.end())):
                return result
        elif piece["quoted"] and text.endswith("\\"):
            return f'"{result}"'
        # A program takes a backslash before a quote for an escape, unless it is doubled.
        return '"' + result + "\\" * (len(result) - len(result.rstrip("\\"))) + '"'

    return _PIECE.sub(rewritten, line)
