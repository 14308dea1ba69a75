"""The rules that compare pictures, on the statistics of real files."""

import numpy as np
import pytest

from cuebot_py.pictures.comparison import compare
from cuebot_py.pictures.series import Series
from cuefarm.model.pictures import PictureFile
from rqd_py.pictures.inspection import inspect
from tests.support.pictures import landscape, write_picture

LIT, BLACK, PINK = landscape(), np.zeros((54, 96, 3)), (1, 0, 1)
LOST = landscape(colour=PINK)


def matte(x):
    return (landscape(ball=(x, 27), colour=(9, 9, 9)) > 1) * 1.0


@pytest.fixture
def findings(tmp_path):
    """Takes the pixels of each frame of a range, or None for one that has yet to be rendered."""

    def find(pictures, step=1, may_be_empty=False, name="a.png"):
        places, found = [n for n, each in enumerate(pictures) if each is not None], []
        for place in places:
            write_picture(tmp_path / name, pictures[place], "uint8" if "png" in name else "half")
            found.append(inspect(PictureFile(1, 0, str(tmp_path / name))).statistics)
        names = "width", "height", "mean", "peak", "is_matte"
        series = Series(
            1 + step * np.array(places),
            np.array(places),
            *(np.array([getattr(each, key) for each in found]) for key in names),
            np.array([np.frombuffer(each.signature, np.uint8) for each in found]),
            len(pictures),
        )
        return {frame: " ".join(x) for frame, x in compare(series, may_be_empty).items()}

    return find


CLEAN = {
    "a fade out, a hold and a fade in": [LIT * x / 4 for x in (4, 4, 3, 2, 1, 0, 0, 1, 2, 3, 4)],
    "a dip through black": [LIT * x / 3 for x in (3, 3, 2, 1, 0, 1, 2, 3)],
    "a fade in from the first frame": [LIT * x / 8 for x in range(8)],
    "a fade out, and a cut in": [LIT, LIT * 0.66, LIT * 0.33, BLACK, LIT, LIT, LIT],
    "a shake": [landscape(x) for x in (0, 4, -2, 3, 0.5, 0, 7, 0.2, 0.6, -4, 1, -3, 2)],
    "a cut to black": [LIT] * 5 + [BLACK] * 3,
    "a cut": [landscape(n) for n in range(4)] + [landscape(n, seed=1) for n in range(4)],
    "a cut after the first frame": [landscape(seed=1), LIT, LIT, LIT],
    "a shot of two frames": [LIT] * 3 + [landscape(seed=1)] * 2 + [LIT] * 3,
    "noise": [landscape(n / 100, noise=0.6) for n in range(12)],
    "a whip pan": [landscape(n * 37) for n in range(30)],
    "a bounce": [landscape(ball=(48, 45 - abs(n) * 12)) for n in range(-3, 4)],
    "a fast ball": [landscape(ball=(n * 30 - 50, 20)) for n in range(8)],
    "a strobe": [LIT, LIT * 0.5] * 4,
    "a matte whose object leaves and returns": [matte(x) for x in (70, 85, 100, 115, 115, 100, 85)],
    "a matte that is mostly empty": [BLACK] * 4 + [matte(40)] + [BLACK] * 4,
    "a fade in, of which the first, middle and last are done": [BLACK, *[None] * 3, LIT] * 1
    + [None] * 3
    + [LIT],
    "two sizes, neither of most": [LIT, LIT, LIT[:27], LIT[:27]],
}


@pytest.mark.parametrize("name", ["a.png", "a.exr"])
@pytest.mark.parametrize("sequence", CLEAN)
def test_what_is_meant_raises_no_warning(findings, sequence, name):
    assert findings(CLEAN[sequence], name=name) == {}


@pytest.mark.parametrize(
    ("pictures", "expected"),
    [
        ([LIT, LIT, BLACK, LIT, LIT], {3: "black"}),
        ([BLACK, LIT, LIT, LIT, BLACK], {1: "black", 5: "black"}),
        ([LIT] * 3 + [BLACK] * 3 + [LIT] * 3, dict.fromkeys([4, 5, 6], "black")),
        ([BLACK] * 3, dict.fromkeys([1, 2, 3], "black")),
        ([LIT, LIT, None, BLACK, LIT, LIT], {4: "black"}),
        ([LIT, LIT, BLACK, LIT, BLACK, LIT, LIT], {3: "black", 5: "black"}),
        ([LIT * x / 6 for x in (6, 5, 4, 0, 2, 1, 0, 0)], {4: "black"}),
        ([LIT, LIT[:27], LIT, LIT], {2: "size"}),
        ([LIT, LOST, LIT], {2: "jump"}),
        ([LIT, LIT, LIT * 0.8, LIT, LIT], {3: "jump"}),
        ([LIT, LIT, landscape(ball=(-99, 0)), LIT, LIT], {3: "jump"}),
        ([LIT, LIT, LIT, LOST, LIT, LOST, LIT, LIT, LIT], {4: "jump", 6: "jump"}),
        ([LIT, LIT, LIT, BLACK, LOST, LIT, LIT], {4: "black", 5: "jump"}),
        ([landscape(n / 100, noise=0.3) * (0.7 if n == 3 else 1) for n in range(7)], {4: "jump"}),
        (
            [
                landscape(2 * n, (20 + 9 * n, 20), PINK if n == 3 else (0.8, 0.5, 0.2))
                for n in range(7)
            ],
            {4: "jump"},
        ),
    ],
)
def test_what_is_wrong_is_found_and_its_neighbours_are_spared(findings, pictures, expected):
    assert findings(pictures) == expected


def test_a_short_fade_through_a_film_curve_is_a_fade(findings):
    assert findings([LIT * x for x in (1, 1, 0.94, 0.8, 0, 0.8, 0.94, 1)]) == {}


def test_an_empty_matte_is_no_black_picture_but_one_that_drops_out_is(findings):
    assert findings([BLACK] * 3, may_be_empty=True) == {}
    assert findings([BLACK[..., :1]] * 3) == {}
    assert findings([np.dstack([BLACK, matte(40)[..., 0]])] * 3) == {}
    assert findings([matte(40)] * 2 + [BLACK] + [matte(40)] * 2, may_be_empty=True) == {3: "black"}


def test_neighbours_that_are_far_apart_need_others_to_agree_with_them(findings):
    assert findings([LIT, LOST, LIT], step=5) == {6: "jump"}
    assert findings([LIT, LOST, LIT], step=50) == {}
    assert findings([LIT, LIT, LOST, LIT, LIT], step=50) == {101: "jump"}
