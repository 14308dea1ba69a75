"""A job's progress on standard error: a live bar on a terminal, and plain lines elsewhere."""

import time
from collections import defaultdict
from contextlib import suppress
from typing import Protocol, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from cuefarm.errors import Unreachable
from cuefarm.model.records.frames import FrameInfo
from cuefarm.model.records.jobs import (
    JobInfo,
    LayerInfo,
    Wait,
    frame_counts,
    frames_at_work,
    frames_done,
)
from cuefarm.values.display import inert

_LINE_SECONDS = 2.0
_EXPLAIN_AFTER_SECONDS = 2.0
_NAME_WIDTH = 20
_MOST_LISTED = 2000
"""The frames of a larger job are not fetched for their own progress."""
_MOST_SHOWN = 4


class _Job(Protocol):
    name: str

    def why(self) -> list[Wait]: ...

    def layers(self) -> list[LayerInfo]: ...

    def frames(self) -> list[FrameInfo]: ...


class JobProgress:
    """Shows on standard error how far a job has come, and why its frames wait."""

    def __init__(self, job: _Job) -> None:
        self._job = job
        self._has_patterns: bool | None = None
        self._within, self._listed_at = "", 0.0
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(_shortened(inert(job.name)), total=None, status="")
        self._status = ""
        self._printed_at = 0.0
        self._busy_at = time.monotonic()
        self._reasons_told: set[tuple[str, str]] = set()

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def show(self, job: JobInfo | None) -> None:
        """Shows the job as it now is. None means that the farm is not answering."""
        now = time.monotonic()
        status = (
            frame_counts(job) + self._within_frames(job)
            if job
            else "waiting for the farm to answer"
        )
        self._bar.update(self._task, status=status)
        if job:
            self._bar.update(
                self._task, completed=frames_done(job.frames), total=sum(job.frames.values())
            )
        due = now - self._printed_at >= _LINE_SECONDS or (job and job.finished)
        if not self._console.is_terminal and due and status != self._status:
            self._say(f"{self._job.name}: {status}")
            self._status, self._printed_at = status, now
        if not job or job.finished or frames_at_work(job):
            self._busy_at = now
        elif now - self._busy_at >= _EXPLAIN_AFTER_SECONDS:
            self._explain()

    def _within_frames(self, job: JobInfo) -> str:
        """Returns words for how far the running frames have come, where their logs tell that."""
        if not job.frames["running"] or sum(job.frames.values()) > _MOST_LISTED:
            return ""
        if time.monotonic() - self._listed_at >= _LINE_SECONDS:
            self._listed_at = time.monotonic()
            with suppress(Unreachable):
                if self._has_patterns is None:
                    self._has_patterns = any(x.progress_pattern for x in self._job.layers())
                self._within = _percentages(self._job.frames() if self._has_patterns else [])
        return self._within

    def _explain(self) -> None:
        with suppress(Unreachable):
            layers = defaultdict(list)
            for wait in self._job.why():
                if (wait.layer, wait.reason) not in self._reasons_told:
                    self._reasons_told.add((wait.layer, wait.reason))
                    layers[wait.reason].append(wait.layer)
            for reason, names in layers.items():
                self._say(f"{_subject(names)}. {reason}")

    def _say(self, line: str) -> None:
        self._console.print(inert(line), soft_wrap=True)


def _percentages(frames: list[FrameInfo]) -> str:
    parts = [x.progress for x in frames if x.state == "running" and x.progress is not None]
    shown = [f"{part:.0%}" for part in sorted(parts, reverse=True)[:_MOST_SHOWN]]
    return f" (at {', '.join(shown)}{', ...' if parts[_MOST_SHOWN:] else ''})" if parts else ""


def _subject(layers: list[str]) -> str:
    first, *others = layers
    if not others:
        return f"Layer {first!r} waits"
    rest = repr(others[0]) if len(others) == 1 else f"{len(others):,} others"
    return f"Layers {first!r} and {rest} wait"


def _shortened(name: str) -> str:
    """Leaves room for the bar in 80 columns."""
    return name if len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 3]}..."
