"""Changes the fields of a submitted job, given as text. "none" restores a default.

A list of arguments, and the variables of `env`, are given as JSON.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cuefarm.errors import InvalidInput, suggestion
from cuefarm.model.fields import JOB_EDITS, LAYER_EDITS, NEEDS, Table, parse_fields
from cuefarm.model.needs import Needs
from cuefarm.model.settings import is_unset
from cuefarm.model.spec import SHELL, JobSpec, LayerSpec
from cuefarm.model.spec_checks import check_job_fields, check_layer
from cuefarm.model.systems import check_can_move, filled_for
from cuefarm.values.faults import invalid
from cuefarm.values.parameters import filled, filled_command

JOB_KEYS = JOB_EDITS.keys()
EDIT_KEYS = (*JOB_EDITS, *LAYER_EDITS)
_GPU_KEYS = [key for key in NEEDS if key.startswith("gpu")]


def check_edit_keys(edits: Mapping[str, str]) -> None:
    if not edits:
        raise InvalidInput(f"Nothing was given to change. Choose from {', '.join(EDIT_KEYS)}.")
    for key in edits:
        if key not in EDIT_KEYS:
            remedy = suggestion(key, EDIT_KEYS, f"These can: {', '.join(EDIT_KEYS)}.")
            raise InvalidInput(f"{key!r} cannot be edited. {remedy}", field=key)


def edited_job(job: JobSpec, edits: Mapping[str, str]) -> JobSpec:
    job = replace(job, **_read(JOB_EDITS, edits, JobSpec("", "", ())))
    check_job_fields(job)
    return job


def edited_layer(layer: LayerSpec, edits: Mapping[str, str]) -> LayerSpec:
    needs = Needs(**_read(NEEDS, edits, Needs()))
    if needs.gpus == 0 or is_unset(edits.get("gpus", "1")) or (needs.cards and not layer.gpus):
        edits = {**dict.fromkeys(_GPU_KEYS, "none"), **edits}
    for key in edits.keys() & {"command", "frames"}:
        check_not_from_template(layer, key)
        if is_unset(edits[key]):
            raise invalid(key, "has no default to go back to. Give one.")
    plain = {key: text for key, text in edits.items() if key not in ("command", "env")}
    changed = _read(LAYER_EDITS, plain, LayerSpec("", ()))
    if changed.get("os", layer.os) != layer.os:
        check_can_move(layer)
    layer = replace(layer, **changed)
    if "command" in edits:
        layer = _with_command(layer, command_from(edits["command"]))
    if "env" in edits:
        layer = _with_env(layer, edits["env"])
    if "wrapper" in edits:
        layer = replace(layer, wrapper=filled_command(layer.wrapper, layer.parameters))
    layer = replace(layer, gpus=layer.cards)
    check_layer(replace(layer, service=None, units=1))
    return layer


def check_not_from_template(layer: LayerSpec, key: str) -> None:
    """Refuses a change to a field that only mirrors a template's step, and so would mislead."""
    if layer.openjd and key in ("command", "frames"):
        raise invalid(key, "is decided by the step's template. Change that, or give a wrapper.")


def command_from(text: str) -> str | list[str]:
    """Returns a list of arguments, or else the text as a shell line."""
    words = _json(text)
    if isinstance(words, list) and all(isinstance(x, str) for x in words):
        return words
    if text.lstrip().startswith(('["', "['")):  # as no shell line does
        raise invalid("command", 'is no list of texts in JSON. Write it like ["sleep", "1"].')
    return text


def variables_from(text: str) -> dict[str, str | None]:
    """Returns the variables that an edit sets, with None for those that it removes."""
    found = _json(text)
    if not (isinstance(found, dict) and all(isinstance(x, str | None) for x in found.values())):
        raise invalid("env", "is not a mapping. Write it like {'NAME': 'value'}.")
    return found


def told_edit(key: str, text: str) -> str:
    """Words an edit for the history, which more people may read than may see a variable."""
    if key == "env" and not is_unset(text):
        return f"the variables {', '.join(variables_from(text))[:200]}"
    return f"{key} to {text[:200]}"


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _with_command(layer: LayerSpec, command: str | list[str]) -> LayerSpec:
    words = [*SHELL, command] if isinstance(command, str) else command
    shell = len(SHELL) * isinstance(command, str)
    return replace(
        layer, command=filled_for(layer.os, words, layer.parameters)[shell:], shell=bool(shell)
    )


def _with_env(layer: LayerSpec, text: str) -> LayerSpec:
    if is_unset(text):
        return replace(layer, env={})
    given = {name: x and filled(x, layer.parameters) for name, x in variables_from(text).items()}
    return replace(layer, env={k: x for k, x in (layer.env | given).items() if x is not None})


def _read(table: Table, edits: Mapping[str, str], defaults: object) -> dict[str, Any]:
    """Returns the attributes that these edits set, with the defaults for those that are unset."""
    texts = {key: edits[key] for key in table if key in edits}
    cleared = {name: getattr(defaults, name) for key in texts for name in table[key].attributes}
    given = {key: table[key].from_text(text) for key, text in texts.items() if not is_unset(text)}
    return cleared | parse_fields(table, given)
