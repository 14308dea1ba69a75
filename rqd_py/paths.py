"""Rewrites paths, for a host that mounts the studio's storage elsewhere."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import Launch
from cuefarm.values.shell import EXPANSION, Edit, edited, rewrite

# A path never starts inside another, but may straight after an option such as -I, or after file://.
_PATH_START = rf"(?<![\w./~}}){EXPANSION}-])|(?<=^-\w)|(?<=\s-\w)|(?<=file://)"
_WINDOWS = re.compile(r"[A-Za-z]:(?:[\\/]|$)|(?:\\|//)[\\/]*[^\\/]")
"""The start of a path on a drive or on a share."""
_SEPARATORS = r"[\\/]+"


def parse_path_map(items: Iterable[str]) -> dict[str, str]:
    mapping = {}
    for item in items:
        theirs, _, ours = (part.strip().rstrip("/") for part in item.partition("="))
        if not ((theirs.startswith("/") or _WINDOWS.match(theirs)) and ours.startswith("/")):
            examples = r"/show=/mnt/show, 'Z:\show=/mnt/show' or '\\nas\show=/mnt/show'"
            raise InvalidInput(f"--map-path {item!r} is not valid. Write it like {examples}.")
        mapping[theirs] = ours
    return mapping


def is_from_windows(path: str) -> bool:
    return bool(_WINDOWS.match(path))


def splitting_targets(mapping: dict[str, str]) -> list[str]:
    """Returns the targets that a shell would split or match as a pattern, in a bare variable."""
    return [ours for ours in mapping.values() if re.search(r"[\s*?\[]", ours)]


def with_paths_mapped(launch: Launch, mapping: dict[str, str]) -> Launch:
    """Returns the launch with its command, environment, folder and outputs rewritten.

    Raises `InvalidInput` if a path cannot be written into the command safely.
    """
    if not mapping:
        return launch
    edits_of = _Prefixes(mapping).edits_of

    def mapped(text: str) -> str:
        return edited(text, edits_of(text))

    if slot := launch.slot:
        setup, teardown = (x and rewrite(x, edits_of) for x in (slot.setup, slot.teardown))
        slot = replace(slot, setup=setup, teardown=teardown)
    return replace(
        launch,
        slot=slot,
        command=rewrite(launch.command, edits_of),
        env={name: mapped(value) for name, value in launch.env.items()},
        cwd=mapped(launch.cwd),
        required_files=tuple(map(mapped, launch.required_files)),
        skipping_files=tuple(map(mapped, launch.skipping_files)),
    )


def mapped_path(path: str, mapping: dict[str, str]) -> str:
    return edited(path, _Prefixes(mapping).edits_of(path)) if mapping else path


class _Prefixes:
    """Finds the mapped prefixes in a word: only where a path begins, and as whole folder names."""

    def __init__(self, mapping: dict[str, str]) -> None:
        self._pairs = sorted(mapping.items(), key=lambda pair: -len(pair[0]))
        longest_first = "|".join(f"({_pattern(theirs)})" for theirs, _ in self._pairs)
        self._prefix = re.compile(rf"(?:{_PATH_START})(?:{longest_first})(?![\w.+-])")

    def edits_of(self, word: str) -> Iterator[Edit]:
        matches = list(self._prefix.finditer(word))
        ends = [*(match.start() for match in matches), len(word)][1:]
        for match, end in zip(matches, ends, strict=True):
            assert match.lastindex
            theirs, ours = self._pairs[match.lastindex - 1]
            yield match.start(), match.end(), ours
            if _WINDOWS.match(theirs):
                yield from _forward_slashes(word, match, end)


def _pattern(theirs: str) -> str:
    """Returns a prefix's pattern. One from Windows takes any letter case and either slash."""
    if not _WINDOWS.match(theirs):
        return re.escape(theirs)
    names = _SEPARATORS.join(map(re.escape, filter(None, re.split(_SEPARATORS, theirs))))
    if theirs[0].isalpha():
        return rf"(?<!\\)(?i:{names})" + (r"(?=[\\/])" if names.endswith(":") else "")
    # A shell may have halved the backslashes. After a colon, two slashes begin a URL's host.
    share = rf"(?<!\\)(?:\\+|(?<!:)//)(?i:{names})"
    return f"{share}|{re.escape(theirs)}" if theirs.startswith("/") else share


def _forward_slashes(word: str, prefix: re.Match[str], limit: int) -> Iterator[Edit]:
    """Turns the backslashes in the rest of a Windows path.

    It ends with its word or line, at a semicolon, or where the quotation that it opens closes.
    """
    before = word[: prefix.start()][-1:]
    closer = before if before in ("'", '"') else ""
    for found in re.compile(rf"(\\+)|[;\n{closer}]").finditer(word, prefix.end(), limit):
        if not found[1]:
            return
        yield found.start(), found.end(), "/"
