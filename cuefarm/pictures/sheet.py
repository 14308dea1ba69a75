"""Draws a contact sheet of a job's thumbnails, with the bad pictures marked."""

import io
import statistics
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from cuefarm.model.pictures import THUMBNAIL_PIXELS, PictureInfo, Thumbnail

MOST_TILES = 600

_COLUMNS = 8
_GAP, _BORDER, _CAPTION, _HEADING = 12, 3, 22, 30
_PAPER, _BLANK, _INK, _QUIET, _BAD = "#26282c", "#3a3d43", "#e8e8e8", "#9a9ea6", "#e5302f"

_Key = tuple[str, int, str]


def chosen_for_sheet(pictures: Sequence[PictureInfo]) -> list[PictureInfo]:
    """Returns as many as fit: the bad ones, then their neighbours, and then an even spread."""
    count = len(pictures)
    bad = [index for index, each in enumerate(pictures) if each.problems]
    beside = [near for index in bad for near in (index - 1, index + 1) if 0 <= near < count]
    chosen: set[int] = set()
    for wanted in (bad, beside, range(count)):
        new = sorted(set(wanted) - chosen)
        room = min(MOST_TILES - len(chosen), len(new))
        chosen |= {new[place * len(new) // room] for place in range(room)}
    return [pictures[index] for index in sorted(chosen)]


def write_sheet(
    path: Path, title: str, pictures: Sequence[PictureInfo], thumbnails: Iterable[Thumbnail]
) -> None:
    """Writes the pictures in the order given, under a heading for each sequence."""
    images = _decoded(thumbnails, {_key(each) for each in pictures})
    shapes = [image.height / image.width for image in images.values()] or [9 / 16]
    size = THUMBNAIL_PIXELS, round(THUMBNAIL_PIXELS * min(max(statistics.median(shapes), 0.3), 1))
    across, down = size[0] + _GAP, size[1] + _CAPTION + _GAP
    sections = [(name, list(its_own)) for name, its_own in groupby(pictures, _sequence)]
    columns = max(min(max(len(its_own) for _, its_own in sections), _COLUMNS), 3)
    heights = [_HEADING + down * -(-len(its_own) // columns) for _, its_own in sections]
    sheet = Image.new("RGB", (_GAP + columns * across, _GAP + _HEADING + sum(heights)), _PAPER)
    draw = ImageDraw.Draw(sheet)
    draw.text((_GAP, _GAP), title, _INK, ImageFont.load_default(17))
    top = _GAP + _HEADING
    for ((layer, output), its_own), height in zip(sections, heights, strict=True):
        name = output.rpartition("/")[2]
        draw.text((_GAP, top + 2), f"{layer}: {name}", _QUIET, ImageFont.load_default(14))
        for place, picture in enumerate(its_own):
            row, column = divmod(place, columns)
            corner = _GAP + column * across, top + _HEADING + row * down
            tile = _tile(picture, images.get(_key(picture)), size)
            sheet.paste(tile, (corner[0] - _BORDER, corner[1] - _BORDER))
        top += height
    sheet.save(path, "PNG")


def _tile(picture: PictureInfo, image: Image.Image | None, size: tuple[int, int]) -> Image.Image:
    width, height = size
    whole = width + 2 * _BORDER, height + _CAPTION + 2 * _BORDER
    tile = Image.new("RGB", whole, _BAD if picture.problems else _PAPER)
    inside = ImageOps.pad(image, size, color=_BLANK) if image else Image.new("RGB", size, _BLANK)
    tile.paste(inside, (_BORDER, _BORDER))
    remark = ", ".join(picture.problems) if picture.checked else "not checked"
    place, font = (_BORDER + 3, height + _BORDER + 4), ImageFont.load_default(13)
    ImageDraw.Draw(tile).text(place, f"{picture.frame}  {remark}", _INK, font)
    return tile


def _decoded(thumbnails: Iterable[Thumbnail], wanted: set[_Key]) -> dict[_Key, Image.Image]:
    images = {}
    for each in (each for each in thumbnails if _key(each) in wanted):
        with suppress(OSError, Image.DecompressionBombError):  # its tile stays blank
            image = Image.open(io.BytesIO(each.jpeg), formats=["JPEG"])
            if max(image.size) <= THUMBNAIL_PIXELS:
                images[_key(each)] = image.convert("RGB")
    return images


def _key(each: PictureInfo | Thumbnail) -> _Key:
    return each.layer, each.frame, each.path


def _sequence(picture: PictureInfo) -> tuple[str, str]:
    return picture.layer, picture.output
