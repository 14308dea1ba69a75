"""Ranges, sizes and tokens, as people write them."""

import pytest
from fileseq import FrameSet
from hypothesis import given
from hypothesis import strategies as st

from cuefarm import InvalidInput
from cuefarm.ranges import FrameRange, range_text
from cuefarm.templates import expand
from cuefarm.units import format_duration, format_size, parse_cores, parse_size

number = st.integers(-30, 30)
part = st.one_of(
    number.map(str),
    st.builds("{}-{}".format, number, number),
    st.builds("{}-{}{}{}".format, number, number, st.sampled_from("x:"), st.integers(1, 7)),
)


@given(st.lists(part, min_size=1, max_size=4).map(",".join))
def test_a_range_means_what_it_means_to_fileseq(text):
    frames = FrameRange.parse(text)
    assert list(frames) == list(FrameSet(text)) == [frames[i] for i in range(len(frames))]


@given(st.lists(number, min_size=1, unique=True))
def test_any_list_of_frames_survives_being_written_as_a_range(frames):
    assert list(FrameRange.parse(range_text(frames))) == frames


@given(st.text("0123456789-,x:y .#@", max_size=12))
def test_any_text_is_a_range_or_a_clear_refusal(text):
    try:
        frames, message = FrameRange.parse(text), None
    except InvalidInput as error:
        frames, message = None, str(error)
    assert frames or message.startswith(f"frames {text!r}")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "holds no frame"),
        ("1-", "is not a range"),
        ("1 2", "space between numbers"),
        ("1-10x0", "step of 0"),
        ("1.5", "fraction"),
        ("1-999999999", "more than 1,000,000 frames"),
    ],
)
def test_a_wrong_range_names_its_fault(text, problem):
    with pytest.raises(InvalidInput, match=problem):
        FrameRange.parse(text)


@pytest.mark.parametrize("text", ["16G", "16GB", "16 GiB", "16g", "16384M", "0.015625T"])
def test_sizes_are_binary(text):
    assert parse_size(text, "memory") == 16384


@pytest.mark.parametrize("value", [16, "16", "-1G", "0G", "lots", "16 gigs", "1e9G"])
def test_a_wrong_size_names_its_field(value):
    with pytest.raises(InvalidInput, match=r"^gpu_memory "):
        parse_size(value, "gpu_memory")


@pytest.mark.parametrize("value", [0, -1, "nan", "inf", "many", True])
def test_wrong_cores_are_refused(value):
    with pytest.raises(InvalidInput, match=r"^cores "):
        parse_cores(value)


def test_figures_are_shown_in_human_units():
    assert [format_size(mib) for mib in (512, 1024, 24564)] == ["512M", "1G", "23.9G"]
    assert [format_duration(s) for s in (1.26, 59.99, 7260)] == ["1.3s", "1m00s", "2h01m"]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{frame:04} {start}-{end}x{step} {frames} {gpus}", "0008 8-12x2 8-12x2 0,1"),
        ("#IFRAME# #ZFRAME# #FRAME_START# #FRAME_END# #FRAMESPEC#", "8 0008 8 12 8-12x2"),
        ("{{frame}}", "{frame}"),
        ("${frame} {other} {} awk '{print}' ####", "${frame} {other} {} awk '{print}' ####"),
    ],
)
def test_tokens_are_filled_in_and_all_else_is_left(template, expected):
    assert expand([template], [8, 10, 12], gpus=2) == (expected,)
