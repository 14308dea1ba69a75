"""Shows all of a job's frames in one table."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.live.causes import Causes
from cuegui_py.live.frames import CODES, Frame, Frames
from cuegui_py.live.job import LiveJob
from cuegui_py.verbs.frames import FRAMES, batches
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.basics import STRETCH, Label, button, choice, fill, refill, row, search_box
from cuegui_py.widgets.columns import Column, quantity, state_column
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.rows import Key
from cuegui_py.widgets.table import Table

_Values = Callable[[Frames], NDArray[Any]]


def _figure(
    title: str, name: str, format: Callable[[Any], str], spare: int = 0
) -> tuple[Column[Frame], _Values]:
    column: Column[Frame] = quantity(title, lambda f: getattr(f.last, name, None), format, "000")
    return replace(column, if_any=True, spare=spare), lambda frames: frames.figures[name]


def _host_ranks(frames: Frames) -> NDArray[Any]:
    ranks = np.argsort(np.argsort([*map(words.natural, frames.host_codes)])).astype(float)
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


def _columns(causes: Causes) -> list[tuple[Column[Frame], _Values]]:
    def note(frame: Frame) -> str:
        return causes.of(frame.place) or _note(frame)

    def note_order(frames: Frames) -> NDArray[Any]:
        places = causes.places()
        return np.where(places >= 0, places - len(causes.failures), frames.figures["note"])

    return [
        (Column("Layer", lambda f: f.layer, "0" * 9), lambda frames: frames.layer),
        (quantity("Frame", lambda f: f.number, str, "000000"), lambda frames: frames.number),
        (
            Column("Parameters", lambda f: f.parameters, "0" * 22, if_any=True),
            lambda frames: frames.number,
        ),
        (state_column(lambda f: f.state), lambda frames: frames.state),
        _figure("Progress", "progress", words.percent),
        _figure("Attempts", "attempts", words.number, 2),
        (Column("Host · GPUs", _where, "0" * 14, if_any=True), _host_ranks),
        (quantity("Time", lambda f: f.seconds, words.duration, "00m00s"), Frames.seconds),
        _figure("Memory", "max_memory_mib", words.size, 1),
        _figure("GPU memory", "max_gpu_memory_mib", words.size, 4),
        _figure("GPU busy", "gpu_duty", words.percent, 5),
        _figure("Exit", "exit_code", words.number, 3),
        (Column("Note", note, tone=lambda f: "bad" if f.state == "dead" else "quiet"), note_order),
    ]


class _FrameRows:
    """Filters and sorts the job's frames as arrays. A row's key is its frame's index."""

    def __init__(self, job: LiveJob, causes: Causes) -> None:
        self._job, self._causes = job, causes
        self.columns = _columns(causes)
        self.layer: int | None = None
        self.state: str | None = None
        self.search = ""
        self.cause: cuefarm.Failure | None = None
        self.only_layer: int | None = None
        """Like `cause`, it is set by a double click in another view, and not by the wrangler."""

    def record(self, key: int) -> Frame | None:
        return self._job.frames[key] if key < len(self._job.frames) else None

    def narrowed(self) -> NDArray[np.bool_]:
        """Returns which frames `cause` and `only_layer` let through."""
        frames = self._job.frames
        wanted = np.ones(len(frames), bool)
        if self.only_layer is not None:
            wanted &= frames.layer == self.only_layer
        if cause := self.cause:
            places = [n for n, each in enumerate(self._causes.failures) if each.id == cause.id]
            wanted &= np.isin(self._causes.places(), places)
        return wanted

    def arrange(self, by: Column[Frame] | None, descending: bool) -> list[Key]:
        frames, wanted = self._job.frames, self.narrowed()
        if self.layer is not None:
            wanted &= frames.layer == self.layer
        if self.state:
            wanted &= frames.state == CODES[self.state]
        if self.search:
            wanted &= self._found()
        indices = np.flatnonzero(wanted)
        for column, values in self.columns:
            if column is by:
                keys = values(frames)[indices].astype(float)
                indices = indices[np.argsort(-keys if descending else keys, kind="stable")]
        return list(indices.tolist())

    def _found(self) -> NDArray[np.bool_]:
        """Returns which frames are in the search's range or, if it is none, have its words."""
        frames = self._job.frames
        with suppress(cuefarm.InvalidInput):
            return frames.rendering(self.search, self._job.layers.values())
        hosts = [words.matches(self.search, name) for name in frames.host_codes]
        causes = [words.matches(self.search, each.cause) for each in self._causes.failures]
        by_cause = np.array([*causes, False])[self._causes.places()]
        return np.asarray(np.array(hosts)[frames.host] | by_cause)


class FrameTable(QWidget):
    """The table of the open job's frames, with its filters and buttons."""

    def __init__(self, context: ViewContext, causes: Causes) -> None:
        super().__init__()
        self._job = job = context.job
        self._rows = _FrameRows(job, causes)
        self.table = Table(
            "frames", [column for column, _ in self._rows.columns], self._rows, self._advice
        )
        self.layer = choice((), self._filter)
        self.state = choice(["Any state", *words.FRAME_STATES], self._filter)
        self.search = search_box("Frames, host or cause", self._filter, self)
        self.verbs = Verbs(
            context,
            self.table,
            FRAMES,
            lambda: batches(job, np.array(self.table.selected_keys(), int)),
        )
        tools = row(self.layer, self.state, self.search, STRETCH, *self.verbs.buttons())
        self.narrowing = Label(tone="warn")
        self.show_all = button("Show all", self._widen)
        self._notice = row(self.narrowing, self.show_all, STRETCH, margins=(10, 2))
        self._notice.hide()
        fill(self, tools, self._notice, self.table)
        causes.changed.connect(lambda: self.table.refresh(moved=bool(self._rows.cause)))
        self.table.selected.connect(self._on_selection)
        job.opened.connect(self._on_job)
        job.frame_chosen.connect(self._on_choice)
        job.changed.connect(self.table.refresh)
        job.states_changed.connect(
            lambda: self.table.refresh(moved=bool(self._rows.state or self._rows.cause))
        )

    def show_only(self, layer: str, cause: cuefarm.Failure | None = None) -> None:
        """Lists all the frames of a layer, or those that died of one cause, and says so."""
        self._rows.only_layer, self._rows.cause = self._job.frames.layers.index(layer), cause
        self.narrowing.say(f"Only {layer}" + (f", dead of: {cause.cause}" if cause else ""))
        self._notice.show()
        self.layer.setCurrentIndex(0)
        self.state.setCurrentIndex(0)
        self.search.clear()
        self._filter()

    def _widen(self) -> None:
        self._rows.only_layer = self._rows.cause = None
        self._notice.hide()
        self.table.rearrange()

    def _advice(self) -> str:
        if not self._job.info:
            return self._job.trouble
        rows = self._rows
        filters = {
            f"the state “{rows.state}”": rows.state,
            f"the layer “{self.layer.currentText()}”": rows.layer is not None,
            f"the search “{rows.search}”": rows.search,
        }
        if chosen := " and ".join(filter(filters.get, filters)):
            return f"No frame matches {chosen}. Clear that above."
        return "No frame is dead of that cause now."

    def _on_job(self) -> None:
        refill(self.layer, ["Any layer", *self._job.layers])
        self._rows.layer = self._rows.only_layer = self._rows.cause = None
        self._notice.hide()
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
        if self._job.chosen is not None and self._job.chosen != self.table.chief_key():
            if not self._rows.narrowed()[self._job.chosen]:
                self._widen()
            self.table.select(self._job.chosen)
