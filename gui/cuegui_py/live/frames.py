"""Keeps one job's frames as arrays, so that 100,000 of them sort and filter in milliseconds."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import cuefarm
from cuefarm.values.ranges import FrameRange
from cuegui_py.words import FRAME_STATES, note, pairs, seconds_so_far

Indices = NDArray[np.intp]

FIGURES = (
    "progress",
    "attempts",
    "run_seconds",
    "max_memory_mib",
    "max_gpu_memory_mib",
    "gpu_duty",
    "exit_code",
)
_SPAN = re.compile(r"(-?\d{1,10})\s*-\s*(-?\d{1,10})")
CODES = {state: code for code, state in enumerate(FRAME_STATES)}


def numbers_in(text: str) -> NDArray[np.int64]:
    """Returns the frames of a range, in the syntax of the command line."""
    numbers = FrameRange.parse(text).numbers
    if isinstance(numbers, range):
        return np.arange(numbers.start, numbers.stop, numbers.step, dtype=np.int64)
    return np.array(numbers, np.int64)


class Frame(NamedTuple):
    """One frame, as it is read out of the arrays."""

    layer: str
    number: int
    state: str
    last: cuefarm.FrameInfo | None
    """Its record, with the figures of its latest attempt, if the stream has sent one."""
    parameters: str = ""
    """Those of a task of Open Job Description."""
    place: int = 0
    """Its index among the job's frames."""

    @property
    def title(self) -> str:
        return f"Frame {self.number} of {self.layer}{self.parameters and ': '}{self.parameters}"

    @property
    def seconds(self) -> float | None:
        if self.last and self.state == self.last.state == "running":
            return seconds_so_far(self.last)
        return self.last.run_seconds if self.last else None


class Frames:
    """A job's frames, as an array for each field.

    A frame's index is its place by layer and then by number.
    """

    def __init__(
        self,
        layers: Sequence[str],
        states: Iterable[cuefarm.FramesInState],
        tasks: Mapping[str, cuefarm.Tasks] | None = None,
    ) -> None:
        states, self.tasks = list(states), tasks or {}
        numbers: dict[str, list[NDArray[np.int64]]] = defaultdict(list)
        for group in states:
            numbers[group.layer].append(np.array(group.frames, np.int64))
        by_layer = [np.sort(np.concatenate(numbers[name])) for name in layers]
        ends = np.cumsum([len(each) for each in by_layer], dtype=int).tolist()
        self.layers = list(layers)
        self.spans = {
            name: slice(end - len(each), end)
            for name, each, end in zip(layers, by_layer, ends, strict=True)
        }
        self.number = np.concatenate([np.zeros(0, np.int64), *by_layer])
        self.layer = np.repeat(np.arange(len(layers)), [len(each) for each in by_layer])
        self.state = np.zeros(len(self.number), np.uint8)
        self.figures = {
            name: np.full(len(self.number), np.nan) for name in (*FIGURES, "note", "started")
        }
        self.host = np.zeros(len(self.number), np.int32)
        self.host_codes = {"": 0}
        self._last: dict[int, cuefarm.FrameInfo] = {}
        self.update(states, ())

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, index: int) -> Frame:
        layer, state = self.layers[self.layer[index]], FRAME_STATES[self.state[index]]
        tasks = self.tasks.get(layer)
        text = pairs(tasks.at(int(index) - self.spans[layer].start)) if tasks else ""
        return Frame(layer, int(self.number[index]), state, self._last.get(index), text, index)

    def find(self, layer: str, numbers: Sequence[int] | NDArray[np.int64]) -> Indices:
        """Returns the indices of a layer's frames with these numbers.

        A number inside a chunk finds that chunk.
        """
        span = self.spans[layer]
        after: Indices = np.searchsorted(self.number[span], numbers, "right")
        return np.asarray(span.start + np.maximum(after - 1, 0))

    def rendering(self, text: str, layers: Iterable[cuefarm.LayerInfo]) -> NDArray[np.bool_]:
        """Returns which frames render any of a range. A chunk does by any of its frames."""
        if ends := _SPAN.fullmatch(text):  # which may be wider than a range can be
            low, high = sorted((int(ends[1]), int(ends[2])))
            wanted = None
        else:
            wanted = numbers_in(text)

        def among(numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
            if wanted is None:
                return (low <= numbers) & (numbers <= high)
            return np.isin(numbers, wanted)

        found = among(self.number)
        for layer in (each for each in layers if each.chunk > 1):
            rendered = numbers_in(layer.range)
            found[self.find(layer.name, rendered[among(rendered)])] = True
        return found

    def seconds(self) -> NDArray[np.float64]:
        so_far = time.time() - self.figures["started"]
        return np.where(self.state == CODES["running"], so_far, self.figures["run_seconds"])

    def parked_in(self, layer: str) -> int:
        return int(np.count_nonzero(self.state[self.spans[layer]] == CODES["parked"]))

    def most_telling(self) -> int:
        """Returns the frame whose log is most likely wanted: a dead, held or running one."""
        found = (np.flatnonzero(self.state == CODES[s]) for s in ("dead", "held", "running"))
        return next((int(each[0]) for each in found if each.size), 0)

    def update(
        self, states: Iterable[cuefarm.FramesInState], infos: Iterable[cuefarm.FrameInfo]
    ) -> bool:
        """Takes in the stream's news, and returns whether any frame's state has changed."""
        moved = False
        for group in states:
            moved = True
            code = CODES.get(group.state, CODES["waiting"])
            self.state[self.find(group.layer, group.frames)] = code
        by_layer = defaultdict(list)
        for info in infos:
            by_layer[info.layer].append(info)
        for layer, listed in by_layer.items():
            indices, hosts = self.find(layer, [info.frame for info in listed]), self.host_codes
            self._last.update(zip(indices.tolist(), listed, strict=True))
            self.host[indices] = [hosts.setdefault(info.host or "", len(hosts)) for info in listed]
            for name in FIGURES:
                self.figures[name][indices] = np.array([getattr(i, name) for i in listed], float)
            self.figures["note"][indices] = [0 if note(info) else np.nan for info in listed]
            self.figures["started"][indices] = [_start_if_never_parked(info) for info in listed]
            moved |= self._mark_parked(indices, np.array([info.parked for info in listed]))
        return moved

    def _mark_parked(self, indices: Indices, parked: NDArray[np.bool_]) -> bool:
        """Tells parked frames from running ones, which the stream's states do not.

        Returns whether any has changed.
        """
        old, new = self.state[indices], np.where(parked, CODES["parked"], CODES["running"])
        changed = ((old == CODES["running"]) | (old == CODES["parked"])) & (old != new)
        self.state[indices[changed]] = new[changed]
        return bool(changed.any())


def _start_if_never_parked(info: cuefarm.FrameInfo) -> float:
    return info.started_at.timestamp() + (info.parked_seconds or 0) if info.started_at else np.nan
