"""Reads an image file as a picture for the screen. This runs on a worker thread."""

import os
from typing import NamedTuple

from PySide6.QtGui import QImage

import cuefarm
from cuefarm.model.pictures import is_picture
from cuefarm.pictures.reading import read_picture

_LONGEST_SIDE = 2048


class Picture(NamedTuple):
    """An image that is ready to be drawn, with its size, pixel type, pass and NaN in words."""

    image: QImage
    description: str
    passes: list[str]
    """The names of the file's passes, with the beauty first."""


def load_picture(path: str, stops: float, pass_name: str | None = None) -> Picture:
    """Reads an image's beauty, or another pass, and scales a large one down."""
    if not is_picture(path):
        raise cuefarm.InvalidInput(f"{path} is not named as a picture is, so it has no preview.")
    if not os.path.isfile(path):  # noqa: PTH113, since Path's raises if a folder is closed to us
        raise cuefarm.NotFound(
            f"{path} is not there. Previews need this machine to see the hosts' storage under "
            "the same path."
        )
    try:
        picture = read_picture(path, _LONGEST_SIDE, pass_name=pass_name, stops=stops)
    except (cuefarm.Error, MemoryError) as error:
        raise cuefarm.Error(f"{path} cannot be shown: {str(error)[:200]}") from None
    pixels = picture.marked()
    height, width, _ = pixels.shape
    image = QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
    facts = [f"{picture.width} x {picture.height}", picture.pixel_type, picture.shown.name]
    if bad := sum(picture.bad_pixels.values()):
        facts.append(f"{bad:,} NaN or infinite, in green")
    return Picture(image, ", ".join(filter(None, facts)), [each.name for each in picture.passes])


def load_thumbnail(jpeg: bytes) -> Picture:
    description = "The farm's thumbnail, since this machine does not see the file"
    return Picture(QImage.fromData(jpeg), description, [])
