"""Submits a job that is typed in or read from a file. The farm checks it as it is typed."""

import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QDialogButtonBox,
    QFileDialog,
    QTabWidget,
    QWidget,
)

import cuefarm
from cuegui_py import words
from cuegui_py.dialogs.draft import (
    PARAMETERS,
    Parts,
    job_fields,
    job_from,
    job_from_file,
    layer_fields,
)
from cuegui_py.live.latest import Latest
from cuegui_py.widgets.basics import STRETCH, Label, button, column, fill, row, text_width
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.forms import Dialog, Fields

_TYPING_MS = 250
_LONGEST_LABEL = "GPU memory "
_WAITS_SHOWN = 3
_CAUTIONS = cuefarm.NoFrameWarning, cuefarm.MistakeWarning
_ONE_AT_A_TIME = threading.Lock()
"""The catching of warnings is shared by all threads."""


class _Verdict(NamedTuple):
    waits: list[cuefarm.Wait]
    cautions: list[str]
    policy_changes: list[str]
    new_show: str


def _verdict(make: Callable[[], cuefarm.Job], farm: cuefarm.Farm) -> _Verdict:
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        for category in (*_CAUTIONS, cuefarm.PolicyWarning):
            warnings.simplefilter("always", category)
        waits = farm.check(job := make())
    cautions = [str(each.message) for each in caught if each.category in _CAUTIONS]
    changes = [str(each.message) for each in caught if each.category is cuefarm.PolicyWarning]
    new_show = words.if_new_show(job.show, {"default", *_shows(farm)})
    return _Verdict(waits, cautions, changes, new_show)


def _shows(farm: cuefarm.Farm) -> set[str]:
    return {show.name for show in farm.shows()}


class _Page(QWidget):
    """The fields of the job or of one layer."""

    def __init__(self, parts: Parts, *, wide_first: bool) -> None:
        super().__init__()
        wide, chief, more = (
            Fields(parts.wide),
            [*map(Fields, parts.chief)],
            [*map(Fields, parts.more)],
        )
        self.parts = [wide, *chief, *more]
        self.inputs = {key: box for part in self.parts for key, box in part.inputs.items()}
        for label in (label for part in self.parts for label in part.labels):
            label.setMinimumWidth(text_width(_LONGEST_LABEL))
        self.more = row(*more, margins=(0, 0), gap=24)
        shown = [wide, row(*chief, margins=(0, 0), gap=24)]
        fill(self, *(shown if wide_first else shown[::-1]), self.more, gap=6)

    def values(self) -> dict[str, str]:
        return {key: text for part in self.parts for key, text in part.values().items()}

    def blame(self, field: str | None) -> bool:
        """Marks the field that an error is about. Returns whether it is one of the rarer ones."""
        for part in self.parts:
            part.blame(field)
        return field in self.inputs and self.more.isAncestorOf(self.inputs[field])


def open_submit_dialog(context: ViewContext, parent: QWidget) -> None:
    """Opens the dialog, with the draft that was left in it if it was closed without submitting."""
    drafts = (each for each in parent.findChildren(SubmitDialog) if not each.is_spent)
    (next(drafts, None) or SubmitDialog(context, parent)).open()


class SubmitDialog(Dialog):
    """The dialog that submits a job, from its fields or from a job file."""

    def __init__(self, context: ViewContext, parent: QWidget) -> None:
        super().__init__(parent, "Submit a job", "Submit", self._submit)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)
        self.is_spent = False
        self._context = context
        self._path: str | None = None
        self._checked: Callable[[], cuefarm.Job] | None = None
        self._checking = Latest(self, context.live)
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_MS)
        self._pause.timeout.connect(self._check)
        self.job = self._watched(_Page(job_fields(), wide_first=False))
        self.layers: list[_Page] = []
        self.tabs = QTabWidget()
        self.add = button("Add a layer", self._add_layer)
        self.remove = button("Remove the last", self._remove_layer)
        self.more = QCheckBox("More fields")
        self.more.toggled.connect(self._show_more)
        self.tabs.setCornerWidget(row(self.more, self.add, self.remove, margins=(0, 1)))
        self.file = Label(wraps=True)
        self.parameters = Fields([PARAMETERS])
        self.parameters.edited.connect(self._on_edit)
        self._browse = self.buttons.addButton("", QDialogButtonBox.ButtonRole.ResetRole)
        self._browse.clicked.connect(self._choose_file)
        self.start_again = self.buttons.addButton(
            "Start again", QDialogButtonBox.ButtonRole.ResetRole
        )
        self.start_again.clicked.connect(self._start_again)
        self.cancel.setText("Close")
        self.cancel.setToolTip("What was typed is kept until this window closes.")
        self.message.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        self.setMinimumWidth(860)
        self.lay_out(self.job, self.tabs, self.file, self.parameters, STRETCH)
        self._add_layer()
        self.use_file(None)
        context.live.connection_changed.connect(self._pause.start)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.job.inputs["name"].setFocus()
        self._on_edit()  # the farm may have changed since the draft was checked
        self._context.live.ask(self, _shows, self._offer_shows, lambda _: None)

    def use_file(self, path: str | None) -> None:
        """Shows a job file in place of the fields, which keep what was typed."""
        self._path = path
        for part in (self.job, self.tabs):
            part.setVisible(path is None)
        for shown in (self.file, self.parameters):
            shown.setVisible(path is not None)
        self.file.say(f"From {path}")
        self._browse.setText("Back to the form" if path else "Open a job file…")
        self._on_edit()

    def _offer_shows(self, shows: set[str]) -> None:
        for part in self.job.parts:
            part.suggest("show", shows)

    def _show_more(self) -> None:
        for page in (self.job, *self.layers):
            page.more.setVisible(self.more.isChecked())
        QTimer.singleShot(0, self, lambda: self.resize(self.width(), self.sizeHint().height()))

    def _discard(self) -> None:
        self.is_spent = True
        self.accept()
        self.deleteLater()

    def _start_again(self) -> None:
        self._discard()
        if parent := self.parentWidget():
            open_submit_dialog(self._context, parent)

    def _watched(self, page: _Page) -> _Page:
        for part in page.parts:
            part.edited.connect(self._on_edit)
        return page

    def _add_layer(self) -> None:
        number = len(self.layers) + 1
        self.layers.append(self._watched(_Page(layer_fields(number), wide_first=True)))
        page = column(self.layers[-1], margins=(0, 10))
        self.tabs.setCurrentIndex(self.tabs.addTab(page, f"Layer {number}"))
        self._show_more()
        self._on_edit()

    def _remove_layer(self) -> None:
        self.layers.pop()
        if page := self.tabs.widget(len(self.layers)):
            self.tabs.removeTab(len(self.layers))
            page.deleteLater()
        self._on_edit()

    def _choose_file(self) -> None:
        if self._path:
            self.use_file(None)
            return
        kinds = "Job files and templates (*.yaml *.yml *.json *.toml);;All files (*)"
        chooser = QFileDialog(self, "Open a job file", filter=kinds)
        chooser.setFileMode(QFileDialog.FileMode.ExistingFile)
        chooser.fileSelected.connect(self.use_file)
        chooser.open()

    def _on_edit(self) -> None:
        self._checking.cancel()
        self.go.setEnabled(False)
        self.remove.setEnabled(len(self.layers) > 1)
        self._pause.start()

    def _check(self) -> None:
        fields, layers = self.job.values(), [page.values() for page in self.layers]
        if not (self._path or fields["name"] or layers[0]["command"]):
            self._blame(None, None)
            self.message.say("Give it a name and a command. The rest is optional.", "quiet")
            return
        path, parameters = self._path, self.parameters.values()[PARAMETERS.key]
        make = self._checked = (
            partial(job_from_file, path, parameters) if path else partial(job_from, fields, layers)
        )
        self._checking.ask(partial(_verdict, make), self._show_fit, self._refuse)

    def _show_fit(self, verdict: _Verdict) -> None:
        waits, cautions, changes, new_show = verdict
        self._blame(None, None)
        self.go.setEnabled(True)
        waits = sorted(waits, key=lambda wait: not wait.never_fits)
        reasons = [f"{wait.layer}: {wait.reason}" for wait in waits[:_WAITS_SHOWN]]
        reasons += filter(None, [new_show, *cautions[:1]])
        if not reasons:
            lines, tone = ["It fits the farm, and can start now."], "good"
        elif not waits:
            lines, tone = reasons, "warn"
        elif waits[0].never_fits:
            never = words.counted(sum(wait.never_fits for wait in waits), "layer")
            lines, tone = [f"The farm cannot run {never}.", *reasons], "bad"
        else:
            lines, tone = ["It fits the farm, and will wait.", *reasons], "warn"
        self.message.say("\n".join([*lines, *changes]), tone)

    def _refuse(self, error: cuefarm.Error) -> None:
        self._blame(error.field, error.layer)
        self.message.say(str(error), "bad")

    def _blame(self, field: str | None, layer: str | None) -> None:
        rare = [
            page.blame(field if page.values()["name"] == layer else None) for page in self.layers
        ]
        if self.job.blame(field if layer is None else None) or any(rare):
            self.more.setChecked(True)

    def _submit(self) -> None:
        def done(job: cuefarm.SubmittedJob) -> None:
            self._context.said.emit(f"Submitted {job.name}.")
            self._context.job_wanted.emit(job.id, None)
            self._discard()

        def failed(error: cuefarm.Error) -> None:
            self.go.setEnabled(True)
            self._refuse(error)

        if make := self._checked:
            self.go.setEnabled(False)
            self._context.live.ask(self, lambda farm: farm.submit(make()), done, failed)
