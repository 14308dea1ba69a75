"""A document's values, and the matching of its keys to the fields that a reader knows."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from cuefarm.errors import Error, InvalidInput, suggestion

MAX_VALUES = 250_000
TOO_MANY = f"it holds over {MAX_VALUES:,} values. Split it, or write frames as a range."


@dataclass(frozen=True, slots=True)
class Place:
    """A file and a line in it, for messages."""

    source: str
    line: int | None = None

    def at(self, line: int | None) -> "Place":
        return replace(self, line=line)

    def fault(self, message: str) -> InvalidInput:
        return InvalidInput(f"{self}: {message}")

    def locate(self, error: Error) -> Error:
        """Returns the same error, with this place before its message."""
        return type(error)(f"{self}: {error}", field=error.field, layer=error.layer)

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}, line {self.line}"


@dataclass(frozen=True, slots=True)
class Node:
    """One value of a document, with its place: text, a list or a mapping."""

    place: Place
    value: "str | list[Node] | Entries | None"
    """A number or a flag is the text that was typed."""
    is_null: bool = False
    """YAML's `null` and `~`, which are still text in a command."""
    cut: str = ""
    """A comment that YAML took off the end, though it may have been meant as text."""
    is_glued: bool = False
    """Only a comma parts it from the item before, so the two may have been meant as one."""


Entries = tuple[tuple[str, Node], ...]
"""A mapping as it was written, repeats and all. Each value has its key's line."""


def plain_key(typed: str) -> str:
    """Returns a key in its one spelling.

    `GPU-Memory`, `gpu memory` and `gpuMemory` are all `gpu_memory`.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", typed.strip().lstrip("-"))
    return re.sub(r"[\s_-]+", "_", words).lower()


def letters_of(typed: str) -> str:
    """Returns what every spelling of a key has in common."""
    return plain_key(typed).replace("_", "")


def fields_of(
    node: Node,
    known: Collection[str],
    owner: str,
    noun: str = "field",
    remedy: Callable[[str], str | None] = lambda key: None,
) -> dict[str, Node]:
    """Returns a mapping's values by key, and refuses keys that are unknown or repeated.

    `remedy` may know better than the nearest name what to do about an unknown key.
    """
    if not isinstance(node.value, tuple):
        raise node.place.fault(
            f"{owner} must be a mapping of {noun}s. Write each like `{next(iter(known))}: ...`, "
            "with a space after the colon."
        )
    by_letters = {letters_of(name): name for name in known}
    found: dict[str, Node] = {}
    for typed, item in node.value:
        if not (key := by_letters.get(letters_of(typed))):
            nearest = suggestion(plain_key(typed)[:60], known, f"It has {', '.join(known)}.")
            advice = remedy(plain_key(typed)) or nearest
            raise item.place.fault(f"{owner} has no {noun} {typed[:60]!r}. {advice}")
        if key in found:
            raise repeated(key, found[key], item)
        found[key] = item
    return found


def texts_of(node: Node, key: str) -> list[str]:
    """Returns a setting's value, or its several."""
    texts = []
    for item in node.value if isinstance(node.value, list) else [node]:
        if not isinstance(item.value, str):
            raise node.place.fault(f"{key} must be text or a number. Put it in quotes.")
        if not item.value.strip():
            raise node.place.fault(f"{key} is empty. Fill it in, or remove the line.")
        texts.append(item.value.strip())
    return texts


def repeated(key: str, first: Node, second: Node) -> InvalidInput:
    earlier = f" on line {first.place.line}" if first.place.line else ""
    return second.place.fault(f"{key} was already given{earlier}. Keep one of them.")


@contextmanager
def blaming(places: Mapping[str, Place], otherwise: Place | None = None) -> Iterator[None]:
    """Gives an error the place of its `field`, which may be spelt as an option."""
    try:
        yield
    except InvalidInput as error:
        if not (place := places.get(plain_key(error.field or ""), otherwise)):
            raise
        raise place.locate(error) from None
