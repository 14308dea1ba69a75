"""Remembers the window's size and how its named widgets were left."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from PySide6.QtCore import QByteArray, QSettings, Qt
from PySide6.QtGui import QStandardItemModel
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QHeaderView,
    QSplitter,
    QTabBar,
    QTabWidget,
    QWidget,
)

from cuegui_py.widgets.basics import text_width
from cuegui_py.widgets.columns import PADDING
from cuegui_py.widgets.saved_filters import SavedFilters
from cuegui_py.widgets.table import Table

_ADDED_COLUMNS = {
    "jobs": ("Due", "Bad pictures", "Submitted", "Shot", "Id"),
    "frames": ("Parameters", "Progress", "GPU busy"),
    "hosts": ("Failures", "Speed"),
    "attempts": ("GPU busy",),
    "host frames": ("GPU busy",),
    "card frames": ("GPU busy",),
}
"""Those that the first release lacked, which saved a table's header by its columns' places."""
_DRAGGED = 40
"""The pixels by which such a column must differ from its first width to have been dragged."""


class _Part(NamedTuple):
    """One remembered setting of a widget: its key, its value now, and how to restore it."""

    key: str
    value: object
    restore: Callable[[Any], object]


def save_layout(window: QWidget, settings: QSettings) -> None:
    for part in _parts(window):
        settings.setValue(part.key, part.value)
    settings.sync()


def restore_layout(window: QWidget, settings: QSettings) -> None:
    """Restores the window as it was left. A setting that is missing or spoilt is passed over."""
    for table in window.findChildren(Table):
        _restore_released_header(table, settings)
    for part in _parts(window):
        stored = settings.value(part.key)
        if isinstance(stored, QByteArray if isinstance(part.value, QByteArray) else str):
            part.restore(stored)


def _restore_released_header(table: Table[Any], settings: QSettings) -> None:
    """Takes over the order, the sorting and the dragged widths that the first release saved."""
    name = table.objectName()
    columns = [each for each in table.columns if each.title not in _ADDED_COLUMNS.get(name, ())]
    stored = settings.value(f"tables/{name.replace(' ', '-')}-{len(columns)}")
    header, model = QHeaderView(Qt.Orientation.Horizontal), QStandardItemModel(0, len(columns))
    header.setModel(model)
    if settings.contains(f"columns/{name.replace(' ', '-')}") or not (
        isinstance(stored, QByteArray) and header.restoreState(stored)
    ):
        return
    order = sorted(range(len(columns)), key=header.visualIndex)
    by, widths = header.sortIndicatorSection(), {}
    for index in order[:-1]:
        column = columns[index]
        first = max(text_width(column.sample), text_width(column.title)) + 2 * PADDING
        if abs(header.sectionSize(index) - first) > _DRAGGED:
            widths[column.title] = header.sectionSize(index)
    state = {
        "shown": {},
        "widths": widths,
        "order": [columns[index].title for index in order],
        "by": columns[by].title if 0 <= by < len(columns) else None,
        "descending": header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder,
    }
    table.fitting.restore(json.dumps(state))


def _parts(window: QWidget) -> Iterator[_Part]:
    yield _Part("window", window.saveGeometry(), window.restoreGeometry)
    for widget in window.findChildren(QWidget):
        if (name := widget.objectName()) and not name.startswith("qt_"):
            yield from _parts_of(widget, name.replace(" ", "-"))


def _parts_of(widget: QWidget, name: str) -> Iterator[_Part]:
    if isinstance(widget, QSplitter):
        yield _Part(f"splits/{name}", widget.saveState(), widget.restoreState)
    elif isinstance(widget, Table):
        yield _Part(f"columns/{name}", widget.fitting.saved(), widget.fitting.restore)
    elif isinstance(widget, SavedFilters):
        yield _Part(f"filters/{name}", widget.saved(), widget.restore)
    elif isinstance(widget, QCheckBox):
        yield _Part(
            f"ticks/{name}", str(widget.isChecked()), lambda v: widget.setChecked(v == "True")
        )
    elif isinstance(widget, QComboBox | QTabBar | QTabWidget):
        choices = [str(index) for index in range(widget.count())]
        yield _Part(
            f"choices/{name}",
            str(widget.currentIndex()),
            lambda index: index in choices and widget.setCurrentIndex(int(index)),
        )
