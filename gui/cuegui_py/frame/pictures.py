"""Reads an image file as a picture for the screen. This runs on a worker thread."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import OpenImageIO
from numpy.typing import NDArray
from PySide6.QtGui import QImage

import cuefarm

SUFFIXES = (".png", ".jpg", ".jpeg", ".exr", ".tif", ".tiff")

_LONGEST_SIDE = 2048
_MOST_PIXELS = 100_000_000


class Picture(NamedTuple):
    """An image that is ready to be drawn, with the file's size and pixel type in words."""

    image: QImage
    description: str


def load_picture(path: str, stops: float) -> Picture:
    """Reads an image, and scales a large one down.

    Floating-point pixels are taken as linear, and shown in sRGB. `stops` brightens them.
    """
    if Path(path).suffix.lower() not in SUFFIXES:
        raise cuefarm.InvalidInput(f"{path} is no PNG, JPEG, EXR or TIFF, so it has no preview.")
    if not os.path.isfile(path):  # noqa: PTH113, since Path's raises if a folder is closed to us
        raise cuefarm.NotFound(
            f"{path} is not there. Previews need this machine to see the hosts' storage under "
            "the same path."
        )
    if not (file := OpenImageIO.ImageInput.open(path)):
        raise _unreadable(path, OpenImageIO.geterror())
    try:
        spec = file.spec()
        if spec.deep or spec.width * spec.height > _MOST_PIXELS:
            raise _unreadable(path, "it is deep, or over 100 megapixels")
        is_linear = spec.format.basetype in (OpenImageIO.HALF, OpenImageIO.FLOAT)
        channels = 3 if spec.nchannels >= 3 else 1
        pixels = file.read_image(0, 0, 0, channels, "half" if is_linear else "uint8")
        if pixels is None:
            raise _unreadable(path, file.geterror())
    finally:
        file.close()
    stride = -(-max(spec.width, spec.height) // _LONGEST_SIDE)
    pixels = pixels.reshape(spec.height, spec.width, channels)[::stride, ::stride]
    if is_linear:
        pixels = _to_srgb(stops)[pixels.view(np.uint16)]
    height, width, _ = pixels.shape
    rgb = np.broadcast_to(pixels, (height, width, 3)).tobytes()
    image = QImage(rgb, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
    return Picture(image, f"{spec.width} x {spec.height}, {spec.format}")


def _to_srgb(stops: float) -> NDArray[np.uint8]:
    """Returns a table of the sRGB byte for every 16-bit float, at this exposure."""
    with np.errstate(invalid="ignore"):
        halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
        linear = np.clip(np.nan_to_num(halves * 2**stops), 0, 1)
    curve = np.where(linear < 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.asarray(np.rint(curve * 255), np.uint8)


def _unreadable(path: str, cause: str) -> cuefarm.Error:
    return cuefarm.Error(f"{path} cannot be shown: {' '.join(cause.split())[:200]}")
