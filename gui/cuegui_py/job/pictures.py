"""The open job's tab of pictures: a contact sheet of one layer, from which it can be played."""

import numpy as np
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QPushButton, QToolButton, QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.job.player import Player
from cuegui_py.job.sequence import PictureSequence
from cuegui_py.job.sheet import Sheet
from cuegui_py.live.poll import Poll
from cuegui_py.verbs.frames import FRAMES, Batch, batches
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.basics import STRETCH, Label, choice, fill, refill, row
from cuegui_py.widgets.context import ViewContext

_POLL_SECONDS = 5
_NO_OUTPUTS = "No layer names its outputs. Submit it with outputs, such as beauty.{frame:04}.exr."


class Pictures(QWidget):
    """The contact sheet, with a choice of layer and output."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._context, self._job = context, context.job
        self._sequences: list[PictureSequence] = []
        self._is_choosing = False
        self.sheet = Sheet(context.live)
        self.outputs = choice((), self._on_output)
        self.only_bad, self.play = QCheckBox("Only bad ones"), QPushButton("Play…")
        self.summary = Label()
        self.verbs = Verbs(context, self.sheet, FRAMES, self._targets)
        self.retry = QToolButton()
        self.retry.setDefaultAction(self.verbs.actions["Retry"])
        self._tools = row(self.outputs, self.only_bad, self.summary, STRETCH, self.play, self.retry)
        fill(self, self._tools, self.sheet)
        self._poll: Poll[dict[int, cuefarm.PictureInfo]] = Poll(
            self, context.live, _POLL_SECONDS, self._mark
        )
        self.only_bad.toggled.connect(self._lay_out)
        self.play.clicked.connect(lambda: self._play(self.sheet.current))
        self.sheet.opened.connect(self._play)
        self.sheet.chosen.connect(self._choose)
        context.job.opened.connect(self._list)
        context.job.frame_chosen.connect(self._follow_chosen)

    def showEvent(self, event: QShowEvent) -> None:
        self._list()

    @property
    def _sequence(self) -> PictureSequence | None:
        return self._sequences[self.outputs.currentIndex()] if self._sequences else None

    def _list(self) -> None:
        if not self.isVisible():
            return
        job = self._job
        sequences = [
            PictureSequence(job.id, layer.name, output, index, layer.range)
            for layer in job.layers.values()
            for index, output in enumerate(layer.outputs)
            if job.id
        ]
        if sequences != self._sequences or not sequences:
            self._sequences = sequences
            refill(self.outputs, (f"{x.layer}  {x.output.rpartition('/')[2]}" for x in sequences))
            self.only_bad.setChecked(False)
            self._on_output()
        self._follow_chosen()

    def _on_output(self) -> None:
        sequence = self._sequence
        self._tools.setVisible(sequence is not None)
        self._mark({})
        self.summary.say("")
        self._poll.ask(sequence.findings if sequence else None)

    def _mark(self, findings: dict[int, cuefarm.PictureInfo]) -> None:
        self.sheet.findings = findings
        layer = self._job.layers.get(self._sequence.layer) if self._sequence else None
        if findings:
            self.summary.say(words.counted(len(findings), "bad picture"), "bad")
        else:
            self.summary.say(
                "None is bad" if layer and layer.check_pictures else "Not checked", "quiet"
            )
        self._lay_out()

    def _lay_out(self) -> None:
        sequence, sheet = self._sequence, self.sheet
        if sequence:
            sheet.if_none = "No bad picture has been found."
            sheet.show_frames(
                sequence, sorted(sheet.findings) if self.only_bad.isChecked() else sequence.frames
            )
        else:
            sheet.if_none = _NO_OUTPUTS if self._job.info else ""
            sheet.show_frames(None, ())

    def _follow_chosen(self) -> None:
        """Shows the frame that was chosen in another view, and its layer if that has outputs."""
        if self._job.chosen is None or self._is_choosing or not self.isVisible():
            return
        frame = self._job.frames[self._job.chosen]
        its_own = [place for place, x in enumerate(self._sequences) if x.layer == frame.layer]
        if its_own:
            if self.outputs.currentIndex() not in its_own:
                self.outputs.setCurrentIndex(its_own[0])
            self.sheet.choose(frame.number)

    def _choose(self, frame: int) -> None:
        if self._sequence:
            self.sheet.choose(frame)
            self._is_choosing = True  # or the sheet would go to the first frame of its chunk
            self._job.choose(int(self._job.frames.find(self._sequence.layer, [frame])[0]))
            self._is_choosing = False

    def _targets(self) -> list[Batch]:
        sequence, frame = self._sequence, self.sheet.current
        if not sequence or frame is None or sequence.layer not in self._job.frames.spans:
            return []
        return batches(self._job, np.asarray(self._job.frames.find(sequence.layer, [frame])))

    def _play(self, frame: int | None) -> None:
        if sequence := self._sequence:
            first = sequence.frames[0] if frame is None else frame
            Player(self._context, self, sequence, self.sheet.findings, first).show()
