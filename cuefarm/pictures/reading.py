"""Reads a pass of a picture as it is to be shown, for the hosts' check and the GUI's preview.

A file is read in bands of rows and scaled down as it comes, so its size hardly adds to the memory.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import OpenImageIO
from numpy.typing import NDArray

from cuefarm.errors import Error, NotFound
from cuefarm.pictures.passes import Pass, passes_of

NAN_COLOUR = (0, 255, 0)
"""Not magenta, which renderers use for a missing texture."""

_BAND_VALUES = 1 << 22
_BAND_ROWS = 32
"""A band has a multiple of so many rows, as the blocks of most of EXR's compressions do."""
_BRIGHTEST_DISPLAYED = 1000
_MOST_PIXELS = 1 << 30
_FLOATS = OpenImageIO.HALF, OpenImageIO.FLOAT, OpenImageIO.DOUBLE
_CUT_JPEG = "Premature end"
"""Only this warning tells of a JPEG that is cut short. A progressive one gives it as it opens."""

Floats = NDArray[np.float32]
Display = Callable[[Floats], NDArray[np.uint8]]
"""Turns rows of linear red, green and blue into bytes for a screen."""


class Unreadable(Error):
    """A file is damaged, cut short or no picture. The message is only the cause."""


class Unsupported(Error):
    """A file may well be sound, but is beyond this reader. The message is only the cause."""


@dataclass(frozen=True, slots=True)
class Picture:
    """One pass of a file, scaled down and placed in the display window."""

    pixels: NDArray[np.uint8]
    """Rows of red, green and blue in sRGB."""
    marks: NDArray[np.bool_]
    """Which of those pixels stand for any that is NaN or infinite."""
    shown: Pass
    passes: list[Pass]
    width: int
    height: int
    """Both are those of the file's display window."""
    pixel_type: str
    is_linear: bool
    peak: float
    """The brightest value before it was scaled down, in sRGB from 0 to 1."""
    has_shape: bool
    """Whether its alpha varies."""
    bad_pixels: dict[str, int]
    """How many pixels are NaN or infinite, for each pass that was read and has any."""

    def marked(self) -> NDArray[np.uint8]:
        """Returns the pixels, with the marks in `NAN_COLOUR`."""
        return np.where(self.marks[..., None], np.array(NAN_COLOUR, np.uint8), self.pixels)


def read_picture(
    path: str,
    longest_side: int,
    *,
    pass_name: str | None = None,
    stops: float = 0,
    every_pass: bool = False,
    display: Display | None = None,
) -> Picture:
    """Reads the beauty, or the pass of this name. Floating-point pixels are taken as linear.

    `stops` brightens those, and `display` shows them otherwise than as sRGB. With `every_pass`, the
    other passes are searched for damage and NaN too.
    """
    if not (file := OpenImageIO.ImageInput.open(path)):
        raise _failure(OpenImageIO.geterror())
    try:
        specs = _specs(file)
        passes = passes_of((_part_name(each), each.channelnames) for each in specs)
        shown = next((each for each in passes if pass_name in (None, each.name)), None)
        if shown is None:
            raise NotFound(f"it has no pass {pass_name!r}")
        view = _View(specs[shown.part], shown, longest_side, stops, display)
        bad_pixels: dict[str, int] = {}
        for part in range(len(specs)) if every_pass else [shown.part]:
            others = [x for x in passes if every_pass and x.part == part and x is not shown]
            for top, band in _bands(file, part, specs[part]):
                if part == shown.part:
                    view.take(top, band)
                _count_nan(band, others, bad_pixels)
    finally:
        file.close()
    return view.picture(passes, bad_pixels)


def _specs(file: Any) -> list[Any]:
    specs: list[Any] = []
    # The further images of other formats are pages or smaller copies, and no passes.
    while file.seek_subimage(len(specs), 0) and (not specs or file.format_name() == "openexr"):
        specs.append(spec := OpenImageIO.ImageSpec(file.spec()))
        if spec.deep or spec.depth > 1:
            raise Unsupported("it is deep, or a volume")
        if max(spec.width * spec.height, spec.full_width * spec.full_height) > _MOST_PIXELS:
            raise Unsupported("it has over a billion pixels")
    cause = file.geterror()
    if (
        _CUT_JPEG in cause
        or not specs
        or len(specs) < specs[0].get_int_attribute("oiio:subimages", 1)
    ):
        raise _failure(cause)
    return specs


def _part_name(spec: Any) -> str:
    name = str(spec.get_string_attribute("name"))
    return "" if name.startswith("subimage") else name  # which OpenImageIO makes up


def _bands(file: Any, part: int, spec: Any) -> Iterator[tuple[int, Floats]]:
    """Yields the rows of a part's data window a band at a time, each with the y of its first."""
    unit = spec.tile_height if spec.tile_width else _BAND_ROWS
    rows = unit * max(_BAND_VALUES // (unit * spec.width * spec.nchannels), 1)
    for top in range(spec.y, spec.y + spec.height, rows):
        bottom = min(top + rows, spec.y + spec.height)
        if spec.tile_width:
            box = spec.x, spec.x + spec.width, top, bottom, spec.z, spec.z + 1
            band = file.read_tiles(part, 0, *box, 0, spec.nchannels, "float")
        else:
            band = file.read_scanlines(part, 0, top, bottom, spec.z, 0, spec.nchannels, "float")
        if _CUT_JPEG in (cause := file.geterror()) or band is None:
            raise _failure(cause)
        yield top, band.reshape(bottom - top, spec.width, spec.nchannels)


def _count_nan(band: Floats, passes: list[Pass], counts: dict[str, int]) -> None:
    """Counts NaN alone, since passes of data have infinity wherever nothing was hit."""
    if passes and (is_nan := np.isnan(band)).any():
        for each in passes:
            if count := int(is_nan[..., list(each.channels)].any(axis=2).sum()):
                counts[each.name] = counts.get(each.name, 0) + count


def _failure(cause: str) -> Exception:
    cause = " ".join(cause.split()) or "it cannot be decoded"
    if any(sign in cause.lower() for sign in ("bad_alloc", "allocate", "out of memory")):
        return MemoryError(cause)
    if "limits:" in cause or "Subsampled channels" in cause:
        return Unsupported(cause)
    return Unreadable(f"it is damaged or cut short ({cause})")


class _View:
    """Adds up the bands of one pass, in squares of the display window."""

    def __init__(
        self, spec: Any, shown: Pass, longest_side: int, stops: float, display: Display | None
    ) -> None:
        self._spec, self._shown = spec, shown
        self._width, self._height = spec.full_width or spec.width, spec.full_height or spec.height
        self._side = side = -(-max(self._width, self._height) // longest_side)
        self._type = spec.channelformat(shown.colours[0])
        self._is_linear = self._type.basetype in _FLOATS
        self._display = display if self._is_linear else None
        self._gain = np.float32(2**stops if self._is_linear else 1)
        shape = -(-self._height // side), -(-self._width // side)
        self._sums = np.zeros((*shape, len(shown.colours)), np.float32)
        self._marks = np.zeros(shape, bool)
        self._peak, self._bad_pixels = 0.0, 0
        self._alphas: set[float] = set()

    def take(self, top: int, band: Floats) -> None:
        """Takes rows of the data window, and drops what lies outside the display window."""
        y, x = top - self._spec.full_y, self._spec.x - self._spec.full_x
        band = band[max(-y, 0) : max(self._height - y, 0), max(-x, 0) : max(self._width - x, 0)]
        if not band.size:
            return
        y, x, shown = max(y, 0), max(x, 0), self._shown
        values = band.take(
            [*shown.colours, *([] if shown.alpha is None else [shown.alpha])], axis=2
        )
        if not np.isfinite(values).all():
            bad = (np.isnan(values) if shown.is_distance else ~np.isfinite(values)).any(axis=2)
            self._bad_pixels += int(bad.sum())
            self._add(self._marks, np.logical_or, np.asarray(bad), y, x)
            values[bad] = 0
        if shown.alpha is not None:
            self._alphas |= {float(values[..., -1].min()), float(values[..., -1].max())}
        # Clipped first, or one firefly would light its whole square.
        brightest = _BRIGHTEST_DISPLAYED if self._display else 1
        colours = values[..., : len(shown.colours)].clip(0, brightest / self._gain) * self._gain
        self._peak = max(self._peak, float(colours.max()))
        self._add(self._sums, np.add, colours, y, x)

    def picture(self, passes: list[Pass], bad_in_others: dict[str, int]) -> Picture:
        rows, columns = (
            np.diff(np.arange(0, length, self._side), append=length)
            for length in (self._height, self._width)
        )
        means = self._sums / np.outer(rows, columns).astype(np.float32)[..., None]
        own = {self._shown.name: self._bad_pixels} if self._bad_pixels else {}
        colours = np.broadcast_to(means.astype(np.float32), (*self._marks.shape, 3))
        return Picture(
            pixels=self._display(colours) if self._display else self._encoded(colours),
            marks=self._marks,
            shown=self._shown,
            passes=passes,
            width=self._width,
            height=self._height,
            pixel_type=str(self._type),
            is_linear=self._is_linear,
            peak=int(self._encoded(np.array([self._peak], np.float32))[0]) / 255,
            has_shape=len(self._alphas) > 1,
            bad_pixels=own | bad_in_others,
        )

    def _add(
        self, totals: NDArray[Any], join: np.ufunc, values: NDArray[Any], y: int, x: int
    ) -> None:
        """Joins values, whose corner is at y and x, to the squares that they lie in."""
        side = self._side
        if side > 1:
            rows, columns = (
                np.arange(-(start % side), length, side).clip(0).tolist()
                for start, length in zip((y, x), values.shape, strict=False)
            )
            # Along the first axis, `reduceat` takes several times as long.
            values = np.stack([join.reduce(each) for each in np.split(values, rows[1:])])
            values = join.reduceat(values, columns, axis=1)
        target = totals[y // side :, x // side :][: values.shape[0], : values.shape[1]]
        join(target, values, out=target)

    def _encoded(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        if self._is_linear:
            return np.asarray(_srgb_table()[np.rint(values.clip(0, 1) * 0xFFFF).astype(np.uint16)])
        return np.asarray(np.rint(values * 255), np.uint8)


@functools.cache
def _srgb_table() -> NDArray[np.uint8]:
    """Returns the sRGB byte for each of 65,536 linear values from 0 to 1."""
    linear = np.linspace(0, 1, 0x10000)
    curve = np.where(linear < 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.asarray(np.rint(curve * 255), np.uint8)
