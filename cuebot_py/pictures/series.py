"""The statistics of one output's pictures as arrays, and which pictures are neighbours."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]

NONE = -1
"""Stands for a neighbour that is not there."""

_REACH = 2
"""A neighbour is at most so many places away, so that one dead frame hides nothing beside it."""


@dataclass(frozen=True, slots=True)
class Series:
    """The readable pictures of one of a layer's outputs, in the order of their frames' numbers."""

    frames: Indices
    places: Indices
    """Where each is among the frames that have, or may yet have, a picture worth comparing."""
    widths: Indices
    heights: Indices
    means: NDArray[np.float64]
    peaks: NDArray[np.float64]
    mattes: Mask
    signatures: NDArray[np.uint8]
    length: int
    """How many such places there are."""

    def __len__(self) -> int:
        return len(self.frames)

    def without(self, dropped: Mask) -> "Series":
        """Takes pictures out, so that those on either side of them become neighbours."""
        if not dropped.any():
            return self
        arrays: dict[str, Any] = {
            each.name: getattr(self, each.name)[~dropped] for each in fields(self)[:-1]
        }
        arrays["places"] -= np.cumsum(dropped)[~dropped]
        return replace(self, **arrays, length=self.length - int(dropped.sum()))

    def beside(self, indices: Indices, direction: int) -> Indices:
        """Returns each picture's neighbour on one side, or `NONE`."""
        others = indices + direction
        exists = (indices != NONE) & (others >= 0) & (others < len(self))
        is_near = abs(self.places[others * exists] - self.places[indices]) <= _REACH
        return np.where(exists & is_near, others, NONE)
