"""Translates the clients' commands."""

import asyncio

from cuebot_py.rpc.guard import Context
from cuebot_py.rpc.messages import optional, selection
from cuebot_py.service.commands import Commands
from cuefarm.model.spec import DependencySpec, JobSpec
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import decode, encode

_SMALL_REQUEST_BYTES = 1000
"""So much is decoded sooner than it could be handed to a thread."""


class CommandCalls:
    """The handlers of the calls that `Commands` answers."""

    _commands: Commands

    async def SubmitJob(self, request: pb.SubmitJobRequest, context: Context) -> pb.Receipt:
        spec = await _spec_in(request)
        receipt = await self._commands.submit_job(spec, request_id=request.request_id)
        return encode(receipt, pb.Receipt)

    async def CheckJob(self, request: pb.SubmitJobRequest, context: Context) -> pb.Waits:
        spec = await _spec_in(request)
        waits, changes = await self._commands.check_job(spec)
        return pb.Waits(
            items=[encode(wait, pb.Wait) for wait in waits], policy_changes=changes or None
        )

    async def ResubmitJob(self, request: pb.JobCommand, context: Context) -> pb.Receipt:
        receipt = await self._commands.resubmit_job(
            request.job, paused=request.paused, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def PauseJob(self, request: pb.PauseJobRequest, context: Context) -> pb.Receipt:
        layer = optional(request, "layer")
        receipt = await self._commands.pause_job(
            request.job, layer, paused=request.paused, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def EditJob(self, request: pb.EditJobRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.edit_job(
            request.job, optional(request, "layer"), request.edits, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def KillFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.kill_frames(
            *selection(request), request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def RetryFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.retry_frames(
            *selection(request), dependants=request.dependants, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def EatFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.eat_frames(
            *selection(request), request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def MarkFramesDone(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.mark_frames_done(
            *selection(request), request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def ParkFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.park_frames(
            *selection(request), request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def UnparkFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.unpark_frames(
            *selection(request), request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def AddDependencies(
        self, request: pb.AddDependenciesRequest, context: Context
    ) -> pb.Receipt:
        specs = await asyncio.to_thread(
            list, (decode(x, DependencySpec) for x in request.dependencies)
        )
        receipt = await self._commands.add_dependencies(
            request.job, specs, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def ReleaseDependency(
        self, request: pb.ReleaseDependencyRequest, context: Context
    ) -> pb.Receipt:
        number = optional(request, "number")
        receipt = await self._commands.release_dependency(
            request.job, number, drop=request.drop, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def Comment(self, request: pb.CommentRequest, context: Context) -> pb.Receipt:
        host = optional(request, "host")
        receipt = await self._commands.comment(
            request.text, job=request.job, host=host, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def LockHost(self, request: pb.LockHostRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.lock_host(
            request.host,
            locked=request.locked,
            recall=request.recall,
            request_id=request.request_id,
        )
        return encode(receipt, pb.Receipt)

    async def QuarantineHost(self, request: pb.HostCommand, context: Context) -> pb.Receipt:
        receipt = await self._commands.quarantine_host(request.host, request_id=request.request_id)
        return encode(receipt, pb.Receipt)

    async def ClearHost(self, request: pb.HostCommand, context: Context) -> pb.Receipt:
        receipt = await self._commands.clear_host(request.host, request_id=request.request_id)
        return encode(receipt, pb.Receipt)

    async def RemoveHost(self, request: pb.HostCommand, context: Context) -> pb.Receipt:
        receipt = await self._commands.remove_host(request.host, request_id=request.request_id)
        return encode(receipt, pb.Receipt)

    async def ReclaimHost(self, request: pb.ReclaimHostRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.reclaim_host(
            request.host,
            reclaimed=request.reclaimed,
            gpus=request.gpus,
            seconds=request.seconds,
            request_id=request.request_id,
        )
        return encode(receipt, pb.Receipt)

    async def LockGpu(self, request: pb.LockGpuRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.lock_gpu(
            request.uuid, locked=request.locked, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def ClearGpu(self, request: pb.ClearGpuRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.clear_gpu(request.uuid, request_id=request.request_id)
        return encode(receipt, pb.Receipt)

    async def ChangeSettings(self, request: pb.SettingsRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.change_settings(
            request.kind, request.name, request.settings, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def DeleteSettings(self, request: pb.SettingsRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.delete_settings(
            request.kind, request.name, request_id=request.request_id
        )
        return encode(receipt, pb.Receipt)

    async def CreateToken(self, request: pb.CreateTokenRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.create_token(
            request.name,
            request.role,
            request.digest,
            user=optional(request, "user"),
            host=optional(request, "host"),
            pool=optional(request, "pool"),
            request_id=request.request_id,
        )
        return encode(receipt, pb.Receipt)

    async def RevokeToken(self, request: pb.RevokeTokenRequest, context: Context) -> pb.Receipt:
        receipt = await self._commands.revoke_token(request.name, request_id=request.request_id)
        return encode(receipt, pb.Receipt)


async def _spec_in(request: pb.SubmitJobRequest) -> JobSpec:
    if request.ByteSize() <= _SMALL_REQUEST_BYTES:
        return decode(request.job, JobSpec)
    return await asyncio.to_thread(decode, request.job, JobSpec)
