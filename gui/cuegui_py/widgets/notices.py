"""What lies over the pages when something is wrong."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton, QWidget

from cuegui_py import theme
from cuegui_py.widgets.basics import Label

_LONGEST = 1200


class Banner(QFrame):
    """A message with one button, which is hidden while it has nothing to say."""

    def __init__(self, button: str) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.label, self.button = Label(wraps=True), QPushButton(button)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(14, 7, 8, 7)
        layout.addWidget(self.label, 1)
        layout.addWidget(self.button)
        self.hide()

    def say(self, text: str) -> None:
        self.label.say(text[:_LONGEST])
        self.setVisible(bool(text))


class Veil(QWidget):
    """Dims its parent, which can still be read and scrolled."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._covered = parent
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        parent.installEventFilter(self)
        self.hide()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.setGeometry(self._covered.rect())
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(event.rect(), theme.colour("window", 0.5))
