"""A scrolling view that draws only what is on screen, in the coordinates of the whole."""

from PySide6.QtCore import QEvent, QPoint, QRect, Qt
from PySide6.QtGui import QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QRegion, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame, QToolTip

from cuegui_py import words
from cuegui_py.widgets.basics import draw_advice

MARGIN = 10

_Modifier = Qt.KeyboardModifier


class Canvas(QAbstractScrollArea):
    """The base of the maps and the graph. A subclass gives `arrange` and `draw`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._due = QRegion()
        self.setAccessibleName(name)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().setSingleStep(30)
        self.horizontalScrollBar().setSingleStep(30)

    def advice(self) -> str:
        """Returns a message to show in the place of the drawing, or an empty string."""
        return ""

    def arrange(self, width: int, height: int) -> int:
        """Lays everything out for this much room. Returns the height that it takes."""
        raise NotImplementedError

    def draw(self, painter: QPainter, shown: QRect) -> None:
        raise NotImplementedError

    def tip_at(self, point: QPoint) -> str:
        return ""

    def press(self, point: QPoint, *, extends: bool, toggles: bool, keeps: bool) -> None:
        """Handles a mouse press or drag at this point.

        A press for a menu `keeps` the selection, if it is in it. A drag `extends` it.
        """

    def open_at(self, point: QPoint) -> None:
        """Handles a double click at this point."""

    def rearrange(self) -> None:
        room = self.viewport().rect().adjusted(MARGIN, MARGIN, -MARGIN, -MARGIN)
        bar = self.verticalScrollBar()
        bar.setRange(0, max(self.arrange(room.width(), room.height()) - room.height(), 0))
        bar.setPageStep(room.height())
        self.viewport().update()

    def is_due(self, rect: QRect) -> bool:
        """Returns whether `draw` has to draw this part now."""
        return self._due.intersects(rect)

    def shown(self) -> QRect:
        return self.viewport().rect().translated(self.origin())

    def origin(self) -> QPoint:
        """Returns where the view's top left corner is in the whole."""
        scrolled = QPoint(self.horizontalScrollBar().value(), self.verticalScrollBar().value())
        return scrolled - QPoint(MARGIN, MARGIN)

    def reveal(self, rect: QRect) -> None:
        if rect.top() < self.shown().top() or rect.bottom() > self.shown().bottom():
            self.verticalScrollBar().setValue(rect.center().y() - self.viewport().height() // 2)

    def paintEvent(self, event: QPaintEvent) -> None:
        if advice := self.advice():
            draw_advice(self.viewport(), advice)
            return
        with QPainter(self.viewport()) as painter:
            painter.translate(-self.origin())
            self._due = event.region().translated(self.origin())
            self.draw(painter, event.rect().translated(self.origin()))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.rearrange()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            tip = words.tip(self.tip_at(event.pos() + self.origin()))
            QToolTip.showText(event.globalPos(), tip, self)
            return True
        return super().viewportEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press(event, bool(event.modifiers() & _Modifier.ShiftModifier))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self._press(event, True)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.open_at(event.position().toPoint() + self.origin())

    def _press(self, event: QMouseEvent, extends: bool) -> None:
        self.setFocus()
        self.press(
            event.position().toPoint() + self.origin(),
            extends=extends,
            toggles=bool(event.modifiers() & _Modifier.ControlModifier),
            keeps=event.button() == Qt.MouseButton.RightButton,
        )
