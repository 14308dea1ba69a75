"""Fields of text, a dialog of them, and the question before something that cannot be undone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import (
    QComboBox,
    QCompleter,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QWidget,
)

from cuegui_py.widgets.basics import Choice, Label, button, fill, heading, row, set_style

YES_NO = ("no", "yes")

_MOST_ROWS = 12
"""A longer form gets two columns, to fit a small screen."""
_TWO_COLUMNS = 900
_MARGIN = 16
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
    is_fixed: bool = False
    """Whether it is only shown, and cannot be edited."""
    is_folder: bool = False


class Fields(QWidget):
    """The labelled inputs of a form."""

    edited = Signal()

    def __init__(self, fields: Iterable[Field]) -> None:
        super().__init__()
        self.inputs: dict[str, QLineEdit | QComboBox] = {}
        self.labels: list[QLabel] = []
        listed, columns = list(fields), QHBoxLayout(self)
        columns.setContentsMargins(0, 0, 0, 0)
        columns.setSpacing(24)
        half = (len(listed) + 1) // 2
        for some in (listed[:half], listed[half:]) if len(listed) > _MOST_ROWS else (listed,):
            columns.addLayout(layout := QFormLayout(), 1)
            layout.setHorizontalSpacing(14)
            layout.setVerticalSpacing(6)
            for field in some:
                self.labels.append(QLabel(field.label))
                layout.addRow(self.labels[-1], self._cell(field))
        self.setMinimumWidth(_TWO_COLUMNS * (columns.count() > 1))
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

    def suggest(self, key: str, texts: Iterable[str]) -> None:
        """Offers these texts as the field is typed in. Others may still be given."""
        if isinstance(box := self.inputs.get(key), QLineEdit):
            completer = QCompleter(sorted(texts), box)
            completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
            box.setCompleter(completer)

    def begin_typing(self) -> None:
        """Goes to the first field, with its text selected so that typing replaces it."""
        for box in list(self.inputs.values())[:1]:
            box.setFocus()
            if isinstance(box, QLineEdit):
                box.selectAll()

    def _cell(self, field: Field) -> QWidget:
        if field.is_fixed:
            return Label(field.initial or field.hint, "quiet", wraps=True)
        box = self.inputs[field.key] = self._input(field)
        if field.is_folder and isinstance(box, QLineEdit):
            return row(box, button("Browse…", partial(_browse, box)), margins=(0, 0), gap=6)
        return box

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
        line.textChanged.connect(lambda text: set_style(line, "empty", not text))
        line.setProperty("empty", not field.initial)
        return line


def _browse(line: QLineEdit) -> None:
    chooser = QFileDialog(line, "Choose a folder", line.text())
    chooser.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    chooser.setFileMode(QFileDialog.FileMode.Directory)
    chooser.fileSelected.connect(line.setText)
    chooser.open()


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
        self.go.setToolTip(f"{verb} (Ctrl+Enter)")
        QShortcut(QKeySequence("Ctrl+Return"), self).activated.connect(self.go.click)

    def lay_out(self, *parts: QWidget | None) -> None:
        for each in self.buttons.findChildren(QPushButton):
            each.setAutoDefault(each is self.go or each.isDefault())
        title = heading(self.windowTitle())
        fill(self, title, *parts, self.message, self.buttons, margin=_MARGIN, gap=12)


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
        self.is_cautioned = False
        """Whether what is typed has drawn a caution, so that sending it again means "anyway"."""
        self._verb, self._advice = verb, advice
        self.message.say(advice, "quiet")
        self.fields.edited.connect(self._drop_caution)
        self.lay_out(self.fields)
        self.setMinimumWidth(max(self.minimumWidth(), self.fields.minimumWidth() + 2 * _MARGIN))

    def warn(self, text: str) -> None:
        """Says what the action will destroy."""
        self.message.say(text, "warn")
        set_style(self.go, "harmful", True)

    def caution(self, text: str) -> None:
        """Says what is likely a slip in the values, and lets them be sent all the same."""
        self.is_cautioned = True
        self.go.setText(f"{self._verb} anyway")
        self._answer(text, "warn", None)

    def refuse(self, message: str, field: str | None) -> None:
        self._answer(message, "bad", field)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.fields.begin_typing()

    def _answer(self, message: str, tone: str, field: str | None) -> None:
        self.message.say(message, tone)
        self.fields.blame(field)
        self.go.setEnabled(True)
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))

    def _drop_caution(self) -> None:
        if self.is_cautioned:
            self.is_cautioned = False
            self.go.setText(self._verb)
            self.message.say(self._advice, "quiet")

    def _send(self) -> None:
        if self.go.hasFocus():  # or the focus would pass to Cancel, and the next Enter with it
            self.setFocus()
        self.go.setEnabled(False)
        self._deliver(self)


class Confirmation(Dialog):
    """A dialog that asks before an action that cannot be undone. A stray Enter declines."""

    def __init__(
        self, parent: QWidget, title: str, verb: str, text: str, then: Callable[[], object]
    ) -> None:
        super().__init__(parent, title, verb, self.accept)
        self.accepted.connect(then)
        self.lay_out()
        self.message.say(text, "")
        self.cancel.setDefault(True)
        self.cancel.setFocus()
