"""Sets up the process around the window: Qt, signals and garbage collection."""

import atexit
import gc
import signal
import sys
import warnings

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

import cuefarm
from cuegui_py import theme
from cuegui_py.live.clock import every
from cuegui_py.window import Window

_SWITCH_SECONDS = 0.0005
"""How soon Python makes one thread give way to another.

Qt takes Python's lock anew for each call into Python, and waits this long if a worker has it.
"""
_COLLECTION_MS = 1000
_FULL_COLLECTION_MS = 600_000


def run() -> int:
    application = start_application()
    settings = QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "cuefarm", "gui")
    window = open_window(settings)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: application.quit())
    application.aboutToQuit.connect(window.close)
    return application.exec()


def open_window(settings: QSettings) -> Window:
    window = Window(settings, cuefarm.connect)
    window.show()
    gc.freeze()  # so that a full collection passes over the modules and the widgets
    atexit.register(gc.unfreeze)  # or extension modules report their objects as leaked
    return window


def start_application() -> QApplication:
    existing = QApplication.instance()
    application = existing if isinstance(existing, QApplication) else QApplication(["Cuefarm"])
    application.setStyle("Fusion")
    application.setFont(theme.text_font())
    for category in (cuefarm.NeverFitsWarning, cuefarm.MistakeWarning):
        warnings.simplefilter("ignore", category)  # the window says it in its own way
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A collection on a worker's thread could destroy a widget there, which crashes Qt.
    gc.disable()
    every(_COLLECTION_MS, application, lambda: gc.collect(1))
    every(_FULL_COLLECTION_MS, application, gc.collect)
    return application
