"""Options from the environment and from a file, beneath those on the command line."""

import functools
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from cuefarm.documents import read_document
from cuefarm.documents.nodes import Node, Place, blaming, fields_of, plain_key, texts_of
from cuefarm.errors import InvalidInput
from cuefarm.system.files import is_open_to_all
from cuefarm.values.checks import parse_flag

_SECTIONS = ("server", "agent")
_PLACES = "cuefarm.settings"


def settings_option(
    section: str,
    owner: click.Command | None = None,
    is_secret: Callable[[str, str], bool] = lambda key, value: False,
) -> Callable[[Any], Any]:
    """Adds the option that names a settings file.

    The section's keys are the options of `owner`, or of the command itself, but for eager ones.
    """

    def apply(context: click.Context, own: click.Parameter, path: Path | None) -> None:
        if context.resilient_parsing:
            return
        params = (owner or context.command).params
        options = {each.name or "": each for each in params if not each.is_eager}
        filed = _from_file(section, path, options) if path else {}
        for key, node in filed.items():
            if path and is_secret(key, ",".join(texts_of(node, key))) and is_open_to_all(path):
                raise node.place.fault(
                    f"it holds a password that all can read. Give the file to the {section}'s "
                    "group, and run chmod 640 on it."
                )
        context.default_map, context.meta[_PLACES] = {}, {}
        for key, node in (filed | _from_environment(section, options)).items():
            folder = path.parent if path and node is filed.get(key) else Path()
            context.default_map[key] = _typed(options[key], node, folder)
            context.meta[_PLACES][key] = node.place

    option = click.option(
        "--settings",
        metavar="FILE",
        type=click.Path(dir_okay=False, path_type=Path),
        envvar="CUEFARM_SETTINGS",
        is_eager=True,
        expose_value=False,
        callback=apply,
        help=f"Read options from its [{section}] table, below CUEFARM_{section.upper()}_*.",
    )
    return lambda command: option(_naming_places(command))


def _naming_places(command: Callable[..., None]) -> Callable[..., None]:
    """Makes a command's errors say where in the settings file the value stands.

    Most values are checked only once the command runs.
    """

    @functools.wraps(command)
    def run(**options: Any) -> None:
        context = click.get_current_context()
        places = {
            key: place
            for key, place in context.meta[_PLACES].items()
            if context.get_parameter_source(key) is ParameterSource.DEFAULT_MAP
        }
        with blaming(places):
            try:
                command(**options)
            except InvalidInput as error:
                error.field = error.field or _first_option(str(error), places)
                raise

    return run


def _first_option(message: str, keys: Collection[str]) -> str | None:
    """Returns the option at fault for a check that sets no `field`, from its first sentence."""
    flags = re.findall(r"--[a-z-]+", message.partition(". ")[0])
    return next((key for key in map(plain_key, flags) if key in keys), None)


def _from_file(section: str, path: Path, keys: Collection[str]) -> dict[str, Node]:
    def misplaced(key: str) -> str | None:
        return f"Put it under [{section}]." if key in keys else None

    document = read_document(path, "Check --settings.", "toml")
    tables = fields_of(document, _SECTIONS, "the file", "table", misplaced)
    for name, table in tables.items():
        if not isinstance(table.value, tuple):
            raise table.place.fault(f"{name} must be a table. Head it with [{name}].")
    return _settings(tables[section], section, keys) if section in tables else {}


def _from_environment(section: str, keys: Collection[str]) -> dict[str, Node]:
    prefix = f"CUEFARM_{section.upper()}_"
    entries = tuple(
        (name.removeprefix(prefix).lower(), Node(Place(name), value))
        for name, value in os.environ.items()
        if name.startswith(prefix) and value.strip()
    )
    return _settings(Node(Place("the environment"), entries), section, keys)


def _settings(table: Node, section: str, keys: Collection[str]) -> dict[str, Node]:
    return fields_of(table, keys, f"the {section}", "setting")


def _typed(option: click.Parameter, node: Node, folder: Path) -> object:
    """Returns a setting's value as it would have come from the command line."""
    key = option.name or ""
    texts = texts_of(node, key)
    if not (text := ",".join(texts)) and not option.multiple:
        raise node.place.fault(f"{key} is an empty list. Give a value, or remove the line.")
    if isinstance(option, click.Option) and option.is_flag:
        with blaming({}, node.place):
            return parse_flag(text, key)
    if isinstance(option.type, click.Path):
        return folder / os.path.expanduser(text)  # noqa: PTH111 (pathlib's fails on ~nobody)
    if option.multiple and not isinstance(node.value, list):
        texts = [part.strip() for part in text.split(",")]
    try:
        for each in texts if option.multiple else [text]:
            option.type(each)
    except click.BadParameter as error:
        raise node.place.fault(f"{key}: {error.message} Correct it.") from None
    return texts if option.multiple else text
