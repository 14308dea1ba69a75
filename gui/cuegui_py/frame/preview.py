"""Shows the picture that a finished frame made."""

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QDoubleSpinBox, QSizePolicy, QWidget

import cuefarm
from cuegui_py.frame.pictures import Picture, load_picture, load_thumbnail
from cuegui_py.live.latest import Latest
from cuegui_py.widgets.basics import STRETCH, Label, choice, draw_advice, fill, refill, row
from cuegui_py.widgets.context import ViewContext


class Preview(QWidget):
    """Shows one of the chosen frame's outputs, with a control for an EXR's exposure."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job, self._reading = context.job, Latest(self, context.live)
        self._subject: object = ()
        self._outputs: list[cuefarm.Output] = []
        self.files = choice((), self._load)
        self.exposure = QDoubleSpinBox(minimum=-10, maximum=10, singleStep=0.5, decimals=1)
        self.exposure.setSuffix(" stops")
        self.exposure.setKeyboardTracking(False)
        self.exposure.valueChanged.connect(self._load)
        self.description = Label(tone="quiet")
        self.canvas = _Canvas()
        self._tools = row(self.files, self.description, STRETCH, self.exposure)
        fill(self, self._tools, self.canvas)
        context.job.frame_chosen.connect(self._look)
        context.job.changed.connect(self._look)

    def showEvent(self, event: QShowEvent) -> None:
        self._subject = ()  # the file may have come since
        self._look()

    def _look(self) -> None:
        job = self._job
        frame = None if job.chosen is None else job.frames[job.chosen]
        subject = frame and (job.id, *frame[:3], frame.last and frame.last.attempts)
        if subject == self._subject or not self.isVisible():
            return
        self._subject = subject
        self._reading.cancel()
        self._tools.hide()
        if not (frame and (job_id := job.id)):
            self.canvas.display("Choose a frame to see its picture.")
        elif not job.layers[frame.layer].outputs:
            self.canvas.display(
                "This layer names no outputs. Submit it with outputs, such as "
                "beauty.{frame:04}.exr, to see its pictures here."
            )
        elif frame.state != "succeeded":
            self.canvas.display("The picture comes when the frame has succeeded.")
        else:
            self.canvas.display("")
            self._reading.ask(
                lambda farm: farm.job(job_id).outputs(layer=frame.layer, frames=frame.number),
                self._list,
                self._refuse,
            )

    def _refuse(self, error: cuefarm.Error) -> None:
        self.canvas.display(str(error))

    def _list(self, outputs: list[cuefarm.Output]) -> None:
        self._outputs = outputs
        same = min(max(self.files.currentIndex(), 0), len(outputs) - 1)
        refill(self.files, (each.path.rpartition("/")[2] for each in outputs), same)
        self._tools.show()
        self._load()

    def _load(self) -> None:
        def then(picture: Picture) -> None:
            self.canvas.display(picture.image)
            self.description.say(picture.description)

        def otherwise(error: cuefarm.Error) -> None:
            if not (isinstance(error, cuefarm.NotFound) and (job_id := self._job.id)):
                return self._refuse(error)
            return self._reading.ask(
                lambda farm: _thumbnail(farm.job(job_id), output, error),
                then,
                lambda _: self._refuse(error),
            )

        output, stops = self._outputs[self.files.currentIndex()], self.exposure.value()
        self.description.say("")
        self.canvas.display("Loading…")
        self.exposure.setVisible(output.path.lower().endswith(".exr"))
        self._reading.work(lambda: load_picture(output.path, stops), then, otherwise)


def _thumbnail(job: cuefarm.SubmittedJob, output: cuefarm.Output, if_none: Exception) -> Picture:
    for each in list(job.thumbnails(layer=output.layer, frames=output.frame)):
        if each.path == output.path:
            return load_thumbnail(each.jpeg)
    raise if_none


class _Canvas(QWidget):
    """Draws an image scaled to fit, or a message in its place."""

    def __init__(self) -> None:
        super().__init__()
        self.content: QImage | str = ""
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def display(self, content: QImage | str) -> None:
        self.content = content
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if isinstance(self.content, str):
            draw_advice(self, self.content)
            return
        target = QRect()
        target.setSize(self.content.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
        target.moveCenter(self.rect().center())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(target, self.content)
