"""Keeps the unfinished jobs encoded, so that a listing reads only those that have changed.

Each is kept with its row's version, so the database alone says whether it still holds.
"""

import functools
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from cuebot_py.store import queries
from cuefarm.model.records.jobs import JobInfo

_Job = TypeVar("_Job")

_MOST_KEPT = 100_000


class JobBoard(Generic[_Job]):
    """A cache of jobs in one transport's encoding.

    Its methods take a snapshot's connection, and may run in several threads at once.
    """

    def __init__(self, encode: Callable[[JobInfo], _Job]) -> None:
        self._encode = encode
        self._kept: dict[str, tuple[str, _Job]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles it as the other process's own board for this encoding, which lasts there."""
        return _board_for, (self._encode,)

    def listing(
        self, connection: sa.Connection, include_finished: bool, since: datetime | None = None
    ) -> list[_Job]:
        versions = queries.job_versions(connection, queries.listed(include_finished, since))
        for id in self._kept.copy().keys() - versions.keys():
            self._kept.pop(id, None)
        found = self._encoded(connection, versions)
        return [found[id] for id in versions]

    def by_id(self, connection: sa.Connection, ids: Collection[str]) -> dict[str, _Job]:
        versions = queries.job_versions(connection, queries.with_ids(ids)) if ids else {}
        found = self._encoded(connection, versions)
        return {id: found[id] for id in versions}

    def _encoded(self, connection: sa.Connection, versions: dict[str, str]) -> dict[str, _Job]:
        kept = self._kept
        found = {
            id: each[1]
            for id, version in versions.items()
            if (each := kept.get(id)) and each[0] == version
        }
        for job in queries.jobs_with(connection, versions.keys() - found.keys()):
            found[job.id] = encoded = self._encode(job)
            if job.finished:
                kept.pop(job.id, None)
            elif job.id in kept or len(kept) < _MOST_KEPT:
                kept[job.id] = versions[job.id], encoded
        return found


@functools.cache
def _board_for(encode: Callable[[JobInfo], _Job]) -> JobBoard[_Job]:
    return JobBoard(encode)
