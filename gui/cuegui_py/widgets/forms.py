"""Fields of text, a dialog of them, and the question before something that cannot be undone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QPushButton,
    QWidget,
)

from cuegui_py.widgets.basics import Choice, Label, fill, heading, set_style

YES_NO = ("no", "yes")

_Role = QDialogButtonBox.ButtonRole


def yes_or_no(flag: bool) -> str:
    return "yes" if flag else "no"


@dataclass(frozen=True, slots=True)
class Field:
    """One input of a form."""

    key: str
    """As the API names it."""
    label: str
    initial: str = ""
    hint: str = ""
    choices: Sequence[str] = ()


class Fields(QWidget):
    """The labelled inputs of a form."""

    edited = Signal()

    def __init__(self, fields: Iterable[Field]) -> None:
        super().__init__()
        self.inputs: dict[str, QLineEdit | QComboBox] = {}
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setHorizontalSpacing(14)
        for field in fields:
            self.inputs[field.key] = self._input(field)
            layout.addRow(field.label, self.inputs[field.key])
        self._initial = self.values()

    def values(self) -> dict[str, str]:
        return {
            key: (box.text() if isinstance(box, QLineEdit) else box.currentText()).strip()
            for key, box in self.inputs.items()
        }

    def changes(self) -> dict[str, str]:
        return {key: text for key, text in self.values().items() if text != self._initial[key]}

    def blame(self, field: str | None) -> None:
        """Marks the field that an error is about, and no other."""
        for key, box in self.inputs.items():
            set_style(box, "wrong", key == field)

    def _input(self, field: Field) -> QLineEdit | QComboBox:
        if field.choices:
            box = Choice()
            box.addItems(list(dict.fromkeys([*field.choices, field.initial])))
            box.setCurrentText(field.initial)
            box.currentIndexChanged.connect(self.edited)
            return box
        line = QLineEdit(field.initial, placeholderText=field.hint, maxLength=1_000_000)
        line.setCursorPosition(0)
        line.textChanged.connect(self.edited)
        return line


class Dialog(QDialog):
    """A dialog with one action.

    It is opened and never executed, so that no event loop runs inside another.
    """

    def __init__(self, parent: QWidget, title: str, verb: str, go: Callable[[], object]) -> None:
        super().__init__(parent.window())
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(title)
        self.setMinimumWidth(480)
        self.message = Label(wraps=True)
        self.buttons = QDialogButtonBox()
        self.cancel = self.buttons.addButton("Cancel", _Role.RejectRole)
        self.go = self.buttons.addButton(verb, _Role.AcceptRole)
        self.go.setDefault(True)
        self.buttons.accepted.connect(go)
        self.buttons.rejected.connect(self.reject)

    def warn(self, text: str) -> None:
        """Marks the action as harmful, so that a stray Enter does not take it."""
        self.message.say(text, "")
        self.cancel.setDefault(True)

    def lay_out(self, *parts: QWidget | None) -> None:
        for button in self.buttons.findChildren(QPushButton):
            button.setAutoDefault(button is self.go or button.isDefault())
        title = heading(self.windowTitle())
        fill(self, title, *parts, self.message, self.buttons, margin=16, gap=12)


class Form(Dialog):
    """A dialog whose fields are sent to the farm.

    It stays open until the farm has agreed, so that a refusal loses nothing that was typed.
    """

    def __init__(
        self,
        parent: QWidget,
        title: str,
        verb: str,
        fields: Iterable[Field],
        send: Callable[["Form"], object],
        advice: str = "",
    ) -> None:
        super().__init__(parent, title, verb, self._send)
        self._deliver = send
        self.fields = Fields(fields)
        self.message.say(advice, "quiet")
        self.lay_out(self.fields)

    def refuse(self, message: str, field: str | None) -> None:
        self.message.say(message, "bad")
        self.fields.blame(field)
        self.go.setEnabled(True)
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))

    def _send(self) -> None:
        self.go.setEnabled(False)
        self._deliver(self)


class Confirmation(Dialog):
    """A dialog that asks before an action that cannot be undone."""

    def __init__(
        self, parent: QWidget, title: str, verb: str, text: str, then: Callable[[], object]
    ) -> None:
        super().__init__(parent, title, verb, self.accept)
        self.accepted.connect(then)
        self.lay_out()
        self.warn(text)
        self.cancel.setFocus()
