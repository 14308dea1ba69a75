"""Tells pictures that are black by accident from fades, cuts to black and empty mattes."""

import re

import numpy as np

from cuebot_py.pictures.series import NONE, Indices, Mask, Series

_BLACK = 2.5 / 255
"""The brightest value in a black picture, which leaves room for dithering."""
_DIM = 0.08
_FADING = 0.8
"""The last picture of a fade has at most this part of the light of the one before it."""
_QUICKENING = 0.9
"""This part is enough if the light was already falling. A film curve flattens a short fade."""
_FLICKER = 2
"""So few black pictures in a row are taken for no cut, and for nothing that a matte does."""
_ENOUGH = 50
"""So many pictures, if all are black, are not only the start of a fade."""
_MATTE_WORDS = re.compile(
    r"matte|mask|holdout|alpha|shadow|crypto|emiss|(?<![a-z])(id|aov|emit|depth)(?![a-z])", re.I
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
    sudden_before, rising_before = _approach(series, firsts, -1)
    sudden_after, rising_after = _approach(series, lasts, 1)
    is_sudden = (sudden_before | at_start) & (sudden_after | at_end)
    is_short, is_inside = lasts - firsts < _FLICKER, ~(at_start | at_end)
    if may_be_empty or black.mean() > 0.5:
        is_odd = is_sudden & is_short & is_inside
    else:
        # Light that rises towards it shows that it is amid a fade, and not at the end of one.
        is_odd = (is_sudden & (is_short | is_inside)) | (is_short & (rising_before | rising_after))
    found = np.zeros_like(black)
    found[black] = np.repeat(is_odd, lasts - firsts + 1)
    return found


def _runs(series: Series, black: Mask) -> tuple[Indices, Indices]:
    """Returns the first and the last picture of each run of black neighbours."""
    indices = np.flatnonzero(black)
    before, after = series.beside(indices, -1), series.beside(indices, 1)
    return indices[(before == NONE) | ~black[before]], indices[(after == NONE) | ~black[after]]


def _approach(series: Series, ends: Indices, direction: int) -> tuple[Mask, Mask]:
    """Returns whether the light beside each end is known to go out at once, and to be rising."""
    near = series.beside(ends, direction)
    far = series.beside(near, direction)
    farther = series.beside(far, direction)
    last, second, third = (
        np.where(x == NONE, np.nan, series.means[x]) for x in (near, far, farther)
    )
    is_quickening = (last <= _QUICKENING * second) & (second < 0.98 * third)
    is_steady = (last > _FADING * second) & ~is_quickening
    is_alone = series.places[near] == (0 if direction < 0 else series.length - 1)
    is_lit = (near != NONE) & (series.peaks[near] > _DIM)
    is_rising = (second < _QUICKENING * last) & (series.peaks[far] > _BLACK)
    return is_lit & (is_steady | is_alone), is_lit & is_rising
