"""The value of a job file's field. What could be read in two ways is refused."""

import itertools
import re
import warnings

from cuefarm.authoring.mistakes import names_itself
from cuefarm.documents.nodes import Node, blaming, repeated
from cuefarm.errors import MistakeWarning
from cuefarm.model.fields import JOB, LAYER, Field, Form
from cuefarm.model.sweep import warn_of_decimal_commas

_LONE_BACKSLASH = re.compile(r"[\x00-\x08\x0b-\x1f]|\b[A-Z]:[\t\n](?=[a-z])|\\\w++\t")
"""What double quotes make of D:\\temp\\beauty. A script may hold other tabs and line ends."""
_IN_A_PATH = re.compile(r"[\x00-\x1f](?!$)")
_NO_VARIABLES = {
    "after", "auto_eat", "check_outputs", "chunk", "command", "cores", "cwd", "env", "frames",
    "gpu_link", "gpu_memory", "gpu_model", "gpu_share", "gpus", "layers", "limits", "log_timeout",
    "max_cores", "max_gpus", "memory", "name", "on_lost", "order", "outputs", "paused", "pool",
    "priority", "retries", "rush", "sequential", "service", "shot", "show", "tags", "timeout",
    "units", "user",
}  # fmt: skip
"""The first release's fields. A released file may have a variable that is named as a later one."""


def value_of(node: Node, field: Field) -> object:
    """Returns the argument for a field, or None if it is left blank and keeps its default."""
    key = field.key
    if node.value == "" or field.form is Form.NAME:
        _refuse_cut(node, key)
    elif node.cut and key.endswith("_pattern"):  # a released file may have a comment there
        warnings.warn(f"{node.place}: {_about_cut(node, key)}", MistakeWarning, stacklevel=2)
    if is_blank(node, field):
        return None
    several = node.value if isinstance(node.value, list) else None
    match field.form:
        case Form.LAYERS | Form.AFTER:
            return [node] if several is None else several
        case Form.ENV:
            return _variables(node)
        case Form.SWEEP if not isinstance(node.value, str):
            return _sweep(node)
        case Form.PAIRS:
            return {name: _exact(item, f"{key} {name!r}") for name, item in _entries(node, key)}
        case Form.COMMAND | Form.WORDS:
            return _shell_line(node, key) if several is None else _arguments(several, key)
        case Form.PATH:
            return _path(node, key)
        case Form.PATHS if several is None and re.search(r"\.\w+, ", _text(node, key)):
            raise node.place.fault(f"{key} seems to hold several paths. Write them as a list.")
        case Form.PATHS:
            return [_path(item, key) for item in ([node] if several is None else several)]
        case Form.LIST if several is not None:
            return _items(several, key)
    text = _text(node, key).strip()
    with blaming({}, node.place):
        return field.from_text(text)


def is_blank(node: Node, field: Field) -> bool:
    if not isinstance(node.value, str):
        return node.value is None
    if not (text := node.value.strip().lower()):
        return True
    if field.required or (field.form is Form.PATH and text == "~"):
        return False
    # With `retries: none`, the default is the opposite of what was meant.
    return node.is_null or (text == "none" and field.form not in (Form.NAME, Form.PATH, Form.WHOLE))


def _text(node: Node, key: str) -> str:
    if isinstance(node.value, str):
        return node.value
    found = (
        "null" if node.value is None else "a list" if isinstance(node.value, list) else "a mapping"
    )
    raise node.place.fault(f"{key} has {found} where one value belongs. If it is text, quote it.")


def _items(nodes: list[Node], key: str) -> list[str]:
    """Returns a list's items.

    Those with only a comma between them stay together, for 1,001 to be noticed.
    """
    items: list[list[str]] = []
    for node in nodes:
        if not (items and node.is_glued):
            items.append([])
        items[-1].append(_text(node, key).strip())
    return [",".join(parts) for parts in items]


def _refuse_cut(node: Node, key: str) -> None:
    if node.cut:
        raise node.place.fault(_about_cut(node, key))


def _about_cut(node: Node, key: str) -> str:
    return (
        f"YAML would drop {node.cut[:40]!r} from {key} as a comment. Put the whole value in "
        "'single quotes', or, if it is a comment, put a space after the #."
    )


def _exact(node: Node, key: str, stray: re.Pattern[str] = _LONE_BACKSLASH) -> str:
    """Returns a value's text, and refuses it if YAML may have cut it.

    It is for the fields in which # is as likely to be text as to start a remark.
    """
    _refuse_cut(node, key)
    if found := stray.search(text := _text(node, key)):
        raise node.place.fault(
            f"{key} holds {found[0][-1]!r}, as from a lone backslash. Write / or \\\\."
        )
    return text


def _path(node: Node, key: str) -> str:
    return _exact(node, key, _IN_A_PATH).strip()


def _shell_line(node: Node, key: str) -> str:
    if "\xa0" in (line := _exact(node, key)):
        raise node.place.fault(
            f"{key} holds a no-break space, as pasted text does, which parts no words. "
            "Type its spaces again, or give a list of words."
        )
    return line


def _arguments(nodes: list[Node], key: str) -> list[str]:
    words = [_exact(node, key) for node in nodes]
    is_spaced = not all(node.is_glued for node in nodes[1:])
    for (before, word), node in zip(itertools.pairwise(words), nodes[1:], strict=True):
        if node.is_glued and (is_spaced or (before[-1:] + word[:1]).isdigit()):
            raise node.place.fault(
                f"YAML would split {f'{before},{word}'[:60]!r} in {key} at its comma. Put it in "
                "'quotes', or, if it is two words, put a space after the comma."
            )
    return words


def _entries(
    node: Node, key: str, example: str = "entry like key: value"
) -> list[tuple[str, Node]]:
    if not isinstance(node.value, tuple):
        raise node.place.fault(f"{key} must be a mapping. Write each {example}.")
    found: dict[str, Node] = {}
    for typed, item in node.value:
        if (name := typed.strip()) in found:
            raise repeated(f"{key} {name!r}", found[name], item)
        found[name] = item
    return list(found.items())


def _sweep(node: Node) -> dict[str, str | list[str]]:
    sweep: dict[str, str | list[str]] = {}
    for name, item in _entries(node, "sweep", "name like gain: [0.5, 1]"):
        if isinstance(item.value, list):
            sweep[name] = [_exact(each, f"sweep {name!r}") for each in item.value]
            if any(each.is_glued for each in item.value):
                warn_of_decimal_commas(", ".join(_items(item.value, "sweep")))
        elif name in LAYER or name in JOB:
            raise item.place.fault(
                f"{name} is a field, but stands inside sweep. Move it above sweep, or, if it is "
                "swept, write its values as a list."
            )
        else:
            sweep[name] = _exact(item, f"sweep {name!r}")
    return sweep


def _variables(node: Node) -> dict[str, str]:
    entries = _entries(node, "env", "variable like NAME: value")
    for name, item in entries:
        if name in _NO_VARIABLES:
            raise item.place.fault(
                f"{name} is a field, but stands inside env. Move it above env, or, if it is a "
                "variable, set it in the command."
            )
        if names_itself(name, str(item.value)):
            raise item.place.fault(
                f"env {name!r} names itself, but no variable is filled in here. Write it out, or "
                f"begin a shell command with {name}=..."
            )
    return {name: _exact(item, f"env {name!r}") for name, item in entries}
