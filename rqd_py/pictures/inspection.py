"""Looks at one picture: finds its problems, and makes its statistics and its thumbnail."""

import errno
import io
import os
import stat

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cuefarm.model.pictures import (
    GRID,
    LONGEST_DETAIL,
    MOST_THUMBNAIL_BYTES,
    PALETTE_STEPS,
    THUMBNAIL_PIXELS,
    Inspection,
    PictureFile,
    Statistics,
)
from cuefarm.pictures.reading import Picture, Unreadable, Unsupported, read_picture
from rqd_py.keeper.platforms import files

_MAIN_COLOUR = 0.002
"""The part of a picture that a colour must cover to be one of its main ones."""
_QUALITIES = (80, 50, 20, 5)


def inspect(file: PictureFile) -> Inspection:
    """Raises MemoryError if there is too little to judge the picture."""

    def unread(problem: str | None, detail: object) -> Inspection:
        text = str(detail).replace(file.path, "the file")[:LONGEST_DETAIL]
        return Inspection(file.frame, file.output, problem, text.encode(errors="replace").decode())

    try:
        _require_contents(file.path)
        picture = read_picture(file.path, THUMBNAIL_PIXELS, every_pass=True)
    except OSError as error:
        is_missing = error.errno in (errno.ENOENT, errno.ENOTDIR)
        return unread("missing" if is_missing else "unreadable", error.strerror)
    except Unreadable as error:
        return unread("unreadable", error)
    except Unsupported as error:
        return unread(None, error)
    return inspection_of(file, picture)


def inspection_of(file: PictureFile, picture: Picture) -> Inspection:
    return Inspection(
        file.frame,
        file.output,
        "nan" if picture.bad_pixels else None,
        _bad_pixels_text(picture.bad_pixels)[:LONGEST_DETAIL] or None,
        _statistics(picture),
        jpeg_of(picture.marked()),
    )


def jpeg_of(pixels: NDArray[np.uint8]) -> bytes:
    """Encodes a thumbnail at the best quality that keeps it within its size."""
    for quality in _QUALITIES:
        Image.fromarray(pixels).save(encoded := io.BytesIO(), "JPEG", quality=quality)
        if encoded.tell() <= MOST_THUMBNAIL_BYTES:
            return encoded.getvalue()
    return b""


def _require_contents(path: str) -> None:
    """Opens the file, for the system's own word on it. That also has NFS ask its server."""
    descriptor = os.open(path, os.O_RDONLY | files.NO_WAIT)
    status = os.fstat(descriptor)
    os.close(descriptor)
    if stat.S_ISDIR(status.st_mode):
        raise Unsupported("it is a folder")
    if stat.S_ISREG(status.st_mode) and not status.st_size:
        raise Unreadable("it is empty")


def _bad_pixels_text(counts: dict[str, int]) -> str:
    parts = [f"{count:,} in {name}" if name else f"{count:,}" for name, count in counts.items()]
    return f"NaN or infinite pixels: {', '.join(parts)}" if parts else ""


def _statistics(picture: Picture) -> Statistics:
    pixels = np.ascontiguousarray(picture.pixels)
    grid = Image.fromarray(pixels).resize(GRID[::-1], Image.Resampling.BOX).tobytes()
    is_matte = len(picture.shown.colours) == 1 or (picture.has_shape and not picture.peak)
    mean = float(pixels.mean()) / 255
    signature = grid + _palettes(pixels)
    return Statistics(picture.width, picture.height, mean, picture.peak, is_matte, signature)


def _palettes(pixels: NDArray[np.uint8]) -> bytes:
    """Returns the bits of the main colours, and then of those within a step of any colour."""
    steps = pixels.reshape(-1, 3) // (256 // PALETTE_STEPS)
    shape = (PALETTE_STEPS,) * 3
    counts = np.bincount(np.ravel_multi_index(tuple(steps.T), shape), minlength=PALETTE_STEPS**3)
    main = counts > max(_MAIN_COLOUR * len(steps), 3)
    padded = np.pad(counts.reshape(shape) > 0, 1)
    near = np.lib.stride_tricks.sliding_window_view(padded, (3, 3, 3)).any(axis=(3, 4, 5))
    return np.packbits(main).tobytes() + np.packbits(near).tobytes()
