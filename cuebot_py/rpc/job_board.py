"""The unfinished jobs as messages, so that a listing reads only those that have changed.

Each is kept with its row's version, so the database alone says whether it still holds.
"""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from cuebot_py.store import queries
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode

_MOST_KEPT = 100_000


class JobBoard:
    """Its methods take a snapshot's connection, and may run in several threads at once."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[str, pb.JobInfo]] = {}

    def listing(
        self, connection: sa.Connection, include_finished: bool, since: datetime | None = None
    ) -> list[pb.JobInfo]:
        versions = queries.job_versions(connection, queries.listed(include_finished, since))
        for id in self._kept.copy().keys() - versions.keys():
            self._kept.pop(id, None)
        return self._messages(connection, versions)

    def with_ids(self, connection: sa.Connection, ids: Collection[str]) -> list[pb.JobInfo]:
        versions = queries.job_versions(connection, queries.with_ids(ids)) if ids else {}
        return self._messages(connection, versions)

    def _messages(self, connection: sa.Connection, versions: dict[str, str]) -> list[pb.JobInfo]:
        kept = self._kept
        found = {
            id: each[1]
            for id, version in versions.items()
            if (each := kept.get(id)) and each[0] == version
        }
        for job in queries.jobs_with(connection, versions.keys() - found.keys()):
            found[job.id] = message = encode(job, pb.JobInfo)
            if job.finished:
                kept.pop(job.id, None)
            elif job.id in kept or len(kept) < _MOST_KEPT:
                kept[job.id] = versions[job.id], message
        return [found[id] for id in versions]
