"""The fields of a job that can change while it runs, given as text. "none" restores a default."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from cuefarm.errors import InvalidInput, suggestion
from cuefarm.model.needs import NEEDS_KEYS, parse_needs
from cuefarm.model.settings import is_unset
from cuefarm.model.spec import (
    ORDERS,
    JobSpec,
    LayerSpec,
    check_job_fields,
    check_layer,
    parse_on_lost,
)
from cuefarm.values.checks import check_choice, check_name, parse_flag, parse_whole
from cuefarm.values.ranges import range_text
from cuefarm.values.units import parse_cap, parse_duration

_Readers = dict[str, tuple[str, Callable[[str, str], Any]]]
"""By key: the field that it sets, and how its text is read."""

JOB_KEYS: _Readers = {
    "priority": ("priority", parse_whole),
    "max_cores": ("max_millicores", parse_cap),
    "max_gpus": ("max_gpu_milli", parse_cap),
    "min_cores": ("min_millicores", parse_cap),
    "min_gpus": ("min_gpu_milli", parse_cap),
    "rush": ("rush", parse_flag),
    "auto_eat": ("auto_eat", parse_flag),
}
_LAYER_KEYS: _Readers = {
    "retries": ("retries", parse_whole),
    "timeout": ("timeout_seconds", parse_duration),
    "log_timeout": ("log_timeout_seconds", parse_duration),
    "on_lost": ("hold_if_lost", parse_on_lost),
    "order": ("order", lambda text, key: check_choice(text, key, ORDERS)),
    "first": ("first", lambda text, key: range_text(text)),
    "turn": ("turn", parse_whole),
    "pool": ("pool", check_name),
}
EDIT_KEYS = (*JOB_KEYS, *NEEDS_KEYS, *_LAYER_KEYS)
_GPU_FIELDS = ("gpus", "gpu_milli", "gpu_memory_mib", "gpu_models", "gpu_link")
_NEEDS_FIELDS = {
    "cores": ("millicores", "whole_host"),
    "memory": ("memory_mib",),
    "gpus": ("gpus", "gpu_milli"),
    "gpu_share": ("gpu_milli",),
    "gpu_memory": ("gpu_memory_mib",),
    "gpu_model": ("gpu_models",),
    "gpu_link": ("gpu_link",),
    "tags": ("tags",),
}


def check_edit_keys(edits: Mapping[str, str]) -> None:
    if not edits:
        raise InvalidInput(f"Nothing was given to change. Choose from {', '.join(EDIT_KEYS)}.")
    for key in edits:
        if key not in EDIT_KEYS:
            remedy = suggestion(key, EDIT_KEYS, f"These can: {', '.join(EDIT_KEYS)}.")
            raise InvalidInput(f"{key!r} cannot be edited. {remedy}")


def edited_job(job: JobSpec, edits: Mapping[str, str]) -> JobSpec:
    job = replace(job, **_read(JOB_KEYS, edits, JobSpec("", "", ())))
    check_job_fields(job)
    return job


def edited_layer(layer: LayerSpec, edits: Mapping[str, str]) -> LayerSpec:
    given = {key: edits[key] for key in NEEDS_KEYS if key in edits}
    needs = parse_needs(**{key: text for key, text in given.items() if not is_unset(text)})
    names = {name for key in given for name in _NEEDS_FIELDS[key]}
    if needs.gpus == 0 or is_unset(given.get("gpus", "1")) or (needs.cards and not layer.gpus):
        names.update(_GPU_FIELDS)
    fields = {name: value for name, value in asdict(needs).items() if name in names}
    layer = replace(layer, **fields | _read(_LAYER_KEYS, edits, LayerSpec("", ())))
    layer = replace(layer, gpus=layer.cards)
    check_layer(replace(layer, service=None, units=1))
    return layer


def _read(readers: _Readers, edits: Mapping[str, str], defaults: object) -> dict[str, Any]:
    return {
        field: getattr(defaults, field) if is_unset(edits[key]) else read(edits[key], key)
        for key, (field, read) in readers.items()
        if key in edits
    }
