"""The pictures of one output of a layer, which are fetched a few frames at a time."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import cuefarm
from cuefarm.values.ranges import FrameRange
from cuegui_py.frame.pictures import Look, Picture, load_picture, load_thumbnail, written_at

_SMALL = 160
"""The longest side of a thumbnail."""
_READING_SECONDS = 0.25


class Source(NamedTuple):
    """Where one frame's picture is: its file, and the farm's thumbnail if it has one."""

    frame: int
    path: str
    jpeg: bytes | None


@dataclass(frozen=True)
class PictureSequence:
    """One of a layer's outputs, over all its frames."""

    job_id: str
    layer: str
    output: str
    index: int
    """Of the output, among the layer's."""
    range: str

    @functools.cached_property
    def frames(self) -> Sequence[int]:
        return FrameRange.parse(self.range).numbers

    def findings(self, farm: cuefarm.Farm) -> dict[int, cuefarm.PictureInfo]:
        """Returns the bad pictures, by frame."""
        bad = farm.job(self.job_id).pictures(layer=self.layer, bad=True)
        return {each.frame: each for each in bad if each.output == self.output}

    def sources(self, farm: cuefarm.Farm, frames: Sequence[int]) -> list[Source]:
        job, paths = farm.job(self.job_id), dict[int, list[str]]()
        for output in job.outputs(layer=self.layer, frames=list(frames)):
            paths.setdefault(output.frame, []).append(output.path)
        jpegs = {x.path: x.jpeg for x in job.thumbnails(layer=self.layer, frames=list(frames))}
        # A path that several frames share, such as a movie's, is listed for only one of them.
        ours = {frame: each[self.index] for frame, each in paths.items() if each[self.index :]}
        return [Source(frame, path := ours.get(frame, ""), jpegs.get(path)) for frame in frames]


def full_picture(source: Source, look: Look, longest_side: int) -> Picture | str:
    """Reads the file or, failing that, the thumbnail. Text says why there is neither."""
    try:
        return load_picture(source.path, look, longest_side)
    except cuefarm.NotFound:
        absent = "There is no picture yet, or this machine does not see the hosts' storage."
        return load_thumbnail(source.jpeg) if source.jpeg else absent
    except cuefarm.Error as error:
        return str(error)


def small_picture(source: Source) -> Picture | str:
    """Reads the thumbnail or, if the layer's pictures are not checked, makes one from the file."""
    if source.jpeg:
        return load_thumbnail(source.jpeg)
    return _shrunk(source, written) if (written := written_at(source.path)) else ""


@functools.lru_cache(maxsize=500)
def _shrunk(source: Source, written: datetime) -> Picture | str:
    return full_picture(source, Look(), _SMALL)


def read_some(
    sources: Sequence[Source], read: Callable[[Source], Picture | str]
) -> dict[int, Picture | str]:
    """Reads the first of the pictures, and as many more as take a moment. Returns them by frame."""
    pictures, deadline = {}, time.monotonic() + _READING_SECONDS
    for source in sources:
        pictures[source.frame] = read(source)
        if time.monotonic() > deadline:
            break
    return pictures
