"""Finds the pictures that differ from both their neighbours, while those agree.

A difference counts only if it is well above what the pictures around it differ by anyway. That is
what keeps noise, cuts, fast moves and the turning point of a bounce from being taken for one.
"""

import numpy as np
from numpy.typing import NDArray

from cuebot_py.pictures.black import is_black
from cuebot_py.pictures.series import NONE, Indices, Mask, Series
from cuefarm.model.pictures import GRID_BYTES, PALETTE_BYTES

_LEAST_CHANGE = np.array([[0.03], [0.08]]) * 255
"""For the whole picture, and for the part of it that changes most."""
_WORST_CELLS = 2
_OVER_NEIGHBOURS = 3
"""How many times the difference between its neighbours a jump is, at least."""
_OVER_MOTION = 2
"""The same for the difference between a neighbour and the picture beyond it."""
_STEPS_AROUND = 6
_AGREEING = 0.1 * 255
_FURTHEST_FRAMES = 10
"""Neighbours that are further away may agree by chance, as in a cycle, so more of them must."""
_BLOCK = 4096

_Differences = NDArray[np.float64]


def jumps(series: Series) -> Mask:
    found = np.zeros(len(series), bool)
    black = is_black(series)
    for first in range(0, len(series), _BLOCK):
        at = np.arange(first, min(first + _BLOCK, len(series)))
        before, after = series.beside(at, -1), series.beside(at, 1)
        # What is black has its own rule, and a matte may show something for one frame.
        is_judged = (
            (before != NONE) & (after != NONE) & ~black[at] & ~(black[before] & black[after])
        )
        at, before, after = at[is_judged], before[is_judged], after[is_judged]
        found[at] = _are_jumps(series, before, at, after)
    return found


def _are_jumps(series: Series, before: Indices, at: Indices, after: Indices) -> Mask:
    earlier, later = series.beside(before, -1), series.beside(after, 1)
    own = np.minimum(_differences(series, at, before), _differences(series, at, after))
    across = _differences(series, before, after)
    # The calmer side counts, since the other may have a cut or a second bad picture.
    motion = np.fmin(_differences(series, before, earlier), _differences(series, after, later))
    usual = np.fmax(_OVER_NEIGHBOURS * across, _OVER_MOTION * motion)
    stands_out = (own > np.maximum(_LEAST_CHANGE, usual)).any(axis=0)
    if (few := np.flatnonzero(stands_out)).size:
        usual = np.fmax(usual[:, few], _OVER_NEIGHBOURS * _unrest(series, before[few], after[few]))
        stands_out[few] = (own[:, few] > np.maximum(_LEAST_CHANGE, usual)).any(axis=0)
    is_new = _has_new_colour(series, at, before, after, earlier, later)
    frames = series.frames
    is_near = (
        np.maximum(frames[at] - frames[before], frames[after] - frames[at]) <= _FURTHEST_FRAMES
    )
    has_more = (earlier != NONE) & (later != NONE)
    return np.asarray((stands_out | is_new) & (across[0] < _AGREEING) & (is_near | has_more))


def _unrest(series: Series, before: Indices, after: Indices) -> _Differences:
    """Returns the median step between the pictures around. In a shake, one step tells little."""
    steps = []
    for ours, direction in ((before, -1), (after, 1)):
        for _ in range(_STEPS_AROUND):
            theirs = series.beside(ours, direction)
            steps.append(_differences(series, ours, theirs))
            ours = theirs
    middle = (np.isfinite(steps).sum(axis=0, keepdims=True) - 1) // 2
    return np.asarray(np.take_along_axis(np.sort(steps, axis=0), middle, axis=0)[0])  # NaN is last


def _differences(series: Series, ours: Indices, theirs: Indices) -> _Differences:
    """Returns how much pairs of pictures differ, as a whole and at worst. Without a pair, NaN."""
    a, b = (series.signatures[each, :GRID_BYTES] for each in (ours, theirs))
    channels = np.maximum(a, b) - np.minimum(a, b)
    cells = np.maximum(np.maximum(channels[:, 0::3], channels[:, 1::3]), channels[:, 2::3])
    worst = np.sort(cells, axis=1, kind="stable")[:, -_WORST_CELLS:]
    return np.where(theirs == NONE, np.nan, [cells.mean(axis=1), worst.mean(axis=1)])


def _has_new_colour(
    series: Series, at: Indices, before: Indices, after: Indices, earlier: Indices, later: Indices
) -> Mask:
    """Returns whether a main colour is near none around it. This sees a lost texture in motion."""
    main, near = (
        series.signatures[:, GRID_BYTES:-PALETTE_BYTES],
        series.signatures[:, -PALETTE_BYTES:],
    )
    # A colour that each of the further pictures has is one that blinks.
    blinking = near[np.where(earlier == NONE, later, earlier)]
    blinking &= near[np.where(later == NONE, earlier, later)]
    blinking[(earlier == NONE) & (later == NONE)] = 0
    return np.asarray((main[at] & ~(near[before] | near[after] | blinking)).any(axis=1))
