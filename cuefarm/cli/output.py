"""Tables for people and JSON for programs on standard output, and messages on standard error."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any, TypeVar

import click
from rich.cells import cell_len

from cuefarm.model.records.jobs import LayerInfo
from cuefarm.values.display import inert

_T = TypeVar("_T")

json_option = click.option("--json", "as_json", is_flag=True, help="Print an array of objects.")

_COLOURS = {
    "green": ("succeeded", "up", "ok"),
    "cyan": ("running", "starting", "stopping"),
    "yellow": ("paused", "parked", "held", "silent", "locked", "reclaimed", "depend"),
    "red": ("failed", "killed", "dead", "down", "missing", "quarantined", "problem"),
}
_COLOUR_OF = {state: colour for colour, states in _COLOURS.items() for state in states}


def say(message: str) -> None:
    click.echo(inert(message), err=True)


def say_gpu_lessons(layers: Iterable[LayerInfo]) -> None:
    """Says what each of these layers with a measured share has learned."""
    for layer in layers:
        if layer.gpu_lessons:
            say(f"Layer {layer.name!r}: {layer.gpu_lessons}")


def print_records(
    records: Sequence[_T], as_json: bool, row: Callable[[_T], Mapping[str, object]], if_none: str
) -> None:
    """Prints records as a table or as JSON.

    A row's keys are the headings. One that starts with > heads numbers, and aligns right.
    """
    if as_json:
        click.echo(json.dumps(records, default=jsonable, indent=2))
    elif records:
        _print_table([row(record) for record in records])
    else:
        say(if_none)


def if_known(format: Callable[[_T], str], value: _T | None) -> str | None:
    return None if value is None else format(value)


def jsonable(value: Any) -> object:
    return value.isoformat() if isinstance(value, datetime) else asdict(value)


def _print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Aligns the columns itself, since rich's tables take minutes over a large job's frames, and
    cut long names.
    """
    columns = [_column(heading, [row[heading] for row in rows]) for heading in rows[0]]
    heading, *lines = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    click.echo("\n".join([click.style(heading, bold=True), *lines]))


def _column(heading: str, values: list[object]) -> list[str]:
    texts = [
        heading.strip("> "),
        *("-" if value is None else inert(str(value)) for value in values),
    ]
    width = max(map(cell_len, texts))
    cells = []
    for text in texts:
        padding = " " * (width - cell_len(text))
        if heading == "STATE" and (colour := _COLOUR_OF.get(text.partition(",")[0])):
            text = click.style(text, fg=colour)
        cells.append(padding + text if heading.startswith(">") else text + padding)
    return cells
