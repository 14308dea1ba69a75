"""The parts of the page that are kept live. None grows with the frames or the jobs.

A view is a value, so all the pages that show the same one share each reading of it. It has only
what a viewer may see.
"""

import re
from abc import abstractmethod
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from cuebot_py.core.jobs import Layer
from cuebot_py.service.service import Service
from cuebot_py.store import frame_queries, overview, picture_queries
from cuebot_py.store.pages import JobSearch
from cuebot_py.web.api.files import one_frame
from cuefarm.errors import NotFound
from cuefarm.model.job_filter import JobFilter
from cuefarm.model.records.jobs import FINISHED_JOB_STATES
from cuefarm.values.checks import check_text
from cuefarm.values.ranges import MAX_FRAME_NUMBER

_JOBS_ON_A_PAGE = 25
_MOST_REASONS = 10
_MOST_ENTRIES = 20
_MOST_PICTURES = 48
_LONGEST_RANGE = 60
_LOG_BYTES = 32 << 10
_PLOT_POINTS = 120
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.M)
"""What a progress bar has written over."""

_Number = Annotated[int, Field(ge=-MAX_FRAME_NUMBER, le=MAX_FRAME_NUMBER)]
"""Any number that the page takes from its address."""


class View(BaseModel):
    """Something that a page shows. It is read again when its job changes, within two bounds."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    least_seconds: ClassVar[float] = 0.5
    most_seconds: ClassVar[float] = 30

    def follows(self, changed_jobs: set[str]) -> bool:
        return bool(changed_jobs)

    @abstractmethod
    async def read(self, service: Service) -> object: ...


class _OfJob(View):
    """A view of one job, which it knows by its id."""

    job: str

    def follows(self, changed_jobs: set[str]) -> bool:
        return self.job in changed_jobs


class _OfFrames(_OfJob):
    """A view of a stretch of one layer."""

    layer: str
    first: _Number = -MAX_FRAME_NUMBER
    last: _Number = MAX_FRAME_NUMBER

    def _load(self, connection: sa.Connection) -> Layer:
        names = check_text(self.job, "job"), check_text(self.layer, "layer")
        return next(iter(frame_queries.select_frames(connection, *names, None)))


class Jobs(View):
    """A page of jobs, the newest first, each with the place of a thumbnail."""

    kind: Literal["jobs"]
    least_seconds = 1
    user: str | None = None
    search: str = ""
    state: Literal["all", "unfinished", "finished", "failed"] = "all"
    cursor: _Number | None = None

    async def read(self, service: Service) -> object:
        states = {"finished": FINISHED_JOB_STATES, "failed": ["failed"]}.get(self.state)
        chosen = JobFilter.of(None, user=self.user, state=states)
        search = JobSearch(chosen, self.search, self.state == "all", newest_first=True)
        page = await service.queries.page_of_jobs(search, self.cursor, _JOBS_ON_A_PAGE)
        ids = [job.id for job in page.items]
        covers = await service.queries.search(picture_queries.first_thumbnails, ids)
        return {"jobs": page.items, "next": page.next, "covers": covers}


class Job(_OfJob):
    """A job, with its layers, its forecast and its latest history."""

    kind: Literal["job"]

    async def read(self, service: Service) -> object:
        queries = service.queries
        job = await queries.get_job(self.job)
        keys = "name", "frames", "chunk", "paused", "mean_seconds", "check_pictures"
        layers = await queries.list_layers(job.id)
        return {
            "job": job,
            "layers": [{key: getattr(layer, key) for key in keys} for layer in layers],
            "forecast": None if job.finished else queries.latest_forecast(job.id),
            "history": await queries.list_history(job.id, None, _MOST_ENTRIES),
        }


class Reasons(_OfJob):
    """Why a job's frames have died, and what the others wait for."""

    kind: Literal["reasons"]
    least_seconds = 5
    most_seconds = 15
    phase: Annotated[str, Field(max_length=60)] = ""
    """The page changes this when the reasons must have changed, so that they are read at once."""

    async def read(self, service: Service) -> object:
        queries = service.queries
        counts = (await queries.get_job(self.job)).frames
        failures = await queries.list_failures(self.job) if counts["dead"] else []
        is_waiting = counts["waiting"] or counts["depend"] or counts["held"]
        waits = await queries.explain_job(self.job) if is_waiting else []
        keys = "layer", "count", "cause"
        return {
            "failures": [
                {key: getattr(each, key) for key in keys} | {"frames": each.frames[:_LONGEST_RANGE]}
                for each in failures[:_MOST_REASONS]
            ],
            "waits": sorted(waits, key=lambda wait: not wait.stuck)[:_MOST_REASONS],
        }


class Map(_OfFrames):
    """The states of a layer's frames."""

    kind: Literal["map"]

    async def read(self, service: Service) -> object:
        states = service.dispatcher.frame_states(self.job)

        def read(connection: sa.Connection) -> object:
            layer = self._load(connection)
            return overview.frame_map(connection, layer, self.first, self.last, states)

        return await service.queries.search(read)


class Sheet(_OfFrames):
    """Some of a layer's pictures, with the bad ones among them."""

    kind: Literal["sheet"]
    least_seconds = 3

    async def read(self, service: Service) -> object:
        def read(connection: sa.Connection) -> object:
            pictures, total = picture_queries.sample_pictures(
                connection, self._load(connection), self.first, self.last, _MOST_PICTURES
            )
            return {"pictures": pictures, "total": total}

        return await service.queries.search(read)


class Frame(_OfJob):
    """A frame, with the end of its latest attempt's log."""

    kind: Literal["frame"]
    least_seconds = most_seconds = 1.5  # since a log grows with no change to its job
    layer: str
    frame: _Number

    async def read(self, service: Service) -> object:
        queries = service.queries
        frame = await one_frame(queries, self.job, self.layer, self.frame)
        shown: dict[str, Any] = {"frame": frame, "log": "", "is_cut": False, "unavailable": None}
        place = self.job, frame.layer, frame.frame, frame.attempts
        try:
            log = await queries.read_log(*place, 0, 0)
        except NotFound:  # it has not run
            return shown
        if log.size:
            log = await queries.read_log(*place, max(log.size - _LOG_BYTES, 0), _LOG_BYTES)
        text = _OVERWRITTEN.sub("", _ESCAPES.sub("", log.data.decode(errors="replace")))
        if is_cut := log.size > _LOG_BYTES:
            text = text.partition("\n")[2] or text
        return shown | {"log": text, "is_cut": is_cut, "unavailable": log.unavailable}


class Farm(View):
    """The cards, the queue, the last hour, and the last week's usage."""

    kind: Literal["farm"]
    least_seconds = most_seconds = 5

    async def read(self, service: Service) -> object:
        queries, now = service.queries, datetime.now(UTC)
        samples = await queries.list_samples(now - timedelta(hours=1))
        return {
            "samples": samples[:: -(len(samples) // _PLOT_POINTS + 1)][::-1],
            "cards": await queries.search(overview.cards_by_model),
            "queue": await queries.search(overview.queue_by_show),
            "usage": await queries.list_usage(["show"], now.date() - timedelta(days=6), None),
        }


AnyView = Annotated[Jobs | Job | Reasons | Map | Sheet | Frame | Farm, Field(discriminator="kind")]
