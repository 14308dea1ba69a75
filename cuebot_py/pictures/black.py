"""Tells pictures that are black by accident from fades, cuts to black and empty mattes."""

import re

import numpy as np

from cuebot_py.pictures.series import NONE, Indices, Mask, Series

_BLACK = 2.5 / 255
"""The brightest value in a black picture, which leaves room for dithering."""
_DIM = 0.08
_FADING = 0.8
"""The last picture of a fade has at most this part of the light of the one before it."""
_FLICKER = 2
"""So few black pictures in a row are taken for no cut, and for nothing that a matte does."""
_ENOUGH = 50
"""So many pictures, if all are black, are not only the start of a fade."""
_MATTE_WORDS = re.compile(
    r"matte|mask|holdout|alpha|shadow|crypto|emis|(?<![a-z])(id|aov|emit|depth)(?![a-z])", re.I
)


def is_black(series: Series) -> Mask:
    return series.peaks <= _BLACK


def suggests_matte(*names: str) -> bool:
    return any(map(_MATTE_WORDS.search, names))


def black_by_accident(series: Series, may_be_empty: bool) -> Mask:
    """Returns the black pictures that nothing explains.

    `may_be_empty` says that these are a matte or a further pass, as far as their names show.
    """
    black = is_black(series)
    if not black.any():
        return black
    may_be_empty = may_be_empty or bool(series.mattes.mean() > 0.5)
    if black.all():
        return black & (not may_be_empty and len(series) >= min(series.length, _ENOUGH))
    firsts, lasts = _runs(series, black)
    at_start, at_end = series.places[firsts] == 0, series.places[lasts] == series.length - 1
    is_sudden = (_is_sudden(series, firsts, -1) | at_start) & (
        _is_sudden(series, lasts, 1) | at_end
    )
    is_short, is_inside = lasts - firsts < _FLICKER, ~(at_start | at_end)
    if may_be_empty or black.mean() > 0.5:
        is_odd = is_sudden & is_short & is_inside
    else:
        is_odd = is_sudden & (is_short | is_inside)
    found = np.zeros_like(black)
    found[black] = np.repeat(is_odd, lasts - firsts + 1)
    return found


def _runs(series: Series, black: Mask) -> tuple[Indices, Indices]:
    """Returns the first and the last picture of each run of black neighbours."""
    indices = np.flatnonzero(black)
    before, after = series.beside(indices, -1), series.beside(indices, 1)
    return indices[(before == NONE) | ~black[before]], indices[(after == NONE) | ~black[after]]


def _is_sudden(series: Series, ends: Indices, direction: int) -> Mask:
    """Returns whether the light beside each end of a run is known to go out at once."""
    near = series.beside(ends, direction)
    far = series.beside(near, direction)
    is_last = series.places[near] == (0 if direction < 0 else series.length - 1)
    is_steady = (far != NONE) & (series.means[near] > _FADING * series.means[far])
    return np.asarray((near != NONE) & (series.peaks[near] > _DIM) & (is_steady | is_last))
