"""Makes the fields of forms from the table that declares a job's and a layer's."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

import cuefarm
from cuefarm.model.fields import JOB, JOB_EDITS, LAYER, LAYER_EDITS, NEEDS, Form, Table
from cuefarm.model.needs import DEFAULT_MEMORY_MIB
from cuegui_py import words
from cuegui_py.widgets.forms import YES_NO, Field, yes_or_no

__all__ = ["JOB", "JOB_EDITS", "LAYER", "LAYER_EDITS", "NEEDS", "Table"]

CLEARING = "An emptied field goes back to its default."
COMMENT = (Field("text", "Comment"),)

_Record = cuefarm.JobInfo | cuefarm.LayerInfo | cuefarm.ServiceInfo


def plain(value: float | None) -> str:
    """Returns a number as it would be typed."""
    return "" if value is None else f"{value:.3f}".rstrip("0").rstrip(".")


def booked_mib(layer: cuefarm.LayerInfo) -> int:
    """Returns the memory that a frame of the layer books now."""
    return max(layer.memory_mib or DEFAULT_MEMORY_MIB, layer.learned_memory_mib or 0)


def listed(text: str) -> list[str]:
    """Returns the items of a list that was typed with commas."""
    return [item.strip() for item in text.split(",") if item.strip()]


def form_fields(table: Table, record: _Record | None = None) -> list[Field]:
    """Returns the table's fields that have a label, with the record's values or the defaults."""
    fields = []
    for key, declared in table.items():
        if not declared.label:
            continue
        # A list of choices could not be emptied, so it serves only a field that has a default.
        choices = declared.choices if declared.default else ()
        if declared.form is Form.FLAG:
            choices = YES_NO
        if record:
            name = key if hasattr(record, key) else declared.attributes[0]
            value = getattr(record, "range" if key == "frames" else name)
            initial = _shown(record, key, _text(declared.form, value))
        else:
            initial = _text(declared.form, declared.default) if choices else ""
        hint = _hint(declared.default_text, declared.example or ", ".join(declared.choices))
        fields.append(Field(key, declared.label, initial, hint, choices, is_folder=key == "cwd"))
    return fields


def arguments_from(table: Table, texts: Mapping[str, str]) -> dict[str, Any]:
    """Turns what was typed into keyword arguments. An empty field keeps its default."""
    return {
        key: table[key].from_text(text)
        for key, text in texts.items()
        if text or table[key].required
    }


def whole_number(text: str, key: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise cuefarm.InvalidInput(
            f"{key} {text!r} is not a whole number. Write it like 3.", field=key
        ) from None


def _hint(default: str, example: str) -> str:
    if not example:
        return default
    return f"{default}; also {example}" if default else f"such as {example}"


def _shown(record: _Record, key: str, text: str) -> str:
    """Returns a field's text, or the word that is typed in place of this number."""
    if key == "cores" and getattr(record, "whole_host", False):
        return "all"
    if key == "gpu_share" and getattr(record, "gpu_share_auto", False):
        return "auto"
    if key == "priority" and text.startswith("-"):  # which, typed alone, lowers a priority
        return f"={text}"
    return {("gpus", "0"): "", ("gpu_share", "0"): "memory"}.get((key, text), text)


def _text(form: Form, value: Any) -> str:
    match form:
        case Form.FLAG:
            return yes_or_no(value)
        case Form.SIZE:
            return words.size(value)
        case Form.DURATION:
            return words.duration(value)
        case Form.AMOUNT:
            return plain(value)
        case Form.TIME:
            return f"{value.astimezone():%Y-%m-%d %H:%M}" if value else ""
        case Form.WORDS:
            return shlex.join(value or ())
        case Form.COMMAND if value:
            return json.dumps(value, ensure_ascii=False) if value[1:] else str(value[0])
        case Form.LIST if not isinstance(value, str):
            return ", ".join(value)
    return "" if value is None else str(value)
