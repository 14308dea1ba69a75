"""Shows linear pictures through the studio's OpenColorIO configuration, which $OCIO names."""

import functools
import os

import numpy as np
import OpenImageIO
from numpy.typing import NDArray

from cuefarm.errors import Error
from cuefarm.pictures.reading import Display, Floats


def studio_displays() -> dict[str, Display]:
    """Returns the configuration's views by name, its default first, or none if there is none."""
    return _displays_of(path) if (path := os.environ.get("OCIO")) else {}


@functools.cache
def _displays_of(path: str) -> dict[str, Display]:
    config = OpenImageIO.ColorConfig(path)
    # For a file that is missing, OpenImageIO would quietly use a configuration of its own.
    if (cause := config.geterror()) or not (path.startswith("ocio://") or os.path.isfile(path)):  # noqa: PTH113
        cause = " ".join(cause.split())[:200] or "there is no such file"
        raise Error(f"$OCIO names {path}, which cannot be used: {cause}. Correct it, or unset it.")
    views = [
        (each, view) for each in config.getDisplayNames() for view in config.getViewNames(each)
    ]
    default = (display := config.getDefaultDisplayName()), config.getDefaultViewName(display)
    return {
        f"{view}, {display}": functools.partial(_shown, path, display, view)
        for display, view in sorted(views, key=lambda each: each != default)
    }


def _shown(path: str, display: str, view: str, linear: Floats) -> NDArray[np.uint8]:
    source = OpenImageIO.ImageBuf(np.ascontiguousarray(linear, np.float32))
    shown = OpenImageIO.ImageBufAlgo.ociodisplay(
        source, display, view, "scene_linear", colorconfig=path
    )
    if shown.has_error:
        raise Error(f"the view {view!r} failed: {shown.geterror()}")
    return np.asarray(shown.get_pixels(OpenImageIO.UINT8))
