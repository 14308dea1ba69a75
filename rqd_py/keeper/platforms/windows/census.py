"""Finds and reaps each run's processes. Its Job Object lists them exactly, and none outlives it."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rqd_py.keeper.run import Run

_DESCRIPTORS = 8192
"""How many files the C library lets a process have open."""
_FILES_PER_FRAME = 8


def make_room_for_frames() -> int:
    return _DESCRIPTORS // _FILES_PER_FRAME


def reap(runs: Collection["Run"]) -> bool:
    """Tells each run of its processes that have ended. Returns False, as no process is a stray."""
    for run in runs:
        for ended in run.processes.exits():
            run.reaped(ended)
    return False


def take_census(wanted: Collection["Run"], runs: dict[str, "Run"]) -> None:
    for run in wanted:
        run.processes.look()


def kill_leftovers() -> None:
    """Does nothing, since closing a run's job has killed all that was left of it."""


def marked_attempts(spool: Path) -> set[str]:
    """Returns no attempt, since an earlier keeper's processes ended with it."""
    return set()
