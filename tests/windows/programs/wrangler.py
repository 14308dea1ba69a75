"""Opens the GUI on Windows, chooses a job's first frame, and prints what it shows of it."""

import json
import os
import runpy
import sys

from PySide6.QtCore import QSettings
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest

import cuefarm
from cuegui_py.app import start_application

# By its path, since the package `tests` imports pytest.
helpers = runpy.run_path(r"R:\tests\cuegui_py\wrangler.py")
Wrangler, rows = helpers["Wrangler"], helpers["rows"]


class Bot:
    def waitUntil(self, condition, timeout):  # noqa: N802 (as pytest-qt names it)
        for _ in range(timeout // 20):
            if condition():
                return
            application.processEvents()
            QTest.qSleep(20)
        raise TimeoutError


os.environ["QT_QPA_PLATFORM"] = "offscreen"  # here, since Wine passes on no QT_ variable
application = start_application()
me = Wrangler(Bot(), QSettings("gui.ini", QSettings.Format.IniFormat), cuefarm.connect)
me.click(me.jobs, Job=sys.argv[1])
me.until(lambda: len(me.job.frames))
me.job.choose(0)
frame = me.panel.frame
log = me.until(lambda: "exited" in (text := me.log.text.toPlainText()) and text)
me.show_tab(frame.tabs, frame.preview)
me.until(lambda: isinstance(frame.preview.viewer.canvas.content, QImage))
width = frame.preview.viewer.canvas.content.width()
me.window.show_page(me.window.hosts)
hosts = me.until(lambda: rows(me.window.hosts.table))
print(json.dumps({"log": log, "width": width, "systems": [row["System"] for row in hosts]}))
me.window.close()
