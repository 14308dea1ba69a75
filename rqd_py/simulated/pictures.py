"""The pictures of a pretended render: a ball that crosses a sky, under the word "simulated"."""

import colorsys
import zlib

import numpy as np
from PIL import Image, ImageDraw

from cuefarm.model.agent_messages import Launch
from cuefarm.model.pictures import Inspection, Inspections, PictureFile
from cuefarm.pictures.passes import passes_of
from cuefarm.pictures.reading import Picture
from rqd_py.pictures.inspection import inspection_of

_WIDTH, _HEIGHT, _HORIZON, _RADIUS = 160, 90, 62, 11
_FRAMES_TO_CROSS = 120


def inspections_of(launch: Launch) -> Inspections | None:
    if not launch.pictures:
        return None
    return Inspections(tuple(_inspection(launch, file) for file in launch.pictures.files))


def _inspection(launch: Launch, file: PictureFile) -> Inspection:
    env, image = launch.env, Image.new("RGB", (_WIDTH, _HEIGHT))
    if (env.get("SIM_BLACK"), env["CUE_ATTEMPT"]) != (str(file.frame), "1"):
        _draw(ImageDraw.Draw(image), zlib.crc32(env["CUE_JOB"].encode()) % 100 / 100, file.frame)
    pixels, beauty = np.asarray(image), passes_of([("", "RGB")])[0]
    marks, peak = np.zeros((_HEIGHT, _WIDTH), bool), float(pixels.max()) / 255
    picture = Picture(pixels, marks, beauty, [beauty], 1920, 1080, "half", True, peak, False, {})
    return inspection_of(file, picture)


def _draw(pen: ImageDraw.ImageDraw, hue: float, frame: int) -> None:
    def colour(turn: float, value: float) -> tuple[int, ...]:
        return tuple(round(255 * x) for x in colorsys.hsv_to_rgb((hue + turn) % 1, 0.45, value))

    for y in range(_HEIGHT):
        pen.line(
            (0, y, _WIDTH, y), colour(0, 0.35 + y / 120) if y < _HORIZON else colour(0.1, 0.25)
        )
    x = _WIDTH * (0.5 + 0.38 * np.sin(np.pi * frame / _FRAMES_TO_CROSS))
    pen.ellipse(
        (x - _RADIUS, _HORIZON - _RADIUS, x + _RADIUS, _HORIZON + _RADIUS), colour(0.5, 0.95)
    )
    pen.text((4, 2), "simulated", "white")
