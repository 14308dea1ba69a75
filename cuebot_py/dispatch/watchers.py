"""Who follows the farm's changes. A watcher of a job holds only names, so it costs little."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from cuebot_py.store.rows import Rows
from cuefarm.errors import Error
from cuefarm.model.records.reports import HistoryEntry


@dataclass(slots=True)
class Changed:
    """The names of what has changed since a watcher last looked."""

    jobs: set[str] = field(default_factory=set)
    hosts: set[str] = field(default_factory=set)
    cards: set[str] = field(default_factory=set)
    measured: set[str] = field(default_factory=set)
    """Cards with new readings. These wake nobody."""
    history: list[HistoryEntry] = field(default_factory=list)
    frames: set[tuple[int, int]] = field(default_factory=set)
    """Only for a watcher of one job: each frame's layer and position."""


class Watcher:
    """One follower of a job's changes, or of the whole farm's."""

    def __init__(self, job_id: str | None) -> None:
        self.job_id = job_id
        self.changed = Changed()
        self._error: Error | None = None
        self._woken = asyncio.Event()

    async def next(self, patience: float | None = None) -> Changed:
        """Waits for changes, and returns them. After `patience` seconds there may be none."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._woken.wait()
        self._woken.clear()
        if self._error:
            raise self._error
        changed, self.changed = self.changed, Changed()
        return changed

    def wake(self) -> None:
        self._woken.set()

    def end(self, error: Error) -> None:
        self._error = error
        self.wake()


class Watchers:
    """All the watchers, which it wakes after each commit."""

    def __init__(self) -> None:
        self._of_farm: set[Watcher] = set()
        self._of_job: dict[str, set[Watcher]] = {}
        self.pictures_changed = asyncio.Event()
        """Set when there may be pictures to count. Whoever counts them clears it."""

    @contextmanager
    def open(self, job_id: str | None = None) -> Iterator[Watcher]:
        """Opens a watcher on one job, or on everything."""
        others = self._of_farm if job_id is None else self._of_job.setdefault(job_id, set())
        others.add(watcher := Watcher(job_id))
        try:
            yield watcher
        finally:
            others.remove(watcher)
            if job_id is not None and not others:
                del self._of_job[job_id]

    def committed(self, rows: Rows) -> None:
        if "uncounted_pictures" in rows:
            self.pictures_changed.set()
        jobs = {row["job_id"] for row in rows.get("job_progress", ())}
        for watcher in self._of_farm if rows else ():
            watcher.changed.jobs |= jobs
            watcher.changed.history += (HistoryEntry(**row) for row in rows.get("history", ()))
            watcher.changed.hosts.update(row["name"] for row in rows.get("hosts", ()))
            watcher.changed.cards.update(row["uuid"] for row in rows.get("cards", ()))
            watcher.wake()
        for job_id in jobs & self._of_job.keys():
            own = (row for row in rows.get("frames", ()) if row["job_id"] == job_id)
            frames = {(row["layer_index"], row["position"]) for row in own}
            for watcher in self._of_job[job_id]:
                watcher.changed.jobs.add(job_id)
                watcher.changed.frames |= frames
                watcher.wake()

    def job_changed(self, job_id: str) -> None:
        """Wakes those who follow a job that was changed outside a step."""
        for watcher in self._of_farm.union(self._of_job.get(job_id, ())):
            watcher.changed.jobs.add(job_id)
            watcher.wake()

    def measured(self, cards: Collection[str], changed: Collection[str]) -> None:
        """Notes new readings of `cards`. Only those that have also `changed` wake a watcher."""
        for watcher in self._of_farm:
            watcher.changed.measured.update(cards)
            watcher.changed.cards.update(changed)
            if changed:
                watcher.wake()

    def end_all(self, error: Error) -> None:
        """Ends every watch, since a commit in doubt puts the changes in doubt too."""
        self.pictures_changed.set()
        for watcher in self._of_farm.union(*self._of_job.values()):
            watcher.end(error)
