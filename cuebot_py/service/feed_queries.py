"""Reads and encodes what the farm's watchers are sent. It may run in the reading process."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import sqlalchemy as sa

from cuebot_py.core.live import LiveCard
from cuebot_py.service.job_board import JobBoard
from cuebot_py.store import host_queries, queries
from cuefarm.model.records.hosts import GpuInfo, GpuReading, HostInfo
from cuefarm.model.records.reports import HistoryEntry

_Job = TypeVar("_Job")
_Job_contra = TypeVar("_Job_contra", contravariant=True)


class ChangesEncoder(Protocol[_Job_contra]):
    """How a transport writes the parts of a message. Parts must stay valid when they are joined.

    Jobs come as the transport's `JobBoard` has encoded them.
    """

    def snapshot(
        self, jobs: Sequence[_Job_contra], hosts: Sequence[HostInfo], gpus: Iterable[GpuInfo]
    ) -> bytes: ...

    def job(self, job: _Job_contra) -> bytes: ...

    def host(self, host: HostInfo) -> bytes: ...

    def gpu(self, gpu: GpuInfo) -> bytes: ...

    def reading(self, reading: GpuReading) -> bytes: ...

    def history(self, entries: Sequence[HistoryEntry], last_entry: int) -> bytes:
        """Returns the part that ends every message, even one with no entries."""


@dataclass(frozen=True, slots=True)
class FeedQueries(Generic[_Job]):
    """The queries of one feed, in its transport's encoding."""

    board: JobBoard[_Job]
    encoder: ChangesEncoder[_Job]

    def snapshot(
        self, connection: sa.Connection, with_hosts: bool, live: Mapping[str, LiveCard]
    ) -> tuple[bytes, int]:
        """Returns the whole farm, and the number of the last entry of its history."""
        encoded = self.encoder.snapshot(
            self.board.listing(connection, include_finished=False),
            host_queries.list_hosts(connection, None) if with_hosts else (),
            host_queries.each_gpu(connection, live) if with_hosts else (),
        )
        return encoded, queries.last_entry(connection)

    def changes(
        self,
        connection: sa.Connection,
        jobs: Collection[str],
        hosts: Collection[str],
        cards: Collection[str],
        live: Mapping[str, LiveCard],
    ) -> dict[tuple[str, str], bytes]:
        """Returns these jobs, hosts and cards, each by its kind and its name."""
        encoder, items = self.encoder, {}
        for id, job in self.board.by_id(connection, jobs).items():
            items["job", id] = encoder.job(job)
        for host in host_queries.hosts_with(connection, hosts):
            items["host", host.name] = encoder.host(host)
        for gpu in host_queries.gpus_with(connection, cards, live):
            items["gpu", gpu.uuid] = encoder.gpu(gpu)
        return items
