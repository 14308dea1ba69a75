"""Checks the data folder before the agent believes it."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

from cuefarm.system.folders import corrupt_state, set_aside
from cuefarm.values.units import counted
from rqd_py.keeper.messages import KEEPER_FOLDER
from rqd_py.keeper.platforms import machine
from rqd_py.keeper.spool import Spool

SKIP_REMEDY = "Check the disk, then start with --skip-corrupt-state to rebuild it."

_log = logging.getLogger(__name__)


def place_of(data: Path) -> str:
    """Returns a mark that differs in a copy of the data folder, and on a clone of the machine.

    It is part of the agent's identity, since neither of those has our frames.
    """
    marks = [b"%d" % (data / "agent.id").stat().st_ino]
    with suppress(OSError):
        marks.append(machine.machine_id())
    return hashlib.sha256(b" ".join(marks)).hexdigest()[:8]


def check_spool(data: Path, *, skip_corrupt: bool) -> None:
    """Raises if a spool file is damaged, or with `skip_corrupt` sets a copy of it aside.

    The file then keeps its name and its sound lines, so its attempt is never started again.
    """
    if not (folder := data / KEEPER_FOLDER / "spool").is_dir():
        return
    spool = Spool(folder)
    damaged = spool.damaged(machine.seconds_since_boot())
    if damaged and not skip_corrupt:
        others = f" and {counted(len(damaged) - 1, 'other file')}" if len(damaged) > 1 else ""
        raise corrupt_state("agent", f"{damaged[0]}{others}", SKIP_REMEDY)
    for path in damaged:
        _log.warning("%s is corrupt. It is set aside as %s.", path, set_aside(data, path))
        spool.keep_sound_lines(path.name)
