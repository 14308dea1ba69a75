"""Finds the line of a job file that a refusal from the farm is about."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cuefarm.authoring.file_values import is_blank
from cuefarm.documents import read_document
from cuefarm.documents.nodes import Node, Place, letters_of
from cuefarm.errors import Error, InvalidInput, NotFound
from cuefarm.model.fields import AFTER, JOB, LAYER
from cuefarm.values.checks import text_list

_Fields = Mapping[str, Node]
_KNOWN = {letters_of(key): field for key, field in (JOB | LAYER | AFTER).items()}


class Reference(NamedTuple):
    """A pool, a limit, a service, a job or a job's layer that a file names."""

    kind: str
    name: str
    job: str = ""


@contextmanager
def blaming_job_file(path: Path, farm_has: Callable[[Reference], bool]) -> Iterator[None]:
    """Gives a line to what only the farm can tell, such as a name that it lacks, or a cycle."""
    try:
        yield
    except (InvalidInput, NotFound) as error:
        job = _fields(read_document(path))
        layers = {_text(each["name"]): each for each in map(_fields, _items(job.get("layers")))}
        if isinstance(error, NotFound) and error.field != "notify":
            # The error says which kind of name is missing at most, so the farm is asked which.
            has = functools.cache(farm_has)
            kind = "limit" if error.field == "limits" else error.field
            named = (each for each in _references(job, layers) if kind in (None, each[0].kind))
            place = next((place for reference, place in named if not has(reference)), None)
        else:
            place = _place_of_field(error, job, layers)
        if place:
            raise place.locate(error) from None
        raise


def _references(job: _Fields, layers: Mapping[str, _Fields]) -> Iterator[tuple[Reference, Place]]:
    """Yields what the file names, in the order in which the farm looks it up."""
    awaited = [*_awaited(job, "job"), *(e for f in layers.values() for e in _awaited(f, "layer"))]
    elsewhere = [entry for entry in awaited if "job" in entry]
    for entry in sorted(elsewhere, key=lambda entry: _text(entry["job"])):
        yield Reference("job", _text(entry["job"])), entry["job"].place
    for layer in layers.values():
        for kind, key in (("pool", "pool"), ("limit", "limits"), ("service", "service")):
            places = {
                name: item.place
                for item in reversed(_items(layer.get(key)))
                for name in text_list(_text(item), key)
            }
            yield from ((Reference(kind, name), places[name]) for name in sorted(places))
    for entry in elsewhere:
        if "layer" in entry:
            yield (
                Reference("layer", _text(entry["layer"]), _text(entry["job"])),
                entry["layer"].place,
            )


def _place_of_field(error: Error, job: _Fields, layers: Mapping[str, _Fields]) -> Place | None:
    if error.field == "after" and error.layer:
        return _place_of_cycle(error.layer, job, layers)
    node = (layers.get(error.layer, {}) if error.layer else job).get(error.field or "")
    return node.place if node else None


def _place_of_cycle(start: str, job: _Fields, layers: Mapping[str, _Fields]) -> Place | None:
    """Returns the place of the entry in a layer's `after` that leads back to that layer."""

    def awaited_by(name: str) -> list[Node]:
        entries = [*_awaited(job, "job"), *_awaited(layers.get(name, {}), "layer")]
        return [each["layer"] for each in entries if "layer" in each and "job" not in each]

    seen: set[str] = set()
    for node in awaited_by(start):
        ahead = [_text(node)]
        while ahead:
            if (name := ahead.pop()) == start:
                return node.place
            if name not in seen:
                seen.add(name)
                ahead += map(_text, awaited_by(name))
    return None


def _awaited(fields: _Fields, bare_name_is: str) -> list[_Fields]:
    return [_fields(each) or {bare_name_is: each} for each in _items(fields.get("after"))]


def _fields(node: Node) -> _Fields:
    """Returns a mapping's values by their keys, without the fields that are left blank."""
    entries = node.value if isinstance(node.value, tuple) else ()
    found = ((_KNOWN.get(letters_of(typed)), item) for typed, item in entries)
    return {field.key: item for field, item in found if field and not is_blank(item, field)}


def _items(node: Node | None) -> list[Node]:
    if node is None:
        return []
    return node.value if isinstance(node.value, list) else [node]


def _text(node: Node) -> str:
    return node.value.strip() if isinstance(node.value, str) else ""
