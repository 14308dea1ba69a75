"""The YAML, JSON and TOML that people type, as text that remembers its line.

No reader guesses a type. What a value means is up to the field that it belongs to.
"""

import re
from pathlib import Path

from cuefarm.documents.nodes import Node, Place
from cuefarm.system.files import read_text

_MOST_BYTES = 4 << 20
_LAYOUT = re.compile(r"""^[ \xa0-]*+(?:[\w"-]++[ \xa0]*+[:=][ \xa0]*+)?""", re.M)
"""A line up to its value. Copied from a web page, its spaces are no-break ones."""


def read_document(path: Path, remedy: str = "Check the path.", kind: str | None = None) -> Node:
    """Reads a YAML, JSON or TOML file.

    Without a `kind` its suffix decides, and it is YAML if that says nothing.
    """
    text = read_text(path, remedy, _MOST_BYTES)
    return parse_document(text, Place(str(path)), kind or path.suffix.lower().lstrip("."))


def parse_document(text: str, top: Place, kind: str) -> Node:
    # Each is imported on demand, since every command reads client.toml and YAML is slow to load.
    match kind:
        case "json":
            from cuefarm.documents.json_text import read
        case "toml":
            from cuefarm.documents.toml_text import read
        case _:
            from cuefarm.documents.yaml_text import read
    if text.startswith("```"):
        raise top.at(1).fault("it begins with Markdown's ```. Remove that line, and the last one.")
    try:
        return read(with_plain_layout(text), top)
    except RecursionError:
        raise top.fault("it is nested too deeply. Check its brackets.") from None


def with_plain_layout(text: str) -> str:
    """Turns the no-break spaces that indent a line, or follow its key, into plain ones."""
    return _LAYOUT.sub(lambda layout: layout[0].replace("\xa0", " "), text)
