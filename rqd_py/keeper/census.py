"""Works out which processes belong to which run.

A cgroup says it exactly. Without one, a process belongs to the run that it was seen in before, or
that its parent, its session or a marker in its environment points to. An orphan that shed all of
these belongs to one of the runs that are older than it, and so to the last of them to end.
"""

import os
import signal
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rqd_py.keeper import linux
from rqd_py.keeper.run import Run
from rqd_py.keeper.spawn import MARKER, SPOOL_MARKER


def take_census(wanted: Collection[Run], runs: dict[str, Run]) -> None:
    """Brings `members` up to date, for at least the wanted runs."""
    for run in wanted:
        if run.cgroup:
            pids = {*run.cgroup.pids(), *filter(None, [run.first_pid])}
            # A cgroup stops listing a process that is exiting, while it still holds its memory.
            pids |= {m.pid for m in run.members.values() if m.pid not in pids and _lives(m)}
            run.members = {pid: process for pid in pids if (process := linux.read_process(pid))}
    loose = [run for run in wanted if not run.cgroup]
    if loose and _have_left_nothing(loose, runs):
        for run in loose:
            run.members = {}
    elif loose:
        _trace_descent(runs)


def kill_leftovers() -> None:
    """Kills the keeper's children. When no run is left, they are nobody's."""
    for process in linux.all_processes():
        if process.parent == os.getpid():
            with suppress(OSError):
                os.kill(process.pid, signal.SIGKILL)


def marked_attempts(spool: Path) -> set[str]:
    """Returns the attempt ids of the live processes that a keeper with this spool started."""
    pids = (process.pid for process in linux.all_processes())
    ours = (pid for pid in pids if linux.variable_of(pid, SPOOL_MARKER) == str(spool))
    return {id for pid in ours if (id := linux.variable_of(pid, MARKER)) and "/" not in id}


def _lives(process: linux.Process) -> bool:
    now = linux.read_process(process.pid)
    return bool(now and now.alive and now.start_ticks == process.start_ticks)


def _have_left_nothing(ended: Collection[Run], runs: dict[str, Run]) -> bool:
    """Returns whether these runs are known to have ended without leaving a process.

    That is the usual end, and needs no look at every process: orphans would be our children.
    """
    if any(run.first_pid or run.inherited for run in ended):
        return False
    children = linux.own_children()
    return children is not None and children <= {run.first_pid for run in runs.values()}


def _trace_descent(runs: dict[str, Run]) -> None:
    """Finds the members of all runs that have no cgroup, by looking at every process."""
    processes = linux.all_processes()
    children = defaultdict(list)
    for process in processes:
        children[process.parent].append(process)
    known = {(m.pid, m.start_ticks): run for run in runs.values() for m in run.members.values()}
    loose = [run for run in runs.values() if not run.cgroup]
    anywhere = any(run.inherited for run in loose)
    for run in loose:
        run.members = {}
    chores = {run.chore.pid for run in runs.values() if run.chore}
    for process in processes if anywhere else children[os.getpid()]:
        if process.pid in chores:
            continue
        owner = known.get((process.pid, process.start_ticks)) or _deduce_owner(process, runs)
        family = [process]
        while owner and not owner.cgroup and family:
            member = family.pop()
            if member.pid not in owner.members:
                owner.members[member.pid] = member
                family += children[member.pid]


def _deduce_owner(process: linux.Process, runs: dict[str, Run]) -> Run | None:
    if marked := runs.get(linux.variable_of(process.pid, MARKER) or ""):
        return marked
    if process.parent != os.getpid():
        return None
    ours = [run for run in runs.values() if run.session]
    in_session = [run for run in ours if run.session == process.session]
    older = [run for run in ours if run.start_ticks <= process.start_ticks]
    # With none older, it was forked late by a process whose run has closed. Any run will end it.
    candidates = in_session or older or [run for run in ours if run.ending][:1]
    return candidates[0] if len(candidates) == 1 else None
