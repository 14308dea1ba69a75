"""Encodes the farm's changes as `Changes` messages, which protobuf merges when they are joined."""

from collections.abc import Sequence

from cuefarm.model.records import GpuInfo, GpuReading, HistoryEntry, HostInfo
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode


class ProtobufChanges:
    """The farm feed's `ChangesEncoder` for gRPC."""

    def snapshot(
        self, jobs: Sequence[pb.JobInfo], hosts: Sequence[HostInfo], gpus: Sequence[GpuInfo]
    ) -> bytes:
        return pb.Changes(
            snapshot=True,
            jobs=jobs,
            hosts=[encode(host, pb.HostInfo) for host in hosts],
            gpus=[encode(gpu, pb.GpuInfo) for gpu in gpus],
        ).SerializeToString()

    def job(self, job: pb.JobInfo) -> bytes:
        return pb.Changes(jobs=[job]).SerializeToString()

    def host(self, host: HostInfo) -> bytes:
        return pb.Changes(hosts=[encode(host, pb.HostInfo)]).SerializeToString()

    def gpu(self, gpu: GpuInfo) -> bytes:
        return pb.Changes(gpus=[encode(gpu, pb.GpuInfo)]).SerializeToString()

    def reading(self, reading: GpuReading) -> bytes:
        return pb.Changes(readings=[encode(reading, pb.GpuReading)]).SerializeToString()

    def history(self, entries: Sequence[HistoryEntry], last_entry: int) -> bytes:
        history = [encode(entry, pb.HistoryEntry) for entry in entries]
        return pb.Changes(history=history, last_entry=last_entry).SerializeToString()
