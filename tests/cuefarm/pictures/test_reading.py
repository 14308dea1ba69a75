"""Reading real files: the choice of pass, the windows, NaN, and files that are cut short."""

import struct

import numpy as np
import OpenImageIO
import pytest
from PIL import Image

import cuefarm
from cuefarm.pictures import reading
from cuefarm.pictures.passes import passes_of
from cuefarm.pictures.reading import NAN_COLOUR, Unreadable, Unsupported, read_picture
from tests.support.pictures import cut_short, landscape, write_parts, write_picture

SUFFIXES = "exr png jpg tif tga bmp dpx hdr webp sgi iff rla ppm jp2"


def rgb(*layers):
    return " ".join(f"{layer}.{channel}" for layer in layers for channel in "RGB")


def flat(prefix, value, channels="RGB"):
    return {f"{prefix}{name}": np.full((8, 8), float(value)) for name in channels}


@pytest.mark.parametrize(
    ("parts", "beauty"),
    [
        ({"": rgb("V.AO", "V.Combined")}, "V.Combined"),
        ({"": rgb("V.Combined_key", "V.Combined")}, "V.Combined"),
        ({"": rgb("A.Combined", "Composite.Combined")}, "Composite.Combined"),
        ({"": "Z albedo.R albedo.G albedo.B R G B A"}, ""),
        ({"depth": "Z", "diffuse": "R G B", "rgba": "R G B A"}, "rgba"),
        ({"N": "N.x N.y N.z", "C": "R G B A"}, "C"),
        ({"": "Z spec.red spec.green spec.blue"}, "spec"),
        ({"": "Z"}, "Z"),
    ],
)
def test_the_beauty_comes_first(parts, beauty):
    assert passes_of((name, names.split()) for name, names in parts.items())[0].name == beauty


def test_a_multi_part_file_shows_its_beauty_or_the_pass_that_is_named(tmp_path):
    parts = {"ao": flat("", 1), "depth": flat("", np.inf, "Z"), "beauty": flat("", 0.2)}
    parts["ao"]["R"][0, :3] = np.nan
    write_parts(path := str(tmp_path / "a.exr"), parts)
    picture = read_picture(path, 8)
    assert [each.name for each in picture.passes] == ["beauty", "ao", "Z"]
    assert (picture.pixels[4, 4].tolist(), picture.bad_pixels) == ([124] * 3, {})
    assert read_picture(path, 8, every_pass=True).bad_pixels == {"ao": 3}
    assert read_picture(path, 8, pass_name="ao", stops=-1).pixels[4, 4, 0] == 188
    assert read_picture(path, 8, pass_name="Z").bad_pixels == {}
    with pytest.raises(cuefarm.NotFound, match="no pass 'other'"):
        read_picture(path, 8, pass_name="other")
    cut_short(tmp_path / "a.exr")
    with pytest.raises(Unreadable):
        read_picture(path, 8, pass_name="ao", every_pass=True)


@pytest.mark.parametrize(("corner", "lit"), [((6, 2), np.s_[1:5, 3:7]), ((-4, 12), np.s_[6:, :2])])
def test_the_data_window_is_placed_in_the_display_window(tmp_path, corner, lit):
    window = {"x": corner[0], "y": corner[1], "full_width": 32, "full_height": 16}
    write_parts(tmp_path / "a.exr", {"": flat("", 1)}, **window)
    picture, expected = read_picture(str(tmp_path / "a.exr"), 16), np.zeros((8, 16))
    expected[lit] = 255
    assert (picture.width, picture.height) == (32, 16)
    assert (picture.pixels[..., 0] == expected).all()


@pytest.mark.parametrize("tiles", [{}, {"tile_width": 16, "tile_height": 16}])
def test_one_bad_pixel_is_counted_and_stays_marked_in_a_small_copy(tmp_path, monkeypatch, tiles):
    monkeypatch.setattr(reading, "_BAND_VALUES", 1)
    channels = {name: np.full((70, 100), 0.2) for name in "RGB"}
    channels["G"][33, 50], channels["B"][69, 99] = np.nan, -np.inf
    write_parts(tmp_path / "a.exr", {"": channels}, **tiles)
    picture = read_picture(str(tmp_path / "a.exr"), 20)
    assert picture.bad_pixels == {"": 2}
    assert np.argwhere((picture.marked() == NAN_COLOUR).all(axis=2)).tolist() == [[6, 10], [13, 19]]
    assert (picture.pixels[~picture.marks] == 124).all()


@pytest.mark.parametrize("suffix", SUFFIXES.split())
def test_a_file_that_is_cut_short_is_unreadable(tmp_path, suffix):
    if suffix not in OpenImageIO.get_string_attribute("extension_list"):
        pytest.skip("this build of OpenImageIO lacks the format")
    write_picture(path := tmp_path / f"a.{suffix}", landscape(noise=0.2), "uint8")
    assert read_picture(str(path), 160).width == 96
    cut_short(path)
    with pytest.raises(Unreadable):
        read_picture(str(path), 160)


def test_a_progressive_jpeg_that_is_cut_short_is_unreadable(tmp_path):
    pixels = (landscape(noise=0.2).clip(0, 1) * 255).astype(np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.jpg", progressive=True)
    assert read_picture(str(path), 160).width == 96
    cut_short(path)
    with pytest.raises(Unreadable):
        read_picture(str(path), 160)


def test_nan_is_found_in_a_channel_of_a_pass_that_would_not_be_shown(tmp_path):
    channels = flat("", 0.2) | flat("Vector.", 0, "XYZ") | flat("Vector.", np.nan, "W")
    write_parts(path := str(tmp_path / "a.exr"), {"": channels})
    assert read_picture(path, 8, every_pass=True).bad_pixels == {"Vector": 64}


def test_an_exr_with_subsampled_channels_is_not_called_damaged(tmp_path):
    write_parts(path := tmp_path / "a.exr", {"": flat("", 0.2, ["Y", "RY", "BY"])})
    # OpenImageIO writes no such file. A channel is its name, its type, flags and its sampling.
    whole, halved = (b"RY\0" + struct.pack("<4i", 2, 0, n, n) for n in (1, 2))
    path.write_bytes(path.read_bytes().replace(whole, halved))
    with pytest.raises(Unsupported, match="Subsampled"):
        read_picture(str(path), 8)
