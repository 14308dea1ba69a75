from PIL import Image, ImageStat


def mean_colour(path):
    """Red, green and blue, from 0 to 255."""
    with Image.open(path) as picture:
        return tuple(ImageStat.Stat(picture.convert("RGB")).mean)
