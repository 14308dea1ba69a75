"""Works the real window with the mouse and the keyboard, and reads what it shows."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QComboBox, QDialog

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
        self.qtbot = qtbot
        self.window = Window(settings, connect)
        self.live, self.job = self.window.context.live, self.window.context.job
        self.jobs, self.panel = self.window.jobs.table, self.window.jobs.panel
        self.log = self.panel.frame.log
        self.window.resize(1366, 768)
        self.window.show()
        self.window.show_page(self.window.jobs)

    def until(self, condition):
        found = []
        self.qtbot.waitUntil(lambda: bool(found.append(condition()) or found[-1]), timeout=60_000)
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

    def double_click(self, table, **cells):
        self.click(table, **cells)
        centre = table.visualRect(table.currentIndex()).center()
        QTest.mouseDClick(table.viewport(), LEFT, PLAIN, centre)

    def choose(self, menu, text):
        """Opens a menu, and clicks one of its entries."""
        menu.popup(QPoint())
        [action] = [each for each in menu.actions() if each.text() == text]
        QTest.mouseClick(menu, LEFT, PLAIN, menu.actionGeometry(action).center())

    def show_tab(self, tabs, view):
        QTest.mouseClick(
            bar := tabs.tabBar(), LEFT, PLAIN, bar.tabRect(tabs.indexOf(view)).center()
        )

    def type_blind(self, text):
        """Types into the open dialog wherever its focus is. A line end is the Enter key."""
        (dialog := self.dialog()).activateWindow()
        self.until(dialog.isActiveWindow)
        for letter in text:
            key = {"\n": Qt.Key.Key_Return, "\t": Qt.Key.Key_Tab}.get(letter, letter)
            QTest.keyClick(QApplication.focusWidget(), key)
        return dialog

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

    def alert(self, subject, state, saying=""):
        """Waits for its row on the Tonight page, which it goes to."""
        self.window.show_page(page := self.window.tonight)
        wanted = subject, state

        def matching():
            found = (row for each in page.sections.values() for row in each.rows.values())
            its_own = (x for x in found if (x.subject.text(), x.state.text()) == wanted)
            return [row for row in its_own if saying in row.text.text()]

        return self.until(matching)[0]

    def push(self, row, label):
        self.until(
            lambda: label in row.buttons and not row.buttons[label].visibleRegion().isEmpty()
        )
        QTest.mouseClick(row.buttons[label], LEFT)

    def hears(self, text):
        self.until(lambda: self.window.message.text() == text)

    def log_lines(self):
        return self.log.text.toPlainText().splitlines()
