"""Puts the rules together: which of a series' pictures are odd, and in what words."""

from collections import defaultdict

import numpy as np

from cuebot_py.pictures.black import black_by_accident
from cuebot_py.pictures.jumps import jumps
from cuebot_py.pictures.series import Series


def compare(series: Series, may_be_empty: bool) -> dict[int, dict[str, str]]:
    """Returns, by frame, each problem and a few words about it.

    What is black or of another size is left out of the search for jumps, which it would mislead.
    """
    found: dict[int, dict[str, str]] = defaultdict(dict)
    if not len(series):
        return {}
    sizes = series.widths << 32 | series.heights
    middle = np.argsort(sizes)[len(sizes) // 2]  # which has the size of most, if there is one
    if (is_usual := sizes == sizes[middle]).mean() > 0.5:
        usual = f"most are {series.widths[middle]} x {series.heights[middle]}"
        for index in np.flatnonzero(~is_usual):
            own = f"it is {series.widths[index]} x {series.heights[index]}"
            found[int(series.frames[index])]["size"] = f"{own}, and {usual}"
    else:
        is_usual[:] = True
    black = black_by_accident(series, may_be_empty)
    for frame in series.frames[black].tolist():
        found[frame]["black"] = "it is black, with no fade or cut to explain it"
    series = series.without(black | ~is_usual)
    for index in np.flatnonzero(jumps(series)):
        before, frame, after = series.frames[index - 1 : index + 2].tolist()
        found[frame]["jump"] = f"it differs from frames {before} and {after}, which agree"
    return dict(found)
