"""Reads CSV files as spreadsheets save them. A fault is reported with its file, line and column."""

import csv
import difflib
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cuefarm.documents.nodes import plain_key
from cuefarm.errors import InvalidInput
from cuefarm.system.files import read_text

# Takes 8, 8.0 and 8e3, but not 8.000, which may mean eight thousand.
_NUMBER = re.compile(r"[0-9]{1,12}(\.0{1,2})?|[0-9](\.[0-9]{1,15})?[eE]\+?[0-9]{1,2}")
_TITLE_LINES = 100
_OTHER_NAMES = {"gpu_model": "gpu_spec", "gpu_models": "gpu_spec"}
_SUMS = ("total", "totals", "sum", "grand total")


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a sheet, with its cells by column and its place for error messages."""

    where: str
    cells: dict[str, str]

    def text(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.fault(f"{column} is empty. Fill it in.")
        return self.cells[column]

    def number(self, column: str, low: int, high: int) -> int:
        text = self.text(column)
        if not _NUMBER.fullmatch(text) or float(text) % 1 or not low <= float(text) <= high:
            raise self.fault(f"{column} {text!r} must be a plain whole number, {low} to {high}.")
        return int(float(text))

    def fault(self, message: str) -> InvalidInput:
        return InvalidInput(f"{self.where}: {message}")


def read_sheet(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Line]:
    """Reads and checks the lines below a sheet's heading.

    The first of the `required` columns names the lines. Unknown columns are passed over.
    """
    rows = _rows(path, required)
    _, heading = next(rows, (0, []))
    columns = [_column(name) for name in heading]
    for column in required:
        if column not in columns:
            raise InvalidInput(
                f"{path} has no column {column!r}. Its heading must name {', '.join(required)}."
            )
    for column in (*required, *optional):
        if columns.count(column) > 1:
            raise InvalidInput(f"{path} has two columns named {column!r}. Remove one.")
    for column in (column for column in optional if column not in columns):
        for near in difflib.get_close_matches(column, columns, n=1, cutoff=0.8):
            raise InvalidInput(f"{path} has a column {near!r}. Name it {column!r}, or remove it.")
    lines, names = [], Counter[str]()
    for number, cells in rows:
        lines.append(
            line := Line(f"{path}, line {number}", dict(zip(columns, cells, strict=False)))
        )
        if any(cells[len(columns) :]) or len(cells) < len(list(filter(None, columns))):
            raise line.fault(f"it has {len(cells)} cells, and the heading has {len(columns)}.")
        names[name := line.text(required[0])] += 1
        if name.lower().strip(": ") in _SUMS:
            raise line.fault(f"{name!r} looks like a sum of the other lines. Remove or rename it.")
        if names[name] > 1:
            raise line.fault(f"{required[0]} {name!r} was used before. Rename one.")
    if not lines:
        raise InvalidInput(f"{path} has only its heading. Add a line for each entry.")
    return lines


def _column(heading: str) -> str:
    name = plain_key(heading)
    return _OTHER_NAMES.get(name, name)


def _rows(path: Path, required: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Yields the number and cells of each line that is not blank, from the heading on.

    The heading is the line that names most of the required columns, so a title may stand above it.
    """
    lines = io.StringIO(read_text(path)).readlines() or [""]
    heading = max(lines[:_TITLE_LINES], key=lambda line: sum(c in _column(line) for c in required))
    delimiter = max(",;\t", key=heading.count)
    stream = ["\n"] * (above := lines.index(heading)) + lines[above:]
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InvalidInput(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
