"""Job files: YAML, JSON or TOML, with the fields of `Job` and `Job.add_layer`."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from cuefarm.authoring.arguments import full_folder
from cuefarm.authoring.dependency import Dependency
from cuefarm.authoring.file_values import value_of
from cuefarm.authoring.job import Job, job_spec
from cuefarm.authoring.template_file import is_template, read_template_file
from cuefarm.blender.layers import name_beside
from cuefarm.documents import read_document
from cuefarm.documents.nodes import Node, Place, blaming, fields_of, letters_of
from cuefarm.errors import InvalidInput, suggestion
from cuefarm.model.fields import AFTER, JOB, LAYER, SCENE, SCENE_LAYER, Table
from cuefarm.model.spec import MAX_JOB_FRAMES, MAX_LAYERS, DependencySpec, JobSpec, LayerSpec
from cuefarm.model.spec_checks import check_dependencies
from cuefarm.values.faults import invalid
from cuefarm.values.ranges import MAX_FRAMES, FrameRange, range_text

NOTES = r"^(\$schema$|x-)"
"""The keys that are passed over: an editor's, and those that only hold an anchor or a remark."""
_OTHER_NAMES = {
    "memory": ("ram",),
    "gpu_memory": ("vram",),
    "cores": ("cpu", "cpus", "threads"),
    "command": ("cmd", "script"),
    "frames": ("range", "start", "end", "step"),
    "after": ("depend", "depends", "depends_on", "dependencies"),
    "show": ("project",),
    "due": ("deadline", "due_date"),
    "notify": ("email", "slack"),
    "os": ("platform", "system"),
    "teardown": ("cleanup",),
}
"""What other farms call a field, where spelling would not lead to it."""
_MISPLACED = {
    "the job": (LAYER, "It is a layer's, so indent it under one."),
    "a layer": (JOB, "It is the job's, so move it above the layers."),
    "a scene's layer": (JOB, "It is the job's, so move it above the layers."),
}


def read_job_file(
    path: str | os.PathLike[str], *, parameters: Mapping[str, object] | None = None
) -> Job:
    """Reads YAML, or by its suffix JSON or TOML. An error names the line and the field.

    It also reads a template of Open Job Description, or a job bundle's folder. `parameters` has
    the values of its job parameters.
    """
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"{path!r} is not a path. Give that of a job file.")
    if not isinstance(parameters, Mapping | None):
        raise invalid("parameters", "is not a mapping. Write it like {'Frames': '1-100'}.")
    if Path(path).is_dir() or is_template(document := read_document(Path(path))):
        return read_template_file(Path(path), parameters or {})
    if parameters:
        raise InvalidInput(f"{path} is no template, and so has no parameters. Leave them out.")
    return _job_from(_Section.read(document, JOB, "the job"), _read_layer)


def read_posted_job(document: Node, user: str | None) -> JobSpec:
    """Reads a job file that came from another machine. `user` owns it, unless it names another.

    It refuses all that would be looked up on this machine: its folders, its login, and a scene.
    """
    if is_template(document):
        raise document.place.fault("it is a template. Give that to `cuefarm submit`.")
    top = _Section.read(document, JOB, "the job")
    with top.blamed():
        if top.values.setdefault("user", user) is None:
            raise invalid("user", "is missing, and this token has no login. Name the job's owner.")
        if (cwd := top.values.get("cwd")) is not None and full_folder(cwd) != cwd:
            raise invalid("cwd", f"{cwd!r:.60} is not a full path. Write the whole of it.")
    spec = job_spec(_job_from(top, _read_posted_layer))
    return spec if spec.cwd_stated else replace(spec, cwd="")


def _job_from(top: "_Section", read_layer: Callable[[Node], "_Section"]) -> Job:
    listed = top.values.pop("layers")
    if len(listed) > MAX_LAYERS:
        raise top.places["layers"].fault(f"the job has over {MAX_LAYERS:,} layers. Split it.")
    layers = [read_layer(each) for each in listed]
    reader = _Reader({name for layer in layers for name in _names_of(layer)})
    after = reader.dependencies(top.values.pop("after", ()), "job")
    with top.blamed():
        job = Job(**top.values, after=after)
    for layer in layers:
        after = reader.dependencies(layer.values.pop("after", ()), "layer")
        with layer.blamed():
            if scene := layer.values.pop("blender", None):
                added = job.add_blender(scene=scene, **layer.values, after=after)
            else:
                added = job.add_layer(**layer.values, after=after)
            reader.count(added._specs)
    return job


def _read_layer(node: Node) -> "_Section":
    entries = node.value if isinstance(node.value, tuple) else ()
    if any(letters_of(typed) == "blender" for typed, _ in entries):
        return _Section.read(node, SCENE_LAYER, "a scene's layer")
    return _Section.read(node, LAYER, "a layer")


def _read_posted_layer(node: Node) -> "_Section":
    layer = _read_layer(node)
    with layer.blamed():
        if "blender" in layer.values:
            raise invalid("blender", "has the scene checked where it is. Use `cuefarm submit`.")
        outputs = layer.values.get("outputs", ())
        if any(x.startswith("~/") for x in ([outputs] if isinstance(outputs, str) else outputs)):
            raise invalid("outputs", "begins with ~, and whose home is not known. Write it out.")
    return layer


def _names_of(layer: "_Section") -> list[str]:
    """Returns the names that `after` may give for a layer and for those that it brings."""
    name = layer.values["name"]
    return [
        name,
        *(name_beside(name, role) for role in ("bake", "movie") if layer.values.get(role)),
    ]


@dataclass(frozen=True, slots=True)
class _Section:
    """The job's own fields, a layer's, or those of an entry of `after`."""

    place: Place
    values: dict[str, Any]
    places: dict[str, Place]

    @classmethod
    def read(cls, node: Node, fields: Table, owner: str) -> "_Section":
        def remedy(key: str) -> str | None:
            others, advice = _MISPLACED.get(owner, ((), ""))
            for name, other_names in _OTHER_NAMES.items():
                if key in other_names and name in fields:
                    return f"Did you mean {name!r}?"
            if owner == "a layer" and _is_mapping_of_mappings(node):
                return "Begin each layer with `- name:`."
            if owner == "a layer" and key in SCENE.keys() - {"output"}:
                return "It is for a layer that has `blender:` in place of a command."
            if fields is SCENE_LAYER and key in LAYER.keys() - {"outputs"}:
                return "The scene decides that, so leave it out."
            return advice if key in others else None

        if isinstance(node.value, tuple):
            kept = (entry for entry in node.value if not re.match(NOTES, entry[0]))
            node = replace(node, value=tuple(kept))
        found = fields_of(node, fields, owner, remedy=remedy)
        values = {key: value_of(item, fields[key]) for key, item in found.items()}
        values = {key: value for key, value in values.items() if value not in (None, [])}
        for key in (key for key in fields if fields[key].required and key not in values):
            raise found.get(key, node).place.fault(f"{owner} needs its {key}. Add it.")
        return cls(node.place, values, {key: item.place for key, item in found.items()})

    def blamed(self) -> AbstractContextManager[None]:
        return blaming(self.places, self.place)


class _Reader:
    """Holds a file to a job's limits as it goes, since every frame costs time to read."""

    def __init__(self, layer_names: Collection[str]) -> None:
        self._layer_names = {normalize("NFC", name): name for name in layer_names}
        """An accent can be saved in two ways that look the same."""
        self._layers = self._frames = self._awaited_frames = 0

    def count(self, layers: Collection[LayerSpec]) -> None:
        self._layers += len(layers)
        if self._layers > MAX_LAYERS:
            raise invalid("sweep", f"takes the job over {MAX_LAYERS:,} layers. Split the job.")
        self._frames += sum(len(FrameRange.parse(each.frames)) for each in layers)
        if self._frames > MAX_JOB_FRAMES:
            raise invalid("frames", f"takes the job over {MAX_JOB_FRAMES:,}. Split the job.")

    def dependencies(self, entries: Collection[Node], bare_name_is: str) -> list[Dependency]:
        nodes = (
            replace(each, value=((bare_name_is, each),)) if isinstance(each.value, str) else each
            for each in entries
        )
        sections = (_Section.read(node, AFTER, "an entry of after") for node in nodes)
        return [Dependency(self._rule(section)) for section in sections]

    def _rule(self, entry: _Section) -> DependencySpec:
        given = dict(entry.values)
        job, layer = given.pop("job", None), given.pop("layer", None)
        ranges = {}
        for key in sorted(given.keys() & {"frame", "frames"}):
            with blaming({}, entry.places[key]):
                ranges[key] = range_text(given.pop(key))
                self._awaited_frames += len(FrameRange.parse(ranges[key]))
        with entry.blamed():
            if layer and not job:
                layer = self._own_layer(layer)
            if self._awaited_frames > MAX_FRAMES:
                raise InvalidInput(
                    f"after names over {MAX_FRAMES:,} frames in all. Name layers.",
                    field=max(ranges, default=None),
                )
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
        raise InvalidInput(
            f"after names layer {typed!r}, which the job lacks. {remedy}", field="layer"
        )


def _is_mapping_of_mappings(node: Node) -> bool:
    entries = node.value if isinstance(node.value, tuple) else ()
    return all(isinstance(item.value, tuple) for _, item in entries)
