"""A menu of filters that the wrangler has named."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QMenu, QToolButton

from cuegui_py import words
from cuegui_py.widgets.forms import Field, Form

_Control = QLineEdit | QComboBox | QCheckBox


class SavedFilters(QToolButton):
    """Saves how some controls are set under a name, and sets them so again."""

    def __init__(self, name: str, controls: Mapping[str, _Control]) -> None:
        super().__init__()
        self._controls = controls
        self._filters: dict[str, dict[str, str]] = {}
        self.choices = QMenu(self)
        self.setObjectName(name)
        self.setText("Filters ▾")
        self.setMenu(self.choices)
        self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.choices.aboutToShow.connect(self._fill_menu)

    def saved(self) -> str:
        return json.dumps(self._filters)

    def restore(self, text: str) -> None:
        """Takes back what `saved` gave. A spoilt text is passed over."""
        with suppress(ValueError, AttributeError):
            self._filters = {
                name: {key: str(value) for key, value in values.items()}
                for name, values in json.loads(text).items()
            }

    def _now(self) -> dict[str, str]:
        return {key: _read(control) for key, control in self._controls.items()}

    def _fill_menu(self) -> None:
        menu, now = self.choices, self._now()
        menu.clear()
        names = sorted(self._filters, key=words.natural)
        for name in names:
            action = menu.addAction(_as_text(name))
            action.setCheckable(True)
            action.setChecked(self._filters[name] == now)
            action.triggered.connect(partial(self._apply, name))
        menu.addSeparator()
        menu.addAction("Save this filter…").triggered.connect(self._ask_for_name)
        for name in (name for name in names if self._filters[name] == now):
            action = menu.addAction(f"Forget “{_as_text(name)}”")
            action.triggered.connect(partial(self._forget, name))

    def _apply(self, name: str, _: bool = False) -> None:
        for key, text in self._filters[name].items():
            if key in self._controls:
                _write(self._controls[key], text)

    def _forget(self, name: str, _: bool = False) -> None:
        del self._filters[name]

    def _ask_for_name(self) -> None:
        advice = "It keeps the search and the choices beside it."
        Form(self, "Save this filter", "Save", [Field("name", "Name")], self._save, advice).open()

    def _save(self, form: Form) -> None:
        if not (name := form.fields.values()["name"]):
            form.refuse("The filter has no name. Give it one.", "name")
        elif name in self._filters and not form.is_cautioned:
            form.caution(f"There already is a filter {name!r}, which this would replace.")
        else:
            self._filters[name] = self._now()
            form.accept()


def _as_text(name: str) -> str:
    """Keeps a menu from reading an ampersand as the mark of a key."""
    return name.replace("&", "&&")


def _read(control: _Control) -> str:
    if isinstance(control, QCheckBox):
        return str(control.isChecked())
    return control.text() if isinstance(control, QLineEdit) else control.currentText()


def _write(control: _Control, text: str) -> None:
    if isinstance(control, QCheckBox):
        control.setChecked(text == "True")
    elif isinstance(control, QLineEdit):
        control.setText(text)
    else:
        control.setCurrentText(text)
