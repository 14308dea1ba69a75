"""The routes that change the farm. Each answers with the job, once the change is committed."""

import asyncio
import hashlib
import warnings
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from cuebot_py.service.access import CALLER
from cuebot_py.service.commands import Receipt
from cuebot_py.web.api.parameters import Job
from cuebot_py.web.gate import require_token
from cuebot_py.web.site import Site, TheSite, as_json
from cuefarm.authoring.job_file import read_posted_job
from cuefarm.documents import parse_document
from cuefarm.documents.nodes import Place
from cuefarm.errors import MistakeWarning, NoFrameWarning
from cuefarm.model.records.jobs import JobInfo
from cuefarm.model.settings import setting_texts
from cuefarm.model.spec import JobSpec
from cuefarm.system.files import text_of

router = APIRouter(prefix="/jobs")

JOB_FILE_SCHEMA = "JobFile"

# These are for whoever wrote the job, and would only fill the server's log.
for _category in (MistakeWarning, NoFrameWarning):
    warnings.simplefilter("ignore", _category)


async def _request_id(
    request: Request,
    idempotency_key: Annotated[
        str | None, Header(description="For an hour, the same request with it changes nothing.")
    ] = None,
) -> str:
    """Makes an id that only a repeat of the very same request, by the same token, has again."""
    if not idempotency_key:
        return ""
    parts = CALLER.get().digest, idempotency_key, request.method, request.scope["path"]
    return hashlib.sha256(ascii(parts).encode() + await request.body()).hexdigest()


_RequestId = Annotated[str, Depends(_request_id)]
_Value = str | bool | int | float | None


class _Body(BaseModel):
    """A key that is misspelt is refused, or a command for one frame would act on all."""

    model_config = ConfigDict(extra="forbid", strict=True)


class WhichLayer(_Body):
    """A layer of the job. With none, the command is for the whole job."""

    layer: str | None = None


class WhichFrames(WhichLayer):
    """Frames of the job. With none, the command chooses them as it does on the command line."""

    frames: str | int | None = Field(default=None, examples=["1-10,20"])

    @property
    def selection(self) -> tuple[str | None, str | None]:
        return self.layer, None if self.frames is None else str(self.frames)


class Retry(WhichFrames):
    """Frames to run again and, with `dependants`, those that depend on them."""

    dependants: bool = False


class Comment(_Body):
    """A remark for the job's history."""

    text: str


class Edit(WhichLayer):
    """The fields of the job or of its `layer` to change, as `cuefarm edit` takes them."""

    model_config = ConfigDict(extra="allow", json_schema_extra={"examples": [{"priority": 80}]})
    __pydantic_extra__: dict[str, _Value | list[str | int | float] | dict[str, _Value]]


_WHOLE_JOB, _USUAL_FRAMES, _DEAD_FRAMES = WhichLayer(), WhichFrames(), Retry()
_JOB_FILE = {"schema": {"$ref": f"#/components/schemas/{JOB_FILE_SCHEMA}"}}


@router.post(
    "",
    status_code=HTTPStatus.CREATED,
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": _JOB_FILE}}},
    response_model=JobInfo,
)
async def submit_job(site: TheSite, request: Request, request_id: _RequestId) -> Response:
    """Submits a job file. Its owner is the token's login, and an admin's token names `user`."""
    (caller := CALLER.get()).require_call("SubmitJob")  # before the work of reading it
    require_token("submit a job")
    spec = await asyncio.to_thread(_spec_of, await request.body(), caller.token.user)
    receipt = await site.service.commands.submit_job(spec, request_id=request_id)
    response = await _job_after(site, receipt, HTTPStatus.CREATED)
    response.headers["Location"] = f"{site.address_for(request)}api/v1/jobs/{receipt.job_id}"
    return response


@router.patch("/{job}", response_model=JobInfo)
async def edit_job(site: TheSite, job: Job, edit: Edit, request_id: _RequestId) -> Response:
    """Changes fields of a job or of one layer, such as `priority`."""
    edits, commands = setting_texts(edit.model_extra or {}), site.service.commands
    if edits.keys() - {"priority"}:
        require_token("change more than a priority")
    return await _job_after(
        site, await commands.edit_job(job, edit.layer, edits, request_id=request_id)
    )


@router.post("/{job}/pause", response_model=JobInfo)
async def pause_job(
    site: TheSite, job: Job, request_id: _RequestId, which: WhichLayer = _WHOLE_JOB
) -> Response:
    """Has it start no more frames. Those that are running go on."""
    pausing = site.service.commands.pause_job(job, which.layer, paused=True, request_id=request_id)
    return await _job_after(site, await pausing)


@router.post("/{job}/resume", response_model=JobInfo)
async def resume_job(
    site: TheSite, job: Job, request_id: _RequestId, which: WhichLayer = _WHOLE_JOB
) -> Response:
    going = site.service.commands.pause_job(job, which.layer, paused=False, request_id=request_id)
    return await _job_after(site, await going)


@router.post("/{job}/kill", response_model=JobInfo)
async def kill_frames(
    site: TheSite, job: Job, request_id: _RequestId, which: WhichFrames = _USUAL_FRAMES
) -> Response:
    """Makes waiting and running frames dead."""
    killing = site.service.commands.kill_frames(job, *which.selection, request_id=request_id)
    return await _job_after(site, await killing)


@router.post("/{job}/retry", response_model=JobInfo)
async def retry_frames(
    site: TheSite, job: Job, request_id: _RequestId, which: Retry = _DEAD_FRAMES
) -> Response:
    """Runs the dead frames again, or the given `frames` in any state."""
    retrying = site.service.commands.retry_frames(
        job, *which.selection, dependants=which.dependants, request_id=request_id
    )
    return await _job_after(site, await retrying)


@router.post("/{job}/eat", response_model=JobInfo)
async def eat_frames(
    site: TheSite, job: Job, request_id: _RequestId, which: WhichFrames = _USUAL_FRAMES
) -> Response:
    """Gives up on the dead frames, or the given `frames`, so that what waits for them can run."""
    eating = site.service.commands.eat_frames(job, *which.selection, request_id=request_id)
    return await _job_after(site, await eating)


@router.post("/{job}/comment", response_model=JobInfo)
async def comment(site: TheSite, job: Job, remark: Comment, request_id: _RequestId) -> Response:
    adding = site.service.commands.comment(remark.text, job=job, request_id=request_id)
    return await _job_after(site, await adding)


def _spec_of(body: bytes, user: str | None) -> JobSpec:
    source = "The job"
    return read_posted_job(parse_document(text_of(body, source), Place(source), "json"), user)


async def _job_after(site: Site, receipt: Receipt, status: int = HTTPStatus.OK) -> Response:
    assert receipt.job_id
    return as_json(await site.service.queries.get_job(receipt.job_id), status)
