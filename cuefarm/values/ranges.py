"""Frame ranges. fileseq reads the text; the result is kept as runs, so length costs nothing."""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator

from cuefarm.errors import InvalidInput
from cuefarm.values.faults import invalid

MAX_FRAMES = 1_000_000
MAX_FRAME_NUMBER = 999_999_999
_MAX_TEXT = 100_000
_MAX_INTERLEAVE = 1000
_GROUPED = re.compile(r"(?<![\dx:])(?:(\d{1,9}) ?- ?)?([1-9]\d?),(?=(\d{3})(?!\d))")
"""As in 1,001 or 900-1,100. 1,100 alone is two frames."""

Frames = str | int | Iterable[int]


class FrameRange:
    """Distinct whole frames, in the order in which they were written."""

    __slots__ = ("_offsets", "runs")

    def __init__(self, runs: Iterable[range]) -> None:
        self.runs = tuple(runs)
        self._offsets = [0, *itertools.accumulate(map(len, self.runs))]

    @classmethod
    def of(cls, frames: Iterable[int]) -> "FrameRange":
        runs: list[range] = []
        for frame in dict.fromkeys(frames):
            if runs:
                last = runs[-1]
                step = last.step if len(last) > 1 else frame - last.start
                if frame == last[-1] + step:
                    runs[-1] = range(last.start, frame + step, step)
                    continue
            runs.append(range(frame, frame + 1))
        return cls(runs)

    @classmethod
    def parse(cls, text: str) -> "FrameRange":
        if len(text) > _MAX_TEXT:
            raise _refusal(text, f"is over {_MAX_TEXT:,} characters long. Split the layer.")
        # fileseq would drop the space, and read "1 2" as frame 12.
        if re.search(r"\d\s+\d", text):
            raise _refusal(text, "has a space between numbers. Separate frames with commas.")
        # Part by part, because fileseq's own merging of parts takes quadratic time.
        parts: list[FrameRange] = []
        room = MAX_FRAMES
        for part in filter(None, "".join(text.split()).split(",")):
            parts.append(_parse_part(text, part, room))
            room -= len(parts[-1])
        if room == MAX_FRAMES:
            raise _refusal(text, "holds no frame. Write it like 1-100, 1-100x5 or 1,5,9.")
        return parts[0] if len(parts) == 1 else cls.of(itertools.chain(*parts))

    @property
    def ascends(self) -> bool:
        ends = [frame for run in self.runs for frame in (run[0], run[-1])]
        return ends == sorted(ends)

    def __len__(self) -> int:
        return self._offsets[-1]

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self.runs)

    def __getitem__(self, index: int) -> int:
        run = bisect.bisect_right(self._offsets, index) - 1
        return self.runs[run][index - self._offsets[run]]

    def __str__(self) -> str:
        return ",".join(map(_format_run, self.runs))


def range_text(frames: Frames) -> str:
    """Returns the text of a range that a script gave in any of the forms it may use."""
    if isinstance(frames, range):
        return _format_run(frames) if frames else ""
    if isinstance(frames, str) or not isinstance(frames, Iterable):
        return _tidied(str(frames))
    items = list(itertools.islice(frames, MAX_FRAMES + 1))
    if all(type(item) is int for item in items):
        return str(FrameRange.of(items))
    return ",".join(_tidied(str(item)) for item in items)


def _tidied(typed: str) -> str:
    """Removes the dashes, spaces and padding that come with a range that was pasted."""
    if len(typed) > _MAX_TEXT:
        return typed  # to be refused when it is read
    text = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", typed))
    for start, thousands, rest in _GROUPED.findall(text):
        if rest.startswith("0") or int(start or -1) >= int(thousands):
            raise _refusal(
                typed,
                "seems to have a comma between thousands. Remove it, or, if it parts two frames, "
                "put a space after it.",
            )
    words = " ".join(text.lower().split())
    text = re.sub(r"(?<!\d) | (?!\d)|(?<![\d.])0+(?=\d)", "", words)
    for first, last in re.findall(r"(?:^|,)(\d{1,9})-(-?\d{1,9})(?!\d)", text):
        if meant := _meant_end(first, last):
            raise _refusal(
                typed,
                f"would count down to {last}. Write {first}-{meant}, or, if that is meant, "
                f"{last}-{first} with the order reverse.",
            )
    return text


def _meant_end(first: str, last: str) -> str | None:
    """Guesses the end of a mistyped range.

    1001--1100 has a dash too many, and 1001-10 is short for 1001-1010.
    """
    if last.startswith("-"):
        whole = last[1:]
    elif len(first) >= 4 and 2 <= len(last) < len(first):
        whole = first[: -len(last)] + last
    else:
        return None
    return whole if int(whole) > int(first) else None


def _format_run(run: range) -> str:
    first, last, step = run[0], run[-1], abs(run.step)
    if first == last:
        return str(first)
    if step == 1:
        return f"{first}-{last}"
    return f"{first},{last}" if abs(last - first) == step else f"{first}-{last}x{step}"


def _parse_part(text: str, part: str, room: int) -> FrameRange:
    from fileseq.frameset import FrameSet  # slow to import, and most commands read no range

    match = FrameSet.FRANGE_RE.match(part) if len(part) < 100 else None
    if not match:
        raise _refusal(text, "is not a range. Write it like 1-100, 1-100x5 or 1,5,9.")
    if "." in part:
        raise _refusal(text, "has a fraction. Frames are whole numbers.")
    first, last, kind, step = int(match[1]), int(match[2] or match[1]), match[3], int(match[4] or 1)
    if max(abs(first), abs(last), abs(step)) > MAX_FRAME_NUMBER:
        raise _refusal(text, f"has a number beyond {MAX_FRAME_NUMBER:,}. Check for a typing slip.")
    if step == 0 or (step < 0 and (kind != "x" or first < last)):
        raise _refusal(text, f"has a step of {step}. Use a step of 1 or more.")
    if kind == ":" and step > _MAX_INTERLEAVE:
        raise _refusal(text, f"interleaves by {step}. Use {_MAX_INTERLEAVE} or less.")
    # Measured before fileseq expands anything.
    if abs(last - first) // (abs(step) if kind == "x" else 1) >= room:
        raise _refusal(text, f"has more than {MAX_FRAMES:,} frames. Split the layer.")
    frames = FrameSet(part)
    if kind in (":", "y"):
        return FrameRange.of(map(int, frames))
    stride = abs(step) if first <= last else -abs(step)
    return FrameRange([range(first, first + len(frames) * stride, stride)])


def _refusal(text: str, problem: str) -> InvalidInput:
    shown = text if len(text) <= 60 else text[:57] + "..."
    return invalid("frames", f"{shown!r} {problem}")
