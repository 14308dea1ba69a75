"""Options from the environment and from a file, beneath those on the command line."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from cuefarm.checks import parse_flag
from cuefarm.errors import InvalidInput, suggestion
from cuefarm.files import is_open_to_all, read_toml

_SECTIONS = ("server", "agent")


def settings_option(
    section: str,
    owner: click.Command | None = None,
    is_secret: Callable[[str, str], bool] = lambda key, value: False,
) -> Callable[[Any], Any]:
    """The section's keys are the options of `owner`, or of the command itself."""

    def apply(context: click.Context, own: click.Parameter, path: Path | None) -> None:
        options = {each.name or "": each for each in (owner or context.command).params}
        del options[own.name or ""]
        context.default_map = {}
        for where, typed, value, is_filed in _entries(section, path):
            if (key := typed.strip().lower().replace("-", "_")) not in options:
                remedy = suggestion(key, options, f"`cuefarm {section} --help` lists them.")
                raise InvalidInput(f"{where}: the {section} has no setting {typed!r}. {remedy}")
            if path and is_filed and is_secret(key, str(value)) and is_open_to_all(path):
                raise InvalidInput(
                    f"{path} holds a password that all can read. Give it to the {section}'s "
                    "group, and run chmod 640 on it."
                )
            folder = path.parent if path and is_filed else Path()
            context.default_map[key] = _typed(options[key], value, f"{where}: {typed}", folder)

    return click.option(
        "--settings",
        metavar="FILE",
        type=click.Path(dir_okay=False, path_type=Path),
        envvar="CUEFARM_SETTINGS",
        is_eager=True,
        expose_value=False,
        callback=apply,
        help=f"Read options from its [{section}] table, below CUEFARM_{section.upper()}_*.",
    )


def _entries(section: str, path: Path | None) -> Iterator[tuple[str, str, object, bool]]:
    tables = read_toml(path, "Check --settings.") if path else {}
    for name, table in tables.items():
        if name.lower() not in _SECTIONS or not isinstance(table, dict):
            raise InvalidInput(
                f"{path}: {name!r} is not known. Put keys under [server] or [agent]."
            )
        if name.lower() == section:
            yield from ((str(path), key, value, True) for key, value in table.items())
    prefix = f"CUEFARM_{section.upper()}_"
    for name, value in os.environ.items():
        if name.startswith(prefix) and value.strip():
            yield name, name.removeprefix(prefix).lower(), value, False


def _typed(option: click.Parameter, value: object, field: str, folder: Path) -> object:
    """As it would have come from the command line."""
    if isinstance(option, click.Option) and option.is_flag:
        return parse_flag(str(value), field)
    items = value if isinstance(value, list) else [value]
    if not all(type(item) in (str, int, float) for item in items):
        raise InvalidInput(f"{field} must be text or a number. Put it in quotes.")
    texts = [str(item).strip() for item in items]
    if option.multiple:
        return texts if isinstance(value, list) else texts[0].split(",")
    if not all(texts):
        raise InvalidInput(f"{field} is empty. Fill it in, or remove the line.")
    text = ",".join(texts)
    return folder / Path(text).expanduser() if isinstance(option.type, click.Path) else text
