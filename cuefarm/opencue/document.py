"""A job spec as a tree of elements. No DTD is fetched, and no entity is expanded."""

import re
from collections.abc import Collection
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from cuefarm.errors import InvalidInput, suggestion

# Without it, the parser refuses an entity that it would otherwise take to be in the DTD, and drop.
_DOCTYPE = re.compile(r"\A((?:\s|<\?[^>]*>|<!--(?:(?!-->).)*+-->)*+)<!DOCTYPE[^>\[]*>", re.DOTALL)


def parse(text: str) -> Element:
    def refuse(*_: object) -> NoReturn:
        raise InvalidInput("its DOCTYPE declares things of its own. Write them out in place.")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    plain = _DOCTYPE.sub(
        lambda found: found[1] + "\n" * found[0][len(found[1]) :].count("\n"), text
    )
    try:
        parser.Parse(plain.lstrip(), True)
    except expat.ExpatError as error:
        raise InvalidInput(f"it is not XML: {error}.") from None
    return builder.close()


class Fields:
    """An element's children, of which each is known, and few are repeated."""

    def __init__(
        self, element: Element, known: str, repeated: Collection[str] = (), attributes: str = ""
    ) -> None:
        self.element, names, seen = element, known.split(), set()
        for child in element:
            if child.tag not in names:
                remedy = suggestion(child.tag, names, "Remove it.")
                raise InvalidInput(f"<{element.tag}> cannot hold <{child.tag}> here. {remedy}")
            if child.tag in seen and child.tag not in repeated:
                raise InvalidInput(f"<{element.tag}> has <{child.tag}> twice. Remove one.")
            seen.add(child.tag)
        for name in element.attrib.keys() - attributes.split():
            raise InvalidInput(f"<{element.tag}> has no attribute {name!r}. Remove it.")

    def text(self, name: str) -> str:
        return "" if (child := self.element.find(name)) is None else text_of(child)

    def required(self, name: str) -> str:
        if not (text := self.text(name)):
            raise InvalidInput(f"<{self.element.tag}> needs <{name}>. Add it.")
        return text

    def flag(self, name: str) -> bool:
        return is_true(self.text(name))

    def items(self, name: str, item: str) -> list[Element]:
        if (holder := self.element.find(name)) is None:
            return []
        return list(Fields(holder, item, [item]).element)


def text_of(element: Element) -> str:
    if len(element):
        raise InvalidInput(f"<{element.tag}> holds <{element[0].tag}>. Write < as &lt;.")
    return (element.text or "").strip()


def is_true(text: str) -> bool:
    return text.strip().lower() in ("true", "yes", "1", "on")
