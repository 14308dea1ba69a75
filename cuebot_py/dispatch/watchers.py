"""Who follows the farm's changes. A watcher of a job holds only names, so it costs little."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from cuebot_py.store.rows import Rows
from cuefarm.errors import Error
from cuefarm.model.records import HistoryEntry


@dataclass(slots=True)
class Changed:
    jobs: set[str] = field(default_factory=set)
    hosts: set[str] = field(default_factory=set)
    cards: set[str] = field(default_factory=set)
    measured: set[str] = field(default_factory=set)
    """Cards with new readings. These wake nobody."""
    history: list[HistoryEntry] = field(default_factory=list)
    frames: set[tuple[int, int]] = field(default_factory=set)
    """Only for a watcher of one job: each frame's layer and position."""


class Watcher:
    def __init__(self, job_id: str | None) -> None:
        self.job_id = job_id
        self.changed = Changed()
        self._error: Error | None = None
        self._woken = asyncio.Event()

    async def next(self, patience: float | None = None) -> Changed:
        """What has changed since the last call. After `patience` seconds, that may be nothing."""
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
    def __init__(self) -> None:
        self._of_farm: set[Watcher] = set()
        self._of_job: dict[str, set[Watcher]] = {}

    @contextmanager
    def open(self, job_id: str | None = None) -> Iterator[Watcher]:
        """On one job, or on everything."""
        others = self._of_farm if job_id is None else self._of_job.setdefault(job_id, set())
        others.add(watcher := Watcher(job_id))
        try:
            yield watcher
        finally:
            others.remove(watcher)
            if job_id is not None and not others:
                del self._of_job[job_id]

    def committed(self, rows: Rows) -> None:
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

    def measured(self, cards: Collection[str], changed: Collection[str]) -> None:
        """Some readings change more of a card than its figures."""
        for watcher in self._of_farm:
            watcher.changed.measured.update(cards)
            watcher.changed.cards.update(changed)
            if changed:
                watcher.wake()

    def end_all(self, error: Error) -> None:
        """When a commit is in doubt, so are the changes that they were told of."""
        for watcher in self._of_farm.union(*self._of_job.values()):
            watcher.end(error)
