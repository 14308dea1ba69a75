"""The JSON Schema of job files. It describes the clean form, and the reader takes more."""

from typing import Any

from cuefarm.authoring.job_file import NOTES
from cuefarm.model.fields import AFTER, JOB, LAYER, SCENE_LAYER, Form, Table

_Schema = dict[str, Any]

_WORD: _Schema = {"type": ["string", "number"]}
_LIST: _Schema = {"type": ["string", "number", "array"], "items": _WORD}
_PAIRS: _Schema = {
    "type": "object",
    "additionalProperties": {"type": ["string", "number", "boolean"]},
}
_AFTER: _Schema = {"anyOf": [_WORD, {"$ref": "#/definitions/after"}]}
_LAYER: _Schema = {
    "if": {"required": ["blender"]},
    "then": {"$ref": "#/definitions/scene_layer"},
    "else": {"$ref": "#/definitions/layer"},
}
_FORMS: dict[Form, _Schema] = {
    Form.NAME: _WORD,
    Form.PATH: {"type": "string"},
    Form.TEXT: _WORD,
    Form.AMOUNT: _WORD,
    Form.SIZE: {"type": "string"},
    Form.DURATION: {"type": "string"},
    Form.TIME: {"type": "string"},
    Form.WHOLE: {"type": "integer"},
    Form.FLAG: {"anyOf": [{"type": "boolean"}, {"enum": ["yes", "no", "on", "off"]}]},
    Form.LIST: _LIST,
    Form.PATHS: {"type": ["string", "array"], "items": {"type": "string"}},
    Form.COMMAND: {"type": ["string", "array"], "items": _WORD, "minItems": 1},
    Form.ENV: _PAIRS,
    Form.PAIRS: _PAIRS,
    Form.WORDS: {"type": ["string", "array"], "items": _WORD},
    Form.SWEEP: {"type": ["object", "string"], "additionalProperties": _LIST},
    Form.AFTER: {"anyOf": [_AFTER, {"type": "array", "items": _AFTER}]},
    Form.LAYERS: {"type": "array", "items": _LAYER, "minItems": 1},
}


def job_schema() -> _Schema:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Cuefarm job",
        **_mapping(JOB),
        "definitions": {
            "layer": _mapping(LAYER),
            "scene_layer": _mapping(SCENE_LAYER),
            "after": _mapping(AFTER),
        },
    }


def _mapping(fields: Table) -> _Schema:
    properties = {
        key: {"description": field.help}
        | ({"enum": list(field.choices)} if field.choices else _FORMS[field.form])
        | ({"default": field.default} if isinstance(field.default, str | int) else {})
        for key, field in fields.items()
    }
    return {
        "type": "object",
        "properties": properties,
        "required": [key for key, field in fields.items() if field.required],
        "patternProperties": {NOTES: {}},
        "additionalProperties": False,
    }
