"""The tokens in a command, such as {frame:04}, and what a chunk of frames makes of them."""

import re
from collections.abc import Iterable, Sequence

from cuefarm.ranges import FrameRange

_NATIVE = r"(?:frame|start|end|step)(?::\d{1,2}d?)?|frames|gpus"
_TOKEN = re.compile(
    rf"(?<!\$)\{{(?P<escaped>\{{(?:{_NATIVE})\}})\}}"
    rf"|(?<!\$)\{{(?P<native>{_NATIVE})\}}"
    r"|#(?P<opencue>IFRAME|ZFRAME|FRAME_START|FRAME_END|FRAMESPEC)#",
    re.ASCII,
)
_NUMBER_BYTES = 100
_RUN_BYTES = 32


def tokens_in(texts: Iterable[str]) -> set[str]:
    """The names of the tokens used: native ones in lower case, OpenCue's in upper."""
    return {
        (match["native"] or match["opencue"]).partition(":")[0]
        for text in texts
        for match in _TOKEN.finditer(text)
        if not match["escaped"]
    }


def longest_bytes(texts: Iterable[str], runs: int) -> int:
    """The most that `expand` could make of them, for a chunk that spans so many runs of frames."""
    size = 0
    for text in texts:
        size += len(text.encode())
        for match in _TOKEN.finditer(text):
            is_range = match[0] in ("{frames}", "#FRAMESPEC#")
            size += _RUN_BYTES * runs if is_range else _NUMBER_BYTES
    return size


def expand(
    texts: Iterable[str], chunk: Sequence[int], gpus: int, frame: int | None = None
) -> tuple[str, ...]:
    frame = chunk[0] if frame is None else frame
    as_range = str(FrameRange.of(chunk))
    values: dict[str, int | str] = {
        "frame": frame,
        # Renderers count upwards, whichever way the range was written.
        "start": min(chunk),
        "end": max(chunk),
        "step": abs(chunk[1] - chunk[0]) if len(chunk) > 1 else 1,
        "frames": as_range,
        # CUDA renumbers the visible cards from 0.
        "gpus": ",".join(map(str, range(gpus))),
        "IFRAME": frame,
        "ZFRAME": f"{frame:04}",
        "FRAME_START": chunk[0],
        "FRAME_END": chunk[-1],
        "FRAMESPEC": as_range,
    }

    def replacement(match: re.Match[str]) -> str:
        if match["escaped"]:
            return match["escaped"]
        name, _, width = (match["native"] or match["opencue"]).partition(":")
        return str(values[name]).zfill(int(width.rstrip("d") or 0))

    return tuple(_TOKEN.sub(replacement, text) for text in texts)
