"""Reads the arguments of a job and its layers, in the submitter's locale and folder."""

import getpass
import os
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Real
from pathlib import Path, PurePath
from typing import Any

from cuefarm.errors import InvalidInput
from cuefarm.model.fields import Field, Form, Parser, Table, parse_fields
from cuefarm.model.spec import SHELL
from cuefarm.model.sweep import Sweep, checked_sweep, sweep_from_text, values_from_text
from cuefarm.system.locales import as_typed
from cuefarm.values.checks import check_text, plain_int
from cuefarm.values.faults import invalid, naming_field
from cuefarm.values.paths import is_full
from cuefarm.values.templates import tokens_in

Word = str | int | float | os.PathLike[str]


def field_attributes(field: Field, value: Any) -> dict[str, Any]:
    """Returns the attributes of a spec that one argument of `Job` or `add_layer` sets."""
    if field.key == "command":
        return attributes_from({field.key: field}, {field.key: value}) | {
            "shell": isinstance(value, str)
        }
    argument = as_call(value) if field.form is Form.COMMAND else value
    return attributes_from({field.key: field}, {field.key: argument})


def attributes_from(table: Table, arguments: Mapping[str, object]) -> dict[str, Any]:
    """Returns a spec's attributes, apart from its layers, its dependencies and its sweep."""
    given = {}
    for key, each in table.items():
        if each.form not in (Form.AFTER, Form.LAYERS, Form.SWEEP):
            value, convert = arguments[key], _LOCAL_PARSERS.get(each.form)
            is_unset = value is each.default and not each.required
            with naming_field(key):
                given[key] = convert(value, key) if convert and not is_unset else value
    return parse_fields(table, given)


def _word(value: object, field: str) -> str:
    if isinstance(value, PurePath) and value.root and not value.drive:
        value = value.as_posix()  # Windows would write Path("/show") with a backslash
    if isinstance(value, os.PathLike):
        return as_typed(os.fsdecode(value))
    if isinstance(value := plain_int(value), Real) and not isinstance(value, bool):
        return str(value)
    return check_text(as_typed(value) if isinstance(value, str) else value, field)


def _words(value: Word | Sequence[Word], field: str) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        return tuple(_word(word, f"each word of {field}") for word in value)
    return (_word(value, field),)


def _line_or_words(value: Word | Sequence[Word], field: str) -> str | tuple[str, ...]:
    return _word(value, field) if isinstance(value, str) else _words(value, field)


def as_call(command: str | Sequence[Word] | None) -> Sequence[Word] | None:
    """Turns a shell line into the call of its shell. A blank line is no command."""
    if not isinstance(command, str):
        return command
    return [*SHELL, command] if command.strip() else None


def _outputs(value: Word | Sequence[Word], field: str) -> tuple[str, ...]:
    return tuple(map(_output, _words(value, field)))


def _output(path: str) -> str:
    padding = re.search(r"(?:#{2,}|%0?\d*d|\$F\d?)(?=(\.\w+)+$)", path[-200:])
    if padding and not tokens_in([path]):
        raise InvalidInput(
            f"outputs has {padding[0]!r}, which only the renderer fills in. Write {{frame:04}}."
        )
    return full_folder("~") + path[1:] if path.startswith("~/") else path


def read_pairs(env: Mapping[str, Word] | None, field: str) -> dict[str, str]:
    if env is not None and not isinstance(env, Mapping):
        raise invalid(field, f"{env!r} is not a mapping. Write it like {{'NAME': 'value'}}.")
    return {name: _word(value, f"{field} {name!r}") for name, value in (env or {}).items()}


def read_sweep(given: object) -> Sweep:
    def values(listed: object) -> Iterable[str]:
        if isinstance(listed, str):
            return values_from_text(as_typed(listed))
        if isinstance(listed, Set | Mapping | bytes) or not isinstance(listed, Iterable):
            raise invalid("sweep", f"has {listed!r:.60} where values belong. Give a list.")
        return (_word(each, "each value of sweep") for each in listed)

    if not isinstance(given, Mapping | str | None):
        raise invalid("sweep", f"{given!r:.60} is not a mapping. Write it like {{'gain': [1, 2]}}.")
    entries = sweep_from_text(given) if isinstance(given, str) else (given or {}).items()
    return checked_sweep((name, values(listed)) for name, listed in entries)


_LOCAL_PARSERS: dict[Form, Parser] = {
    Form.COMMAND: _words,
    Form.PATHS: _outputs,
    Form.WORDS: _line_or_words,
    Form.ENV: read_pairs,
    Form.PAIRS: read_pairs,
}
"""The parsers that need the submitter's locale or home folder, which the model may not touch."""


@naming_field("cwd")
def full_folder(cwd: str | os.PathLike[str] | None) -> str:
    stated = "" if cwd is None else _word(cwd, "cwd")
    if stated.startswith("$"):
        raise invalid("cwd", f"{stated!r} has a variable, and none is filled in. Write the path.")
    if is_full(stated):  # a path for the other system's hosts must come through unchanged
        return stated
    try:
        return as_typed(str(Path(stated).expanduser().absolute()))
    except (OSError, RuntimeError):
        if cwd is None:
            return ""  # the current folder was deleted; frames will use a scratch folder
        raise invalid("cwd", f"{stated!r} cannot be resolved. Give a full path.") from None


@naming_field("user")
def own_login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise InvalidInput("this account has no login name. Name the job's user.") from None
