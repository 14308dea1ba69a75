"""Reads and searches a log of any size, a piece at a time. This runs on worker threads."""

import bisect
import itertools
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cuefarm
from cuefarm.values.complaints import COMPLAINT, gravity_of

__all__ = ["gravity_of"]

ERRORS = COMPLAINT.encode()
"""The pattern with which `scan` finds errors, and passes over warnings that have their words."""

_REACH = 120 * 1024
_LINES = 500
"""How many lines an excerpt has on either side of the place that is shown."""
_LONGEST_LINE = 1000
"""The bytes after which a line is folded, so that a log without line ends still opens."""
_LINE = re.compile(
    rb"[^\r\n]{0,%d}(?:\r\n?|\n)|[^\r\n]{1,%d}[\x80-\xbf]{0,3}" % (_LONGEST_LINE, _LONGEST_LINE)
)
_UNPRINTABLE = re.compile(
    r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ufdd0\ufdd1]"
)
_PIECE = 512 * 1024
_OVERLAP = 1024
_SCAN_SECONDS = 0.3


class Log(NamedTuple):
    """Names the log of one attempt."""

    job_id: str
    layer: str
    frame: int
    attempt: int


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Some consecutive lines of a log, and the size of the whole."""

    lines: list[str]
    offsets: list[int]
    """Where each line starts, and then where the last one ends."""
    size: int
    ended: bool
    unavailable: str | None

    def line_at(self, offset: int) -> int:
        return max(min(bisect.bisect_right(self.offsets, offset), len(self.lines)) - 1, 0)


class Scan(NamedTuple):
    """How far a search has come."""

    offset: int
    found: bool
    at_end: bool


def is_note(line: str) -> bool:
    """Returns whether Cuefarm wrote the line, and not the frame."""
    return line.startswith("[cuefarm]")


def last_words(end: Excerpt) -> int | None:
    """Returns the offset of the line that is given as a failure's cause when none is an error."""
    printed = [n for n, line in enumerate(end.lines) if line.strip() and not is_note(line)]
    telling = [n for n in printed if gravity_of(end.lines[n]) != "warning"] or printed
    return end.offsets[telling[-1]] if telling else None


def measure(farm: cuefarm.Farm, log: Log) -> cuefarm.LogText:
    """Asks for the log's size and whether it has ended, without reading it."""
    return farm.job(log.job_id).read_log(*log[1:], length=0)


def excerpt(farm: cuefarm.Farm, log: Log, around: int | None, most: int = _LINES) -> Excerpt:
    """Reads the lines around an offset, or with None the last ones."""
    job = farm.job(log.job_id)
    centre = job.read_log(*log[1:], length=0).size if around is None else around
    start = max(centre - _REACH, 0)
    part = job.read_log(*log[1:], offset=start, length=2 * _REACH)
    if part.unavailable:
        start, centre = 0, len(part.data)
    ends = [match.end() for match in _LINE.finditer(part.data)]
    bounds = ends if start and ends else [0, *ends]  # the first line may have lost its head
    middle = len(bounds) if around is None else bisect.bisect_right(bounds, centre - start)
    bounds = bounds[max(middle - most - 1, 0) : middle + most]
    lines = (part.data[a:b].decode(errors="replace") for a, b in itertools.pairwise(bounds))
    return Excerpt(
        [_UNPRINTABLE.sub("", line) for line in lines],
        [start + bound for bound in bounds],
        len(part.data) if part.unavailable else part.size,
        part.ended,
        part.unavailable,
    )


def pattern_for(text: str) -> bytes:
    """Returns a pattern that finds the text, in any case, in lower-cased bytes.

    Lowering bytes folds only ASCII, so other letters are given both ways.
    """
    cases = ({re.escape(case.encode().lower()) for case in (c.lower(), c.upper())} for c in text)
    return b"".join(
        b"(?:%s)" % b"|".join(each) if each[1:] else each[0] for each in map(sorted, cases)
    )


def scan(farm: cuefarm.Farm, log: Log, pattern: bytes, offset: int, backwards: bool) -> Scan:
    """Searches from an offset for a moment only, so the caller can show progress or give up."""
    job, wanted = farm.job(log.job_id), re.compile(pattern)
    deadline = time.monotonic() + _SCAN_SECONDS
    while True:
        start = max(offset - _PIECE + _OVERLAP, 0) if backwards else offset
        part = job.read_log(*log[1:], offset=start, length=_PIECE)
        if part.unavailable:
            raise cuefarm.NotFound(f"The log cannot be searched: {part.unavailable}.")
        found = wanted.finditer(part.data.lower())
        matches = _in_errors(part.data, found) if pattern is ERRORS else found
        hits = (start + match.start() for match in matches)
        hit = max((h for h in hits if h < offset), default=None) if backwards else next(hits, None)
        if hit is not None:
            return Scan(hit, True, False)
        at_end = start == 0 if backwards else start + len(part.data) >= part.size
        offset = start if backwards else start + len(part.data) - _OVERLAP
        if at_end or time.monotonic() > deadline:
            return Scan(offset, False, at_end)


def _in_errors(data: bytes, signs: Iterable[re.Match[bytes]]) -> Iterator[re.Match[bytes]]:
    """Yields the first of these signs in each line that is an error."""
    for sign in signs:
        least, place = max(sign.start() - _LONGEST_LINE, 0), sign.start()
        start = max(least - 1, *(data.rfind(end, least, place) for end in (b"\n", b"\r"))) + 1
        before, through = (data[start:end].decode(errors="replace") for end in sign.span())
        if not gravity_of(before) and gravity_of(through) == "error":
            yield sign
