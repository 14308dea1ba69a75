"""Reads an image file as a picture for the screen. This runs on a worker thread."""

import os
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtGui import QImage

import cuefarm
from cuefarm.model.pictures import is_picture
from cuefarm.pictures.colour import studio_displays
from cuefarm.pictures.reading import read_picture

_LONGEST_SIDE = 2048
_PLAIN = "sRGB, without OCIO"


class Picture(NamedTuple):
    """An image that is ready to be drawn, with its size, pixel type, pass and NaN in words."""

    image: QImage
    description: str
    passes: list[str]
    """The names of the file's passes, with the beauty first."""
    is_linear: bool = False
    """Whether exposure and the view change it."""
    written_at: datetime | None = None


class Look(NamedTuple):
    """How a picture is to be shown."""

    stops: float = 0
    pass_name: str | None = None
    """None for the beauty, which also stands in for a pass that a file lacks."""
    view: str | None = None
    """One of `studio_views`, or None for its default, if it has any."""


def studio_views() -> list[str]:
    """Returns the views of the studio's OCIO configuration, and plain sRGB after any."""
    return [*views, _PLAIN] if (views := studio_displays()) else []


def written_at(path: str) -> datetime | None:
    """Returns when a file last changed, or None if this machine does not see it."""
    try:
        return datetime.fromtimestamp(Path(path).stat().st_mtime, UTC)
    except OSError:
        return None


def load_picture(path: str, look: Look, longest_side: int = _LONGEST_SIDE) -> Picture:
    """Reads an image, and scales a large one down."""
    if not is_picture(path):
        raise cuefarm.InvalidInput(f"{path} is not named as a picture is, so it has no preview.")
    if not os.path.isfile(path):  # noqa: PTH113, since Path's raises if a folder is closed to us
        raise cuefarm.NotFound(
            f"{path} is not there. Previews need this machine to see the hosts' storage under "
            "the same path, or a map_path in its client.toml."
        )
    displays, written = studio_displays(), written_at(path)
    display = displays.get(look.view or next(iter(displays), _PLAIN))
    read = partial(read_picture, path, longest_side, stops=look.stops, display=display)
    try:
        try:
            picture = read(pass_name=look.pass_name)
        except cuefarm.NotFound:
            picture = read()
    except (cuefarm.Error, MemoryError) as error:
        raise cuefarm.Error(f"{path} cannot be shown: {str(error)[:200]}") from None
    pixels = picture.marked()
    height, width, _ = pixels.shape
    image = QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
    facts = [f"{picture.width} x {picture.height}", picture.pixel_type, picture.shown.name]
    if bad := sum(picture.bad_pixels.values()):
        facts.append(f"{bad:,} NaN or infinite, in green")
    passes = [each.name for each in picture.passes]
    return Picture(image, ", ".join(filter(None, facts)), passes, picture.is_linear, written)


def load_thumbnail(jpeg: bytes) -> Picture:
    description = "The farm's thumbnail, since this machine does not see the file"
    return Picture(QImage.fromData(jpeg), description, [])
