"""Follows a submitted job, by asking `cuefarm` about it in rounds."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import calls
from .notes import Note
from .progress import Progress, renders

_ROUND_SECONDS = 1.5
_QUIET_SECONDS = 15.0
_LONGEST_REASON = 200


class Job:
    """A job on the farm, as it stood at the last round."""

    def __init__(self, note: Note) -> None:
        self.note = note
        self.id = note.job_id or ""
        """It has none if it was refused."""
        self.progress: Progress | None = None
        self.waits: list[str] = []
        self.failures = note.errors
        self.bad_pictures: list[str] | None = None
        """They are asked for once the job has ended."""
        self.was_stopped = False
        self.picture: tuple[Path, int] | None = None
        """The latest frame's file, and when that was written."""
        self.unseen: str | None = None
        """That file, if it is not there for this machine."""
        self.trouble: str | None = None
        """Why the last round failed."""
        self.refusal: str | None = None
        """Why the last order failed."""
        self.is_on_screen = False
        """The panel has drawn it since the last round began. Otherwise no other begins."""
        self._due_at = self._began = 0.0
        self._round = 0
        self._latest_file: Path | None = None
        self._are_failures_known = False

    @property
    def has_ended(self) -> bool:
        return not self.id or (self.progress is not None and self.progress.has_ended)

    @property
    def has_succeeded(self) -> bool:
        return self.progress is not None and self.progress.has_ended and not self.progress.dead

    def ask_if_due(self) -> None:
        if self.id and self.is_on_screen and (now := time.monotonic()) >= self._due_at:
            self.is_on_screen, self._due_at, self._began = False, math.inf, now
            self._ask("frames", self._take_frames)

    def order(self, command: str) -> None:
        """Has the job killed or retried."""

        def then(answer: calls.Answer) -> None:
            self.refusal = answer.error
            self._round += 1  # an answer that is still on its way is out of date
            self._due_at, self._are_failures_known = 0.0, False

        calls.order([command, self.id], then)

    def _ask(self, command: str, take: Callable[[Any], None], *options: str) -> None:
        asked_in = self._round

        def then(answer: calls.Answer) -> None:
            if asked_in != self._round:
                return
            if answer.error or not isinstance(answer.data, list):
                self.trouble = answer.error or f"`cuefarm {command}` printed no list."
                self._rest(_QUIET_SECONDS)
            else:
                self.trouble = None
                take(answer.data)

        calls.ask([command, self.id, *options], then)

    def _take_frames(self, frames: Any) -> None:
        earlier, self.progress = self.progress, Progress(frames)
        if earlier and earlier.latest != self.progress.latest:
            self._latest_file = None
        if earlier and earlier.dead != self.progress.dead:
            self._are_failures_known = False
        if self.progress.latest and not self._latest_file:
            layer, frame = self.progress.latest
            self._ask("outputs", self._take_outputs, f"--layer={layer}", f"--frames={frame}")
        else:
            self._ask_failures()

    def _take_outputs(self, outputs: Any) -> None:
        self._latest_file = Path(outputs[0]["path"]) if outputs else None
        self._ask_failures()

    def _ask_failures(self) -> None:
        if not (self.progress and self.progress.dead):
            self._take_failures([])
        elif self._are_failures_known:
            self._ask_why()
        else:
            self._ask("failures", self._take_failures)

    def _take_failures(self, groups: Any) -> None:
        failed = [group for group in groups if not _was_killed(group)]
        self.was_stopped = len(failed) < len(groups)
        self.failures = [_failure(group) for group in failed]
        self._are_failures_known = True
        self._ask_why()

    def _ask_why(self) -> None:
        if self.progress and self.progress.is_waiting:
            self._ask("why", self._take_waits)
        else:
            self._take_waits([])

    def _take_waits(self, waits: Any) -> None:
        telling = [wait for wait in waits if wait.get("kind") != "depend"] or waits
        is_running = bool(self.progress and self.progress.is_running)
        self.waits = [_wait(wait, is_running) for wait in telling]
        self._look_for_picture()
        self._ask_bad_pictures()
        if not self.has_ended:
            self._rest(_ROUND_SECONDS)
        elif self.unseen or not self.has_succeeded:  # a file may come late, and so may a retry
            self._rest(_QUIET_SECONDS)

    def _ask_bad_pictures(self) -> None:
        def then(answer: calls.Answer) -> None:
            # An error is no trouble, since a server that is too old has checked none.
            if self.has_ended and isinstance(answer.data, list):
                self.bad_pictures = [_bad_picture(each) for each in answer.data]

        if not self.has_ended:
            self.bad_pictures = None
        elif self.bad_pictures is None:
            self.bad_pictures = []
            calls.ask(["pictures", self.id, "--bad"], then)

    def _look_for_picture(self) -> None:
        self.picture = self.unseen = None
        if path := self._latest_file:
            try:
                self.picture = path, path.stat().st_mtime_ns
            except OSError:
                self.unseen = str(path)

    def _rest(self, seconds: float) -> None:
        """Rests for as long as the round took, if that is longer, to spare a busy machine."""
        now = time.monotonic()
        self._due_at = now + max(seconds, min(now - self._began, _QUIET_SECONDS))


def _was_killed(group: Any) -> bool:
    return bool(group["exit_code"] is None and "by a wrangler" in group["cause"])


def _failure(group: Any) -> str:
    cause = group["cause"].removeprefix("its fail_pattern matched: ")
    if not renders(group["layer"]):
        return f"The {group['layer']} failed: {cause}"
    frames = group["frames"] if len(group["frames"]) < 30 else f"{group['frames'][:27]}..."
    return f"Frame{'s' if group['count'] > 1 else ''} {frames} failed: {cause}"


def _bad_picture(picture: Any) -> str:
    return f"Check {Path(picture['path']).name}: {picture['detail']}."


def _wait(wait: Any, is_running: bool) -> str:
    what = f"The {wait['layer']} waits"
    if renders(wait["layer"]):
        what = "1 frame waits" if wait["frames"] == 1 else f"{wait['frames']} frames wait"
    if is_running and (wait["kind"] or "").endswith("_busy"):
        return f"{what} for a free host."
    reason = wait["reason"]
    if len(reason) > _LONGEST_REASON and wait["summary"]:  # it goes host by host
        reason = wait["summary"].removeprefix("Waiting: ")
    return f"{what}. {reason[:1].upper()}{reason[1:]}"
