"""A table whose rows change under the wrangler without moving what they are looking at.

The model knows only how many rows there are. When their order changes, the view carries the
selection and the scroll position over by key, which Qt's own way is too slow for at 100,000 rows.
"""

import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    Qt,
    Signal,
)
from PySide6.QtGui import QKeyEvent, QKeySequence, QPainter, QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import (
    QApplication,
    QHeaderView,
    QTableView,
)

from cuegui_py import theme, words
from cuegui_py.live.clock import every
from cuegui_py.widgets.basics import LEFT, RIGHT, draw_advice, text_width
from cuegui_py.widgets.columns import PADDING, Column, draw_cells, draw_heading
from cuegui_py.widgets.fitting import Fitting
from cuegui_py.widgets.rows import Group, Key, Listed, Rows

_R = TypeVar("_R")
_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_Role = Qt.ItemDataRole
_Select = QItemSelectionModel.SelectionFlag

_SHORT = 10
"""The most characters that a cell has without a tooltip, unless it is cut."""
_RESORT_MS = 1000
_MOST_RANGES = 1000
"""The most pieces of a selection that survives sorting. Qt takes seconds over more."""
_MOST_COPIED = 5000


class Table(QTableView, Generic[_R]):
    """Shows records in columns, and keeps its selection and place by key as they change."""

    selected = Signal()
    """Emitted when the wrangler or `select` changes the selection, and not when rows move."""
    opened = Signal(object)
    """Emitted with a record, on a double click or Enter."""

    def __init__(
        self,
        name: str,
        columns: Sequence[Column[_R]],
        rows: Rows[_R],
        advice: Callable[[], str],
    ) -> None:
        super().__init__()
        self.columns, self.rows, self.advice = columns, rows, advice
        self.keys: list[Key] = []
        self._is_stale = True
        self._is_moving = False
        self._model = _Model(self)
        self.setObjectName(name)
        self.setAccessibleName(name)
        self.setModel(self._model)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setAutoScroll(True)
        self._set_up_headers()
        self.fitting = Fitting(self, columns)
        self.selectionModel().selectionChanged.connect(self._on_selection)
        self.doubleClicked.connect(self._open_current)
        self.clicked.connect(self._fold)
        every(_RESORT_MS, self, self._keep_up)

    def refresh(self, changed: Collection[Key] | None = None, *, moved: bool = False) -> None:
        """Takes note that these records, or with None any, have changed.

        Rows that come or go do so now, and others are sorted again soon.
        """
        self._is_stale |= changed is None or bool(changed)
        if not self.isVisible():
            return
        if moved or (changed and isinstance(self.rows, Listed) and self.rows.differ(changed)):
            self.rearrange(by_itself=True)
        elif changed is None:
            self.viewport().update()
        else:
            height, viewport = self.verticalHeader().defaultSectionSize(), self.viewport()
            for row, key in enumerate(self.keys_on_screen(), max(self.rowAt(0), 0)):
                if key in changed:
                    viewport.update(0, self.rowViewportPosition(row), viewport.width(), height)

    def rearrange(self, *, by_itself: bool = False) -> None:
        """Filters and sorts the rows anew.

        If it is `by_itself`, and not at the wrangler's wish, rows do not trade places under the
        mouse or in a large selection.
        """
        header, self._is_stale = self.horizontalHeader(), False
        section = header.sortIndicatorSection()
        by = self.columns[section] if 0 <= section < len(self.columns) else None
        keys = self.rows.arrange(by, header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder)
        if by_itself and self._must_keep_order():
            keys, self._is_stale = _in_old_order(keys, self.keys), True
        if keys == self.keys:
            self.keys = keys  # a heading's summary may be new
        else:
            self._move_to(keys)
        self._measure()
        self.viewport().update()

    def reset_rows(self) -> None:
        """Drops the rows and the selection and starts again, as when the keys change meaning."""
        self.clearSelection()
        self._model.resize([])
        self.fitting.forget_content()
        self.rearrange()

    def keys_on_screen(self) -> list[Key]:
        top = max(self.rowAt(0), 0)
        count = self.viewport().height() // self.verticalHeader().defaultSectionSize() + 1
        return self.keys[top : top + count]

    def selected_keys(self) -> list[Key]:
        keys: list[Key] = []
        reached = 0
        for top, bottom in self._selected_spans():
            keys += self.keys[max(top, reached) : bottom + 1]
            reached = max(reached, bottom + 1)
        return keys

    def selected_records(self) -> list[_R]:
        return [each for each in map(self.rows.record, self.selected_keys()) if each is not None]

    def current_key(self) -> Key | None:
        index = self.currentIndex()
        return self.keys[index.row()] if index.isValid() and index.row() < len(self.keys) else None

    def chief_key(self) -> Key | None:
        """Returns the key of the selected row that details are shown for."""
        spans, row = self._selected_spans(), self.currentIndex().row()
        if not any(top <= row <= bottom for top, bottom in spans):
            row = spans[0][0] if spans else -1
        return self.keys[row] if 0 <= row < len(self.keys) else None

    def select(self, key: Key) -> bool:
        """Selects the row with this key, and returns whether there is one.

        If not, nothing is selected, so that no verb hits what is not being shown.
        """
        if self._is_stale:
            self.rearrange()
        try:
            index = self._model.index(self.keys.index(key), 0)
        except ValueError:
            self.clearSelection()
            return False
        self.selectionModel().setCurrentIndex(index, _Select.ClearAndSelect | _Select.Rows)
        self.scrollTo(index)
        return True

    def text(self, row: int, column: int) -> str:
        if isinstance(key := self.keys[row], Group):
            return "" if column else f"{key.name} ({key.summary})"
        record = self.rows.record(key)
        return "" if record is None else self.columns[column].text(record) or ""

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draws the visible rows straight from the records.

        Qt's own way makes a dozen calls into Python for each cell.
        """
        if not self.keys:
            draw_advice(self.viewport(), self.advice())
            return
        width, height = self.viewport().width(), self.verticalHeader().defaultSectionSize()
        places = (
            (c, self.columnViewportPosition(n), self.columnWidth(n))
            for n, c in enumerate(self.columns)
        )
        cells = [
            (column, left, wide) for column, left, wide in places if wide and -wide < left < width
        ]
        first, due = max(self.rowAt(0), 0), event.region()
        chosen = self._selected_among(range(first, first + len(shown := self.keys_on_screen())))
        with QPainter(self.viewport()) as painter:
            for row, key in enumerate(shown, first):
                if due.intersects(line := QRect(0, self.rowViewportPosition(row), width, height)):
                    if row in chosen or isinstance(key, Group):
                        painter.fillRect(
                            line, theme.colour("selected" if row in chosen else "raised")
                        )
                    if isinstance(key, Group):
                        draw_heading(painter, line, key.name, key.summary, key.is_open)
                    elif (record := self.rows.record(key)) is not None:
                        draw_cells(painter, line, cells, record)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.fitting.fit()
        if self._is_stale:
            self.rearrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._measure()
        self.fitting.fit()

    def keyboardSearch(self, search: str) -> None:
        """Turns off Qt's search as you type, since letters are commands here."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self._copy()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._fold()
            self._open_current()
        else:
            super().keyPressEvent(event)

    def _set_up_headers(self) -> None:
        header, metrics = self.horizontalHeader(), self.fontMetrics()
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(metrics.height() + 7)
        # With the table's own, painting a header asks about every selected row.
        header.setSelectionModel(QItemSelectionModel(self._model, header))
        header.sectionPressed.disconnect()
        header.setToolTip("Click to sort, and right-click to choose the columns.")
        header.setSectionsMovable(True)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._on_sort)

    def _move_to(self, keys: list[Key]) -> None:
        """Puts the rows in a new order, and carries over the selection and the scroll position."""
        on_screen, current = self.keys_on_screen(), self.current_key()
        top, chosen = self.verticalScrollBar().value(), self.selected_keys()
        everything = 0 < len(chosen) == len(keys) and set(keys).issuperset(chosen)
        wanted = {*on_screen, current, *(() if everything else chosen)}
        rows = {key: row for row, key in enumerate(keys) if key in wanted}
        still = [(0, len(keys) - 1)] if everything else _runs(rows[k] for k in chosen if k in rows)
        shifts = [rows[key] - row for row, key in enumerate(on_screen, top) if key in rows]
        self._is_moving = True
        self.setAutoScroll(False)
        self._model.resize(keys)
        self.selectionModel().select(self._selection_of(still), _Select.ClearAndSelect)
        index = self._model.index(rows.get(current, -1), 0)
        self.selectionModel().setCurrentIndex(index, _Select.NoUpdate)
        self.updateGeometries()
        if top and shifts:
            self.verticalScrollBar().setValue(top + statistics.median_low(shifts))
        self.setAutoScroll(True)
        self._is_moving = False

    def _selected_spans(self) -> list[tuple[int, int]]:
        selection = self.selectionModel().selection()
        ranges = map(selection.at, range(selection.count()))
        return sorted((each.top(), each.bottom()) for each in ranges)

    def _selected_among(self, rows: range) -> set[int]:
        spans = (
            range(max(a, rows.start), min(b + 1, rows.stop)) for a, b in self._selected_spans()
        )
        return set().union(*spans)

    def _selection_of(self, runs: list[tuple[int, int]]) -> QItemSelection:
        selection, last = QItemSelection(), len(self.columns) - 1
        for top, bottom in runs if len(runs) <= _MOST_RANGES else ():
            selection.select(self._model.index(top, 0), self._model.index(bottom, last))
        return selection

    def _must_keep_order(self) -> bool:
        selected = sum(bottom - top + 1 for top, bottom in self._selected_spans())
        return selected > _MOST_RANGES or self.viewport().underMouse()

    def _keep_up(self) -> None:
        if self.isVisible():
            if self._is_stale and not self._must_keep_order():
                self.rearrange()
            self._measure()
            self.viewport().update()  # some cells are clocks

    def _measure(self) -> None:
        keys = (key for key in self.keys_on_screen() if not isinstance(key, Group))
        self.fitting.measure(r for r in map(self.rows.record, keys) if r is not None)

    def _on_sort(self) -> None:
        self.verticalScrollBar().setValue(0)
        self.rearrange()

    def _on_selection(self) -> None:
        if not self._is_moving:
            self.selected.emit()

    def _open_current(self) -> None:
        key = self.current_key()
        if key is not None and (record := self.rows.record(key)) is not None:
            self.opened.emit(record)

    def _fold(self) -> None:
        if isinstance(group := self.current_key(), Group) and isinstance(self.rows, Listed):
            self.rows.closed ^= {group.name}
            self.rearrange()

    def _copy(self) -> None:
        records = map(self.rows.record, self.selected_keys()[:_MOST_COPIED])
        lines = ("\t".join(c.text(r) or "" for c in self.columns) for r in records if r is not None)
        QApplication.clipboard().setText("\n".join(lines))


def _runs(rows: Iterable[int]) -> list[tuple[int, int]]:
    """Returns the first and the last of each stretch of neighbouring rows."""
    ordered = np.sort(np.fromiter(rows, int))
    breaks = np.flatnonzero(np.diff(ordered) > 1)
    firsts, lasts = (
        np.append(ordered[:1], ordered[breaks + 1]),
        np.append(ordered[breaks], ordered[-1:]),
    )
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))


def _in_old_order(keys: list[Key], old: list[Key]) -> list[Key]:
    """Returns the keys with the new ones in their places, and the others in their old order."""
    fresh, known = {key: key for key in keys}, set(old)
    staying = (fresh[key] for key in old if key in fresh)
    return [next(staying) if key in known else key for key in keys]


class Answers(Table[_R]):
    """A table of the latest answer to a question."""

    def __init__(
        self, name: str, columns: Sequence[Column[_R]], key: Callable[[_R], Key], if_none: str
    ) -> None:
        self._key, self._if_none, self._advice = key, if_none, ""
        self.records: dict[Key, _R] = {}
        super().__init__(name, columns, Listed(self.records), lambda: self._advice)

    def show_records(self, records: Iterable[_R]) -> None:
        self.records.clear()
        self.records.update((self._key(record), record) for record in records)
        self._advice = self._if_none
        self.rearrange(by_itself=True)

    def show_nothing(self, advice: object = "") -> None:
        self.show_records(())
        self.fitting.forget_content()
        self._advice = str(advice)


class _Model(QAbstractTableModel):
    """Tells Qt the table's size, headings and texts. The table itself has the rows."""

    def __init__(self, table: Table[Any]) -> None:
        super().__init__(table)
        self._table = table

    def resize(self, keys: list[Key]) -> None:
        old, new = len(self._table.keys), len(keys)
        if new > old:
            self.beginInsertRows(_ROOT, old, new - 1)
        elif new < old:
            self.beginRemoveRows(_ROOT, new, old - 1)
        self._table.keys = keys
        if new > old:
            self.endInsertRows()
        elif new < old:
            self.endRemoveRows()

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self._table.keys)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self._table.columns)

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        if role not in (_Role.DisplayRole, _Role.ToolTipRole):
            return None
        table = self._table
        text, tip = table.text(index.row(), index.column()), table.columns[index.column()].tip
        if role == _Role.DisplayRole:
            return text
        if tip and (record := table.rows.record(table.keys[index.row()])) is not None:
            return words.tip(tip(record))
        is_cut = text_width(text) > table.columnWidth(index.column()) - 2 * PADDING
        return words.tip(text if is_cut or len(text) > _SHORT else "")

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation == Qt.Orientation.Horizontal:
            column = self._table.columns[section]
            if role == _Role.TextAlignmentRole:
                return RIGHT if column.right else LEFT
            return column.title if role == _Role.DisplayRole else None
        return None
