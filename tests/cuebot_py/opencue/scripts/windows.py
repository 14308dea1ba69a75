"""Runs one of OpenCue's programs offscreen, uses it, and prints the rows that it then shows.

Arguments: the program, a file for a screenshot, and the words to wait for.
"""

import os
import sys
import time
import traceback

from qtpy import QtCore, QtGui, QtWidgets

PROGRAM, PICTURE, *AWAITED = sys.argv[1:]


def windows():
    return [w for w in app.topLevelWidgets() if isinstance(w, QtWidgets.QMainWindow)]


def widgets(name):
    return [widget for widget in app.allWidgets() if type(widget).__name__ == name]


def shown():
    lines = []
    for tree in (w for w in app.allWidgets() if isinstance(w, QtWidgets.QTreeWidget)):
        for step in QtWidgets.QTreeWidgetItemIterator(tree):
            cells = (step.value().data(n, QtCore.Qt.DisplayRole) for n in range(tree.columnCount()))
            lines.append(" ".join(str(cell).strip() for cell in cells if cell not in (None, "")))
    lines += [box.text() for box in app.allWidgets() if isinstance(box, QtWidgets.QMessageBox)]
    return "\n".join(lines + [editor.toPlainText() for editor in widgets("LogTextEdit")])


def open_view(name):
    menus = (widget for widget in app.allWidgets() if isinstance(widget, QtWidgets.QMenu))
    next(each for menu in menus for each in menu.actions() if each.text() == name).trigger()


def cuetopia():
    import opencue

    [job] = opencue.api.getJobs()
    app.view_object.emit(job)
    open_view("LogView")
    [tree] = widgets("FrameMonitorTree")
    while not tree.topLevelItemCount():
        yield
    tree.itemClicked.emit(tree.topLevelItem(0), 0)


def cuecommander():
    while not (trees := widgets("CueJobMonitorTree")):
        yield
    trees[0].addShow("film")
    open_view("Monitor Hosts")
    for tree in widgets("HostMonitorTree"):
        tree.updateRequest()
    while AWAITED[0] not in shown():
        yield
    trees[0].expandAll()


def cuesubmit():
    form = app.mainWindow.submitWidget
    form.userNameInput.setText("nobody")
    form.jobNameInput.setText("turntable")
    form.shotInput.setText("s01")
    form.showSelector.setChecked(["film"])
    form.layerNameInput.setText("beauty")
    form.frameBox.frameSpecInput.setText("1-3")
    form.settingsWidget.commandTextBox.setText("echo submitted #IFRAME#")
    form.submitButtons.submitButton.click()
    yield


def use():
    while not any(window.isVisible() for window in windows()):
        yield
    window = next(window for window in windows() if window.isVisible())
    window.resize(*((700, 1000) if PROGRAM == "cuesubmit" else (1700, 900)))
    yield from globals()[PROGRAM]()
    while not all(words in shown() for words in AWAITED):
        yield
    yield
    window.grab().save(PICTURE)


def step(steps=use(), deadline=time.monotonic() + 90):  # noqa: B008
    try:
        assert time.monotonic() < deadline, "it never showed what was awaited"
        return next(steps)
    except StopIteration:
        status = 0
    except Exception:
        traceback.print_exc()
        status = 1
    print(shown(), flush=True)
    os._exit(status)


if PROGRAM == "cuesubmit":
    from cuesubmit.__main__ import CueSubmitApp

    app = QtGui.qApp = CueSubmitApp([PROGRAM])
    start = lambda: (app.startup(), app.exec_())  # noqa: E731
else:
    import cuegui.Main

    app = cuegui.create_app([PROGRAM])
    start = lambda: getattr(cuegui.Main, PROGRAM)([PROGRAM])  # noqa: E731
timer = QtCore.QTimer(interval=200, timeout=step)
timer.start()
start()
