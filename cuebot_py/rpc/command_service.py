"""The clients' calls that go to the dispatcher: commands, and questions about what would fit."""

import asyncio
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from cuebot_py.core import events
from cuebot_py.rpc.guard import Context
from cuebot_py.rpc.reading import Calls, frames_of, id_of, job_of, optional
from cuebot_py.service.access import ADMIN_SETTINGS, CALLER
from cuebot_py.store import queries
from cuefarm.errors import InvalidInput, Refused, no_such
from cuefarm.model.records import TokenInfo
from cuefarm.model.settings import PARSERS
from cuefarm.model.spec import DependencySpec, JobSpec, check_dependencies, check_job
from cuefarm.model.tokens import check_grant, digest_of
from cuefarm.values.checks import check_choice, check_name, check_text, check_whole
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import MAX_SECONDS
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import decode, encode

_LONGEST_COMMENT = 4000


class CommandCalls(Calls):
    async def SubmitJob(self, request: pb.SubmitJobRequest, context: Context) -> pb.Receipt:
        spec, frames = await self._job_in(request)
        return await self._obey(events.SubmitJob(id_of(request), _new_id(), spec, frames))

    async def CheckJob(self, request: pb.SubmitJobRequest, context: Context) -> pb.Waits:
        return await self._waits(events.CheckJob(*await self._job_in(request)))

    async def ExplainJob(self, request: pb.JobRequest, context: Context) -> pb.Waits:
        job = await self._read(queries.get_job, job_of(request))
        idle = job.finished and not job.frames["depend"]
        return pb.Waits() if idle else await self._waits(events.ExplainJob(job.id))

    async def ResubmitJob(self, request: pb.JobCommand, context: Context) -> pb.Receipt:
        return await self._obey(events.ResubmitJob(*await self._about(request), _new_id()))

    async def PauseJob(self, request: pb.PauseJobRequest, context: Context) -> pb.Receipt:
        layer = optional(request, "layer")
        return await self._obey(events.PauseJob(*await self._about(request), layer, request.paused))

    async def EditJob(self, request: pb.EditJobRequest, context: Context) -> pb.Receipt:
        layer, edits = optional(request, "layer"), _texts(request.edits)
        return await self._obey(events.EditJob(*await self._about(request), layer, edits))

    async def KillFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        return await self._wrangle(events.KillFrames, request)

    async def RetryFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        return await self._wrangle(events.RetryFrames, request)

    async def EatFrames(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        return await self._wrangle(events.EatFrames, request)

    async def MarkFramesDone(self, request: pb.FramesRequest, context: Context) -> pb.Receipt:
        return await self._wrangle(events.MarkFramesDone, request)

    async def AddDependencies(
        self, request: pb.AddDependenciesRequest, context: Context
    ) -> pb.Receipt:
        specs = [decode(each, DependencySpec) for each in request.dependencies]
        if not specs:
            raise InvalidInput("There is nothing to wait for. Name a job or a layer.")
        await asyncio.to_thread(check_dependencies, specs)
        command = events.AddDependencies(*await self._about(request), await self._with_ids(specs))
        return await self._obey(command)

    async def ReleaseDependency(
        self, request: pb.ReleaseDependencyRequest, context: Context
    ) -> pb.Receipt:
        number = request.number if request.HasField("number") else None
        command = events.ReleaseDependency(*await self._about(request), number, request.drop)
        return await self._obey(command)

    async def Comment(self, request: pb.CommentRequest, context: Context) -> pb.Receipt:
        text, host = check_text(request.text, "comment").strip(), optional(request, "host")
        if not 0 < len(text) <= _LONGEST_COMMENT:
            raise InvalidInput(f"A comment must have 1 to {_LONGEST_COMMENT:,} characters.")
        if host:
            CALLER.get().require_own_host(host)
        job_id = None if host else await self._own_job_id(request)
        return await self._obey(events.Comment(id_of(request), job_id, host or None, text))

    async def LockHost(self, request: pb.LockHostRequest, context: Context) -> pb.Receipt:
        command = events.LockHost(id_of(request), request.host, request.locked, request.recall)
        return await self._obey(command)

    async def QuarantineHost(self, request: pb.HostCommand, context: Context) -> pb.Receipt:
        return await self._obey(events.QuarantineHost(id_of(request), request.host))

    async def ClearHost(self, request: pb.HostCommand, context: Context) -> pb.Receipt:
        return await self._obey(events.ClearHost(id_of(request), request.host))

    async def RemoveHost(self, request: pb.HostCommand, context: Context) -> pb.Receipt:
        return await self._obey(events.RemoveHost(id_of(request), request.host))

    async def ReclaimHost(self, request: pb.ReclaimHostRequest, context: Context) -> pb.Receipt:
        CALLER.get().require_own_host(request.host)
        seconds = check_whole(request.seconds, "seconds", 0, MAX_SECONDS) or None
        claim = request.host, request.reclaimed, tuple(request.gpus), seconds
        return await self._obey(events.ReclaimHost(id_of(request), *claim))

    async def LockGpu(self, request: pb.LockGpuRequest, context: Context) -> pb.Receipt:
        return await self._obey(events.LockGpu(id_of(request), request.uuid, request.locked))

    async def ClearGpu(self, request: pb.ClearGpuRequest, context: Context) -> pb.Receipt:
        return await self._obey(events.ClearGpu(id_of(request), request.uuid))

    async def ChangeSettings(self, request: pb.SettingsRequest, context: Context) -> pb.Receipt:
        for key in filter(request.settings.__contains__, ADMIN_SETTINGS):
            CALLER.get().require_admin(f"change the farm's {key}")
        command = events.ChangeSettings(
            id_of(request), *_subject(request), _texts(request.settings)
        )
        return await self._obey(command)

    async def DeleteSettings(self, request: pb.SettingsRequest, context: Context) -> pb.Receipt:
        return await self._obey(events.DeleteSettings(id_of(request), *_subject(request)))

    async def CreateToken(self, request: pb.CreateTokenRequest, context: Context) -> pb.Receipt:
        bounds = optional(request, "user"), optional(request, "host")
        info = TokenInfo(*check_grant(request.name, request.role, *bounds), datetime.now(UTC))
        keyring, digest = self._dispatcher.keyring, request.digest
        if not re.fullmatch(r"[0-9a-f]{64}", digest) or digest == digest_of(""):
            raise InvalidInput("digest must be the SHA-256 of a secret, in lower-case hexadecimal.")
        namesakes = keyring.named(info.name)
        if digest in namesakes:  # the call is being repeated
            return pb.Receipt()
        if namesakes or digest in keyring.tokens:
            raise Refused(f"There is a token {info.name!r}. Revoke it, or choose another name.")
        return await self._obey(events.StoreTokens(id_of(request), {digest: info}))

    async def RevokeToken(self, request: pb.RevokeTokenRequest, context: Context) -> pb.Receipt:
        keyring, now = self._dispatcher.keyring, datetime.now(UTC)
        if request.name not in (names := {each.name for each in keyring.tokens.values()}):
            raise no_such("token", request.name, names)
        revoked = {d: replace(t, revoked_at=now) for d, t in keyring.named(request.name).items()}
        if not revoked:
            return pb.Receipt()
        return await self._obey(events.StoreTokens(id_of(request), revoked))

    async def _about(self, request: object) -> tuple[str, str]:
        return id_of(request), await self._own_job_id(request)

    async def _own_job_id(self, request: object) -> str:
        job_id, caller = await self._job_id(request), CALLER.get()
        if caller.confined_to:
            caller.require_own_job(await self._read(queries.owner_of, job_id))
        return job_id

    async def _job_in(self, request: pb.SubmitJobRequest) -> tuple[JobSpec, tuple[FrameRange, ...]]:
        spec = decode(request.job, JobSpec)
        spec = replace(spec, user=CALLER.get().owner_for(spec.user))
        frames = await asyncio.to_thread(check_job, spec)
        return replace(spec, dependencies=await self._with_ids(spec.dependencies)), frames

    async def _with_ids(self, specs: Iterable[DependencySpec]) -> tuple[DependencySpec, ...]:
        """A name means the job that has it now."""
        names = {spec.on_job for spec in specs if spec.on_job}
        ids = {name: await self._read(queries.find_job, name) for name in sorted(names)}
        return tuple(replace(spec, on_job=ids.get(spec.on_job or "")) for spec in specs)

    async def _wrangle(
        self, command: type[events.FramesCommand], request: pb.FramesRequest
    ) -> pb.Receipt:
        dependants = request.dependants and command is events.RetryFrames
        layer, frames = optional(request, "layer"), await frames_of(request)
        about = await self._about(request)
        return await self._obey(
            command(*about, layer, frames, dependants, CALLER.get().confined_to)
        )

    async def _obey(self, command: events.Command) -> pb.Receipt:
        answer = await self._dispatcher.ask(replace(command, user=CALLER.get().name))
        receipt, warnings = answer if isinstance(answer, events.Submitted) else (answer, [])
        assert isinstance(receipt, events.Receipt)
        listed = [encode(wait, pb.Wait) for wait in warnings]
        return pb.Receipt(job_id=receipt.job_id, frames=receipt.frames, warnings=listed)

    async def _waits(self, question: events.Event) -> pb.Waits:
        waits = await self._dispatcher.ask(question)
        assert isinstance(waits, list)
        return pb.Waits(items=[encode(wait, pb.Wait) for wait in waits])


def _new_id() -> str:
    return str(uuid.uuid4())


def _texts(given: Mapping[str, str]) -> dict[str, str]:
    return {check_text(key, "a key"): check_text(given[key], key) for key in sorted(given)}


def _subject(request: pb.SettingsRequest) -> tuple[str, str]:
    return check_choice(request.kind, "kind", PARSERS), check_name(request.name, "name")
