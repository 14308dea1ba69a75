"""Decides which of a table's columns are shown, and how wide each is.

A column is as wide as the widest text that has been on screen in it, so nothing is measured for
the rows that are not, and nothing narrows as they scroll. What the wrangler chooses overrides that.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QObject, QPoint, Qt
from PySide6.QtWidgets import QMenu, QTableView

from cuegui_py.widgets.basics import text_width
from cuegui_py.widgets.columns import PADDING, Column

_R = TypeVar("_R")

_WIDEST = "0" * 48
"""The most that a column grows to by itself, unless it is the last."""
_NARROWED = "0" * 22
"""What a long column gives way to when the table lacks room."""
_LAST = "0" * 42
"""The most room that the last column claims from the others. It gets all that they leave."""
_ARROW = 14
_MOST_PIXELS = 5000


class Fitting(QObject, Generic[_R]):
    """Fits a table's columns to its content and its width, and has the menu that chooses them."""

    def __init__(self, table: QTableView, columns: Sequence[Column[_R]]) -> None:
        super().__init__(table)
        self._table, self._header, self._columns = table, table.horizontalHeader(), columns
        self._content = [0] * len(columns)
        self._chosen: dict[int, bool] = {}
        self._dragged: dict[int, int] = {}
        self._last = -1
        self._is_fitting = False
        self.menu = QMenu(table)
        self.menu.aboutToShow.connect(self._fill_menu)
        self._header.setMinimumSectionSize(2 * PADDING)
        self._header.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self._header.customContextMenuRequested.connect(self._pop_up)
        self._header.sectionResized.connect(self._on_drag)
        self._header.sectionMoved.connect(self.fit)
        self._header.sortIndicatorChanged.connect(self.fit)

    def measure(self, records: Iterable[_R]) -> None:
        """Makes room for these records, which are on screen."""
        records, before = list(records), list(self._content)
        for index, column in enumerate(self._columns):
            if not column.draw or column.indent is not None or column.if_any:
                texts = filter(None, map(column.text, records))
                self._content[index] = max([before[index], *map(text_width, texts)])
        if self._content != before:
            self.fit()

    def forget_content(self) -> None:
        self._content = [0] * len(self._columns)
        self.fit()

    def fit(self) -> None:
        if self._is_fitting:
            return
        widths = self._widths()
        self._is_fitting, self._last = True, list(widths)[-1]
        for index in range(len(self._columns)):
            self._header.setSectionHidden(index, index not in widths)
            if index in widths:
                self._header.resizeSection(index, widths[index])
        self._is_fitting = False

    def saved(self) -> str:
        """Returns what the wrangler has chosen, by title, so that columns may be added later."""
        titles, header = self._keys(), self._header
        by = header.sortIndicatorSection()
        return json.dumps(
            {
                "shown": {titles[index]: is_shown for index, is_shown in self._chosen.items()},
                "widths": {titles[index]: width for index, width in self._dragged.items()},
                "order": [titles[index] for index in self._order()],
                "by": titles[by] if 0 <= by < len(titles) else None,
                "descending": header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder,
            }
        )

    def restore(self, text: str) -> None:
        """Takes back what `saved` gave. Unknown titles, and a spoilt text, are passed over."""
        with suppress(ValueError, TypeError, KeyError, AttributeError, OverflowError):
            self._restore(json.loads(text))
        self.fit()

    def _restore(self, state: dict[str, Any]) -> None:
        places = {key: index for index, key in enumerate(self._keys())}
        self._chosen = {places[x]: bool(on) for x, on in state["shown"].items() if x in places}
        self._dragged = {
            places[title]: min(max(int(width), 2 * PADDING), _MOST_PIXELS)
            for title, width in state["widths"].items()
            if title in places
        }
        # Columns that the state does not know keep their places.
        known = [places[title] for title in dict.fromkeys(state["order"]) if title in places]
        moved = iter(known)
        self._put_in_order([next(moved) if n in known else n for n in range(len(self._columns))])
        order = Qt.SortOrder.DescendingOrder if state["descending"] else Qt.SortOrder.AscendingOrder
        self._header.setSortIndicator(places.get(state["by"], -1), order)

    def _keys(self) -> list[str]:
        """Returns the columns' titles, with a mark on any that repeats an earlier one."""
        titles = [column.title for column in self._columns]
        return [title + "'" * titles[:index].count(title) for index, title in enumerate(titles)]

    def _order(self) -> list[int]:
        return [self._header.logicalIndex(place) for place in range(len(self._columns))]

    def _put_in_order(self, indices: Iterable[int]) -> None:
        for place, index in enumerate(indices):
            self._header.moveSection(self._header.visualIndex(index), place)

    def _widths(self) -> dict[int, int]:
        """Returns the width of each column that is to be shown, from left to right."""
        shown = [index for index in self._order() if self._is_wanted(index)] or [0]
        widths = {index: self._natural(index, index == shown[-1]) for index in shown}
        room = self._table.viewport().width()
        spares = [n for n in shown[1:] if self._columns[n].spare and self._may_go(n)]
        spares.sort(key=lambda n: self._columns[n].spare)
        left = room - sum(widths[n] for n in shown if n not in spares)
        for index in spares:
            if widths[index] <= left:
                left -= widths[index]
            else:
                del widths[index]
        *others, last = widths
        long = [n for n in others if n not in self._dragged and not self._columns[n].draw]
        for index in (*sorted(long, key=widths.__getitem__, reverse=True), last):
            least = max(text_width(_NARROWED) + 2 * PADDING, self._of_title(index))
            if index == last:
                least = self._of_title(index) if not self._columns[last].draw else widths[last]
            widths[index] -= max(min(sum(widths.values()) - room, widths[index] - least), 0)
        widths[last] += max(room - sum(widths.values()), 0)
        return widths

    def _may_go(self, index: int) -> bool:
        return index not in self._chosen and index != self._header.sortIndicatorSection()

    def _is_wanted(self, index: int) -> bool:
        column = self._columns[index]
        is_useful = not column.is_extra and (self._content[index] > 0 or not column.if_any)
        return self._chosen.get(index, is_useful or index == self._header.sortIndicatorSection())

    def _natural(self, index: int, is_last: bool) -> int:
        column = self._columns[index]
        if index in self._dragged and not is_last:
            return self._dragged[index]
        if column.draw and column.indent is None:
            content = text_width(column.sample)
        else:
            most = text_width(_LAST if is_last else _WIDEST)
            content = min(self._content[index], most) + (column.indent or 0)
        return max(content + 2 * PADDING, self._of_title(index))

    def _of_title(self, index: int) -> int:
        arrow = _ARROW * (index == self._header.sortIndicatorSection())
        return text_width(self._columns[index].title) + 2 * PADDING + 2 + arrow

    def _on_drag(self, index: int, old: int, width: int) -> None:
        if not self._is_fitting and old and width and index != self._last:
            self._dragged[index] = width
            self.fit()

    def _pop_up(self, point: QPoint) -> None:
        self.menu.popup(self._header.mapToGlobal(point))

    def _fill_menu(self) -> None:
        self.menu.clear()
        is_last_one = self._header.count() - self._header.hiddenSectionCount() == 1
        for index in (index for index in self._order() if self._columns[index].title):
            action = self.menu.addAction(self._columns[index].title)
            action.setCheckable(True)
            action.setChecked(not self._header.isSectionHidden(index))
            action.setEnabled(not (is_last_one and action.isChecked()))
            action.toggled.connect(partial(self._choose, index))
        self.menu.addSeparator()
        self.menu.addAction("Fit the columns by themselves").triggered.connect(self._reset)

    def _choose(self, index: int, is_shown: bool) -> None:
        self._chosen[index] = is_shown
        self.fit()

    def _reset(self) -> None:
        self._chosen.clear()
        self._dragged.clear()
        self._put_in_order(range(len(self._columns)))
        self.fit()
