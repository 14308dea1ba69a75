"""Paths of POSIX and of Windows, and the rules that map one machine's paths to another's."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath, PureWindowsPath

from cuefarm.errors import InvalidInput
from cuefarm.values.shell import EXPANSION, Edit, edited

# A path never starts inside another, but may straight after an option such as -I, or after file://.
_PATH_START = rf"(?<![\w./~}})%{EXPANSION}-])|(?<=^-\w)|(?<=\s-\w)|(?<=file://)"
_WINDOWS = re.compile(r"[A-Za-z]:(?:[\\/]|$)|(?:\\|//)[\\/]*[^\\/]")
"""The start of a path on a drive or on a share."""
_ONLY_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\[^\\/]")
"""The same, less the spellings that could mean something else on another system."""
_SEPARATORS = r"[\\/]+"
_NOT_AFTER_DRIVE = r"(?<!(?<![\w./-])[A-Za-z]:)"
"""On Windows, Z:/show is not a path under /show."""
_QUOTES = ("'", '"')


def is_from_windows(path: str) -> bool:
    """Returns whether a path begins with a drive or a share, as only one of Windows does."""
    return bool(_ONLY_WINDOWS.match(path))


def is_full(path: str) -> bool:
    """Returns whether a path is absolute on either system."""
    return path.startswith("/") or is_from_windows(path)


def joined(folder: str, path: str) -> str:
    """Returns a path that starts at a folder unless it is full, by the rules of its own system."""
    if is_from_windows(path if is_full(path) else folder):
        return str(PureWindowsPath(folder, path))
    return str(PurePosixPath(folder, path))


def parse_path_map(items: Iterable[str], field: str = "--map-path") -> dict[str, str]:
    """Returns this machine's prefix for each of the others', from rules such as /show=Z:\\show."""
    mapping = {}
    for item in items:
        theirs, _, ours = (part.strip().rstrip("/") for part in item.partition("="))
        if is_from_windows(f"{ours}/"):
            ours = ours.replace("/", "\\").rstrip("\\")
        if not (
            (theirs.startswith("/") or _WINDOWS.match(theirs)) and is_full(f"{ours}/") and ours
        ):
            examples = r"/show=/mnt/show, 'Z:\show=/mnt/show' or '/show=\\nas\show'"
            raise InvalidInput(f"{field} {item!r} is not valid. Write it like {examples}.")
        mapping[theirs] = ours
    return mapping


def names_windows(theirs: str) -> bool:
    """Returns whether a rule's left side is a drive or a share."""
    return bool(_WINDOWS.match(theirs))


class PathMap:
    """Finds the mapped prefixes in a word: only where a path begins, and as whole folder names."""

    def __init__(self, mapping: dict[str, str]) -> None:
        self._pairs = sorted(mapping.items(), key=lambda pair: -len(pair[0]))
        longest_first = "|".join(f"({_pattern(*pair)})" for pair in self._pairs) or "(?!)"
        self._prefix = re.compile(rf"(?:{_PATH_START})(?:{longest_first})(?![\w.+-])")

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def mapped(self, text: str) -> str:
        return edited(text, self.edits_of(text))

    def edits_of(self, word: str) -> Iterator[Edit]:
        matches = list(self._prefix.finditer(word))
        ends = [*(match.start() for match in matches), len(word)][1:]
        for match, end in zip(matches, ends, strict=True):
            assert match.lastindex
            theirs, ours = self._pairs[match.lastindex - 1]
            before = word[: match.start()][-1:]
            closer = before if before in _QUOTES else ""
            # A path in quotes is inside code or JSON, where a backslash would begin an escape.
            is_url = word.endswith("file://", 0, match.start())
            slash = "/" if closer or is_url or ours.startswith("/") else "\\"
            is_root = ours.endswith(":") and not word.startswith(("/", "\\"), match.end())
            target = ours if ours.startswith("/") else ours.replace("\\", slash) + slash * is_root
            yield match.start(), match.end(), target
            if names_windows(theirs) or slash != "/":
                yield from _turned_slashes(word, match.end(), end, slash, closer)


def _pattern(theirs: str, ours: str) -> str:
    """Returns a prefix's pattern. One from Windows takes any letter case and either slash."""
    if not names_windows(theirs):
        return ("" if ours.startswith("/") else _NOT_AFTER_DRIVE) + re.escape(theirs)
    names = _SEPARATORS.join(map(re.escape, filter(None, re.split(_SEPARATORS, theirs))))
    if theirs[0].isalpha():
        return rf"(?<!\\)(?i:{names})" + (r"(?=[\\/])" if names.endswith(":") else "")
    # A shell may have halved the backslashes. After a colon, two slashes begin a URL's host.
    share = rf"(?<!\\)(?:\\+|(?<!:)//)(?i:{names})"
    return f"{share}|{re.escape(theirs)}" if theirs.startswith("/") else share


def _turned_slashes(word: str, start: int, limit: int, slash: str, closer: str) -> Iterator[Edit]:
    """Turns the separators in the rest of a path into `slash`.

    It ends with its word or line, at a semicolon, or where the quotation that it opens closes.
    Windows takes either slash, so there it also ends at what looks like an option or a URL.
    """
    other = r"(\\+)" if slash == "/" else r"(/+)|\s(?:[-/]|\w+://)"
    for found in re.compile(rf"{other}|[;\n{closer}]").finditer(word, start, limit):
        if not found[1]:
            return
        yield found.start(), found.end(), slash
    if slash != "/" and limit < len(word) and word[limit - 1] == ":":
        yield limit - 1, limit, ";"  # which is how Windows separates the paths of a list
