"""TOML. The standard library reads it, and tells no lines, so the keys are looked for again."""

import bisect
import re
import tomllib
from collections import defaultdict

from cuefarm.documents.nodes import MAX_VALUES, TOO_MANY, Node, Place

_TOKENS = re.compile(
    r"""\n|\#.*|"{3}(?:[^\\]|\\[\s\S])*?"{3,5}|'{3}[\s\S]*?'{3,5}"""
    r"""|(?P<word>"(?:[^"\\\n]++|\\.)*+"|'[^'\n]*+'|[\w-]++)(?P<key>(?=[ \t]*[=.]))?"""
    r"""|^[ \t]*+\[\[?[ \t]*+(?:[\w-]++\.)*+(?P<table>[\w-]++)(?=[ \t]*\])""",
    re.M,
)
_DOTTED_KEY = re.compile(
    r"""(?:^|[{,])[ \t\[]{0,99}+(?:(?:[\w -]++|"[^"\n]*+"|'[^'\n]*+')\.){50}""", re.M | re.A
)
_REMEDIES = {
    "Cannot": "A key or a table is given twice. Keep one, and head each layer with [[layers]].",
    "Duplicate": "Keep one of them.",
    "Unescaped": "Put text that holds a backslash in 'single quotes'.",
    "hex value": "Put text that holds a backslash in 'single quotes'.",
}
_OTHERWISE = 'Write each line like key = "value". Ranges, sizes and padded numbers need the quotes.'


def read(text: str, top: Place) -> Node:
    if _DOTTED_KEY.search(text):  # the parser would take quadratic time and memory
        raise RecursionError
    try:
        data = tomllib.loads(_TOKENS.sub(_kept_as_typed, text), parse_float=str)
    except ValueError as error:
        problem, _, where = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", where)
        remedy = next((_REMEDIES[sign] for sign in _REMEDIES if sign in problem), _OTHERWISE)
        place = top.at(int(line[1]) if line else text.rstrip().count("\n") + 1)
        raise place.fault(f"{problem[:100]}. {remedy}") from None
    return _Lines(text).node(data, top)


def _kept_as_typed(token: re.Match[str]) -> str:
    """Quotes digits that have underscores between them.

    To TOML, the shot 100_020 is the number 100020.
    """
    is_grouped = token["key"] is None and re.fullmatch(r"[0-9]++(_[0-9]++)+", token[0])
    return f'"{token[0]}"' if is_grouped else token[0]


class _Lines:
    """Keys leave the parser in the order of the text, unless a table is taken up again."""

    def __init__(self, text: str) -> None:
        self._lines_of: dict[str, list[int]] = defaultdict(list)
        self._line = self._count = 0
        line = 1
        for token in _TOKENS.finditer(text):
            if token["table"] or token["key"] is not None:
                self._lines_of[token["table"] or token["word"].strip("\"'")].append(line)
            line += token[0].count("\n")

    def node(self, data: object, place: Place) -> Node:
        self._count += 1
        if self._count > MAX_VALUES:
            raise place.fault(TOO_MANY)
        if isinstance(data, dict):
            entries = tuple((key, self.node(data[key], self._next(key, place))) for key in data)
            return Node(place, entries)
        if isinstance(data, list):
            return Node(place, [self.node(item, self._start(item, place)) for item in data])
        if isinstance(data, int) and data.bit_length() > 64:  # which str() may refuse
            raise place.fault("a number is too long. Put it in quotes.")
        return Node(place, str(data).lower() if isinstance(data, bool) else str(data))

    def _next(self, key: str, otherwise: Place) -> Place:
        if not (lines := self._lines_of[key]):
            return otherwise
        self._line = lines.pop(min(bisect.bisect_left(lines, self._line), len(lines) - 1))
        return otherwise.at(self._line)

    def _start(self, item: object, otherwise: Place) -> Place:
        """Finds where a value starts. A table in a list is where its first key is."""
        lines = self._lines_of[next(iter(item), "")] if isinstance(item, dict) else []
        index = bisect.bisect_left(lines, self._line)
        return otherwise.at(lines[index]) if index < len(lines) else otherwise
