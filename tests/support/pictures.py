import numpy as np
import OpenImageIO
from PIL import Image, ImageStat


def mean_colour(path):
    """Red, green and blue, from 0 to 255."""
    with Image.open(path) as picture:
        return tuple(ImageStat.Stat(picture.convert("RGB")).mean)


def write_picture(path, pixels, kind="half"):
    buffer = OpenImageIO.ImageBuf(np.array(pixels, np.float32))
    assert buffer.write(str(path), kind)


def write_parts(path, parts, **window):
    """Writes an EXR. `parts` has each part's name with its channels' names and pixels."""
    specs, arrays = [], [np.stack([*x.values()], axis=2).astype(np.float32) for x in parts.values()]
    for (name, channels), pixels in zip(parts.items(), arrays, strict=True):
        specs.append(spec := OpenImageIO.ImageSpec(*pixels.shape[1::-1], len(channels), "float"))
        spec.channelnames = tuple(channels)
        if name:
            spec.attribute("name", name)
        for key, value in window.items():
            setattr(spec, key, value)
    file = OpenImageIO.ImageOutput.create(str(path))
    assert file.open(str(path), tuple(specs)), file.geterror()
    for index, (spec, pixels) in enumerate(zip(specs, arrays, strict=True)):
        assert not index or file.open(str(path), spec, "AppendSubimage")
        assert file.write_image(pixels)
    file.close()


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])


def landscape(pan=0.0, ball=(20, 20), colour=(0.8, 0.5, 0.2), seed=0, noise=0.0):
    """96 by 54 pixels of hills, which differ with the seed, behind a ball."""
    y, x = np.mgrid[:54, :96]
    waves = np.random.default_rng(seed).uniform(0.02, 0.2, (3, 4))
    hills = [np.sin(a * (x + pan) + 50 * b) * np.cos(c * y + 50 * d) for a, b, c, d in waves]
    pixels = 0.35 + 0.15 * hills[0][..., None] + 0.06 * np.stack(hills, axis=2)
    pixels[np.hypot(x - ball[0], y - ball[1]) < 7] = colour
    return pixels * np.random.default_rng(int(abs(pan) * 1000)).normal(1, noise, pixels.shape)
