"""How a layer's range divides into the chunks that run. A chunk is known by its position.

Positions are stored, so the same layer must divide the same way in every release.
"""

import functools
from array import array
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cuefarm.model.spec import LayerSpec
from cuefarm.values.ranges import FrameRange
from cuefarm.values.templates import tokens_in

Positions = NDArray[np.int64]


class Chunks:
    """The chunks of one layer. Indexing by position gives a chunk's frame numbers.

    It never changes, so any thread may read it. Making one, or searching it, is for work that is
    off the dispatcher's loop.
    """

    __slots__ = ("_starts", "frames")

    def __init__(self, spec: LayerSpec, frames: FrameRange) -> None:
        self.frames = frames
        self._starts: range | array[int] = range(0, len(frames), spec.chunk)
        if spec.chunk > 1 and (tokens := tokens_in(spec.command)) & {"start", "end"}:
            any_step, numbers = "step" in tokens, frames.numbers
            if not (isinstance(numbers, range) and (any_step or abs(numbers.step) == 1)):
                self._starts = array("q", _starts_at_gaps(frames, spec.chunk, any_step))

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, position: int) -> list[int]:
        stop = None if position + 1 == len(self._starts) else self._starts[position + 1]
        return list(self.frames.numbers[self._starts[position] : stop])

    def number(self, position: int) -> int:
        """Returns the number that users know a chunk by, which is that of its first frame."""
        return self.frames[self._starts[position]]

    def numbers(self) -> NDArray[np.int64]:
        """Returns the number of each chunk."""
        return _as_array(self.frames.numbers)[_as_array(self._starts)]

    def bounds(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns the lowest frame of each chunk, and the highest."""
        frames, starts = _as_array(self.frames.numbers), _as_array(self._starts)
        return np.minimum.reduceat(frames, starts), np.maximum.reduceat(frames, starts)

    def ascending_frames(self) -> NDArray[np.int64]:
        return np.sort(_as_array(self.frames.numbers))

    def sizes(self) -> NDArray[np.int64]:
        """Returns how many frames each chunk has."""
        return np.diff(_as_array(self._starts), append=len(self.frames))

    def equals(self, other: "Chunks") -> bool:
        pairs = (self.frames.numbers, other.frames.numbers), (self._starts, other._starts)
        return all(a == b or np.array_equal(_as_array(a), _as_array(b)) for a, b in pairs)

    def containing(self, wanted: FrameRange) -> Positions:
        """Returns the positions, in order, of the chunks that hold any of these frames."""
        ours, _ = _in_common(self.frames, wanted)
        positions = np.sort(self._positions(ours))
        return positions[np.diff(positions, prepend=-1) > 0]

    def in_order_of(self, wanted: FrameRange) -> Positions:
        """Returns what `containing` does, but in the order in which the frames are named."""
        ours, theirs = _in_common(self.frames, wanted)
        positions = self._positions(ours[np.argsort(theirs)])
        return positions[np.sort(np.unique(positions, return_index=True)[1])]

    def paired_with(self, other: "Chunks", offset: int) -> tuple[Positions, Positions]:
        """Returns the positions on both sides of each frame N whose N + offset the other has."""
        ours, theirs = _in_common(self.frames, other.frames, offset)
        return self._positions(ours), other._positions(theirs)

    def _positions(self, indices: Positions) -> Positions:
        """Returns the position of the chunk that has each of these indices into the range."""
        if isinstance(self._starts, range):
            return indices // self._starts.step
        return np.searchsorted(_as_array(self._starts), indices, "right") - 1


def _in_common(
    ours: FrameRange, theirs: FrameRange, offset: int = 0
) -> tuple[Positions, Positions]:
    """Returns the indices into both ranges of each frame N of ours whose N + offset is theirs.

    The shorter range is looked up in the longer, whose length so costs nothing.
    """
    if len(ours) > len(theirs):
        return _in_common(theirs, ours, -offset)[::-1]
    wanted = _as_array(ours.numbers) + offset
    if isinstance(run := theirs.numbers, range):
        indices, remainders = np.divmod(wanted - run.start, run.step)
        found = (remainders == 0) & (indices >= 0) & (indices < len(run))
    else:
        ascending, order = _sorted(theirs)
        places = np.searchsorted(ascending, wanted).clip(max=len(order) - 1)
        indices, found = order[places], ascending[places] == wanted
    return np.flatnonzero(found), indices[found]


@functools.lru_cache(maxsize=4)
def _sorted(frames: FrameRange) -> tuple[NDArray[np.int64], Positions]:
    """Returns the frames in ascending order, and the index that each has in the range."""
    numbers = _as_array(frames.numbers)
    order = np.argsort(numbers)
    return numbers[order], order


def _as_array(numbers: "range | array[int]") -> NDArray[np.int64]:
    if isinstance(numbers, range):
        return np.arange(numbers.start, numbers.stop, numbers.step)
    return np.frombuffer(numbers, np.int64)


def _starts_at_gaps(frames: FrameRange, size: int, any_step: bool) -> Iterator[int]:
    """Yields where each chunk starts, ending one at every gap in the range.

    It is for commands that render from {start} to {end}, and so everything in between.
    """
    length, previous, step = size, 0, 0
    for index, frame in enumerate(frames):
        stride = frame - previous
        follows = stride == step if length > 1 else any_step or abs(stride) == 1
        if length < size and follows:
            length, step = length + 1, stride
        else:
            length = 1
            yield index
        previous = frame
