"""The JSON Schema of job files. It describes the clean form, and the reader takes more."""

import inspect
from collections.abc import Callable
from typing import Any

from cuefarm.authoring.job import Job
from cuefarm.model.fields import AFTER, JOB, LAYER, NOTES, Field, Form
from cuefarm.model.spec import DependencySpec

_Schema = dict[str, Any]

_WORD: _Schema = {"type": ["string", "number"]}
_AFTER: _Schema = {"anyOf": [_WORD, {"$ref": "#/definitions/after"}]}
_FORMS: dict[Form, _Schema] = {
    Form.NAME: _WORD,
    Form.PATH: {"type": "string"},
    Form.TEXT: _WORD,
    Form.MEASURE: {"type": "string"},
    Form.WHOLE: {"type": "integer"},
    Form.FLAG: {"anyOf": [{"type": "boolean"}, {"enum": ["yes", "no", "on", "off"]}]},
    Form.LIST: {"type": ["string", "number", "array"], "items": _WORD},
    Form.PATHS: {"type": ["string", "array"], "items": {"type": "string"}},
    Form.COMMAND: {"type": ["string", "array"], "items": _WORD, "minItems": 1},
    Form.ENV: {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}},
    Form.AFTER: {"anyOf": [_AFTER, {"type": "array", "items": _AFTER}]},
    Form.LAYERS: {"type": "array", "items": {"$ref": "#/definitions/layer"}, "minItems": 1},
}


def job_schema() -> _Schema:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Cuefarm job",
        **_mapping(JOB, Job),
        "definitions": {
            "layer": _mapping(LAYER, Job.add_layer),
            "after": _mapping(AFTER, DependencySpec),
        },
    }


def _mapping(fields: dict[str, Field], maker: Callable[..., object]) -> _Schema:
    parameters = inspect.signature(maker).parameters.values()
    defaults = {
        p.name: {"default": p.default} for p in parameters if isinstance(p.default, str | int)
    }
    properties = {
        key: {"description": field.about}
        | ({"enum": list(field.choices)} if field.choices else _FORMS[field.form])
        | defaults.get(key, {})
        for key, field in fields.items()
    }
    return {
        "type": "object",
        "properties": properties,
        "required": [key for key, field in fields.items() if field.required],
        "patternProperties": {NOTES: {}},
        "additionalProperties": False,
    }
