"""Ranges, sizes and tokens, as people write them."""

import numpy as np
import pytest
from fileseq import FrameSet
from hypothesis import assume, given
from hypothesis import strategies as st

from cuefarm import InvalidInput, MistakeWarning
from cuefarm.values.ranges import FrameRange, range_text
from cuefarm.values.templates import expand
from cuefarm.values.units import (
    format_duration,
    format_size,
    parse_cores,
    parse_duration,
    parse_size,
)

number = st.integers(-30, 30)
part = st.one_of(
    number.map(str),
    st.builds("{}-{}".format, number, number),
    st.builds("{}-{}{}{}".format, number, number, st.sampled_from("x:y"), st.integers(1, 7)),
)


@given(st.lists(part, min_size=1, max_size=4).map(",".join))
def test_a_range_means_what_it_means_to_fileseq(text):
    assume(FrameSet(text))
    frames = FrameRange.parse(text)
    assert list(frames) == list(FrameSet(text)) == [frames[i] for i in range(len(frames))]
    assert list(FrameRange.parse(str(frames))) == list(frames)
    assert frames.ascends == (list(frames) == sorted(frames))


@pytest.mark.parametrize("text", ["1-5000:10", "4000--1000:1000", "1-5000y7", "1-99:4,50-150:3"])
def test_a_long_range_keeps_the_order_in_which_positions_were_stored(text):
    assert list(FrameRange.parse(text)) == list(FrameSet(text))


@pytest.mark.parametrize(
    ("given_as", "text"),
    [
        (np.arange(1, 30001), "1-30000"),
        (np.arange(1.0, 4.0, dtype=np.float32), "1-3"),
        (np.int64(7), "7"),
        (1.0, "1"),
        ([1.0, 2.0], "1-2"),
        (f"{1001.0}-{1100.0}", "1001-1100"),
        ((1, 2), "1-2"),
        ([1, 100], "1,100"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_whole_numbers_of_any_type_are_frames(given_as, text):
    assert range_text(given_as) == text


@pytest.mark.parametrize("wrong", [1.5, [1, 1.5], "1.05", "1.000", float("nan"), True, b"1-5"])
def test_what_is_no_whole_number_is_no_frame(wrong):
    with pytest.raises(InvalidInput, match=r"^frames"):
        FrameRange.parse(range_text(wrong))


def test_a_pair_is_two_frames_and_draws_a_warning_that_shows_the_range():
    with pytest.warns(MistakeWarning, match="'1-100'"):
        assert range_text((1, 100)) == "1,100"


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


@pytest.mark.parametrize(
    ("typed", "frames"),
    [
        (" 1 - 3 , 7 ", [1, 2, 3, 7]),
        ("1001\u20131003", [1001, 1002, 1003]),
        ("1 \u2014 5 X 2", [1, 3, 5]),
        ("-2--1", [-2, -1]),
        ("\u22121\xa0-\xa01", [-1, 0, 1]),
        ("0099-0101", [99, 100, 101]),
        ("0000,010", [0, 10]),
        ("1,100", [1, 100]),
        ("1-2,100", [1, 2, 100]),
        ("2-1, 100", [2, 1, 100]),
        (["01", "3 - 4"], [1, 3, 4]),
    ],
)
def test_ranges_as_they_are_typed(typed, frames):
    assert list(FrameRange.parse(range_text(typed))) == frames


@pytest.mark.parametrize("typed", ["1,001", "1,001-1,100", "1,100-1,200", "1-1,500", "990-1,200"])
def test_thousands_are_not_taken_for_two_frames(typed):
    with pytest.raises(InvalidInput, match="comma between thousands"):
        range_text(typed)


@pytest.mark.parametrize(
    ("text", "mib"), [("1.5G", 1536), ("1,5 GB", 1536), ("512MiB", 512), ("0,125\xa0gib", 128)]
)
def test_sizes_as_they_are_typed(text, mib):
    assert parse_size(text, "memory") == mib


@pytest.mark.parametrize("text", ["90m", "1h30m", "1H 30M", "1:30:00", "1,5 hours", "5400s"])
def test_durations_as_they_are_typed(text):
    assert parse_duration(text, "timeout") == 5400


@pytest.mark.parametrize("value", [90, "1:30", "2 months", "0s", "5ms", "1 30m", "1,500s"])
def test_a_duration_that_could_be_misread_is_refused(value):
    with pytest.raises(InvalidInput, match=r"^timeout"):
        parse_duration(value, "timeout")


@pytest.mark.parametrize("text", ["16G", "16GB", "16 GiB", "16g", "16384M", "0.015625T"])
def test_sizes_are_binary(text):
    assert parse_size(text, "memory") == 16384


@pytest.mark.parametrize("value", [16, "16", "-1G", "0G", "lots", "16 gigs", "1e9G", "1,024M"])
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
