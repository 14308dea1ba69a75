"""Who follows the farm's changes. A watcher holds only names, so a slow one costs little."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from cuebot_py.store.rows import Rows
from cuefarm.errors import Error


class Watcher:
    def __init__(self, job_id: str | None) -> None:
        self._job_id = job_id
        self._jobs: set[str] = set()
        self._hosts: set[str] = set()
        self._error: Error | None = None
        self._woken = asyncio.Event()

    async def next(self) -> tuple[set[str], set[str]]:
        """The ids of the jobs and the names of the hosts that have changed since the last call."""
        await self._woken.wait()
        self._woken.clear()
        if self._error:
            raise self._error
        changed, self._jobs, self._hosts = (self._jobs, self._hosts), set(), set()
        return changed

    def note(self, jobs: set[str], hosts: set[str]) -> None:
        if self._job_id is None:
            self._jobs |= jobs
            self._hosts |= hosts
        if self._job_id is None or self._job_id in jobs:
            self._woken.set()

    def end(self, error: Error) -> None:
        self._error = error
        self._woken.set()


class Watchers:
    def __init__(self) -> None:
        self._open: set[Watcher] = set()

    @contextmanager
    def open(self, job_id: str | None = None) -> Iterator[Watcher]:
        """On one job, or on everything."""
        self._open.add(watcher := Watcher(job_id))
        try:
            yield watcher
        finally:
            self._open.remove(watcher)

    def committed(self, rows: Rows) -> None:
        if rows and self._open:
            jobs = {row["job_id"] for row in rows.get("job_progress", ())}
            hosts = {row["name"] for row in rows.get("hosts", ())}
            for watcher in self._open:
                watcher.note(jobs, hosts)

    def end_all(self, error: Error) -> None:
        """When a commit is in doubt, so are the changes that they were told of."""
        for watcher in self._open:
            watcher.end(error)
