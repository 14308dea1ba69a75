"""JSON. The standard library reads it, and the lines are counted beside it."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from cuefarm.documents.nodes import MAX_VALUES, TOO_MANY, Node, Place

_STARTS = re.compile(r'\n|"(?:[^"\\]++|\\.)*+"|[\[{]|[^\s,:\]}]+')
_REMEDIES = {
    "escape": "Write a backslash as \\\\.",
    "control character": "Close the quotes on this line. Write a tab as \\t.",
    "Extra data": "Keep one job in a file, and check the brackets.",
    "',' delimiter": 'Add the comma, or put the whole value in "double quotes".',
}
_OTHERWISE = 'JSON has "double quotes" around keys and text, no comments, and no last comma.'


def read(text: str, top: Place) -> Node:
    try:
        data = json.loads(
            text, object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=str
        )
    except json.JSONDecodeError as error:
        remedy = next((_REMEDIES[sign] for sign in _REMEDIES if sign in error.msg), _OTHERWISE)
        problem = error.msg.removesuffix(" at")
        raise top.at(error.lineno).fault(f"{problem} at column {error.colno}. {remedy}") from None
    return _node(data, _places(text, top))


def _places(text: str, top: Place) -> Iterator[Place]:
    """Yields the place of each key and value, in order. The text is known to be sound."""
    line, count = 1, 0
    for start in _STARTS.finditer(text):
        if start[0] == "\n":
            line += 1
        elif (count := count + 1) > MAX_VALUES:
            raise top.at(line).fault(TOO_MANY)
        else:
            yield top.at(line)


def _node(data: object, places: Iterator[Place]) -> Node:
    place = next(places)
    if isinstance(data, list):
        return Node(place, [_node(item, places) for item in data])
    if isinstance(data, tuple):
        entries = [(key, next(places), _node(item, places)) for key, item in data]
        return Node(place, tuple((key, replace(item, place=at)) for key, at, item in entries))
    return Node(place, data if data is None or isinstance(data, str) else json.dumps(data))
