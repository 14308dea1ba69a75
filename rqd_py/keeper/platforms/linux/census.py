"""Works out which processes belong to which run, and reaps them.

A cgroup says it exactly. Without one, a process belongs to the run that it was seen in before, or
that its parent, its session or a marker in its environment points to. An orphan that shed all of
these belongs to one of the runs that are older than it, and so to the last of them to end.
"""

import os
import resource
import signal
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rqd_py.keeper.platforms.linux import machine
from rqd_py.keeper.platforms.linux.child import figures_of
from rqd_py.keeper.platforms.linux.launchers import LAUNCHERS
from rqd_py.keeper.platforms.linux.processes import Processes
from rqd_py.keeper.platforms.shared import Exit
from rqd_py.keeper.spawn import MARKER, SPOOL_MARKER

if TYPE_CHECKING:
    from rqd_py.keeper.run import Run

_FILES_PER_FRAME = 2
_FILES_PER_LAUNCHER = 128
"""One file in so many may be a launcher's socket."""
_SPARE_FILES = 32


def make_room_for_frames() -> int:
    """Lifts the keeper's limit on open files. Returns how many frames it can then run."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    LAUNCHERS.most = most // _FILES_PER_LAUNCHER
    return (most - _SPARE_FILES - LAUNCHERS.most) // _FILES_PER_FRAME


def reap(runs: Collection["Run"]) -> bool:
    """Tells each run of its processes that have ended. Returns whether the keeper has children."""
    LAUNCHERS.end_idle()
    for run in runs:
        if (launcher := run.processes.launcher) and (ended := launcher.ending()):
            run.reaped(ended)
    try:
        while (child := os.wait4(-1, os.WNOHANG))[0]:
            pid, status, usage = child
            ended = Exit(pid, *figures_of(status, usage))
            if pid in LAUNCHERS.by_pid:  # whose figures cover all the frames that it has started
                ended = Exit(pid, ended.code, 0, 0)
            LAUNCHERS.note_reaped(pid)
            for run in runs:
                processes = run.processes
                if pid in processes.members or pid == processes.first_pid:
                    run.reaped(ended)
                elif processes.chore and pid == processes.chore.pid:
                    processes.chore.pid = None
    except ChildProcessError:
        return False
    return True


def take_census(wanted: Collection["Run"], runs: dict[str, "Run"]) -> None:
    """Brings `members` up to date, for the processes of at least the wanted runs."""
    loose = []
    for each in (run.processes for run in wanted):
        if each.cgroup:
            pids = {*each.cgroup.pids(), *filter(None, [each.first_pid])}
            # A cgroup stops listing a process that is exiting, while it still holds its memory.
            pids |= {m.pid for m in each.members.values() if m.pid not in pids and _lives(m)}
            pids = each.without_launcher(pids)
            each.members = {pid: process for pid in pids if (process := machine.read_process(pid))}
        else:
            loose.append(each)
    if loose and _have_left_nothing(loose, runs):
        for each in loose:
            each.members = {}
    elif loose:
        _trace_descent(runs)


def kill_leftovers() -> None:
    """Kills the keeper's children, but for launchers. When no run is left, they are nobody's."""
    if (children := machine.own_children()) is None:
        children = {each.pid for each in machine.all_processes() if each.parent == os.getpid()}
    for pid in children - LAUNCHERS.by_pid.keys():
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def marked_attempts(spool: Path) -> set[str]:
    """Returns the markers of the live processes that a keeper with this spool started."""
    pids = (process.pid for process in machine.all_processes())
    ours = (pid for pid in pids if machine.variable_of(pid, SPOOL_MARKER) == str(spool))
    return {id for pid in ours if (id := machine.variable_of(pid, MARKER)) and "/" not in id}


def _lives(process: machine.Process) -> bool:
    now = machine.read_process(process.pid)
    return bool(now and now.alive and now.start_ticks == process.start_ticks)


def _have_left_nothing(ended: list[Processes], runs: dict[str, "Run"]) -> bool:
    """Returns whether these are known to have ended without leaving a process.

    That is the usual end, and needs no look at every process: orphans would be our children.
    """
    if any(each.first_pid or each.inherited for each in ended):
        return False
    children = machine.own_children()
    return children is not None and children <= {run.processes.first_pid for run in runs.values()}


def _trace_descent(runs: dict[str, "Run"]) -> None:
    """Finds the members of all runs that have no cgroup, by looking at every process."""
    processes, owners = machine.all_processes(), [run.processes for run in runs.values()]
    children = defaultdict(list)
    for process in processes:
        children[process.parent].append(process)
    known = {(m.pid, m.start_ticks): each for each in owners for m in each.members.values()}
    by_marker = {id: run.processes for id, run in runs.items()} | {x.id: x for x in owners}
    loose = [each for each in owners if not each.cgroup]
    anywhere = any(each.inherited for each in loose)
    for each in loose:
        each.members = {}
    chores = {each.chore.pid for each in owners if each.chore}
    for process in processes if anywhere else children[os.getpid()]:
        if process.pid in chores or process.pid in LAUNCHERS.by_pid:
            continue
        owner = (
            known.get((process.pid, process.start_ticks))
            or by_marker.get(machine.variable_of(process.pid, MARKER) or "")
            or _deduce_owner(process, owners)
        )
        family = [process]
        while owner and not owner.cgroup and family:
            member = family.pop()
            if member.pid not in owner.members:
                owner.members[member.pid] = member
                family += children[member.pid]


def _deduce_owner(process: machine.Process, owners: list[Processes]) -> Processes | None:
    if process.parent != os.getpid():
        return None
    ours = [each for each in owners if each.sessions]
    in_session = [each for each in ours if process.session in each.sessions]
    older = [each for each in ours if each.start_ticks <= process.start_ticks]
    # With none older, it was forked late by a process whose run has closed. Any run will end it.
    candidates = in_session or older or [each for each in ours if each.is_ending][:1]
    return candidates[0] if len(candidates) == 1 else None
