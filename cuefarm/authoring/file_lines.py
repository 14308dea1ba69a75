"""The line of a job file that the farm's refusal is about."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cuefarm.documents import read_document
from cuefarm.documents.nodes import Node, plain_key
from cuefarm.errors import InvalidInput, NotFound
from cuefarm.values.checks import text_list


@contextmanager
def blaming_job_file(path: Path) -> Iterator[None]:
    """Gives a line to what only the farm can tell: a name that it does not know, or a cycle."""
    try:
        yield
    except (InvalidInput, NotFound) as error:
        message, top = str(error), read_document(path)
        unknown = re.search(r"no (pool|service|limit|job|layer) '([^']*)'", message)
        places = (
            node.place
            for keys, node in _leaves(top)
            if (unknown and _names(keys, node, *unknown.groups()))
            or ("cycle" in message and "after" in keys and repr(node.value) in message)
        )
        if place := next(places, None):
            raise type(error)(f"{place}: {message}") from None
        raise


def _leaves(node: Node, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Node]]:
    if isinstance(node.value, tuple):
        for key, item in node.value:
            yield from _leaves(item, (*keys, plain_key(key)))
    elif isinstance(node.value, list):
        for item in node.value:
            yield from _leaves(item, keys)
    else:
        yield keys, node


def _names(keys: tuple[str, ...], node: Node, kind: str, name: str) -> bool:
    is_of_kind = keys[-1].rstrip("s") == kind or (keys[-1] == "after" and kind in ("job", "layer"))
    return is_of_kind and name in text_list(str(node.value), kind)
