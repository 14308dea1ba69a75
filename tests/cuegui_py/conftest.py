import gc
import os
import sys
import threading

import pytest
from PySide6.QtCore import QSettings

import cuefarm
from cuefarm.client.connection import Connection
from cuegui_py.app import start_application
from tests.cuegui_py.wrangler import Wrangler

os.environ["QT_QPA_PLATFORM"] = "offscreen"


@pytest.fixture(scope="module")
def application(qapp):
    interval = sys.getswitchinterval()
    yield start_application()
    gc.collect()
    gc.enable()
    sys.setswitchinterval(interval)


@pytest.fixture
def open_window(application, qtbot, tmp_path, monkeypatch):
    """Every test that uses it also shows that no call to the farm is made on the UI thread."""
    wranglers, on_ui_thread, invoke = [], [], Connection._invoke

    def watched(self, *arguments):
        callers = set()
        frame = sys._getframe()
        while frame := frame.f_back:
            callers.add(frame.f_globals.get("__name__", "").partition(".")[0])
        if threading.current_thread() is threading.main_thread() and "cuegui_py" in callers:
            on_ui_thread.append(arguments)
        return invoke(self, *arguments)

    def open_on(studio):
        settings = QSettings(str(tmp_path / "gui.ini"), QSettings.Format.IniFormat)
        connect = (lambda: cuefarm.connect(config=studio.config)) if studio else cuefarm.connect
        wranglers.append(wrangler := Wrangler(qtbot, settings, connect))
        if studio:
            wrangler.until(lambda: wrangler.live.is_current)
        return wrangler

    monkeypatch.setattr(Connection, "_invoke", watched)
    yield open_on
    for wrangler in wranglers:
        wrangler.window.close()
        wrangler.window.deleteLater()
    assert on_ui_thread == []


@pytest.fixture
def wrangler(open_window, shared):
    return open_window(shared)
