"""Draws a picture, with controls for its pass, its exposure and its OCIO view."""

from PySide6.QtCore import QRect, Qt, Signal
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QDoubleSpinBox, QSizePolicy, QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.frame.pictures import Look, Picture, studio_views
from cuegui_py.live.farm import LiveFarm
from cuegui_py.widgets.basics import STRETCH, Label, choice, draw_advice, fill, refill, row

_PLAIN_CHANNELS = "RGB"


class Viewer(QWidget):
    """Shows what it is given. Its owner loads each picture anew when the `look` has changed."""

    look_changed = Signal()

    def __init__(self, live: LiveFarm, *tools: QWidget) -> None:
        """`tools` are the owner's own, which go before its controls."""
        super().__init__()
        self._live, self._pass_names, self._has_asked = live, list[str](), False
        self.passes, self.views = (
            choice((), self.look_changed.emit),
            choice((), self.look_changed.emit),
        )
        self.exposure = QDoubleSpinBox(minimum=-10, maximum=10, singleStep=0.5, decimals=1)
        self.exposure.setSuffix(" stops")
        self.exposure.setKeyboardTracking(False)
        self.exposure.valueChanged.connect(self.look_changed)
        for control, name in (
            (self.passes, "Pass"),
            (self.views, "View"),
            (self.exposure, "Exposure"),
        ):
            control.setAccessibleName(name)
            control.setToolTip(name)
            control.setMinimumWidth(70)
            control.hide()
        self.caution, self.description = (
            Label(tone="warn", wraps=True),
            Label(tone="quiet", wraps=True),
        )
        self.canvas = _Canvas()
        self.tools = row(*tools, self.passes, STRETCH, self.views, self.exposure)
        for label in (self.caution, self.description):
            label.setContentsMargins(8, 3, 8, 3)
            label.hide()
        fill(self, self.tools, self.caution, self.canvas, self.description)

    @property
    def look(self) -> Look:
        index = self.passes.currentIndex()
        pass_name = self._pass_names[index] if index > 0 else None
        return Look(self.exposure.value(), pass_name, self.views.currentText() or None)

    def show_picture(self, picture: Picture, caution: str = "") -> None:
        if picture.passes and picture.passes != self._pass_names:
            chosen, names = self.look.pass_name, picture.passes
            self._pass_names, index = names, names.index(chosen) if chosen in names else 0
            refill(self.passes, (name or _PLAIN_CHANNELS for name in names), index)
        if picture.is_linear and not self._has_asked:
            self._has_asked = True
            self._live.work(self, studio_views, self._offer_views, self.refuse)
        self.passes.setVisible(len(picture.passes) > 1)
        self.views.setVisible(picture.is_linear and self.views.count() > 0)
        self.exposure.setVisible(picture.is_linear)
        written = f", written {words.moment(picture.written_at)}" if picture.written_at else ""
        self._show(picture.image, picture.description + written, caution)

    def show_message(self, text: str, caution: str = "") -> None:
        self._show(text, "", caution)

    def refuse(self, error: cuefarm.Error) -> None:
        self.show_message(str(error))

    def _show(self, content: QImage | str, description: str, caution: str) -> None:
        self.canvas.display(content)
        for label, text in (self.description, description), (self.caution, caution):
            label.say(text)
            label.setVisible(bool(text))

    def _offer_views(self, views: list[str]) -> None:
        refill(self.views, views)
        self.views.setVisible(bool(views) and self.exposure.isVisibleTo(self))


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
