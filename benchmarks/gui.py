"""Measures the GUI on a large, busy farm: its stalls, its delay and its memory.

    python -m benchmarks.gui [--config client.toml]

The window runs in a process of its own, on the screen that DISPLAY names or else off screen.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click
from PySide6.QtCore import QEvent, QObject, QSettings, Qt, QTimer
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QLineEdit

import cuefarm
from benchmarks.large_farm import BIG_JOB, large_farm
from cuegui_py.app import open_window, start_application
from cuegui_py.widgets.table import Table
from cuegui_py.window import Window

_BEAT_MS = 5
_CHANGES = 20
_STALL_LIMIT, _DELAY_LIMIT, _MEMORY_LIMIT_MB = 0.1, 0.5, 600

_T = TypeVar("_T")
_Steps = Iterator[float]
"""A part of the tour. It yields how long to leave the event loop alone before it goes on."""


class Stalls(QObject):
    """Records the gaps between the beats of a timer, during which no input would be answered."""

    def __init__(self) -> None:
        super().__init__()
        self.phase = ""
        self.gaps: dict[str, list[float]] = defaultdict(list)
        self.work: dict[str, list[float]] = defaultdict(list)
        """The part of each gap in which the UI thread ran, and did not wait for a core."""
        self._last = time.perf_counter(), time.thread_time()
        timer = QTimer(self, interval=_BEAT_MS, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(self._beat)
        timer.start()

    def _beat(self) -> None:
        now = time.perf_counter(), time.thread_time()
        self.gaps[self.phase].append(now[0] - self._last[0])
        self.work[self.phase].append(now[1] - self._last[1])
        self._last = now


class Painted(QObject):
    """Records when a view is first painted while a condition is true."""

    def __init__(self, view: QAbstractScrollArea, is_true: Callable[[], object]) -> None:
        super().__init__()
        self.at: float | None = None
        self._is_true = is_true
        view.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:  # noqa: N802
        if event.type() == QEvent.Type.Paint and self._is_true():
            watched.removeEventFilter(self)
            QTimer.singleShot(0, lambda: setattr(self, "at", time.perf_counter()))
        return False


class Tour:
    """Goes through every page of the window as a wrangler would, and collects the timings."""

    def __init__(self, settings: QSettings, farm: cuefarm.Farm) -> None:
        self.stalls = Stalls()
        self.delays: dict[str, list[float]] = defaultdict(list)
        self.notes: list[str] = []
        self._settings, self._farm = settings, farm
        self._commands = ThreadPoolExecutor(1)

    def steps(self) -> _Steps:
        self.stalls.phase = "an empty event loop"
        yield 10
        self.stalls.phase, started = "", time.perf_counter()
        window = open_window(self._settings)
        window.resize(1920, 1080)
        self.notes.append(f"making the window took {time.perf_counter() - started:.1f} s")
        yield 0.2
        yield from self._timed("opening the farm", lambda: window.context.live.is_current)
        live, started = window.context.live, time.perf_counter()
        before = _changes(window)
        for page in (self._jobs, self._job, self._hosts, self._gpus, self._overview):
            yield from page(window)
        rate = (_changes(window) - before) / (time.perf_counter() - started)
        self.notes.append(
            f"{len(live.jobs):,} jobs, {len(window.context.job.frames):,} frames in the open one, "
            f"{len(live.hosts):,} hosts, {len(live.cards.by_uuid):,} cards; "
            f"{rate:.0f} frames started or ended each second"
        )
        self.stalls.phase = ""
        window.close()

    def _jobs(self, window: Window) -> _Steps:
        page, live = window.jobs, window.context.live
        window.show_page(page)
        yield 1
        job = yield from self._aside(partial(self._farm.job, str(page.table.keys_on_screen()[3])))

        def change(priority: int) -> _Steps:
            painted = Painted(page.table, lambda: live.jobs[job.id].priority == priority)
            return self._delay("a job's priority", lambda: job.edit(priority=priority), painted)

        for priority in range(_CHANGES):
            yield from change(priority)
        yield from self._table("jobs", page.table, page.search, "sh12 lighting")
        self.stalls.phase = "jobs: grouping"
        for index in (1, 2, 0):
            page.grouping.setCurrentIndex(index)
            yield 1.5

    def _job(self, window: Window) -> _Steps:
        panel, opened = window.jobs.panel, window.context.job
        job = yield from self._aside(partial(self._farm.job, BIG_JOB))
        window.context.job_wanted.emit(job.id, None)
        yield from self._timed("opening the big job", lambda: panel.frames.table.keys)
        yield from self._timed(
            "fetching its figures", lambda: opened.frames[opened.frames.spans["done"].stop - 1].last
        )
        yield from self._table("frames", panel.frames.table, panel.frames.search, "100-70000")
        self.stalls.phase = "frames: selecting all"
        panel.frames.table.selectAll()
        yield 2
        panel.frames.table.sortByColumn(5, Qt.SortOrder.DescendingOrder)
        yield 2
        panel.frames.table.clearSelection()
        panel.tabs.setCurrentWidget(panel.map)
        yield from self._scroll("frame map", panel.map.cells)

        def change(index: int) -> _Steps:
            layer, number, state, *_ = opened.frames[index]
            act = partial(job.retry if state == "eaten" else job.eat, layer=layer, frames=number)
            painted = Painted(panel.map.cells, lambda: opened.frames[index].state != state)
            return self._delay("a frame's state", act, painted)

        for index in range(len(opened.frames) - _CHANGES, len(opened.frames)):
            yield from change(index)
        self.stalls.phase = "the job's other views"
        for index in range(2, panel.tabs.count()):
            panel.tabs.setCurrentIndex(index)
            yield 2.5

    def _hosts(self, window: Window) -> _Steps:
        window.show_page(window.hosts)
        yield from self._table("hosts", window.hosts.table, window.hosts.search, "sim-12")

    def _gpus(self, window: Window) -> _Steps:
        page, cards = window.gpus, window.context.live.cards
        self.stalls.phase = "GPU map: opening"
        window.show_page(page)
        yield 1
        uuid = next(iter(page.map.listed.values()))[0]
        card = yield from self._aside(partial(self._farm.gpu, uuid))
        page.map.select(uuid)

        def change(locked: bool) -> _Steps:
            painted = Painted(page.map, lambda: cards.by_uuid[uuid].locked == locked)
            return self._delay("a card's lock", card.lock if locked else card.unlock, painted)

        for locked in [True, False] * (_CHANGES // 2):
            yield from change(locked)
        for index in (0, 1):
            page.sizes.setCurrentIndex(index)
            yield from self._scroll("GPU map", page.map)
        yield from self._type("GPU map", page.search, "a100 sh00")

    def _overview(self, window: Window) -> _Steps:
        self.stalls.phase = "the farm page"
        window.show_page(window.farm)
        yield 8
        self.stalls.phase = "the Tonight page"
        window.show_page(window.tonight)
        yield 10
        self.stalls.phase = "the forecast: opening"
        window.show_page(window.forecast)
        yield from self._timed("the forecast", lambda: window.forecast.table.keys)
        yield from self._scroll("the forecast", window.forecast.table)

    def _table(self, name: str, table: Table[Any], search: QLineEdit, text: str) -> _Steps:
        self.stalls.phase = f"{name}: sorting"
        for column in [*range(len(table.columns)), 4]:
            table.sortByColumn(column, Qt.SortOrder.DescendingOrder)
            yield 0.4
        yield from self._scroll(name, table)
        yield from self._type(name, search, text)

    def _scroll(self, name: str, view: QAbstractScrollArea) -> _Steps:
        self.stalls.phase = f"{name}: scrolling"
        bar = view.verticalScrollBar()
        for step in range(101):
            bar.setValue(bar.maximum() * step // 100)
            yield 0.04

    def _type(self, name: str, search: QLineEdit, text: str) -> _Steps:
        self.stalls.phase = f"{name}: filtering"
        for length in [*range(1, len(text) + 1), 0]:
            search.setText(text[:length])
            yield 0.3

    def _aside(self, call: Callable[[], _T]) -> Generator[float, None, _T]:
        """Makes a call on another thread, so that the benchmark does not stall the window."""
        future = self._commands.submit(call)
        while not future.done():
            yield 0.02
        return future.result()

    def _timed(self, phase: str, is_done: Callable[[], object]) -> _Steps:
        self.stalls.phase, started = phase, time.perf_counter()
        while not is_done():
            yield 0.02
        self.notes.append(f"{phase} took {time.perf_counter() - started:.1f} s")
        yield 1

    def _delay(self, name: str, command: Callable[[], object], painted: Painted) -> _Steps:
        """Times a change from the farm's acknowledgement, when it exists, until it is painted."""
        self.stalls.phase = "watching"
        stored = self._commands.submit(lambda: (command(), time.perf_counter())[1])
        while not (painted.at and stored.done()):
            yield 0.02
        self.delays[name].append(painted.at - stored.result())
        yield 0.2


def _changes(window: Window) -> int:
    """Counts the starts and ends of frames so far. One that has succeeded had both."""
    counts = [job.frames for job in window.context.live.jobs.values()]
    return sum(2 * each["succeeded"] + each["running"] for each in counts)


def _measure() -> bool:
    application = start_application()
    with tempfile.TemporaryDirectory() as folder, cuefarm.connect(timeout=30) as farm:
        tour = Tour(QSettings(f"{folder}/gui.ini", QSettings.Format.IniFormat), farm)
        steps, finished = tour.steps(), []

        def advance() -> None:
            try:
                QTimer.singleShot(round(1000 * next(steps)), advance)
            except StopIteration:
                finished.append(True)
                QApplication.exit()
            except BaseException:
                QApplication.exit()
                raise

        application.setQuitOnLastWindowClosed(False)
        QTimer.singleShot(0, advance)
        application.exec()
    return bool(finished) and _report(tour)


def _report(tour: Tour) -> bool:
    """Prints each figure, also as a part of its limit. Returns whether all are within theirs."""
    ratios = []

    def line(name: str, value: float, limit: float, text: str) -> None:
        ratios.append(value / limit)
        click.echo(f"{name:32}{text:44}{ratios[-1]:.2f} of the limit")

    click.echo("\n".join(tour.notes))
    for phase, gaps in tour.stalls.gaps.items():
        if phase:
            work = max(tour.stalls.work[phase])
            text = f"longest stall {max(gaps) * 1000:.0f} ms, longest work {work * 1000:.0f} ms"
            line(phase, max(gaps), _STALL_LIMIT, text)
    for name, delays in tour.delays.items():
        text = (
            f"on screen in {max(delays):.2f} s at worst, median {statistics.median(delays):.2f} s"
        )
        line(name, max(delays), _DELAY_LIMIT, text)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    line("memory", peak_mb, _MEMORY_LIMIT_MB, f"{peak_mb:.0f} MB at its peak")
    return max(ratios) <= 1


@click.command()
@click.option("--config", type=click.Path(path_type=Path), help="Of a large farm that is running.")
def main(config: Path | None) -> None:
    if config:
        os.environ["CUEFARM_CONFIG"] = str(config)
        os.environ.setdefault("QT_QPA_PLATFORM", "xcb" if "DISPLAY" in os.environ else "offscreen")
        sys.exit(not _measure())
    with large_farm() as config:
        command = [sys.executable, "-m", "benchmarks.gui", "--config", str(config)]
        env = {name: value for name, value in os.environ.items() if not name.startswith("CUEFARM_")}
        sys.exit(subprocess.call(command, env=env))


if __name__ == "__main__":
    main()
