"""Takes pictures of the GUI and the web page on the demo's farm.

`make screenshots` renews the manual's. With --all it takes every view, in two sizes and themes.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
from page_screenshots import take_page_screenshots
from PySide6.QtCore import QSettings
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit, QWidget

from cuefarm.cli.demo import add_simulated_hosts, demo_farm, render_job
from cuegui_py.app import start_application
from cuegui_py.dialogs.submit import SubmitDialog
from cuegui_py.theme import THEMES
from cuegui_py.window import Window

_WARM_UP_SECONDS = 90
_SETTLE_SECONDS = 1.8
_ASKING_SECONDS = 5
_SIZES = _LARGE, _SMALL = (1920, 1080), (1366, 768)
_IN_README = {"tonight": _SMALL, "forecast": _SMALL}
_IN_README |= dict.fromkeys(["pictures", "jobs-map", "gpus"], _LARGE)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--all", "everything", is_flag=True)
def main(folder: Path, everything: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, demo_farm() as local:
        job = render_job(local.farm, Path(scratch), 3)
        local.farm.submit(job)
        studio = add_simulated_hosts(local)
        start_application()
        window = Window(
            QSettings(f"{scratch}/gui.ini", QSettings.Format.IniFormat), lambda: local.farm
        )
        window.show()
        for _ in range(_WARM_UP_SECONDS // 5):
            _wait(5)
            studio.keep_busy()
        looks = [(*size, theme) for size in _SIZES for theme in THEMES]
        for width, height, theme in looks if everything else looks[:1]:
            window.set_theme(theme)
            window.resize(width, height)
            for name, widget in _views(window):
                if everything or name in _IN_README:
                    window.resize(*((width, height) if everything else _IN_README[name]))
                    _wait(_SETTLE_SECONDS)
                    suffix = f"-{width}-{theme.lower()}" if everything else ""
                    widget.grab().save(str(folder / f"{name}{suffix}.png"))
            studio.keep_busy()
        window.hide()
        take_page_screenshots(local.farm, folder, everything)


def _wait(seconds: float) -> None:
    """Qt's own wait keeps Python's lock, which the window's threads need."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        QApplication.processEvents()
        time.sleep(0.005)


def _views(window: Window) -> Iterator[tuple[str, QWidget]]:
    live, panel = window.context.live, window.jobs.panel

    def open_job(word: str) -> None:
        jobs = [job for job in live.jobs.values() if word in job.name]
        window.context.job_wanted.emit(max(jobs, key=lambda job: job.frames["dead"]).id, None)

    window.show_page(window.tonight)
    _wait(_ASKING_SECONDS)
    yield "tonight", window
    late = next(job for job in live.jobs.values() if "trailer" in job.name)
    window.context.forecast_wanted.emit(late.id, None)
    _wait(_ASKING_SECONDS)
    yield "forecast", window
    comp = next(job for job in live.jobs.values() if "comp" in job.name and not job.finished)
    window.context.forecast_wanted.emit(comp.id, "95")
    _wait(2 * _ASKING_SECONDS)
    yield "forecast-what-if", window
    window.context.pictures_wanted.emit(late.id, ("beauty", 1006))
    yield "pictures", window
    yield from _dialog("player", window, panel.pictures.play.click)
    open_job("lighting")
    for index in range(panel.tabs.count()):
        panel.tabs.setCurrentIndex(index)
        panel.frame.tabs.setCurrentIndex(index == 0)
        yield f"jobs-{panel.tabs.tabText(index).split()[0].lower()}", window
    open_job("demo")
    window.jobs.grouping.setCurrentIndex(1)
    panel.tabs.setCurrentWidget(panel.frames)
    panel.frame.tabs.setCurrentWidget(panel.frame.preview)
    yield "jobs-preview", window
    window.jobs.grouping.setCurrentIndex(0)
    window.context.host_wanted.emit("sim-a100-02")
    yield "hosts", window
    troubles = live.cards.troubles
    window.context.card_wanted.emit(max(troubles, key=lambda card: troubles[card] == "wrong frame"))
    yield "gpus", window
    window.gpus.sizes.setCurrentIndex(1)
    yield "gpus-compact", window
    window.gpus.sizes.setCurrentIndex(0)
    window.show_page(window.farm)
    yield "farm", window
    open_job("lighting")
    _wait(1)
    yield from _dialog("kill", window, window.jobs.verbs.actions["Kill"].trigger)
    yield from _dialog("resources", window, panel.layers.verbs.actions["Resources"].trigger)
    yield from _dialog("connect", window, window.outage.button.click)
    yield from _dialog("submit", window, window.submit.click)


def _dialog(
    name: str, window: Window, open_it: Callable[[], None]
) -> Iterator[tuple[str, QWidget]]:
    open_it()
    dialog = next(each for each in window.findChildren(QDialog) if each.isVisible())
    if isinstance(dialog, SubmitDialog):
        fields = {**dialog.layers[0].inputs, "job": dialog.job.inputs["name"]}
        for key, text in (("job", "sh400"), ("command", "render {frame}"), ("gpu_memory", "96G")):
            if isinstance(box := fields[key], QLineEdit):
                QTest.keyClicks(box, text)
    yield name, dialog
    dialog.reject()


if __name__ == "__main__":
    main()
