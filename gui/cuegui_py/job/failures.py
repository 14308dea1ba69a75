"""Shows a job's dead frames, by cause."""

import re

from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py.live.causes import Causes
from cuegui_py.verbs.jobs import FAILURES, Part
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.basics import STRETCH, Label, fill, row
from cuegui_py.widgets.columns import Column, quantity
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.table import Answers

_COLUMNS: list[Column[cuefarm.Failure]] = [
    quantity("Dead", lambda failure: failure.count),
    Column("Layer", lambda failure: failure.layer, "0" * 9),
    Column("Frames", lambda failure: failure.frames, "0" * 15),
    quantity("Exit", lambda failure: failure.exit_code, sample="000"),
    Column("Cause", lambda failure: failure.cause, tone=lambda failure: "bad"),
]


class Failures(QWidget):
    """The table of the open job's failures. Choosing one opens its first frame."""

    def __init__(self, context: ViewContext, causes: Causes) -> None:
        super().__init__()
        self._job = job = context.job
        self._causes = causes
        self.table = Answers("failures", _COLUMNS, lambda f: (f.id, f.layer), "No frame is dead.")
        self.verbs = Verbs(
            context,
            self.table,
            FAILURES,
            lambda: [Part(job.id or "", each) for each in self.table.selected_records()],
        )
        hint = Label("Choose a cause to see a log, or double-click it for its frames.", "quiet")
        fill(self, row(hint, STRETCH, *self.verbs.buttons()), self.table)
        self.table.selected.connect(self._show_first_frame)
        causes.changed.connect(self._on_causes)

    def _on_causes(self) -> None:
        if self._causes.trouble:
            self.table.show_nothing(self._causes.trouble)
        else:
            self.table.show_records(self._causes.failures)

    def _show_first_frame(self) -> None:
        for failure in self.table.selected_records()[:1]:
            if first := re.match(r"-?\d+", failure.frames):
                self._job.open(self._job.id, (failure.layer, int(first[0])))
