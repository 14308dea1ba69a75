"""Works out how two logs differ. This runs on worker threads."""

import difflib
import re
from typing import NamedTuple

import cuefarm
from cuegui_py.live import logs

_LINES = 2000
"""How many of each log's last lines are compared. The time can grow with the square of it."""
_CONTEXT = 2
_FIGURES = re.compile(r"0x[0-9a-f]+|\d+(?:[.,:]\d+)*", re.IGNORECASE)


class Difference(NamedTuple):
    """The lines in which two logs differ, with a few around them."""

    lines: list[str]
    """Each starts with - if only the first has it, + if only the second, a space if both, or ⋯."""
    only_first: int
    only_second: int
    is_partial: bool
    """Whether only the end of either was compared."""


def compare(
    farm: cuefarm.Farm, first: logs.Log, second: logs.Log, ignore_figures: bool
) -> Difference:
    ends = [logs.excerpt(farm, log, None, _LINES) for log in (first, second)]
    for log, end in zip((first, second), ends, strict=True):
        if end.unavailable and not end.lines:
            raise cuefarm.NotFound(f"Attempt {log.attempt} has no log to read: {end.unavailable}.")
    old, new = (end.lines for end in ends)
    keys = [
        [_FIGURES.sub("#", x) for x in lines] if ignore_figures else lines for lines in (old, new)
    ]
    lines: list[str] = []
    for kind, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(
        None, keys[0], keys[1]
    ).get_opcodes():
        gone, come = old[old_from:old_to], new[new_from:new_to]
        if kind == "equal" or keys[0][old_from:old_to] == keys[1][new_from:new_to]:
            lines += _folded(come)
        else:
            lines += [*(f"- {line}" for line in gone), *(f"+ {line}" for line in come)]
    signs = [line[0] for line in lines]
    is_partial = any(end.offsets[0] or end.unavailable for end in ends)
    return Difference(lines, signs.count("-"), signs.count("+"), is_partial)


def _folded(shared: list[str]) -> list[str]:
    lines, left_out = [f"  {line}" for line in shared], len(shared) - 2 * _CONTEXT
    if left_out < 2:
        return lines
    return [*lines[:_CONTEXT], f"⋯ {left_out:,} lines that both have", *lines[-_CONTEXT:]]
