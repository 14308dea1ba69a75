"""Checks the callers' commands, and hands them to the dispatcher."""

import asyncio
import functools
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import sqlalchemy as sa

from cuebot_py.core import events
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.house_rules.policy import Policy
from cuebot_py.service.access import ADMIN_SETTINGS, CALLER, checked_as
from cuebot_py.service.arguments import optional_frames, optional_text
from cuebot_py.service.house_rules import HouseRules
from cuebot_py.service.reader import Reader
from cuebot_py.service.targets import check_new_url
from cuebot_py.store import queries, reports
from cuefarm.errors import InvalidInput, Refused, no_such
from cuefarm.model.edits import edited_job
from cuefarm.model.records.jobs import Wait
from cuefarm.model.records.settings import TokenInfo
from cuefarm.model.settings import PARSERS
from cuefarm.model.spec import DependencySpec, JobSpec
from cuefarm.model.spec_checks import check_dependencies, check_job
from cuefarm.model.targets import FARM_WEBHOOK, TARGET
from cuefarm.model.tokens import check_grant, check_pool, digest_of
from cuefarm.values.checks import check_choice, check_name, check_text, check_whole
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import MAX_SECONDS

_LONGEST_COMMENT = 4000


@dataclass(frozen=True, slots=True)
class Receipt:
    """What a caller is told of a command, once it is committed."""

    job_id: str | None = None
    frames: int = 0
    """How many frames the command touched."""
    warnings: tuple[Wait, ...] = ()
    """For a new job, the layers that no host could ever run."""
    job_name: str | None = None
    """For a new job on a farm with house rules, the name that they have left it."""
    policy_changes: str | None = None
    """For an edit, a sentence about what the house rules have changed."""


class Commands:
    """The calls that change the farm.

    A `job` is a name, an id or the start of one. A command that is repeated with the same
    `request_id` gets the first receipt again, and changes nothing.
    """

    def __init__(self, dispatcher: Dispatcher, reader: Reader, policy: Policy | None) -> None:
        self._dispatcher = dispatcher
        self._reader = reader
        self._rules = HouseRules(dispatcher, policy)

    @checked_as("SubmitJob")
    async def submit_job(self, spec: JobSpec, *, request_id: str = "") -> Receipt:
        spec, frames = await self._checked_job(spec)
        if self._rules.have_seen(request_id):
            return await self._named(await self._obey(events.Repeat(request_id)))
        async with self._rules.submission(spec, frames) as job:
            command = events.SubmitJob(_id(request_id), _new_job_id(), job.spec, job.frames)
            receipt = await self._obey(replace(command, note=job.note))
        return await self._named(receipt)

    @checked_as("CheckJob")
    async def check_job(self, spec: JobSpec) -> tuple[list[Wait], str]:
        """Returns what the job's layers would wait for, and what the house rules would change.

        It stores nothing.
        """
        async with self._rules.submission(*await self._checked_job(spec)) as job:
            waits = await self._dispatcher.ask(events.CheckJob(job.spec, job.frames))
        assert isinstance(waits, list)
        return waits, job.note

    @checked_as("ResubmitJob")
    async def resubmit_job(
        self, job: str, *, paused: bool = False, request_id: str = ""
    ) -> Receipt:
        job_id = await self._own_job_id(job)
        if (most := await self._highest_priority()) is not None:
            CALLER.get().require_no_advantage(
                await self._reader.read(queries.get_job, job_id), most
            )
        if self._rules.have_seen(request_id):
            return await self._named(await self._obey(events.Repeat(request_id)))
        command = events.ResubmitJob(_id(request_id), job_id, _new_job_id(), paused)
        async with self._rules.resubmission(command) as command:
            receipt = await self._obey(command)
        return await self._named(receipt)

    @checked_as("PauseJob")
    async def pause_job(
        self, job: str, layer: str | None = None, *, paused: bool, request_id: str = ""
    ) -> Receipt:
        layer, job_id = optional_text(layer, "layer"), await self._own_job_id(job)
        return await self._obey(events.PauseJob(_id(request_id), job_id, layer, paused))

    @checked_as("EditJob")
    async def edit_job(
        self, job: str, layer: str | None, edits: Mapping[str, str], *, request_id: str = ""
    ) -> Receipt:
        """Changes a job or one of its layers. Values are as they are typed on the command line."""
        layer, texts = optional_text(layer, "layer"), _texts(edits)
        job_id = await self._own_job_id(job)
        for key in texts.keys() & {"command", "env", "wrapper"}:
            CALLER.get().require_owner(await self._reader.read(queries.owner_of, job_id), key)
        if (most := await self._highest_priority()) is not None:
            # Only what this edit sets counts, and not what a wrangler has given the job.
            asked = edited_job(JobSpec("job", "user", (), priority=most), texts)
            CALLER.get().require_no_advantage(asked, most)
        if self._rules.have_seen(request_id):
            return await self._obey(events.Repeat(request_id))
        command = events.EditJob(_id(request_id), job_id, layer, texts)
        async with self._rules.edit(command) as command:
            return replace(await self._obey(command), policy_changes=command.note or None)

    @checked_as("AddOutput")
    async def add_output(self, job: str, layer: str, path: str) -> Receipt:
        if not check_text(path, "output").strip():
            raise InvalidInput("The output's path is empty. Give one.")
        layer, job_id = check_text(layer, "layer"), await self._own_job_id(job)
        return await self._obey(events.AddOutput(_id(""), job_id, layer, path))

    @checked_as("KillFrames")
    async def kill_frames(
        self, job: str, layer: str | None = None, frames: str | None = None, *, request_id: str = ""
    ) -> Receipt:
        return await self._wrangle(events.KillFrames, job, layer, frames, request_id)

    @checked_as("RetryFrames")
    async def retry_frames(
        self,
        job: str,
        layer: str | None = None,
        frames: str | None = None,
        *,
        dependants: bool = False,
        request_id: str = "",
    ) -> Receipt:
        return await self._wrangle(events.RetryFrames, job, layer, frames, request_id, dependants)

    @checked_as("EatFrames")
    async def eat_frames(
        self, job: str, layer: str | None = None, frames: str | None = None, *, request_id: str = ""
    ) -> Receipt:
        return await self._wrangle(events.EatFrames, job, layer, frames, request_id)

    @checked_as("MarkFramesDone")
    async def mark_frames_done(
        self, job: str, layer: str | None = None, frames: str | None = None, *, request_id: str = ""
    ) -> Receipt:
        return await self._wrangle(events.MarkFramesDone, job, layer, frames, request_id)

    @checked_as("ParkFrames")
    async def park_frames(
        self, job: str, layer: str | None = None, frames: str | None = None, *, request_id: str = ""
    ) -> Receipt:
        return await self._wrangle(events.ParkFrames, job, layer, frames, request_id)

    @checked_as("UnparkFrames")
    async def unpark_frames(
        self, job: str, layer: str | None = None, frames: str | None = None, *, request_id: str = ""
    ) -> Receipt:
        return await self._wrangle(events.UnparkFrames, job, layer, frames, request_id)

    @checked_as("AddDependencies")
    async def add_dependencies(
        self, job: str, specs: Sequence[DependencySpec], *, request_id: str = ""
    ) -> Receipt:
        if not specs:
            raise InvalidInput("There is nothing to wait for. Name a job or a layer.")
        await asyncio.to_thread(check_dependencies, specs)
        job_id, rules = await self._own_job_id(job), await self._with_job_ids(specs)
        return await self._obey(events.AddDependencies(_id(request_id), job_id, rules))

    @checked_as("ReleaseDependency")
    async def release_dependency(
        self, job: str, number: int | None, *, drop: bool = False, request_id: str = ""
    ) -> Receipt:
        """Satisfies or drops one of a job's dependencies or, with no number, all of them."""
        job_id = await self._own_job_id(job)
        return await self._obey(events.ReleaseDependency(_id(request_id), job_id, number, drop))

    @checked_as("Comment")
    async def comment(
        self, text: str, *, job: str = "", host: str | None = None, request_id: str = ""
    ) -> Receipt:
        """Adds a comment to the host if one is named, and otherwise to the job."""
        text, host = check_text(text, "comment").strip(), optional_text(host, "host")
        if not 0 < len(text) <= _LONGEST_COMMENT:
            raise InvalidInput(f"A comment must have 1 to {_LONGEST_COMMENT:,} characters.")
        if host:
            CALLER.get().require_own_host(host)
        job_id = None if host else await self._own_job_id(job)
        return await self._obey(events.Comment(_id(request_id), job_id, host or None, text))

    @checked_as("LockHost")
    async def lock_host(
        self, host: str, *, locked: bool, recall: bool = False, request_id: str = ""
    ) -> Receipt:
        return await self._obey(events.LockHost(_id(request_id), host, locked, recall))

    @checked_as("QuarantineHost")
    async def quarantine_host(self, host: str, *, request_id: str = "") -> Receipt:
        return await self._obey(events.QuarantineHost(_id(request_id), host))

    @checked_as("ClearHost")
    async def clear_host(self, host: str, *, request_id: str = "") -> Receipt:
        return await self._obey(events.ClearHost(_id(request_id), host))

    @checked_as("RemoveHost")
    async def remove_host(self, host: str, *, request_id: str = "") -> Receipt:
        return await self._obey(events.RemoveHost(_id(request_id), host))

    @checked_as("ReclaimHost")
    async def reclaim_host(
        self,
        host: str,
        *,
        reclaimed: bool,
        gpus: Iterable[int] = (),
        seconds: int = 0,
        request_id: str = "",
    ) -> Receipt:
        """Takes a host or some of its cards back, or lends them. With 0 seconds it has no end."""
        CALLER.get().require_own_host(host)
        length = check_whole(seconds, "seconds", 0, MAX_SECONDS) or None
        command = events.ReclaimHost(_id(request_id), host, reclaimed, tuple(gpus), length)
        return await self._obey(command)

    @checked_as("LockGpu")
    async def lock_gpu(self, uuid: str, *, locked: bool, request_id: str = "") -> Receipt:
        return await self._obey(events.LockGpu(_id(request_id), uuid, locked))

    @checked_as("ClearGpu")
    async def clear_gpu(self, uuid: str, *, request_id: str = "") -> Receipt:
        return await self._obey(events.ClearGpu(_id(request_id), uuid))

    @checked_as("ChangeSettings")
    async def change_settings(
        self, kind: str, name: str, settings: Mapping[str, str], *, request_id: str = ""
    ) -> Receipt:
        """Changes a pool, show or the like, and makes it if it is new. Values are as typed."""
        for key in ADMIN_SETTINGS:
            if key in settings:
                CALLER.get().require_admin(f"change the {kind}'s {key}")
        command = events.ChangeSettings(_id(request_id), *_subject(kind, name), _texts(settings))
        if command.kind == TARGET:
            await check_new_url(command.name, command.settings)
        return await self._obey(command)

    @checked_as("DeleteSettings")
    async def delete_settings(self, kind: str, name: str, *, request_id: str = "") -> Receipt:
        kind, name = _subject(kind, name)
        farm = self._dispatcher.farm
        for token in self._dispatcher.keyring.tokens.values() if kind == "pool" else ():
            is_borrowed = farm and token.host in farm.loans  # the rules refuse that, and say why
            if token.pool == name and not (token.revoked_at or is_borrowed):
                raise Refused(
                    f"The token {token.name!r} is bound to pool {name!r}. Have an admin revoke it."
                )
        return await self._obey(events.DeleteSettings(_id(request_id), kind, name))

    @checked_as("CreateToken")
    async def create_token(
        self,
        name: str,
        role: str,
        digest: str,
        *,
        user: str | None = None,
        host: str | None = None,
        pool: str | None = None,
        request_id: str = "",
    ) -> Receipt:
        """Stores a token by the digest of its secret, which the caller has made up."""
        bounds = optional_text(user, "user"), optional_text(host, "host")
        info = TokenInfo(*check_grant(name, role, *bounds), datetime.now(UTC))
        info = replace(info, pool=check_pool(info.role, pool))
        if not re.fullmatch(r"[0-9a-f]{64}", digest) or digest == digest_of(""):
            raise InvalidInput("digest must be the SHA-256 of a secret, in lower-case hexadecimal.")
        keyring = self._dispatcher.keyring
        namesakes = keyring.named(info.name)
        if digest in namesakes:  # the call is being repeated
            return Receipt()
        if namesakes or digest in keyring.tokens:
            raise Refused(f"There is a token {info.name!r}. Revoke it, or choose another name.")
        return await self._obey(events.StoreTokens(_id(request_id), {digest: info}))

    @checked_as("RevokeToken")
    async def revoke_token(self, name: str, *, request_id: str = "") -> Receipt:
        keyring, now = self._dispatcher.keyring, datetime.now(UTC)
        if name not in (names := {each.name for each in keyring.tokens.values()}):
            raise no_such("token", name, names)
        revoked = {d: replace(t, revoked_at=now) for d, t in keyring.named(name).items()}
        if not revoked:
            return Receipt()
        return await self._obey(events.StoreTokens(_id(request_id), revoked))

    async def _own_job_id(self, job: str) -> str:
        """Returns the job's id, and refuses a caller who may not change that job."""
        job_id, caller = await self._reader.job_id(job), CALLER.get()
        if caller.confined_to:
            caller.require_own_job(await self._reader.read(queries.owner_of, job_id))
        return job_id

    async def _checked_job(self, spec: JobSpec) -> tuple[JobSpec, tuple[FrameRange, ...]]:
        """Returns the job as its caller may ask for it, and each layer's frames."""
        spec = replace(spec, user=CALLER.get().owner_for(spec.user))
        frames = await asyncio.to_thread(check_job, spec)
        if (most := await self._highest_priority()) is not None:
            CALLER.get().require_no_advantage(spec, most)
        return replace(spec, dependencies=await self._with_job_ids(spec.dependencies)), frames

    async def _named(self, receipt: Receipt) -> Receipt:
        """Adds a new job's name to its receipt, if the house rules may have changed it."""
        if not (self._rules.exist and receipt.job_id):
            return receipt
        stored = await self._reader.read(queries.get_job, receipt.job_id)
        return replace(receipt, job_name=stored.name)

    async def _highest_priority(self) -> int | None:
        """Returns the farm's `artist_priority`, if it is set and the caller is an artist."""
        if CALLER.get().token.role != "artist":
            return None
        return (await self._reader.read(reports.get_settings)).artist_priority

    async def _with_job_ids(self, specs: Sequence[DependencySpec]) -> tuple[DependencySpec, ...]:
        """Replaces each awaited job's name with the id of the job that has the name now."""

        def with_ids(connection: sa.Connection) -> tuple[DependencySpec, ...]:
            id_of = functools.cache(functools.partial(queries.find_job, connection))
            return tuple(replace(x, on_job=id_of(x.on_job) if x.on_job else None) for x in specs)

        is_needed = any(spec.on_job is not None for spec in specs)
        return await self._reader.read(with_ids) if is_needed else tuple(specs)

    async def _wrangle(
        self,
        command: type[events.FramesCommand],
        job: str,
        layer: str | None,
        frames: str | None,
        request_id: str,
        dependants: bool = False,
    ) -> Receipt:
        layer, numbers = optional_text(layer, "layer"), await optional_frames(frames)
        job_id, only_of = await self._own_job_id(job), CALLER.get().confined_to
        return await self._obey(
            command(_id(request_id), job_id, layer, numbers, dependants, only_of)
        )

    async def _obey(self, command: events.Command) -> Receipt:
        """Signs the command with the caller's name, and waits until it is committed."""
        answer = await self._dispatcher.ask(replace(command, user=CALLER.get().name))
        receipt, warnings = answer if isinstance(answer, events.Submitted) else (answer, [])
        assert isinstance(receipt, events.Receipt)
        return Receipt(receipt.job_id, receipt.frames, tuple(warnings))


def _id(request_id: str) -> str:
    """Checks a request's id, or makes one up for a caller who wants no protection from repeats."""
    return check_name(request_id or uuid.uuid4().hex, "request_id")


def _new_job_id() -> str:
    return str(uuid.uuid4())


def _texts(given: Mapping[str, str]) -> dict[str, str]:
    return {check_text(key, "a key"): check_text(given[key], key) for key in sorted(given)}


def _subject(kind: str, name: str) -> tuple[str, str]:
    """Checks whose settings a command is to change, and that the caller may change that kind."""
    if (kind := check_choice(kind, "kind", PARSERS)) == TARGET:
        CALLER.get().require_admin("change a target")
        if name == FARM_WEBHOOK:
            raise Refused("That is the farm's own. Change it with `cuefarm settings --webhook`.")
    return kind, check_name(name, "name")
