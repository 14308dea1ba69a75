"""How a layer's range divides into the chunks that run. A chunk is known by its position.

Positions are stored, so the same layer must divide the same way in every release.
"""

import bisect
from collections.abc import Iterator, Sequence

from cuefarm.model.spec import LayerSpec
from cuefarm.values.ranges import FrameRange
from cuefarm.values.templates import tokens_in


class Chunks:
    """The chunks of one layer. Indexing by position gives a chunk's frame numbers."""

    __slots__ = ("frames", "starts")

    def __init__(self, spec: LayerSpec, frames: FrameRange) -> None:
        self.frames = frames
        self.starts: Sequence[int] = range(0, len(frames), spec.chunk)
        if spec.chunk > 1 and (tokens := tokens_in(spec.command)) & {"start", "end"}:
            any_step = "step" in tokens
            first, *others = frames.runs
            if others or not (any_step or abs(first.step) == 1):
                self.starts = list(_starts_at_gaps(frames, spec.chunk, any_step))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, position: int) -> list[int]:
        last = position + 1 == len(self.starts)
        stop = len(self.frames) if last else self.starts[position + 1]
        return [self.frames[index] for index in range(self.starts[position], stop)]

    def number(self, position: int) -> int:
        """Returns the number that users know a chunk by, which is that of its first frame."""
        return self.frames[self.starts[position]]

    def containing(self, wanted: FrameRange) -> list[int]:
        """Returns the positions, in order, of the chunks that hold any of these frames."""
        return sorted({bisect.bisect(self.starts, index) - 1 for index in self._indices(wanted)})

    def in_order_of(self, wanted: FrameRange) -> Iterator[int]:
        """Yields positions as `containing` does, but in the order in which the frames are named."""
        indices = {self.frames[index]: index for index in self._indices(wanted)}
        return (bisect.bisect(self.starts, indices[n]) - 1 for n in wanted if n in indices)

    def _indices(self, wanted: FrameRange) -> Iterator[int]:
        numbers = set(wanted)
        offset = 0
        for run in self.frames.runs:
            fewer = numbers if len(numbers) < len(run) else run
            yield from (offset + run.index(n) for n in fewer if n in run and n in numbers)
            offset += len(run)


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
