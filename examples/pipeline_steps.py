"""The commands of pipeline.py. Each reads what the one before it wrote."""

import json
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

SIZE = 256
GRAVITY = 4.0


def simulate(frame: int) -> None:
    """A drop is its position and its velocity."""
    rng = random.Random(frame)
    drops = json.loads(Path(f"drops.{frame - 1}.json").read_text()) if frame > 1 else []
    drops += [[SIZE / 2, SIZE, rng.gauss(0, 4), rng.gauss(-38, 3)] for _ in range(40)]
    moved = [[x + dx, y + dy, dx, dy + GRAVITY] for x, y, dx, dy in drops]
    Path(f"drops.{frame}.json").write_text(json.dumps(moved))


def render(start: int, end: int) -> None:
    for frame in range(start, end + 1):
        picture = Image.new("RGB", (SIZE, SIZE), (10, 20, 40))
        for x, y, _, _ in json.loads(Path(f"drops.{frame}.json").read_text()):
            ImageDraw.Draw(picture).ellipse((x - 3, y - 3, x + 3, y + 3), (140, 200, 255))
        noise = Image.effect_noise(picture.size, 80).convert("RGB")
        Image.blend(picture, noise, 0.25).save(f"noisy.{frame:04}.png")


def denoise(frame: int) -> None:
    picture = Image.open(f"noisy.{frame:04}.png").filter(ImageFilter.MedianFilter(5))
    picture.save(f"clean.{frame:04}.png")


def movie() -> None:
    first, *rest = map(Image.open, sorted(Path().glob("clean.*.png")))
    first.save("fountain.gif", save_all=True, append_images=rest, duration=80, loop=0)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
