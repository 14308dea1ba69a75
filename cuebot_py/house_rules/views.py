"""The job and the layers that a policy is given: specs, under the public names of their fields."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

from cuebot_py.core.services import with_service
from cuebot_py.house_rules.messages import Change
from cuebot_py.house_rules.values import plain, public_value
from cuefarm.authoring.arguments import field_attributes
from cuefarm.errors import Error, suggestion
from cuefarm.model.edits import check_not_from_template
from cuefarm.model.fields import JOB, JOB_EDITS, LAYER, LAYER_EDITS, NEEDS, Field, Form, Table
from cuefarm.model.needs import Needs
from cuefarm.model.spec import DependencySpec, JobSpec, LayerSpec
from cuefarm.values.faults import invalid
from cuefarm.values.paths import is_full
from cuefarm.values.ranges import FrameRange

_S = TypeVar("_S", JobSpec, LayerSpec)

_GPU_ATTRIBUTES = [name for key in NEEDS if key.startswith("gpu") for name in NEEDS[key].attributes]


class WrongField(AttributeError):
    """A policy has named a field that there is not, or set one that it may only read."""


def _with_own_values(table: Table) -> Table:
    structure = Form.AFTER, Form.LAYERS, Form.SWEEP
    return {key: field for key, field in table.items() if field.form not in structure}


def _stored(field: Field, spec: JobSpec | LayerSpec) -> dict[str, Any]:
    return {name: getattr(spec, name) for name in field.attributes}


class _View(Generic[_S]):
    """A spec whose fields are read and set as attributes. One that is not set stays as it is."""

    _KIND: ClassVar[str]
    _FIELDS: ClassVar[Table]

    def __init__(self, spec: _S, blank: _S, read_only: bool) -> None:
        self._original: _S = spec
        self._spec: _S = spec
        self._blank: _S = blank
        self._read_only = read_only
        self._handed_out: dict[str, tuple[Any, Any]] = {}
        """The lists and dicts that the policy may change in place, each with how it began."""

    def __getattr__(self, key: str) -> Any:
        if key not in self._FIELDS:
            raise self._no_such(key)
        if key in self._handed_out:
            return self._handed_out[key][0]
        value = self._value(key, self._spec)
        if isinstance(value, list | dict):
            self._handed_out[key] = value, value.copy()
        return value

    def __setattr__(self, key: str, value: object) -> None:
        if key.startswith("_"):
            super().__setattr__(key, value)
        elif key not in self._FIELDS:
            raise self._no_such(key)
        else:
            self._handed_out.pop(key, None)
            self._set(key, value)

    def __dir__(self) -> list[str]:
        return [*self._FIELDS, *(name for name in vars(type(self)) if not name.startswith("_"))]

    def __repr__(self) -> str:
        return f"<{self._KIND} {self._spec.name!r}>"

    def _in_effect(self, spec: _S) -> _S:
        return spec

    def _with(self, key: str, value: object, attributes: dict[str, Any]) -> _S:
        return replace(self._spec, **attributes)

    def _value(self, key: str, spec: _S) -> Any:
        spec = self._in_effect(spec) if key in NEEDS else spec
        if key == "command" and isinstance(spec, LayerSpec) and spec.shell:
            return spec.command[0]
        if key == "gpus" and isinstance(spec, LayerSpec):
            return spec.cards
        return public_value(self._FIELDS[key], _stored(self._FIELDS[key], spec))

    def _set(self, key: str, value: object) -> None:
        field, value, present = self._FIELDS[key], plain(value), self._value(key, self._spec)
        if present == value and isinstance(present, bool) == isinstance(value, bool):
            return
        if self._read_only:
            raise WrongField(f"edit() can only read the job's {key}. Change `changes` instead.")
        if value is None and not field.required:
            attributes = {name: getattr(self._blank, name) for name in field.attributes}
        else:
            attributes = field_attributes(field, value)
        self._spec = self._with(key, value, attributes)

    def _finished(self) -> _S:
        """Returns the spec, with what was changed in place."""
        for key, (value, at_first) in self._handed_out.items():
            if value != at_first:
                self._set(key, value)
        return self._spec

    def _changes(self, layer: str | None) -> Iterator[Change]:
        for key, field in self._FIELDS.items() if self._spec != self._original else ():
            if _stored(field, self._spec) == _stored(field, self._original):
                continue
            old, new = self._value(key, self._original), self._value(key, self._spec)
            if old != new:
                yield Change.of(field, old, new, layer)

    def _no_such(self, key: str) -> WrongField:
        if key in dir(self):
            return WrongField(f"a {self._KIND}'s {key} can only be read.")
        remedy = suggestion(key, dir(self), f"It has {', '.join(dir(self))}.")
        return WrongField(f"a {self._KIND} has no field {key!r}. {remedy}")


class LayerView(_View[LayerSpec]):
    """A layer. What it leaves to its service reads as the service has it."""

    _KIND = "layer"
    _FIELDS = _with_own_values(LAYER | LAYER_EDITS)

    def __init__(self, spec: LayerSpec, services: Mapping[str, Needs], read_only: bool) -> None:
        super().__init__(spec, LayerSpec("", ()), read_only)
        self._services = services

    @property
    def frame_count(self) -> int:
        return len(FrameRange.parse(self._spec.frames))

    @property
    def group(self) -> str | None:
        return self._spec.group

    @property
    def parameters(self) -> dict[str, str]:
        return dict(self._spec.parameters)

    def _in_effect(self, spec: LayerSpec) -> LayerSpec:
        # A stored layer has had its service. One that is wrong is refused after the policy.
        with suppress(Error):
            if spec.service and not self._read_only:
                return with_service(spec, self._services)
        return spec

    def _with(self, key: str, value: object, attributes: dict[str, Any]) -> LayerSpec:
        check_not_from_template(self._spec, key)
        if key == "gpus" and not attributes["gpus"]:
            attributes = {name: getattr(self._blank, name) for name in _GPU_ATTRIBUTES} | attributes
        elif key.startswith("gpu_") and self._spec.gpus == 0:  # these imply a card
            attributes["gpus"] = None
        return replace(self._spec, **attributes)


class JobView(_View[JobSpec]):
    """A job, with its layers."""

    _KIND = "job"
    _FIELDS = _with_own_values(JOB | JOB_EDITS)

    def __init__(self, spec: JobSpec, services: Mapping[str, Needs], read_only: bool) -> None:
        super().__init__(spec, JobSpec("", spec.user, ()), read_only)
        self._layers = tuple(LayerView(layer, services, read_only) for layer in spec.layers)

    @property
    def layers(self) -> tuple[LayerView, ...]:
        return self._layers

    @property
    def frame_count(self) -> int:
        return sum(layer.frame_count for layer in self._layers)

    def _with(self, key: str, value: object, attributes: dict[str, Any]) -> JobSpec:
        if key == "cwd":
            if value is not None and not is_full(str(value)):
                raise invalid("cwd", f"{value!r} is not a full path. Give one.")
            attributes["cwd_stated"] = value is not None
        return replace(self._spec, **attributes)


def result_of(job: JobView) -> tuple[JobSpec, tuple[Change, ...]]:
    """Returns the job as the policy has left it, and what it has changed."""
    spec, layers = job._finished(), tuple(layer._finished() for layer in job.layers)
    names = {old.name: new.name for old, new in zip(spec.layers, layers, strict=True)}
    rules = tuple(_with_names(rule, names) for rule in spec.dependencies)
    changes = [*job._changes(None)]
    changes += (change for layer in job.layers for change in layer._changes(layer._spec.name))
    return replace(spec, layers=layers, dependencies=rules), tuple(changes)


def _with_names(rule: DependencySpec, names: Mapping[str, str]) -> DependencySpec:
    """Returns a dependency with the new names of this job's layers."""
    on_layer = rule.on_layer if rule.on_job else names.get(rule.on_layer or "", rule.on_layer)
    return replace(rule, layer=names.get(rule.layer or "", rule.layer), on_layer=on_layer)
