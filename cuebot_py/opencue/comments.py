"""Comments on jobs and hosts. A subject is a comment's first line."""

from typing import Any

from cuebot_py.opencue.calls import Fields, serves
from cuebot_py.opencue.units import epoch, id_of
from cuebot_py.service.service import Service
from cuefarm.model.records.reports import HistoryEntry

_ENTRIES_SEARCHED = 10_000


@serves("Job.AddComment")
async def add_to_job(service: Service, request: Any) -> None:
    await service.commands.comment(_text(request.new_comment), job=request.job.id)


@serves("Host.AddComment")
async def add_to_host(service: Service, request: Any) -> None:
    await service.commands.comment(_text(request.new_comment), host=request.host.name)


@serves("Job.GetComments")
async def of_job(service: Service, request: Any) -> Fields:
    return await _comments(service, request.job.id, None)


@serves("Host.GetComments")
async def of_host(service: Service, request: Any) -> Fields:
    return await _comments(service, None, request.host.name)


def _text(comment: Any) -> str:
    return f"{comment.subject}\n{comment.message}"


async def _comments(service: Service, job: str | None, host: str | None) -> Fields:
    entries = await service.queries.list_history(job, host, _ENTRIES_SEARCHED)
    return {"comments": {"comments": [_comment(e) for e in entries if e.kind == "comment"]}}


def _comment(entry: HistoryEntry) -> Fields:
    subject, _, message = entry.text.partition("\n")
    id = id_of("comment", str(entry.number))
    return {
        "id": id,
        "timestamp": epoch(entry.at),
        "user": entry.user,
        "subject": subject,
        "message": message,
    }
