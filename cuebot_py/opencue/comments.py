"""Comments on jobs and hosts. A subject is a comment's first line."""

from typing import Any

from cuebot_py.opencue.calls import Fields, serves
from cuebot_py.opencue.native import Native
from cuebot_py.opencue.units import epoch, id_of
from cuebot_py.store import reports
from cuefarm.model.records import HistoryEntry
from cuefarm.values.checks import check_text

_ENTRIES_SEARCHED = 10_000


@serves("Job.AddComment")
async def add_to_job(native: Native, request: Any) -> None:
    await native.call("Comment", job=request.job.id, text=_text(request.new_comment))


@serves("Host.AddComment")
async def add_to_host(native: Native, request: Any) -> None:
    await native.call("Comment", host=request.host.name, text=_text(request.new_comment))


@serves("Job.GetComments")
async def of_job(native: Native, request: Any) -> Fields:
    return await _comments(native, check_text(request.job.id, "job"), None)


@serves("Host.GetComments")
async def of_host(native: Native, request: Any) -> Fields:
    return await _comments(native, None, check_text(request.host.name, "host"))


def _text(comment: Any) -> str:
    return f"{comment.subject}\n{comment.message}"


async def _comments(native: Native, job: str | None, host: str | None) -> Fields:
    entries = await native.read(reports.list_history, job, host, _ENTRIES_SEARCHED)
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
