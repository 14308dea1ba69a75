"""Encodes the farm's jobs and changes as messages that protobuf merges when they are joined."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from cuebot_py.service.job_board import JobBoard
from cuefarm.model.records.hosts import GpuInfo, GpuReading, HostInfo
from cuefarm.model.records.jobs import JobInfo
from cuefarm.model.records.reports import HistoryEntry
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode

_PAGE_BYTES = 2 << 20
"""Half of what a gRPC client takes by default. Each page waits for a turn of the busy loop."""


class EncodedJob(NamedTuple):
    """A job as a part of each of the two messages that list many."""

    in_page: bytes
    in_changes: bytes

    @classmethod
    def of(cls, job: JobInfo) -> "EncodedJob":
        jobs = [encode(job, pb.JobInfo)]
        page, changes = pb.JobPage(items=jobs), pb.Changes(jobs=jobs)
        return cls(page.SerializeToString(), changes.SerializeToString())


def listed_pages(
    board: JobBoard[EncodedJob],
    connection: sa.Connection,
    include_finished: bool,
    since: datetime | None,
) -> list[bytes]:
    """Returns a listing as whole pages, which cost the loop far less to receive than its jobs."""
    return [*job_pages(board.listing(connection, include_finished, since))]


def job_pages(jobs: Iterable[EncodedJob]) -> Iterator[bytes]:
    page = bytearray()
    for job in jobs:
        page += job.in_page
        if len(page) >= _PAGE_BYTES:
            yield bytes(page)
            page.clear()
    if page:
        yield bytes(page)


class ProtobufChanges:
    """The farm feed's `ChangesEncoder` for gRPC."""

    def snapshot(
        self, jobs: Sequence[EncodedJob], hosts: Sequence[HostInfo], gpus: Iterable[GpuInfo]
    ) -> bytes:
        mark = pb.Changes(snapshot=True).SerializeToString()
        return b"".join([mark, *map(self.host, hosts), *map(self.gpu, gpus), *map(self.job, jobs)])

    def job(self, job: EncodedJob) -> bytes:
        return job.in_changes

    def host(self, host: HostInfo) -> bytes:
        return pb.Changes(hosts=[encode(host, pb.HostInfo)]).SerializeToString()

    def gpu(self, gpu: GpuInfo) -> bytes:
        return pb.Changes(gpus=[encode(gpu, pb.GpuInfo)]).SerializeToString()

    def reading(self, reading: GpuReading) -> bytes:
        return pb.Changes(readings=[encode(reading, pb.GpuReading)]).SerializeToString()

    def history(self, entries: Sequence[HistoryEntry], last_entry: int) -> bytes:
        history = [encode(entry, pb.HistoryEntry) for entry in entries]
        return pb.Changes(history=history, last_entry=last_entry).SerializeToString()
