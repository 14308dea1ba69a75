"""Frame ranges, in the syntax of fileseq.

A frame's position in its layer is stored, and the range is stored as text. So a text that is valid
must give the same frames, in the same order, in every release.
"""

import functools
import itertools
import operator
import re
import unicodedata
import warnings
from array import array
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import SupportsIndex

from cuefarm.errors import InvalidInput, MistakeWarning
from cuefarm.values.faults import invalid

MAX_FRAMES = 1_000_000
MAX_FRAME_NUMBER = 999_999_999
_MAX_TEXT = 100_000
_MAX_INTERLEAVE = 1000
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_PART = re.compile(rf"{_NUMBER}(?:-{_NUMBER}(?:([:xy]){_NUMBER})?)?")
_GROUPED = re.compile(r"(?<![\dx:])(?:(\d{1,9}) ?- ?)?([1-9]\d?),(?=(\d{3})(?!\d))")
"""As in 1,001 or 900-1,100. 1,100 alone is two frames."""

Frames = str | int | Iterable[int]


class FrameRange:
    """Distinct whole frames, in the order in which they were written. It never changes."""

    __slots__ = ("numbers",)

    def __init__(self, numbers: "range | array[int]") -> None:
        self.numbers = numbers

    @classmethod
    def of(cls, frames: Iterable[int]) -> "FrameRange":
        return cls(array("q", _distinct(frames)))

    @staticmethod
    @functools.lru_cache(maxsize=8)  # a job's layers mostly share a range, which may be long
    def parse(text: str) -> "FrameRange":
        if len(text) > _MAX_TEXT:
            raise _refusal(text, f"is over {_MAX_TEXT:,} characters long. Split the layer.")
        if re.search(r"\d\s+\d", text):
            raise _refusal(text, "has a space between numbers. Separate frames with commas.")
        parts, room = [], MAX_FRAMES
        for part in filter(None, "".join(text.split()).split(",")):
            parts.append(_parse_part(text, part, room))
            room -= len(parts[-1])
        if room == MAX_FRAMES:
            raise _refusal(text, "holds no frame. Write it like 1-100, 1-100x5 or 1,5,9.")
        return FrameRange(parts[0]) if len(parts) == 1 else FrameRange.of(itertools.chain(*parts))

    @property
    def runs(self) -> list[range]:
        """The frames as stretches of even step, each as long as it can be."""
        return list(_runs(self.numbers))

    @property
    def ascends(self) -> bool:
        ends = (frame for run in _runs(self.numbers) for frame in (run[0], run[-1]))
        return all(one <= other for one, other in itertools.pairwise(ends))

    def abridged(self, length: int) -> str:
        """Returns the start of the range's text, for a message."""
        return _format(itertools.islice(_runs(self.numbers), length))[:length]

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[int]:
        return iter(self.numbers)

    def __getitem__(self, index: int) -> int:
        return self.numbers[index]

    def __str__(self) -> str:
        return _format(_runs(self.numbers))


def range_text(frames: Frames) -> str:
    """Returns the text of a range that a script gave in any of the forms it may use."""
    if isinstance(frames, bytes | bytearray | memoryview):
        raise invalid("frames", "is given as bytes. Give text, such as '1-100'.")
    if isinstance(frames, range):
        return _format_run(frames) if frames else ""
    if isinstance(frames, str) or not isinstance(frames, Iterable):
        return _tidied(str(_whole(frames)))
    items = [_whole(item) for item in itertools.islice(frames, MAX_FRAMES + 1)]
    wholes = [item for item in items if type(item) is int]
    if len(wholes) < len(items):
        return ",".join(_tidied(str(item)) for item in items)
    if isinstance(frames, tuple) and len(wholes) == 2 and abs(wholes[0] - wholes[1]) > 1:
        warnings.warn(
            f"frames={tuple(wholes)} means just those two frames. For all between them, write "
            f"'{wholes[0]}-{wholes[1]}'. A list of the two draws no warning.",
            MistakeWarning,
            stacklevel=2,
        )
    return _format(_runs(_distinct(wholes)))


def _whole(value: object) -> object:
    """Returns a whole number of any type as an int, and anything else as it is."""
    if type(value) in (int, bool):
        return value
    if isinstance(value, SupportsIndex):
        return operator.index(value)
    return int(float(value)) if isinstance(value, Real) and float(value).is_integer() else value


def _distinct(frames: Iterable[int]) -> Iterator[int]:
    # `dict.fromkeys` is faster, but keeps every other thread waiting until it is done.
    seen = set()
    for frame in frames:
        if frame not in seen:
            seen.add(frame)
            yield frame


def _runs(frames: Iterable[int]) -> Iterator[range]:
    if isinstance(frames, range):
        yield frames
        return
    first, last, step = None, 0, 0
    for frame in frames:
        if first is None:
            first = frame
        elif step in (0, frame - last):
            step = frame - last
        else:
            yield range(first, last + step, step)
            first, step = frame, 0
        last = frame
    if first is not None:
        yield range(first, last + (step or 1), step or 1)


def _tidied(typed: str) -> str:
    """Removes the dashes, spaces and padding of a pasted range, and the ".0" of a float."""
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
    text = re.sub(r"(?<!\d) | (?!\d)|(?<![\d.])0+(?=\d)|(?<=\d)\.0(?![\d.])", "", words)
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


def _format(runs: Iterable[range]) -> str:
    return ",".join([_format_run(run) for run in runs])


def _format_run(run: range) -> str:
    first, last, step = run[0], run[-1], abs(run.step)
    if first == last:
        return str(first)
    if step == 1:
        return f"{first}-{last}"
    return f"{first},{last}" if abs(last - first) == step else f"{first}-{last}x{step}"


def _parse_part(text: str, part: str, room: int) -> "range | array[int]":
    match = _PART.fullmatch(part) if len(part) < 100 else None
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
    if abs(last - first) // (abs(step) if kind == "x" else 1) >= room:
        raise _refusal(text, f"has more than {MAX_FRAMES:,} frames. Split the layer.")
    every = range(first, last + 1) if first <= last else range(first, last - 1, -1)
    if kind == ":":
        return _interleaved(every, step)
    if kind == "y":
        return array("q", (frame for index, frame in enumerate(every) if index % step))
    return every[:: abs(step)]


def _interleaved(every: range, widest: int) -> "array[int]":
    """Returns every Nth frame, then every N-1th of those that are left, and so on down to all."""
    frames, is_left = array("q"), bytearray([True]) * len(every)
    for step in range(widest, 0, -1):
        frames.extend(itertools.compress(every[::step], is_left[::step]))
        is_left[::step] = bytes(len(every[::step]))
    return frames


def _refusal(text: str, problem: str) -> InvalidInput:
    shown = text if len(text) <= 60 else text[:57] + "..."
    return invalid("frames", f"{shown!r} {problem}")
