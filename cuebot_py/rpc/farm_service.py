"""The clients' calls. Commands go to the dispatcher, and listings to the database."""

import asyncio
import importlib.metadata
import itertools
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from google.protobuf.message import Message

from cuebot_py.core import events
from cuebot_py.dispatcher import Dispatcher
from cuebot_py.rpc.guard import Context
from cuebot_py.store import frame_queries, queries
from cuebot_py.store.database import snapshot
from cuefarm.checks import check_choice, check_name, check_text, check_whole
from cuefarm.errors import InvalidInput
from cuefarm.ranges import FrameRange
from cuefarm.settings import KINDS
from cuefarm.spec import JobSpec, check_job
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire import farm_pb2_grpc
from cuefarm.wire.codec import decode, encode
from cuefarm.wire.transport import MAX_JOB_BYTES

_P = ParamSpec("_P")
_T = TypeVar("_T")
_M = TypeVar("_M", bound=Message)

_PAGE_SIZE = 1000
_WATCH_PAUSE = 0.05


class FarmService(farm_pb2_grpc.FarmServicer):
    def __init__(self, dispatcher: Dispatcher, database: sa.Engine) -> None:
        self._dispatcher = dispatcher
        self._database = database
        self._version = importlib.metadata.version("cuefarm")

    async def Ping(self, request: pb.PingRequest, context: Context) -> pb.PingReply:
        return pb.PingReply(version=self._version)

    async def SubmitJob(self, request: pb.SubmitJobRequest, context: Context) -> pb.Receipt:
        if request.ByteSize() > MAX_JOB_BYTES:
            raise InvalidInput(f"The job is over {MAX_JOB_BYTES >> 20} MiB. Split it.")
        spec = decode(request.job, JobSpec)
        frames = await asyncio.to_thread(check_job, spec)
        return await self._obey(events.SubmitJob(_id_of(request), str(uuid.uuid4()), spec, frames))

    async def PauseJob(self, request: pb.PauseJobRequest, context: Context) -> pb.Receipt:
        job_id = await self._read(queries.find_job, _job(request))
        layer = _optional(request, "layer")
        return await self._obey(events.PauseJob(_id_of(request), job_id, layer, request.paused))

    async def KillFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        return await self._wrangle(events.KillFrames, request)

    async def RetryFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        return await self._wrangle(events.RetryFrames, request)

    async def EatFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        return await self._wrangle(events.EatFrames, request)

    async def LockHost(self, request: pb.LockHostRequest, context: Context) -> pb.Receipt:
        return await self._obey(events.LockHost(_id_of(request), request.host, request.locked))

    async def LockGpu(self, request: pb.LockGpuRequest, context: Context) -> pb.Receipt:
        return await self._obey(events.LockGpu(_id_of(request), request.uuid, request.locked))

    async def ClearGpu(self, request: pb.ClearGpuRequest, context: Context) -> pb.Receipt:
        return await self._obey(events.ClearGpu(_id_of(request), request.uuid))

    async def ChangeSettings(self, request: pb.SettingsRequest, context: Context) -> pb.Receipt:
        settings = {key: check_text(request.settings[key], key) for key in sorted(request.settings)}
        return await self._obey(
            events.ChangeSettings(_id_of(request), *_subject(request), settings)
        )

    async def DeleteSettings(self, request: pb.SettingsRequest, context: Context) -> pb.Receipt:
        return await self._obey(events.DeleteSettings(_id_of(request), *_subject(request)))

    async def GetJob(self, request: pb.JobRequest, context: Context) -> pb.JobInfo:
        return encode(await self._read(queries.get_job, _job(request)), pb.JobInfo)

    async def WatchJob(self, request: pb.JobRequest, context: Context) -> AsyncIterator[pb.JobInfo]:
        job_id = await self._read(queries.find_job, _job(request))
        with self._dispatcher.watch(job_id) as changed:
            while True:
                changed.clear()
                job = await self._read(queries.get_job, job_id)
                yield encode(job, pb.JobInfo)
                if job.finished:
                    return
                await asyncio.sleep(_WATCH_PAUSE)  # a busy job's changes come together
                await changed.wait()

    async def ExplainJob(self, request: pb.JobRequest, context: Context) -> pb.Waits:
        job = await self._read(queries.get_job, _job(request))
        waits = [] if job.finished else await self._dispatcher.ask(events.ExplainJob(job.id))
        assert isinstance(waits, list)
        return pb.Waits(items=[encode(wait, pb.Wait) for wait in waits])

    async def ListJobs(
        self, request: pb.ListJobsRequest, context: Context
    ) -> AsyncIterator[pb.JobPage]:
        jobs = await self._read(queries.list_jobs, request.include_finished)
        async for page in _pages(jobs, pb.JobInfo):
            yield pb.JobPage(items=page)

    async def ListFrames(
        self, request: pb.ListFramesRequest, context: Context
    ) -> AsyncIterator[pb.FramePage]:
        selection = _job(request), _optional(request, "layer"), await _frames(request)
        readings = self._dispatcher.links.readings()
        frames = await self._read(frame_queries.list_frames, *selection, readings)
        async for page in _pages(frames, pb.FrameInfo):
            yield pb.FramePage(items=page)

    async def ListHosts(
        self, request: pb.ListHostsRequest, context: Context
    ) -> AsyncIterator[pb.HostPage]:
        hosts = await self._read(queries.list_hosts, _optional(request, "host"))
        async for page in _pages(hosts, pb.HostInfo):
            yield pb.HostPage(items=page)

    async def ListGpus(
        self, request: pb.ListHostsRequest, context: Context
    ) -> AsyncIterator[pb.GpuPage]:
        live = self._dispatcher.links.readings(), self._dispatcher.loads()
        gpus = await self._read(queries.list_gpus, _optional(request, "host"), *live)
        async for page in _pages(gpus, pb.GpuInfo):
            yield pb.GpuPage(items=page)

    async def ListPools(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.PoolPage]:
        async for page in _pages(await self._read(queries.list_pools), pb.PoolInfo):
            yield pb.PoolPage(items=page)

    async def ListServices(
        self, request: pb.Empty, context: Context
    ) -> AsyncIterator[pb.ServicePage]:
        async for page in _pages(await self._read(queries.list_services), pb.ServiceInfo):
            yield pb.ServicePage(items=page)

    async def ReadLog(self, request: pb.ReadLogRequest, context: Context) -> pb.LogText:
        offset = check_whole(request.offset, "offset", 0, 2**62)
        attempt = check_text(request.layer, "layer"), request.frame, request.attempt
        place = await self._read(frame_queries.find_log, _job(request), *attempt)
        if link := self._dispatcher.links.of_host(place.host):
            part = await link.read_log(place.log_name, offset)
            if part.error is None:
                return pb.LogText(data=part.data, ended=place.ended)
            moved = place.log_root != place.present_log_root
            cause = f"its agent now serves only {place.present_log_root}" if moved else part.error
            trouble = f"{place.log_root}/{place.log_name} on {place.host}: {cause}"
        else:
            trouble = f"its host, {place.host}, is not connected"
        tail = (place.log_tail or "").encode()
        return pb.LogText(data=tail, ended=place.ended, unavailable=trouble)

    async def _wrangle(
        self, command: type[events.FramesCommand], request: pb.FramesRequest
    ) -> pb.Receipt:
        job_id = await self._read(queries.find_job, _job(request))
        layer, frames = _optional(request, "layer"), await _frames(request)
        return await self._obey(command(_id_of(request), job_id, layer, frames))

    async def _obey(self, command: events.Command) -> pb.Receipt:
        receipt = await self._dispatcher.ask(command)
        assert isinstance(receipt, events.Receipt)
        return pb.Receipt(job_id=receipt.job_id, frames=receipt.frames)

    async def _read(
        self,
        query: Callable[Concatenate[sa.Connection, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        def read() -> _T:
            with snapshot(self._database) as connection:
                return query(connection, *args, **kwargs)

        return await self._dispatcher.unless_stalled(asyncio.to_thread(read))


async def _pages(records: Iterable[object], message_type: type[_M]) -> AsyncIterator[list[_M]]:
    messages = (encode(record, message_type) for record in records)
    while page := await asyncio.to_thread(lambda: list(itertools.islice(messages, _PAGE_SIZE))):
        yield page


def _id_of(request: Any) -> str:
    """A caller that gives none gets no protection from repeats."""
    return check_name(request.request_id or uuid.uuid4().hex, "request_id")


def _subject(request: pb.SettingsRequest) -> tuple[str, str]:
    return check_choice(request.kind, "kind", KINDS), check_name(request.name, "name")


def _job(request: Any) -> str:
    return check_text(request.job, "job")


def _optional(request: Any, field: str) -> str | None:
    return check_text(getattr(request, field), field) if request.HasField(field) else None


async def _frames(request: Any) -> FrameRange | None:
    text = _optional(request, "frames")
    return None if text is None else await asyncio.to_thread(FrameRange.parse, text)
