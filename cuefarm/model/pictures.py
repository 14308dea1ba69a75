"""The check of a frame's pictures: what a host is asked, what it finds, and what clients see."""

from dataclasses import dataclass

CHECKS = ("warn", "fail")
PROBLEMS = ("missing", "unreadable", "nan", "black", "size", "jump")
HOST_PROBLEMS = PROBLEMS[:3]
"""Those that show in one file alone. The dispatcher finds the others, by comparing frames."""

GRID = 9, 16
"""The rows and the columns of the cells whose mean colours stand for a picture."""
GRID_BYTES = GRID[0] * GRID[1] * 3
PALETTE_STEPS = 8
"""A palette has a bit for each of so many steps of red, by as many of green and of blue."""
PALETTE_BYTES = PALETTE_STEPS**3 // 8
SIGNATURE_BYTES = GRID_BYTES + 2 * PALETTE_BYTES

THUMBNAIL_PIXELS = 160
MOST_THUMBNAIL_BYTES = 8192
MOST_THUMBNAIL_BYTES_PER_RESULT = 1 << 20
LONGEST_DETAIL = 200

_SUFFIXES = (
    ".exr", ".sxr", ".mxr", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".tx", ".tga", ".bmp", ".dpx",
    ".cin", ".hdr", ".webp", ".jp2", ".sgi", ".rgb", ".iff", ".rla", ".ppm", ".pgm", ".pfm",
)  # fmt: skip


def is_picture(path: str) -> bool:
    """Returns whether an output is a picture. Its name decides, since the file may be missing."""
    return path.lower().endswith(_SUFFIXES)


@dataclass(frozen=True, slots=True)
class PictureFile:
    """One picture that an attempt should write."""

    frame: int
    output: int
    """Its index among the layer's outputs."""
    path: str


@dataclass(frozen=True, slots=True)
class PictureCheck:
    """The order to inspect an attempt's pictures, once its command has exited with 0."""

    files: tuple[PictureFile, ...]
    fails: bool = False
    """Whether a problem with one of them fails the attempt."""


@dataclass(frozen=True, slots=True)
class Statistics:
    """What the dispatcher compares of a picture's beauty pass. Values are as shown, from 0 to 1."""

    width: int
    height: int
    mean: float
    peak: float
    is_matte: bool
    """Whether it has one channel, or nothing but a shape in its alpha."""
    signature: bytes
    """The cells of `GRID`, the palette of its main colours, and that of all near any of its own."""


@dataclass(frozen=True, slots=True)
class Inspection:
    """What a host found in one `PictureFile`. With no problem or statistics, it is unchecked."""

    frame: int
    output: int
    problem: str | None = None
    """One of `HOST_PROBLEMS`."""
    detail: str | None = None
    """More about the problem, or why the picture was not checked."""
    statistics: Statistics | None = None
    thumbnail: bytes = b""


@dataclass(frozen=True, slots=True)
class Inspections:
    """The answer to a `PictureCheck`.

    It is a message of its own since an absent one costs less to decode than an empty list.
    """

    items: tuple[Inspection, ...]


@dataclass(frozen=True, slots=True)
class PictureInfo:
    """A picture that a frame has made, or should have, and what is wrong with it."""

    layer: str
    frame: int
    path: str
    output: str
    """The one of the layer's `outputs` that gave the path."""
    problems: tuple[str, ...]
    """Any of `missing`, `unreadable`, `nan`, `black`, `size` and `jump`."""
    checked: bool
    detail: str | None
    """For people: more about its problems, or why it was not checked."""
    width: int | None
    height: int | None
    attempt: int
    """The number of the attempt after which it was looked at, and `host` is where that ran."""
    host: str


@dataclass(frozen=True, slots=True)
class Thumbnail:
    """A small copy of a picture, which the farm keeps."""

    layer: str
    frame: int
    path: str
    jpeg: bytes
    """In sRGB, at most 160 pixels wide and high, with NaN and infinite pixels in bright green."""
