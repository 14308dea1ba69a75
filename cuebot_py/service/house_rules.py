"""Passes submissions and edits through the policy, after the role checks and before the queue."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import NamedTuple

from cuebot_py.core import events
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.house_rules.messages import Edit, Submission, described
from cuebot_py.house_rules.policy import Policy, blaming_policy
from cuebot_py.service.access import CALLER
from cuefarm.model.spec import JobSpec
from cuefarm.model.spec_checks import check_job
from cuefarm.values.ranges import FrameRange


class RuledJob(NamedTuple):
    """A job as the policy has left it, with each layer's frames and words for what was changed."""

    spec: JobSpec
    frames: tuple[FrameRange, ...]
    note: str = ""


class HouseRules:
    """Yields each request as the policy leaves it. With no policy, that is as it came.

    The dispatcher is asked inside the `with`, so that its refusal of what the policy has set is
    blamed on the policy.
    """

    def __init__(self, dispatcher: Dispatcher, policy: Policy | None) -> None:
        self._dispatcher = dispatcher
        self._policy = policy

    @property
    def exist(self) -> bool:
        return self._policy is not None

    def have_seen(self, request_id: str) -> bool:
        """Returns whether a request is a repeat, which the policy must not get to refuse."""
        farm = self._dispatcher.farm
        return self.exist and farm is not None and request_id in farm.receipts

    @asynccontextmanager
    async def submission(
        self, spec: JobSpec, frames: tuple[FrameRange, ...], user: str | None = None
    ) -> AsyncIterator[RuledJob]:
        if not self._policy:
            yield RuledJob(spec, frames)
            return
        self._dispatcher.require_leading()
        farm, caller = self._dispatcher.farm, CALLER.get()
        assert farm
        # Only an admin submits for another. On OpenCue's port, only the job says who is calling.
        user = user or (caller.name if caller.token.role == "admin" else spec.user)
        request = Submission(spec, user, dict(farm.services))
        result = await self._policy.apply(request)
        if result.job:
            spec, frames = result.job, await asyncio.to_thread(check_job, result.job)
        with blaming_policy(result.changes, request):
            yield RuledJob(spec, frames, described(result.changes))

    @asynccontextmanager
    async def resubmission(self, command: events.ResubmitJob) -> AsyncIterator[events.ResubmitJob]:
        if not self._policy:
            yield command
            return
        copy = await self._spec_of(events.ReadJob(command.job_id, as_copy=True))
        copy = replace(copy, paused=command.paused)
        async with self.submission(copy, (), CALLER.get().name) as job:
            frames = job.frames or await asyncio.to_thread(_frames_of, job.spec)
            yield replace(command, changed=(job.spec, frames), note=job.note)

    @asynccontextmanager
    async def edit(self, command: events.EditJob) -> AsyncIterator[events.EditJob]:
        if not self._policy:
            yield command
            return
        job = await self._spec_of(events.ReadJob(command.job_id))
        request = Edit(job, CALLER.get().name, command.layer, command.edits)
        result = await self._policy.apply(request)
        with blaming_policy(result.changes, request):
            yield replace(command, edits=result.edits, note=described(result.changes))

    async def _spec_of(self, question: events.ReadJob) -> JobSpec:
        spec = await self._dispatcher.ask(question)
        assert isinstance(spec, JobSpec)
        return spec


def _frames_of(job: JobSpec) -> tuple[FrameRange, ...]:
    return tuple(FrameRange.parse(layer.frames) for layer in job.layers)
