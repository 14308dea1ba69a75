"""A connection to a farm, and handles on its jobs."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from cuefarm.checks import check_name, check_seconds, check_text, check_whole
from cuefarm.config import load_config
from cuefarm.connection import RETRY_PAUSE, Connection, new_request_id
from cuefarm.errors import InvalidInput, Timeout, Unreachable
from cuefarm.handles import Gpu, Host, Pool, Service, find_gpu
from cuefarm.job import Frames, Job, job_spec
from cuefarm.logs import read_log
from cuefarm.ranges import range_text
from cuefarm.records import FrameInfo, GpuInfo, HostInfo, JobInfo, PoolInfo, ServiceInfo, Wait
from cuefarm.spec import check_job
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import decode, encode
from cuefarm.wire.transport import MAX_JOB_BYTES

_WATCH_SECONDS = 5.0


def connect(
    address: str | None = None,
    token: str | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    timeout: float = 3.0,
) -> "Farm":
    """Connects to the farm, or raises `Unreachable` after `timeout` seconds.

    What is not given comes from CUEFARM_ADDRESS and CUEFARM_TOKEN, then from a client.toml: the
    one named by `config` or CUEFARM_CONFIG, the user's own, or the local farm's.
    """
    connection = Connection(load_config(address, token, Path(config) if config else None))
    try:
        connection.call(
            connection.stub.Ping, pb.PingRequest(), patience=check_seconds(timeout, "timeout")
        )
    except BaseException:
        connection.close()
        raise
    return Farm(connection)


class Farm:
    """Made by `connect`. Its calls ride out a short restart of the dispatcher."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stub = connection.stub

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def submit(self, job: Job) -> "SubmittedJob":
        """The job is stored when this returns."""
        if not isinstance(job, Job):
            raise InvalidInput(f"{job!r} is not a job. Make one with cuefarm.Job().")
        spec = job_spec(job)
        check_job(spec)
        request = pb.SubmitJobRequest(request_id=new_request_id(), job=encode(spec, pb.JobSpec))
        if request.ByteSize() > MAX_JOB_BYTES:
            raise InvalidInput(f"job {job.name!r} is over {MAX_JOB_BYTES >> 20} MiB. Split it.")
        receipt = self._connection.call(self._stub.SubmitJob, request)
        return SubmittedJob(self._connection, receipt.job_id, job.name)

    def job(self, id_or_name: str) -> "SubmittedJob":
        """A name means the one unfinished job that has it, else the newest."""
        request = pb.JobRequest(job=check_text(id_or_name, "job"))
        found = self._connection.call(self._stub.GetJob, request)
        return SubmittedJob(self._connection, found.id, found.name)

    def jobs(self, *, all: bool = False) -> list[JobInfo]:
        """The unfinished jobs, or all of them, oldest first."""
        request = pb.ListJobsRequest(include_finished=all)
        return self._connection.listing(self._stub.ListJobs, request, JobInfo)

    def host(self, name: str) -> "Host":
        host = Host(self._connection, check_text(name, "host"))
        host.info()  # raises NotFound here, rather than at first use
        return host

    def hosts(self) -> list[HostInfo]:
        return self._connection.listing(self._stub.ListHosts, pb.ListHostsRequest(), HostInfo)

    def gpus(self) -> list[GpuInfo]:
        return self._connection.listing(self._stub.ListGpus, pb.ListHostsRequest(), GpuInfo)

    def gpu(self, uuid_or_host: str, index: int | None = None) -> Gpu:
        """A card, by its UUID or by its host and its index there."""
        index = None if index is None else check_whole(index, "index", 0, 10**6)
        found = find_gpu(self._connection, check_text(uuid_or_host, "gpu"), index)
        return Gpu(self._connection, found.uuid)

    def pool(self, name: str) -> Pool:
        """It need not exist yet: `set` makes it."""
        return Pool(self._connection, check_name(name, "pool"))

    def pools(self) -> list[PoolInfo]:
        return self._connection.listing(self._stub.ListPools, pb.Empty(), PoolInfo)

    def service(self, name: str) -> Service:
        """It need not exist yet: `set` makes it."""
        return Service(self._connection, check_name(name, "service"))

    def services(self) -> list[ServiceInfo]:
        return self._connection.listing(self._stub.ListServices, pb.Empty(), ServiceInfo)


class SubmittedJob:
    """A job on the farm. Where a method takes `frames`, naming a frame selects its whole chunk."""

    def __init__(self, connection: Connection, id: str, name: str) -> None:
        self._connection = connection
        self._stub = connection.stub
        self.id = id
        self.name = name

    def __repr__(self) -> str:
        return f"<cuefarm.SubmittedJob {self.name!r} {self.id}>"

    def info(self) -> JobInfo:
        return decode(self._connection.call(self._stub.GetJob, pb.JobRequest(job=self.id)), JobInfo)

    def frames(self, *, layer: str | None = None, frames: Frames | None = None) -> list[FrameInfo]:
        request = pb.ListFramesRequest(job=self.id, layer=_layer(layer), frames=_frames(frames))
        return self._connection.listing(self._stub.ListFrames, request, FrameInfo)

    def why(self) -> list[Wait]:
        """For each layer that has waiting frames, what they wait for."""
        reply = self._connection.call(self._stub.ExplainJob, pb.JobRequest(job=self.id))
        return [decode(item, Wait) for item in reply.items]

    def wait(self, timeout: float | None = None, progress: bool = False) -> JobInfo:
        """Returns once the job has succeeded, failed or been killed, whatever outages pass.

        Raises `Timeout` after `timeout` seconds. `progress` draws a bar on standard error.
        """
        with ExitStack() as stack:
            display = None
            if progress:
                from cuefarm.progress import JobProgress  # rich is slow to import

                display = stack.enter_context(JobProgress(self.name, self.why))
            for info in self._watch(
                math.inf if timeout is None else check_seconds(timeout, "timeout")
            ):
                if display:
                    display.show(info)
                if info and info.finished:
                    return info
        raise Timeout(f"Job {self.name!r} has not finished after {timeout:g} s. It carries on.")

    def log(
        self,
        *,
        layer: str | None = None,
        frame: int | None = None,
        attempt: int | None = None,
        follow: bool = False,
    ) -> Iterator[str]:
        """Yields a frame's log in pieces: that of its latest attempt, unless one is named.

        Of several matching frames it takes a failed one, else a running one, else the first.
        `follow` waits for more, through retries, until the frame has ended.
        """
        return read_log(self._connection, self, layer, frame, attempt, follow)

    def pause(self, *, layer: str | None = None) -> None:
        """Starts no more frames. Running ones go on."""
        self._set_paused(layer, True)

    def resume(self, *, layer: str | None = None) -> None:
        self._set_paused(layer, False)

    def kill(self, *, layer: str | None = None, frames: Frames | None = None) -> int:
        """Makes waiting and running frames dead. Returns how many."""
        return self._wrangle(self._stub.KillFrames, layer, frames)

    def retry(self, *, layer: str | None = None, frames: Frames | None = None) -> int:
        """Runs the dead frames again, or the given `frames` in any state. Returns how many."""
        return self._wrangle(self._stub.RetryFrames, layer, frames)

    def eat(self, *, layer: str | None = None, frames: Frames | None = None) -> int:
        """Gives up the dead frames, or the given `frames` unless done. Returns how many."""
        return self._wrangle(self._stub.EatFrames, layer, frames)

    def _watch(self, seconds: float) -> Iterator[JobInfo | None]:
        """The job after each change, and every few seconds. None while the farm is away."""
        deadline = time.monotonic() + seconds
        request = pb.JobRequest(job=self.id)
        while True:
            # Even a timeout of 0 gets one look.
            allowed = min(_WATCH_SECONDS, max(deadline - time.monotonic(), 0.25))
            message = None
            with suppress(Unreachable):
                for message in self._connection.stream(self._stub.WatchJob, request, allowed):
                    yield decode(message, JobInfo)
            if time.monotonic() >= deadline:
                return
            if message is None:
                yield None
                time.sleep(RETRY_PAUSE)

    def _set_paused(self, layer: str | None, paused: bool) -> None:
        request = pb.PauseJobRequest(
            request_id=new_request_id(), job=self.id, layer=_layer(layer), paused=paused
        )
        self._connection.call(self._stub.PauseJob, request)

    def _wrangle(
        self, method: Callable[..., pb.Receipt], layer: str | None, frames: Frames | None
    ) -> int:
        request = pb.FramesRequest(
            request_id=new_request_id(), job=self.id, layer=_layer(layer), frames=_frames(frames)
        )
        return self._connection.call(method, request).frames


def _layer(layer: str | None) -> str | None:
    return None if layer is None else check_text(layer, "layer")


def _frames(frames: Frames | None) -> str | None:
    return None if frames is None else check_text(range_text(frames), "frames")
