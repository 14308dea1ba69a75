"""Job files: YAML, JSON or TOML, with the fields of `Job` and `Job.add_layer`."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from cuefarm import job_fields
from cuefarm.checks import check_choice, parse_flag, parse_whole
from cuefarm.dependency import Dependency
from cuefarm.documents import read_document
from cuefarm.documents.nodes import Node, Place, blaming, fields_of, repeated
from cuefarm.errors import InvalidInput, suggestion
from cuefarm.job import Job
from cuefarm.job_fields import Field, Form
from cuefarm.ranges import MAX_FRAMES, FrameRange, range_text
from cuefarm.spec import (
    MAX_JOB_FRAMES,
    MAX_LAYERS,
    DependencySpec,
    about_layer,
    check_dependencies,
)

_MISPLACED = {
    "the job": (job_fields.LAYER, "It is a layer's, so indent it under one."),
    "a layer": (job_fields.JOB, "It is the job's, so move it above the layers."),
}


def read_job_file(path: str | os.PathLike[str]) -> Job:
    """Reads YAML, or by its suffix JSON or TOML. An error names the line and the field."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"{path!r} is not a path. Give that of a job file.")
    top = _Section.read(read_document(Path(path)), job_fields.JOB, "the job")
    listed = top.values.pop("layers")
    if len(listed) > MAX_LAYERS:
        raise top.places["layers"].fault(f"the job has over {MAX_LAYERS:,} layers. Split it.")
    layers = [_Section.read(each, job_fields.LAYER, "a layer") for each in listed]
    reader = _Reader({layer.values["name"] for layer in layers})
    after = reader.dependencies(top.values.pop("after", ()), "job")
    with top.blamed():
        job = Job(**top.values, after=after)
    for layer in layers:
        after = reader.dependencies(layer.values.pop("after", ()), "layer")
        with layer.blamed(about_layer(layer.values["name"])):
            reader.count(job.add_layer(**layer.values, after=after)._spec.frames)
    return job


@dataclass(frozen=True, slots=True)
class _Section:
    """The job's own fields, a layer's, or those of an entry of `after`."""

    place: Place
    values: dict[str, Any]
    places: dict[str, Place]

    @classmethod
    def read(cls, node: Node, fields: dict[str, Field], owner: str) -> "_Section":
        def remedy(key: str) -> str | None:
            others, advice = _MISPLACED.get(owner, ((), ""))
            if key[:1].isdigit():
                return "Inside { }, a comma ends a value. Put the whole value in quotes."
            return advice if key in others else None

        if isinstance(node.value, tuple):
            kept = (entry for entry in node.value if not re.match(job_fields.NOTES, entry[0]))
            node = replace(node, value=tuple(kept))
        found = fields_of(node, fields, owner, remedy=remedy)
        values = {key: _value(item, key, fields[key]) for key, item in found.items()}
        values = {key: value for key, value in values.items() if value not in (None, [])}
        for key in (key for key in fields if fields[key].required and key not in values):
            raise found.get(key, node).place.fault(f"{owner} needs its {key}. Add it.")
        return cls(node.place, values, {key: item.place for key, item in found.items()})

    @contextmanager
    def blamed(self, opening: str = "") -> Iterator[None]:
        with blaming(self.places, self.place, opening):
            yield


class _Reader:
    """Holds a file to a job's limits as it goes, since every frame costs time to read."""

    def __init__(self, layer_names: Collection[str]) -> None:
        self._layer_names = {normalize("NFC", name): name for name in layer_names}
        """An accent can be saved in two ways that look the same."""
        self._frames = self._awaited_frames = 0

    def count(self, frames: str) -> None:
        self._frames += len(FrameRange.parse(frames))
        if self._frames > MAX_JOB_FRAMES:
            raise InvalidInput(f"frames takes the job over {MAX_JOB_FRAMES:,}. Split the job.")

    def dependencies(self, entries: Collection[Node], bare_name_is: str) -> list[Dependency]:
        nodes = (
            replace(each, value=((bare_name_is, each),)) if isinstance(each.value, str) else each
            for each in entries
        )
        sections = (_Section.read(node, job_fields.AFTER, "an entry of after") for node in nodes)
        return [Dependency(self._rule(section)) for section in sections]

    def _rule(self, entry: _Section) -> DependencySpec:
        given = dict(entry.values)
        job, layer = given.pop("job", None), given.pop("layer", None)
        with entry.blamed():
            if layer and not job:
                layer = self._own_layer(layer)
            ranges = {
                key: range_text(given.pop(key)) for key in ("frame", "frames") if key in given
            }
            self._awaited_frames += sum(len(FrameRange.parse(text)) for text in ranges.values())
            if self._awaited_frames > MAX_FRAMES:
                raise InvalidInput(f"after names over {MAX_FRAMES:,} frames in all. Name layers.")
            spec = DependencySpec(
                None, ranges.get("frames"), job, layer, ranges.get("frame"), **given
            )
            check_dependencies([spec])
        return spec

    def _own_layer(self, typed: str) -> str:
        if name := self._layer_names.get(normalize("NFC", typed)):
            return name
        remedy = suggestion(typed[:200], self._layer_names, "To wait for a job, write {job: NAME}.")
        remedy = "For several, write [a, b]." if "," in typed else remedy
        raise InvalidInput(f"after names layer {typed!r}, which the job lacks. {remedy}")


def _value(node: Node, key: str, field: Field) -> object:
    """None for a field that is left blank, and so keeps its default."""
    if _is_blank(node, field):
        return None
    several = node.value if isinstance(node.value, list) else None
    match field.form:
        case Form.LAYERS | Form.AFTER:
            return [node] if several is None else several
        case Form.ENV:
            return _variables(node)
        case Form.COMMAND if several is None:
            return _exact(node, key)
        case Form.COMMAND:
            return [_exact(word, key) for word in several or ()]
        case Form.PATH:
            return _path(node, key)
        case Form.PATHS:
            return [_path(item, key) for item in ([node] if several is None else several)]
        case Form.LIST if several is not None:
            return [_text(item, key).strip() for item in several]
    text = _text(node, key).strip()
    with blaming({}, node.place):
        if field.choices:
            return check_choice(text, key, field.choices)
        read = {Form.WHOLE: parse_whole, Form.FLAG: parse_flag}.get(field.form)
        return read(text, key) if read else text


def _is_blank(node: Node, field: Field) -> bool:
    if not isinstance(node.value, str):
        return node.value is None
    text = node.value.strip().lower()
    if not text:
        return not (node.cut and field.form in (Form.COMMAND, Form.PATH, Form.PATHS))
    if field.required or (field.form is Form.PATH and text == "~"):
        return False
    return node.is_null or (text == "none" and field.form not in (Form.NAME, Form.PATH))


def _text(node: Node, key: str) -> str:
    if isinstance(node.value, str):
        return node.value
    found = (
        "null" if node.value is None else "a list" if isinstance(node.value, list) else "a mapping"
    )
    raise node.place.fault(f"{key} has {found} where one value belongs. If it is text, quote it.")


def _exact(node: Node, key: str) -> str:
    """For the fields in which # is as likely to be text as to start a remark."""
    if node.cut:
        raise node.place.fault(
            f"YAML would drop {node.cut[:40]!r} from {key} as a comment. Put the whole value in "
            "'single quotes', or, if it is a comment, put a space after the #."
        )
    return _text(node, key)


def _path(node: Node, key: str) -> str:
    if stray := re.search(r"[\x00-\x1f]", text := _exact(node, key).strip()):
        raise node.place.fault(
            f"{key} holds {stray[0]!r}, as from a lone backslash. Write / or \\\\."
        )
    return text


def _variables(node: Node) -> dict[str, str]:
    if not isinstance(node.value, tuple):
        raise node.place.fault("env must be a mapping. Write each variable like NAME: value.")
    found: dict[str, Node] = {}
    for typed, item in node.value:
        if (name := typed.strip()) in found:
            raise repeated(f"env {name!r}", found[name], item)
        found[name] = item
    return {name: _exact(item, f"env {name!r}") for name, item in found.items()}
