"""Works the real window with the mouse and the keyboard, and reads what it shows."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QComboBox, QDialog

from cuegui_py.window import Window

LEFT = Qt.MouseButton.LeftButton
PLAIN = Qt.KeyboardModifier.NoModifier
CTRL = Qt.KeyboardModifier.ControlModifier
SHIFT = Qt.KeyboardModifier.ShiftModifier


def rows(table):
    model, titles = table.model(), [column.title for column in table.columns]
    return [
        {title: model.index(row, place).data() for place, title in enumerate(titles)}
        for row in range(model.rowCount())
    ]


def column(table, title):
    return [row[title] for row in rows(table)]


class Wrangler:
    def __init__(self, qtbot, settings, connect):
        self._qtbot = qtbot
        self.window = Window(settings, connect)
        self.live, self.job = self.window.context.live, self.window.context.job
        self.jobs, self.panel = self.window.jobs.table, self.window.jobs.panel
        self.log = self.panel.frame.log
        self.window.resize(1366, 768)
        self.window.show()

    def until(self, condition):
        found = []
        self._qtbot.waitUntil(lambda: bool(found.append(condition()) or found[-1]), timeout=60_000)
        return found[-1]

    def row(self, table, **cells):
        """Waits for one that has these cells. Returns its number."""

        def matching():
            return [n for n, row in enumerate(rows(table)) if cells.items() <= row.items()]

        return self.until(matching)[0]

    def click(self, table, modifier=PLAIN, **cells):
        index = table.model().index(self.row(table, **cells), 0)
        table.scrollTo(index)
        QTest.mouseClick(table.viewport(), LEFT, modifier, table.visualRect(index).center())

    def click_at(self, canvas, x, y, modifier=PLAIN):
        QTest.mouseClick(canvas.viewport(), LEFT, modifier, QPoint(x, y) - canvas.origin())

    def press(self, view, keys):
        self.window.activateWindow()
        view.setFocus()
        self.until(view.hasFocus)
        QTest.keySequence(view, QKeySequence(keys))

    def open_job(self, job, view=None):
        self.click(self.jobs, Job=job.name)
        self.until(lambda: self.job.info and self.job.id == job.id)
        if view:
            self.panel.tabs.setCurrentWidget(view)

    def dialogs(self):
        return [each for each in self.window.findChildren(QDialog) if each.isVisible()]

    def dialog(self):
        [dialog] = self.until(self.dialogs)
        return dialog

    def type_in(self, fields, **texts):
        for key, text in texts.items():
            box = fields.inputs[key]
            if isinstance(box, QComboBox):
                box.setCurrentText(text)
            else:
                box.clear()
                QTest.keyClicks(box, text)

    def agree(self, **texts):
        """Fills in the dialog that is open, and waits for it to close."""
        dialog = self.dialog()
        if texts:
            self.type_in(dialog.fields, **texts)
        self.until(dialog.go.isEnabled)
        QTest.mouseClick(dialog.go, LEFT)
        self.until(lambda: not self.dialogs())

    def hears(self, text):
        self.until(lambda: self.window.message.text() == text)

    def log_lines(self):
        return self.log.text.toPlainText().splitlines()
