"""Sums up a job from the rows of `cuefarm frames --json`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

Frame = Mapping[str, Any]

_DONE = ("succeeded", "eaten")
_RUNNING_SHOWN = 4


def renders(layer: str) -> bool:
    """Returns whether a layer makes pictures. A bake may come before those, and a movie after."""
    return re.fullmatch(r"render(-\d+)?", layer) is not None


class Progress:
    """How far a job has come."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        states = Counter(frame["state"] for frame in frames)
        running = [frame for frame in frames if frame["state"] == "running"]
        pictures = [frame for frame in frames if renders(frame["layer"])] or frames
        made = [frame for frame in pictures if frame["state"] == "succeeded"]
        self.total = len(pictures)
        self.done = sum(frame["state"] in _DONE for frame in pictures)
        self.fraction = sum(map(_fraction, pictures)) / max(self.total, 1)
        self.dead = states["dead"]
        self.is_running = any(not frame.get("parked") for frame in running)
        self.is_waiting = bool(
            states["waiting"]
            or states["held"]
            or any(frame.get("parked") for frame in running)
            or (states["depend"] and not (running or self.dead))
        )
        """Something waits, and not just for the job's own earlier layers."""
        self.has_ended = not (self.is_running or self.is_waiting)
        last = max(made, key=_end, default=None)
        self.latest: tuple[str, int] | None = (last["layer"], last["frame"]) if last else None
        """The layer and the number of the frame that was finished last."""
        self.activities = list(_activities(running))


def _fraction(frame: Frame) -> float:
    if frame["state"] == "running":
        return float(frame.get("progress") or 0)
    return float(frame["state"] in _DONE)


def _end(frame: Frame) -> float:
    if not frame["started_at"]:
        return 0.0
    start = datetime.fromisoformat(frame["started_at"]).timestamp()
    return start + float(frame["run_seconds"] or 0)


def _activities(running: Sequence[Frame]) -> Iterator[str]:
    for frame in running[:_RUNNING_SHOWN]:
        layer, progress = frame["layer"], frame.get("progress")
        what = f"Frame {frame['chunk']}" if renders(layer) else f"The {layer}"
        verb = " is parked" if frame.get("parked") else ""
        yield f"{what}{verb} on {frame['host']}" + ("" if progress is None else f": {progress:.0%}")
    if len(running) > _RUNNING_SHOWN:
        yield f"and {len(running) - _RUNNING_SHOWN} more"
