"""Finds which of many shapes may fit some hosts, by asking about them all at once.

It passes every shape that fits, and some that a host's links or refusals rule out.
"""

import itertools

import numpy as np

from cuebot_py.scheduling.fit import fitting_cards, fitting_hosts, left_over
from cuebot_py.scheduling.shape import Shape, Shapes
from cuebot_py.scheduling.table import Amounts, Mask, Table

_MOST_KEPT = 10_000


class ShapePrefilter:
    """Rules out hosts for a fixed list of shapes, and remembers the answers for each layout."""

    def __init__(self, table: Table, shapes: list[Shape]) -> None:
        self._table = table
        self._shapes = Shapes(shapes)
        self._plain = Shapes([shape.for_layouts() for shape in shapes])
        self._by_layout: dict[int, Mask] = {}

    def passing(self, rows: list[int]) -> list[frozenset[int]]:
        """Returns, for each shape, those of these hosts that it may fit."""
        # Most shapes fit the same few sets of hosts, so each set is made only once.
        flags, width = self.passes(rows).tobytes(), len(rows)
        patterns = [flags[start : start + width] for start in range(0, len(flags), width)]
        sets = {each: frozenset(itertools.compress(rows, each)) for each in set(patterns)}
        return [sets[each] for each in patterns]

    def passes(self, rows: list[int]) -> Mask:
        """Returns which shapes may fit which of these hosts, as (shapes, rows)."""
        if len(self._by_layout) > _MOST_KEPT:
            self._by_layout.clear()
        known, host_rows = self._by_layout, [self._table.host_rows[row] for row in rows]
        layouts = [host_row.layout for host_row in host_rows]
        if new := {each: row for each, row in zip(layouts, rows, strict=True) if each not in known}:
            view = self._table.view([*new.values()]).plentiful()
            fits = fitting_hosts(self._plain, view, fitting_cards(self._plain, view))
            known.update(zip(new, fits[:, 0].T, strict=True))
        amounts = Amounts(*np.array([host_row.amounts for host_row in host_rows]).T)
        has_room: Mask = np.minimum(*left_over(self._shapes, amounts))[:, 0] >= 0
        return has_room & np.array([known[layout] for layout in layouts]).T
