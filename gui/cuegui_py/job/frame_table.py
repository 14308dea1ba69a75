"""Shows all of a job's frames in one table."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtWidgets import QWidget

from cuegui_py import words
from cuegui_py.live.frames import CODES, Frame, Frames
from cuegui_py.live.job import LiveJob
from cuegui_py.verbs.frames import FRAMES, batches
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.basics import STRETCH, choice, fill, refill, row, search_box
from cuegui_py.widgets.columns import Column, quantity, state_column
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.rows import Key
from cuegui_py.widgets.table import Table

_RANGE = re.compile(r"(-?\d{1,10})(?:\s*-\s*(-?\d{1,10}))?")

_Values = Callable[[Frames], NDArray[Any]]


def _figure(title: str, name: str, format: Callable[[Any], str]) -> tuple[Column[Frame], _Values]:
    column: Column[Frame] = quantity(title, lambda f: getattr(f.last, name, None), format, "000")
    return column, lambda frames: frames.figures[name]


def _host_ranks(frames: Frames) -> NDArray[Any]:
    ranks = np.argsort(np.argsort(list(frames.host_codes))).astype(float)
    ranks[0] = np.nan
    return np.asarray(ranks[frames.host])


def _where(frame: Frame) -> str:
    if not (frame.last and frame.last.host):
        return ""
    cards = words.cards_of(frame.last)
    return f"{frame.last.host} · {cards}" if cards else frame.last.host


def _note(frame: Frame) -> str:
    if not frame.last:
        return ""
    chunk = f"frames {frame.last.chunk}" if frame.last.chunk != str(frame.number) else ""
    return words.note(frame.last) or chunk


_COLUMNS: list[tuple[Column[Frame], _Values]] = [
    (Column("Layer", lambda f: f.layer, "0" * 9), lambda frames: frames.layer),
    (quantity("Frame", lambda f: f.number, str, "000000"), lambda frames: frames.number),
    (Column("Parameters", lambda f: f.parameters, "0" * 22), lambda frames: frames.number),
    (state_column(lambda f: f.state), lambda frames: frames.state),
    _figure("Progress", "progress", words.percent),
    _figure("Attempts", "attempts", words.number),
    (Column("Host · GPUs", _where, "0" * 14), _host_ranks),
    (quantity("Time", lambda f: f.seconds, words.duration, "00m00s"), Frames.seconds),
    _figure("Memory", "max_memory_mib", words.size),
    _figure("GPU memory", "max_gpu_memory_mib", words.size),
    _figure("GPU busy", "gpu_duty", words.percent),
    _figure("Exit", "exit_code", words.number),
    (Column("Note", _note, "0" * 5, tone=lambda f: "quiet"), lambda frames: frames.figures["note"]),
]
_PARAMETERS = 2
"""The place of the column that only some jobs have."""


class _FrameRows:
    """Filters and sorts the job's frames as arrays. A row's key is its frame's index."""

    def __init__(self, job: LiveJob) -> None:
        self._job = job
        self.layer: int | None = None
        self.state: str | None = None
        self.search = ""

    def record(self, key: int) -> Frame | None:
        return self._job.frames[key] if key < len(self._job.frames) else None

    def arrange(self, by: Column[Frame] | None, descending: bool) -> list[Key]:
        frames = self._job.frames
        wanted = np.ones(len(frames), bool)
        if self.layer is not None:
            wanted &= frames.layer == self.layer
        if self.state:
            wanted &= frames.state == CODES[self.state]
        if match := _RANGE.fullmatch(self.search):
            low, high = sorted((int(match[1]), int(match[2] or match[1])))
            wanted &= (low <= frames.number) & (frames.number <= high)
        elif self.search:
            hosts = [words.matches(self.search, name) for name in frames.host_codes]
            wanted &= np.array(hosts)[frames.host]
        indices = np.flatnonzero(wanted)
        for column, values in _COLUMNS:
            if column is by:
                keys = values(frames)[indices].astype(float)
                indices = indices[np.argsort(-keys if descending else keys, kind="stable")]
        return list(indices.tolist())


class FrameTable(QWidget):
    """The table of the open job's frames, with its filters and buttons."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job = job = context.job
        self._rows = _FrameRows(job)
        self.table = Table("frames", [column for column, _ in _COLUMNS], self._rows, self._advice)
        self.layer = choice((), self._filter)
        self.state = choice(["Any state", *words.FRAME_STATES], self._filter)
        self.search = search_box("Frames or host", self._filter, self)
        self.verbs = Verbs(
            context,
            self.table,
            FRAMES,
            lambda: batches(job, np.array(self.table.selected_keys(), int)),
        )
        tools = row(self.layer, self.state, self.search, STRETCH, *self.verbs.buttons())
        fill(self, tools, self.table)
        self.table.hideColumn(_PARAMETERS)
        self.table.selected.connect(self._on_selection)
        job.opened.connect(self._on_job)
        job.frame_chosen.connect(self._on_choice)
        job.changed.connect(self.table.refresh)
        job.states_changed.connect(lambda: self.table.refresh(moved=bool(self._rows.state)))

    def show_only(self, layer: str, state: str | None) -> None:
        self.layer.setCurrentIndex(self._job.frames.layers.index(layer) + 1)
        self.state.setCurrentIndex(CODES[state] + 1 if state else 0)

    def _advice(self) -> str:
        return "No frame matches. Clear the filters above." if self._job.info else self._job.trouble

    def _on_job(self) -> None:
        refill(self.layer, ["Any layer", *self._job.layers])
        self._rows.layer = None
        self.table.setColumnHidden(_PARAMETERS, not self._job.frames.tasks)
        self.table.reset_rows()

    def _filter(self) -> None:
        layer, state = self.layer.currentIndex(), self.state.currentIndex()
        self._rows.layer = layer - 1 if layer > 0 else None
        self._rows.state = words.FRAME_STATES[state - 1] if state else None
        self._rows.search = self.search.text().strip()
        self.table.rearrange()

    def _on_selection(self) -> None:
        if isinstance(key := self.table.chief_key(), int) and key < len(self._job.frames):
            self._job.choose(key)

    def _on_choice(self) -> None:
        if self._job.chosen not in (None, self.table.chief_key()):
            self.table.select(self._job.chosen)
