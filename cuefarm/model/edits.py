"""Changes the fields of a submitted job, given as text. "none" restores a default."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cuefarm.errors import InvalidInput, suggestion
from cuefarm.model.fields import JOB_EDITS, LAYER_EDITS, NEEDS, Table, parse_fields
from cuefarm.model.needs import Needs
from cuefarm.model.settings import is_unset
from cuefarm.model.spec import JobSpec, LayerSpec, check_job_fields, check_layer
from cuefarm.values.parameters import filled_command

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
    layer = replace(layer, **_read(LAYER_EDITS, edits, LayerSpec("", ())))
    if "wrapper" in edits:
        layer = replace(layer, wrapper=filled_command(layer.wrapper, layer.parameters))
    layer = replace(layer, gpus=layer.cards)
    check_layer(replace(layer, service=None, units=1))
    return layer


def _read(table: Table, edits: Mapping[str, str], defaults: object) -> dict[str, Any]:
    """Returns the attributes that these edits set, with the defaults for those that are unset."""
    texts = {key: edits[key] for key in table if key in edits}
    cleared = {name: getattr(defaults, name) for key in texts for name in table[key].attributes}
    given = {key: table[key].from_text(text) for key, text in texts.items() if not is_unset(text)}
    return cleared | parse_fields(table, given)
