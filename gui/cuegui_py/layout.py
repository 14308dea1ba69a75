"""Remembers the window's size and how its named widgets were left."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from PySide6.QtCore import QByteArray, QSettings
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QSplitter,
    QTabBar,
    QTabWidget,
    QWidget,
)

from cuegui_py.widgets.table import Table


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
    for part in _parts(window):
        stored = settings.value(part.key)
        if isinstance(stored, QByteArray if isinstance(part.value, QByteArray) else str):
            part.restore(stored)


def _parts(window: QWidget) -> Iterator[_Part]:
    yield _Part("window", window.saveGeometry(), window.restoreGeometry)
    for widget in window.findChildren(QWidget):
        if (name := widget.objectName()) and not name.startswith("qt_"):
            yield from _parts_of(widget, name.replace(" ", "-"))


def _parts_of(widget: QWidget, name: str) -> Iterator[_Part]:
    if isinstance(widget, QSplitter):
        yield _Part(f"splits/{name}", widget.saveState(), widget.restoreState)
    elif isinstance(widget, Table):
        # The key has the number of columns, so that widths kept for other columns are not applied.
        header = widget.horizontalHeader()
        yield _Part(f"tables/{name}-{header.count()}", header.saveState(), header.restoreState)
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
