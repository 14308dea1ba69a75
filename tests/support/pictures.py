import mitsuba


def mean_colour(path):
    """Red, green and blue, from 0 to 255."""
    picture = mitsuba.Bitmap(str(path))
    pixels = memoryview(picture).tobytes()
    channels = (pixels[index :: picture.channel_count()] for index in range(3))
    return tuple(sum(channel) / len(channel) for channel in channels)
