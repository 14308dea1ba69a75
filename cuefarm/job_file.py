"""Job files: YAML, JSON or TOML, with the fields of `Job` and `Job.add_layer`."""

import inspect
import json
import os
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from cuefarm.checks import check_text, parse_flag, parse_whole
from cuefarm.dependency import Dependency
from cuefarm.errors import InvalidInput, suggestion
from cuefarm.files import read_text
from cuefarm.job import Job
from cuefarm.ranges import range_text
from cuefarm.spec import DependencySpec, naming_layer

_NO_NAME = 'in "<unicode string>",'
_WHOLE = ("priority", "chunk", "retries", "units", "offset")
_FLAGS = ("paused", "rush", "auto_eat", "check_outputs", "sequential")
_AFTER_KEYS = ("job", "layer", "frame", "when", "offset", "on", "frames")


def read_job_file(path: str | os.PathLike[str]) -> Job:
    """Reads YAML, or by its suffix JSON or TOML."""
    document = _parse(Path(path))
    try:
        fields = _fields(document, "the job", [*_parameters(Job), "layers"], ["name", "layers"])
        layers = _listed(fields.pop("layers"))
        fields["after"] = _after(fields.get("after"), "job")
        job = Job(**fields)
        for layer in layers:
            with naming_layer(layer.get("name") if isinstance(layer, dict) else layer):
                fields = _fields(layer, "a layer", _parameters(job.add_layer), ["name", "command"])
                fields["after"] = _after(fields.get("after"), "layer")
            job.add_layer(**fields)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    return job


def _parse(path: Path) -> object:
    import yaml  # slow to import

    text, suffix = read_text(path), path.suffix.lower()
    try:
        if suffix in (".json", ".toml"):
            return (json if suffix == ".json" else tomllib).loads(text)
        # This loader makes no guesses: 010 and no stay as they were typed.
        return yaml.load(text, yaml.BaseLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InvalidInput(
            f"{path}: {' '.join(str(error).replace(_NO_NAME, '').split())}"
        ) from None


def _parameters(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _fields(
    value: object, what: str, known: Collection[str], required: Collection[str]
) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInput(f"{what} must be a mapping of fields, such as `name: beauty`.")
    fields = {}
    for typed, item in value.items():
        if (key := typed.strip().lower().replace("-", "_")) not in known:
            remedy = suggestion(key, known, f"It has {', '.join(known)}.")
            raise InvalidInput(f"{what} has no field {typed!r}. {remedy}")
        read = parse_whole if key in _WHOLE else parse_flag if key in _FLAGS else None
        if item not in (None, ""):
            fields[key] = read(str(item), key) if read else item
    for key in required:
        if key not in fields:
            raise InvalidInput(f"{what} needs a field {key!r}. Add it.")
    return fields


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _after(entries: object, bare_name_is: str) -> list[Dependency]:
    dependencies = []
    for entry in _listed(entries):
        named = {bare_name_is: entry} if isinstance(entry, str) else entry
        fields = _fields(named, "an entry of after", _AFTER_KEYS, ())
        spec = DependencySpec(
            frames=range_text(fields["frames"]) if "frames" in fields else None,
            on_job=fields.get("job"),
            on_layer=fields.get("layer"),
            on_frames=range_text(fields["frame"]) if "frame" in fields else None,
            when=check_text(fields.get("when", "all"), "when").lower().replace("-", "_"),
            offset=fields.get("offset", 0),
            on=check_text(fields.get("on", "success"), "on").lower(),
        )
        dependencies.append(Dependency(spec))
    return dependencies
