"""Reads a template, or a job bundle, with the format's own library."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from openjd.model import (
    DocumentType,
    create_job,
    decode_job_template,
    document_string_to_object,
    preprocess_job_parameters,
)

from cuefarm.documents import with_plain_layout
from cuefarm.errors import InvalidInput, suggestion
from cuefarm.system.files import read_text

EXTENSIONS = ("TASK_CHUNKING", "REDACTED_ENV_VARS", "FEATURE_BUNDLE_1", "EXPR", "WRAP_ACTIONS")
_MOST_BYTES = 4 << 20


@dataclass(frozen=True, slots=True)
class Template:
    """A template with its parameters' values."""

    document: dict[str, Any]
    values: dict[str, Any]
    job: Any
    """The library's job, in which what depends on the job's parameters alone is filled in."""
    others: dict[str, Any]
    """The values that a bundle has for parameters which the template lacks."""


def read_template(path: Path, saved: Path | None, given: Mapping[str, object]) -> Template:
    """Reads a template. Values that are `given` override those `saved` in its bundle."""
    document, folder = _read(path), path.absolute().parent
    with _blaming(path):
        if not str(version := document.get("specificationVersion")).startswith("jobtemplate"):
            raise ValueError(f"{version} is no job template. Submit one of jobtemplate-2023-09.")
        template = decode_job_template(template=document, supported_extensions=EXTENSIONS)
        types = {each.name: each.type for each in template.parameterDefinitions or ()}
        for name in given.keys() - types.keys():
            remedy = suggestion(name, types, f"It has {', '.join(types) or 'none'}.")
            raise ValueError(f"it has no parameter {name!r}. {remedy}")
    bundled = _saved_values(saved) if saved else {}
    chosen = {name: _typed(value) for name, value in (bundled | {**given}).items() if name in types}
    # The library would start a path of Windows, or a URL, at the current folder.
    paths = {
        name: _full(value, Path.cwd() if name in given else folder)
        for name, value in chosen.items()
        if types[name] == "PATH"
    }
    with _blaming(path):
        values = preprocess_job_parameters(
            job_template=template,
            job_parameter_values=chosen | paths,
            job_template_dir=folder,
            current_working_dir=Path.cwd(),
            allow_job_template_dir_walk_up=True,
        )
        values |= {name: replace(values[name], value=each) for name, each in paths.items()}
        job = create_job(job_template=template, job_parameter_values=values)
    others = {name: value for name, value in bundled.items() if name not in types}
    return Template(document, {name: each.value for name, each in values.items()}, job, others)


def _read(path: Path) -> dict[str, Any]:
    kind = DocumentType.JSON if path.suffix.lower() == ".json" else DocumentType.YAML
    text = read_text(path, most_bytes=_MOST_BYTES)
    # A sound template is read as it is, since its embedded files may hold no-break spaces.
    with suppress(InvalidInput), _blaming(path):
        document = document_string_to_object(document=text, document_type=kind)
        if not any("\xa0" in str(key) for key in document):
            return document
    with _blaming(path):
        return document_string_to_object(document=with_plain_layout(text), document_type=kind)


def _saved_values(path: Path) -> dict[str, Any]:
    try:
        entries = _read(path)["parameterValues"] or ()
        return {str(x["name"]): x["value"] for x in entries if x["value"] is not None}
    except (KeyError, TypeError):
        raise InvalidInput(
            f"{path}: it needs a list parameterValues, whose entries have a name and a value."
        ) from None


def _full(path: str, folder: Path) -> str:
    return path if re.match(r"$|[/\\]|\w+:", path) else str(folder / path)


def _typed(value: object) -> Any:
    """Returns a value as it would be typed. The extension EXPR also has lists."""
    return value if isinstance(value, list) else str(value)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, NotImplementedError, RecursionError) as error:
        text = re.sub(r"\s*\n\s*", " ", str(error).strip())[:2000]
        remedy = ". Give each, as in -p Name=value." if "Values missing" in text else ""
        raise InvalidInput(f"{path}: {text}{remedy}") from None
