"""What wranglers have made of a layer's frames, kept so that a million cost as little as one.

A decision writes no row for a frame. It is stored as one byte for each frame of the layer, which
overrides the rows that are older than it.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cuebot_py.core.chunks import Positions

Mask = NDArray[np.bool_]
"""Whether each frame of a layer is meant."""

UNDECIDED = 255


@dataclass(slots=True)
class Decisions:
    """The state that a wrangler last gave each frame of a layer, until the frame next changes."""

    count: int = 0
    """How many decisions there have been, by which a frame's row is dated."""
    states: bytearray = field(default_factory=bytearray)
    """A state or `UNDECIDED` for each frame. It is empty before the first decision."""

    def add(self, chosen: Mask, state: int) -> None:
        self.count += 1
        self.states = self.states or bytearray([UNDECIDED]) * len(chosen)
        np.frombuffer(self.states, np.uint8)[chosen] = state

    def stands(self, position: int) -> bool:
        """Returns whether the frame has its state from a decision."""
        return bool(self.states) and self.states[position] != UNDECIDED

    def overrides(self, position: int, count_then: int) -> bool:
        """Returns whether a decision about the frame has come since its row was written."""
        return count_then < self.count and self.stands(position)

    def not_overridden(self, positions: Positions, count_then: int) -> Positions:
        """Returns those of the positions for which `overrides` is false."""
        if count_then >= self.count:
            return positions
        return positions.compress(np.frombuffer(self.states, np.uint8)[positions] == UNDECIDED)

    def take_back(self, position: int) -> bool:
        """Ends the decision about a frame that changes, and returns whether there was one."""
        if stood := self.stands(position):
            self.states[position] = UNDECIDED
        return stood
